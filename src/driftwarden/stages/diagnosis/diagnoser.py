"""One asset's diagnoses and fault episodes under its present classifier."""

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.kernn.calibration import DISTINCT
from driftwarden.models.kernn.examples import MAX_CLASSES, columns_of, take_columns
from driftwarden.models.kernn.temporal import Reader
from driftwarden.models.kernn.verdicts import Finding, finding, level_of
from driftwarden.schemas.outputs import Alert, Diagnosis, stable_id
from driftwarden.schemas.records import NORMAL
from driftwarden.schemas.state import State, checked
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.issued import DEPTH, ISSUED, LEVELS, NEVER, new_issued
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.diagnosis.summary import lacking_notes
from driftwarden.stages.diagnosis.tracking import (
    CLASS,
    CONTEST,
    COUNTERS,
    EPISODE,
    EVENT,
    HEALTHY,
    LAPSED,
    NOTHING,
    RULES,
    Setup,
    Tracker,
    new_contests,
    track,
)
from driftwarden.stages.settings import Severities


class Diagnoser:
    def __init__(
        self, asset: str, settings: DiagnosisSettings, severity: Severities, names: list[str]
    ) -> None:
        """`names` is the asset's list of classes. A class's place in it is its slot."""
        self._asset, self._settings, self._severity, self._names = asset, settings, severity, names
        self._episodes = EpisodeAlerts(asset, "fault", severity.fault, EpisodeState())
        self.tracker = Tracker(new_contests(), np.zeros(1, COUNTERS), new_issued())
        self.known_since = np.full(MAX_CLASSES, NEVER)
        self.classifier: Classifier | None = None
        self.level = level_of(settings.confidence)
        self._follows, self._onset = False, 0
        self._told: str | None = None  # the class in the last alert
        self._tags: tuple[str, ...] | None = None  # the asset's, as last bound
        self._one_event = np.empty(1, EVENT)

    @property
    def fault(self) -> str | None:
        slot = self.tracker.contests[EPISODE]["holder"]
        return None if slot == HEALTHY else self._names[slot]

    def use(self, classifier: Classifier | None, time: int) -> list[Diagnosis | Alert]:
        """Changes the classifier, from the row at `time` on."""
        before = self._reader.trail.averages if self.classifier else np.empty(0)
        self._set_up(classifier)
        known = np.isin(np.arange(MAX_CLASSES), self._setup.classes["slot"] if classifier else [])
        self.known_since = np.where(known, np.minimum(self.known_since, time), self.known_since)
        if classifier and before.shape == self._reader.trail.averages.shape:
            self._reader.trail.averages[:] = before  # or a fault in progress would seem to start again
        contest = self.tracker.contests[EPISODE]
        if contest["holder"] == HEALTHY or known[contest["holder"]]:
            return []
        fault, contest["holder"], contest["doubt"], contest["lead"] = self.fault, HEALTHY, 0, 0
        return [
            self._episodes.clear(
                time, "withdrawn", f"{fault} is no longer a class of the model.", **self._fields(fault)
            )
        ]

    def _set_up(self, classifier: Classifier | None) -> None:
        self.classifier = classifier
        if classifier:
            settings, classes = self._settings, classifier.classes
            normal = classes.index(NORMAL) if NORMAL in classes else -1
            every = 0 if settings.publish == "rows" else int(settings.every)
            rules = np.array(
                [(level_of(settings.confidence), 0, classifier.alarm_score, normal, settings.sustain, every)],
                RULES,
            )
            lacking = classifier.lacking(settings.confidence)
            table = np.zeros(len(classes), CLASS)
            table["slot"], table["calibrated"] = (
                columns_of(classes, self._names),
                [name not in lacking for name in classes],
            )
            table["subtle"] = classifier.model.calibration.nearness != DISTINCT
            self._setup = Setup(rules, table, classifier.used)
            self._reader = Reader(classifier.model, settings.per_class)
            self.correct(self.level)
            if self._tags is not None:
                self._bind(classifier, self._tags)

    def correct(self, level: float) -> None:
        self.level = level
        if self.classifier:
            self._setup.rules["level"] = level

    def _bind(self, classifier: Classifier, tags: tuple[str, ...]) -> None:
        self._tags, self._columns = (
            tags,
            None if tags == classifier.tags else columns_of(classifier.tags, tags),
        )
        absent = classifier.used & (False if self._columns is None else self._columns < 0)
        self._absent = [tag for tag, lacks in zip(classifier.tags, absent.tolist(), strict=True) if lacks]
        self._mismatched = 2 * len(self._absent) > classifier.used.sum()

    def process(
        self, tags: tuple[str, ...], times: np.ndarray, values: np.ndarray, after_gap: bool, drifting: bool
    ) -> list[Diagnosis | Alert]:
        classifier = self.classifier
        if classifier and tags is not self._tags and tags != self._tags:
            self._bind(classifier, tags)
        if not classifier or self._mismatched:
            self._follows = False
            return []
        if self._columns is not None:
            values = take_columns(values, self._columns)
        p_values, scores = self._reader.read(values, self._follows and not after_gap)
        self._follows = True
        events = self._one_event if len(times) == 1 else np.empty(len(times), EVENT)
        count = track(times, values, p_values, scores, self._setup, self.tracker, drifting, events)
        out: list[Diagnosis | Alert] = []
        for row, best, verdict, change, onset in events[:count].tolist() if count else ():
            time = int(times[row])
            found = finding(classifier.classes, p_values[row].tolist(), self.level, best, verdict)
            out.append(
                Diagnosis(stable_id(self._asset, "diagnosis", time), self._asset, to_datetime(time), *found)
            )
            if change != NOTHING:
                out.append(self._alert(change, time, onset, found))
        return out

    def _alert(self, change: int, time: int, onset: int, found: Finding) -> Alert:
        if change == HEALTHY:
            return self._episodes.clear(
                time,
                "returned",
                f"{self._told} has ended: the readings match normal running again.",
                **self._fields(self._told),
            )
        if change == LAPSED:
            return self._episodes.clear(
                time,
                "unconfirmed",
                f"The readings no longer match {self._told}, nor clearly any other known class.",
                **self._fields(self._told),
            )
        self._told = self._names[change]
        self._onset = self._onset if self._episodes.is_open else onset
        others = [name for name in found.classes if name not in (self._told, NORMAL)]
        doubt = f", though {' or '.join(others[:3])} cannot be ruled out" if others else ""
        return self._episodes.report(
            time,
            self._onset,
            f"The readings match the fault {self._told}{doubt}.",
            **self._fields(self._told),
        )

    def _fields(self, fault: str | None) -> State:
        return {"fault": fault, "severity": self._severity.faults.get(fault or "", self._severity.fault)}

    def notes(self) -> list[str]:
        if not self.classifier:
            return []
        notes, tags = (
            lacking_notes(self.classifier, self._settings.confidence),
            int(self.classifier.used.sum()),
        )
        missing = int(self.tracker.counters["missing"][0])
        if self._tags is not None and self._mismatched:
            notes.append(
                f"No diagnosis: this asset lacks {len(self._absent)} of the fault model's {tags} tags, such "
                f"as {self._absent[0]!r}. Give it a model trained on its own type of machine, or none."
            )
        elif 2 * missing > tags:
            notes.append(f"No diagnosis: more than half of the fault model's {tags} tags have no value.")
        elif missing:
            notes.append(f"{missing} of the fault model's {tags} tags have no value, so sets may be larger.")
        if self.level < 0.95 * (level_of(self._settings.confidence)):
            notes.append(
                f"Sets missed labelled classes too often: confidence is raised to {1 - self.level:.1%}."
            )
        return notes

    def state(self) -> State:
        trail = self._reader.trail if self.classifier else None
        return {
            "tracker": list(self.tracker),
            "known_since": self.known_since,
            "trail": trail and [*trail.memory, trail.averages],
            "follows": self._follows,
            "onset": self._onset,
            "tags": self._tags,
            "episodes": to_state(self._episodes.state),
        }

    def restore(self, state: State, classifier: Classifier | None) -> None:
        """`classifier` is the one that the state was saved with, or None if that is gone."""
        contests, counters, issued = state["tracker"]
        self.tracker = Tracker(
            checked(contests, CONTEST, 2).copy(),
            checked(counters, COUNTERS, 1).copy(),
            checked(issued, ISSUED, LEVELS, DEPTH).copy(),
        )
        if not HEALTHY <= contests[EPISODE]["holder"] < len(self._names):
            raise StateError("the saved state is damaged: a fault episode has no known class")
        self.known_since = checked(state["known_since"], np.int64, MAX_CLASSES).copy()
        self._follows, self._onset, self._told = (
            state["follows"] and classifier is not None,
            state["onset"],
            self.fault,
        )
        self._tags = None if state["tags"] is None else tuple(state["tags"])
        self._episodes.state = from_state(EpisodeState, state["episodes"])
        self._set_up(classifier)
        if classifier:
            self._reader.trail = classifier.model.features.restore_trail(
                [array.copy() for array in state["trail"]]
            )
