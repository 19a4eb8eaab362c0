"""Fault diagnosis for one asset: its rows go to the classifier, and its labels score and rebuild it."""

import numpy as np
from msgspec import Struct, field

from driftwarden.errors import StateError
from driftwarden.models.kernn.examples import MAX_CLASSES
from driftwarden.models.kernn.verdicts import level_of
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.outputs import Alert, Diagnosis
from driftwarden.schemas.records import Labelled, Rows
from driftwarden.schemas.stored import require, stored
from driftwarden.schemas.times import FAR_FUTURE, to_micros
from driftwarden.stages.cuts import cut
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.diagnoser import Diagnoser, DiagnoserState
from driftwarden.stages.diagnosis.issued import Scoreboard, score
from driftwarden.stages.diagnosis.lessons import Lessons, LessonsState
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.settings import Severities


@stored(migrations.faults_from_1)
class FaultsState(Struct):
    model: str | None = None  # the shared model's fingerprint
    names: list[str] = []  # the asset's classes. A class's place here is its slot.
    diagnoser: DiagnoserState | None = None
    own: Classifier | None = None  # from the last rebuild, in place of the shared one
    lessons: LessonsState | None = None
    scoreboard: Scoreboard = field(default_factory=Scoreboard)
    switching: bool = False  # the next row puts the present classifier to use
    refused: str | None = None  # a class for which there was no slot

    def check(self) -> None:
        require(
            not self.own or set(self.own.classes) <= set(self.names), "the asset lacks one of its classes"
        )


class Faults:
    """The output is a function of the calls' contents, however rows are cut, and across a restore.

    The diagnoser exists once there is a classifier, and the lessons once there is a label.
    """

    def __init__(
        self,
        asset: str,
        settings: DiagnosisSettings,
        severity: Severities,
        model: FaultModel | None,
        state: FaultsState,
    ) -> None:
        """Under another model the open episode and the asset's own labels carry over, but not the scores."""
        self._asset, self._settings, self._severity, self._model = asset, settings, severity, model
        self.state, fingerprint = state, model.fingerprint if model else None
        state.names = list(dict.fromkeys([*state.names, *(model.classes if model else ())]))
        if len(state.names) > MAX_CLASSES:
            raise StateError(
                f"{asset} would have more than {MAX_CLASSES} classes with this fault model: "
                "go back to the former model, or start afresh in a new namespace"
            )
        if not (same_model := state.model == fingerprint):
            state.model, state.own, state.scoreboard, state.switching = fingerprint, None, Scoreboard(), True
        self._diagnoser = self._new_diagnoser(state.diagnoser) if state.diagnoser else None
        self._lessons = (
            Lessons(model, state.names, settings.learn, state.lessons, same_model) if state.lessons else None
        )

    @property
    def likely_fault(self) -> str | None:
        """The class of the open episode."""
        return self._diagnoser.fault if self._diagnoser else None

    @property
    def coverage(self) -> float | None:
        return self.state.scoreboard.coverage

    @property
    def labelled_episodes(self) -> int:
        return self.state.scoreboard.episodes

    @property
    def _classifier(self) -> Classifier | None:
        return self.state.own or (self._model.classifier if self._model else None)

    def process(self, rows: Rows, drifting: bool) -> list[Diagnosis | Alert]:
        """`drifting` says that a drift episode is open, which backs up a subtle fault."""
        if not (self._lessons or rows.labels):
            return self._diagnose(rows, drifting) if len(rows.times) else []
        out: list[Diagnosis | Alert] = []
        start, total = 0, len(rows.times)
        while start < total:
            room = self._make_room(self._lessons, rows.times[start:]) if self._lessons else total
            piece = cut(rows, start, self._piece_end(rows.labels, start, min(start + room, total)))
            out += self._diagnose(piece, drifting)
            self._take_inline(piece)
            start += len(piece.times)
        return out

    def _make_room(self, lessons: Lessons, times: np.ndarray) -> int:
        """Finishes or starts a rebuild if that is due. Gives how many of these rows can pass then."""
        while not (room := lessons.room(times)):
            if lessons.state.rebuild:
                self.state.own, self.state.switching = lessons.finish_rebuild(), True
            else:
                lessons.start_rebuild(int(times[0]))
        return room

    @property
    def _is_gathering(self) -> bool:
        return bool(self.state.lessons and self.state.lessons.gathered)

    def _piece_end(self, labels: list[str] | None, start: int, end: int) -> int:
        """Rows are cut around the one that opens a chunk of inline labels."""
        if labels and not self._is_gathering:
            return next((max(row, start + 1) for row in range(start, end) if labels[row]), end)
        return end

    def _diagnose(self, rows: Rows, drifting: bool) -> list[Diagnosis | Alert]:
        out: list[Diagnosis | Alert] = []
        if self.state.switching:
            if self._classifier and not self._diagnoser:
                self._diagnoser = self._new_diagnoser(DiagnoserState())
            self.state.switching = False
            if self._diagnoser:
                out = self._diagnoser.use(self._classifier, int(rows.times[0]))
        return out + self._diagnoser.process(rows, drifting) if self._diagnoser else out

    def _take_inline(self, rows: Rows) -> None:
        if self._is_gathering or (rows.labels and rows.labels[0]):
            labels = rows.labels or [""] * len(rows.times)
            slot_of = {name: self._claim_slot(name, reuse=False) for name in dict.fromkeys(labels) if name}
            slots = [slot_of.get(name, -1) for name in labels]
            if (self._is_gathering or slots[0] >= 0) and self._open_lessons().gather(rows, slots):
                self._score(*self._open_lessons().review())
        if self._lessons:
            self._lessons.passed(len(rows.times))

    def learn(self, labelled: Labelled) -> list[Diagnosis | Alert]:
        """Scores the sets that were issued for the label's rows, and keeps the rows for the next rebuild."""
        stretches = [rows for rows in labelled.stretches if len(rows.times)]
        slot = self._claim_slot(labelled.label) if labelled.label and stretches else -1
        if slot < 0:
            stretches = []
        if stretches or self._lessons:
            self._open_lessons().replace(labelled.id, slot, stretches)
            span = [stretches[0].times[0], stretches[-1].times[-1]] if stretches else [0, 0]
            self._score(labelled.id, np.array(span), np.full(2, slot), 1)
        return []

    def notice(self, alert: Alert) -> list[Diagnosis | Alert]:
        """After a model drift, older rows give way to newer ones."""
        if self._lessons and alert.kind == "model_drift" and alert.state == "raised":
            self._lessons.confirm_drift(to_micros(alert.onset))
        return []

    def _score(self, id: str, times: np.ndarray, slots: np.ndarray, episodes: int) -> None:
        if diagnoser := self._diagnoser:
            hits, sets = score(diagnoser.state.tracker.issued, times, slots, diagnoser.state.known_since)
            self.state.scoreboard.enter(id, hits, sets, episodes)
            diagnoser.correct(self._level)

    @property
    def _level(self) -> float:
        return self.state.scoreboard.level(level_of(self._settings.confidence))

    def _claim_slot(self, name: str, reuse: bool = True) -> int:
        """The class's place in the asset's list, which a new one is given, or -1 if all are in use."""
        if name in self.state.names:
            return self.state.names.index(name)
        if len(self.state.names) < MAX_CLASSES:
            self.state.names.append(name)
            return len(self.state.names) - 1
        in_use = {
            *(self._model.classes if self._model else ()),
            *(self.state.own.classes if self.state.own else ()),
            self.likely_fault,
        }
        for slot in range(MAX_CLASSES if reuse else 0):
            if self.state.names[slot] not in in_use and not (self._lessons and self._lessons.holds(slot)):
                self.state.names[slot], self.state.refused = name, None
                if self._diagnoser:
                    self._diagnoser.state.known_since[slot] = FAR_FUTURE
                return slot
        self.state.refused = self.state.refused or name
        return -1

    def _open_lessons(self) -> Lessons:
        if not self._lessons:
            self.state.lessons = LessonsState.new()
            self._lessons = Lessons(self._model, self.state.names, self._settings.learn, self.state.lessons)
        return self._lessons

    def _new_diagnoser(self, state: DiagnoserState) -> Diagnoser:
        self.state.diagnoser, classifier = state, None if self.state.switching else self._classifier
        diagnoser = Diagnoser(
            self._asset, self._settings, self._severity, self.state.names, classifier, state
        )
        diagnoser.correct(self._level)
        return diagnoser

    def notes(self) -> list[str]:
        notes = self._diagnoser.notes() if self._diagnoser else []
        lessons = self.state.lessons
        if lessons and self._settings.learn and not self._classifier:
            waiting = (lessons.changed or lessons.rebuild) and len(self.state.names) > 1
            notes.append(
                "A fault model is being built from the labels."
                if waiting
                else "No diagnosis yet: it needs labelled rows of two classes, such as 'normal' and a fault."
            )
        if self.state.refused:
            notes.append(
                f"Labels such as {self.state.refused!r} are ignored: an asset can have {MAX_CLASSES} classes."
            )
        return notes
