"""Fault diagnosis for one asset: its rows go to the classifier, and its labels score and rebuild it."""

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.kernn.examples import MAX_CLASSES
from driftwarden.models.kernn.verdicts import level_of
from driftwarden.schemas.outputs import Alert, Diagnosis
from driftwarden.schemas.records import Labelled, Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.times import to_micros
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.diagnoser import Diagnoser
from driftwarden.stages.diagnosis.issued import NEVER, Scoreboard, score
from driftwarden.stages.diagnosis.lessons import Lessons
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.settings import Severities


class Faults:
    """The output is a function of the calls' contents, however rows are cut, and across a restore.

    The diagnoser exists once there is a classifier, and the lessons once there is a label.
    """

    def __init__(
        self, asset: str, settings: DiagnosisSettings, severity: Severities, model: FaultModel | None
    ) -> None:
        self._asset, self._settings, self._severity, self._model = asset, settings, severity, model
        self._names: list[str] = list(model.classes) if model else []
        self._own: Classifier | None = None
        self._diagnoser: Diagnoser | None = None
        self._lessons: Lessons | None = None
        self._scoreboard = Scoreboard()
        self._switching = model is not None  # the next row puts the present classifier to use
        self._drifting = False
        self._refused: str | None = None  # a class for which there was no slot

    @property
    def likely_fault(self) -> str | None:
        """The class of the open episode."""
        return self._diagnoser.fault if self._diagnoser else None

    @property
    def coverage(self) -> float | None:
        return self._scoreboard.coverage

    @property
    def labelled_episodes(self) -> int:
        return self._scoreboard.episodes

    @property
    def _classifier(self) -> Classifier | None:
        return self._own or (self._model.classifier if self._model else None)

    def process(self, rows: Rows) -> list[Diagnosis | Alert]:
        if not len(rows.times) or not (self._diagnoser or self._switching or self._lessons or rows.labels):
            return []
        times, values = (
            np.ascontiguousarray(rows.times, np.int64),
            np.ascontiguousarray(rows.values, np.float64),
        )
        if not (self._lessons or rows.labels):
            return self._diagnose(rows.tags, times, values, rows.after_gap)
        out: list[Diagnosis | Alert] = []
        start = 0
        while start < len(times):
            part = slice(start, self._piece_end(times, rows.labels, start))
            out += self._diagnose(rows.tags, times[part], values[part], rows.after_gap and start == 0)
            labels = rows.labels[part] if rows.labels else []
            self._take_inline(rows.tags, times[part], values[part], labels)
            start = part.stop
        return out

    def _piece_end(self, times: np.ndarray, labels: list[str] | None, start: int) -> int:
        """Rows are cut wherever something takes effect, and around the row that opens a chunk of labels."""
        end = len(times)
        if lessons := self._lessons:
            while not (room := lessons.advance(times[start:])):
                assert lessons.rebuild
                self._own, lessons.rebuild, self._switching = lessons.rebuild.result(), None, True
            end = min(start + room, end)
        if labels and not (lessons and lessons.gathered):
            return next((max(row, start + 1) for row in range(start, end) if labels[row]), end)
        return end

    def _diagnose(
        self, tags: tuple[str, ...], times: np.ndarray, values: np.ndarray, after_gap: bool
    ) -> list[Diagnosis | Alert]:
        if self._switching:
            self._switching = False
            if self._diagnoser or self._classifier:
                self._diagnoser = self._diagnoser or self._new_diagnoser()
                out = self._diagnoser.use(self._classifier, int(times[0]))
                return out + self._diagnoser.process(tags, times, values, after_gap, self._drifting)
        return (
            self._diagnoser.process(tags, times, values, after_gap, self._drifting) if self._diagnoser else []
        )

    def _take_inline(
        self, tags: tuple[str, ...], times: np.ndarray, values: np.ndarray, labels: list[str]
    ) -> None:
        if self._lessons and self._lessons.gathered:
            slots = self._slots(labels or [""] * len(times))
        else:
            slots = self._slots(labels[:1]) if labels and labels[0] else []
            slots = [slot for slot in slots if slot >= 0]
        if slots and self._open_lessons().gather(tags, times, values, slots):
            self._score(*self._open_lessons().review())
        if self._lessons:
            self._lessons.passed(len(times))

    def learn(self, labelled: Labelled) -> list[Diagnosis | Alert]:
        """Scores the sets that were issued for the label's rows, and keeps the rows for the next rebuild."""
        stretches = [rows for rows in labelled.stretches if len(rows.times)]
        slot = self._slot(labelled.label) if labelled.label and stretches else -1
        if slot < 0:
            stretches = []
        if stretches or self._lessons:
            self._open_lessons().replace(labelled.id, slot, stretches)
            span = [stretches[0].times[0], stretches[-1].times[-1]] if stretches else [0, 0]
            self._score(labelled.id, np.array(span), np.full(2, slot), 1)
        return []

    def notice(self, alert: Alert) -> list[Diagnosis | Alert]:
        """An open drift backs up a subtle fault. After a model drift, older rows give way to newer ones."""
        if alert.kind == "drift":
            self._drifting = alert.state != "cleared"
        if self._lessons and alert.kind == "model_drift" and alert.state == "raised":
            self._lessons.confirm_drift(to_micros(alert.onset))
        return []

    def _score(self, id: str, times: np.ndarray, slots: np.ndarray, episodes: int) -> None:
        if diagnoser := self._diagnoser:
            self._scoreboard.enter(
                id, *score(diagnoser.tracker.issued, times, slots, diagnoser.known_since), episodes
            )
            diagnoser.correct(self._scoreboard.level(level_of(self._settings.confidence)))

    def _slots(self, labels: list[str]) -> list[int]:
        slots: dict[str, int] = {}
        for name in dict.fromkeys(labels):
            slots[name] = self._slot(name, reuse=False) if name else -1
        return [slots[name] for name in labels]

    def _slot(self, name: str, reuse: bool = True) -> int:
        """The class's place in the asset's list, or -1 if that is full of classes in use."""
        if name in self._names:
            return self._names.index(name)
        if len(self._names) < MAX_CLASSES:
            self._names.append(name)
            return len(self._names) - 1
        in_use = {
            *(self._model.classes if self._model else ()),
            *(self._own.classes if self._own else ()),
            self.likely_fault,
        }
        for slot in range(MAX_CLASSES if reuse else 0):
            if self._names[slot] not in in_use and not (self._lessons and self._lessons.holds(slot)):
                self._names[slot], self._refused = name, None
                if self._diagnoser:
                    self._diagnoser.known_since[slot] = NEVER
                return slot
        self._refused = self._refused or name
        return -1

    def _open_lessons(self) -> Lessons:
        self._lessons = self._lessons or Lessons(self._model, self._names, self._settings.learn)
        return self._lessons

    def _new_diagnoser(self) -> Diagnoser:
        return Diagnoser(self._asset, self._settings, self._severity, self._names)

    def notes(self) -> list[str]:
        notes = self._diagnoser.notes() if self._diagnoser else []
        lessons = self._lessons
        if lessons and self._settings.learn and not self._classifier:
            waiting = (lessons.changed or lessons.rebuild) and len(self._names) > 1
            notes.append(
                "A fault model is being built from the labels."
                if waiting
                else "No diagnosis yet: it needs labelled rows of two classes, such as 'normal' and a fault."
            )
        if self._refused:
            notes.append(
                f"Labels such as {self._refused!r} are ignored: an asset can have {MAX_CLASSES} classes."
            )
        return notes

    def state(self) -> State:
        return {
            "model": self._model and self._model.fingerprint,
            "names": list(self._names),
            "diagnoser": self._diagnoser and self._diagnoser.state(),
            "own": self._own and self._own.state(),
            "lessons": self._lessons and self._lessons.state(),
            "scoreboard": self._scoreboard.state(),
            "switching": self._switching,
            "drifting": self._drifting,
            "refused": self._refused,
        }

    def restore(self, state: State) -> None:
        """Under another model the open episode and the asset's own labels carry over, but not the scores."""
        same = state["model"] == (self._model and self._model.fingerprint)
        self._names[:] = dict.fromkeys([*state["names"], *(self._model.classes if self._model else ())])
        if len(self._names) > MAX_CLASSES:
            raise StateError(
                f"{self._asset} would have more than {MAX_CLASSES} classes with this fault model: "
                "go back to the former model, or start afresh in a new namespace"
            )
        self._drifting = state["drifting"]
        self._refused, self._switching = state["refused"], state["switching"] or not same
        self._own = Classifier.from_state(state["own"]) if same and state["own"] else None
        if self._own and not set(self._own.classes) <= set(self._names):
            raise StateError("the saved state is damaged: the fault model has a class that the asset lacks")
        if same:
            self._scoreboard.restore(state["scoreboard"])
        if state["diagnoser"]:
            self._diagnoser = self._new_diagnoser()
            self._diagnoser.restore(state["diagnoser"], None if self._switching else self._classifier)
            self._diagnoser.correct(self._scoreboard.level(level_of(self._settings.confidence)))
        if state["lessons"]:
            self._open_lessons().restore(state["lessons"], same)
