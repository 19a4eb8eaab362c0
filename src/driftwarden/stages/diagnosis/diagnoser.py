"""One asset's diagnoses and fault episodes under its present classifier."""

from typing import Annotated, Any

import numpy as np
from msgspec import Struct, field

from driftwarden.errors import StateError
from driftwarden.models.arrays import columns_of, take_columns
from driftwarden.models.features import Trail
from driftwarden.models.kernn.calibration import DISTINCT
from driftwarden.models.kernn.temporal import Reader
from driftwarden.models.kernn.verdicts import Finding, finding, level_of
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.outputs import Alert, Diagnosis, stable_id
from driftwarden.schemas.records import NORMAL, Rows
from driftwarden.schemas.stored import Array, stored
from driftwarden.schemas.times import FAR_FUTURE, to_datetime
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.diagnosis import tracking
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.issued import SLOTS
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.diagnosis.summary import lacking_notes
from driftwarden.stages.diagnosis.tracking import EPISODE, HEALTHY, LAPSED, NOTHING, Setup, Tracker, track
from driftwarden.stages.settings import Severities


@stored(migrations.diagnoser_from_1)
class DiagnoserState(Struct):
    tracker: Tracker = field(default_factory=tracking.new_tracker)
    # For each slot, the time from which a classifier has had its class.
    known_since: Annotated[np.ndarray, Array(np.int64, SLOTS)] = field(
        default_factory=lambda: np.full(SLOTS, FAR_FUTURE)
    )
    trail: Trail | None = None  # under the classifier in use
    follows: bool = False  # the last row was diagnosed
    tags: tuple[str, ...] | None = None  # the asset's, as last bound
    episodes: EpisodeState = field(default_factory=EpisodeState)

    @property
    def fault_slot(self) -> int:
        """That of the open episode's class, or HEALTHY."""
        return int(self.tracker.contests[EPISODE]["holder"])


class Diagnoser:
    def __init__(
        self,
        asset: str,
        settings: DiagnosisSettings,
        severity: Severities,
        names: list[str],
        classifier: Classifier | None,
        state: DiagnoserState,
    ) -> None:
        """`names` is the asset's list of classes. A class's place in it is its slot.

        `classifier` is the one that the state was saved with, or None if that is gone.
        """
        if not HEALTHY <= state.fault_slot < len(names):
            raise StateError("the saved state is damaged: a fault episode has no known class")
        if classifier and not (state.trail and classifier.model.features.can_follow(state.trail)):
            raise StateError("the saved state is damaged: the time features do not fit the fault model")
        self._asset, self._settings, self._severity, self._names = asset, settings, severity, names
        self.state = state
        self._episodes = EpisodeAlerts(asset, "fault", severity.fault, state.episodes)
        self._level = level_of(settings.confidence)
        self._told = self.fault  # the class in the last alert
        self._one_event = np.empty(1, tracking.EVENT)
        if not classifier:
            state.trail, state.follows = None, False
        self._set_up(classifier)

    @property
    def fault(self) -> str | None:
        slot = self.state.fault_slot
        return None if slot == HEALTHY else self._names[slot]

    def use(self, classifier: Classifier | None, time: int) -> list[Diagnosis | Alert]:
        """Changes the classifier, from the row at `time` on."""
        state, before = self.state, self.state.trail
        state.trail = classifier.model.features.new_trail() if classifier else None
        if before and state.trail and before.averages.shape == state.trail.averages.shape:
            state.trail.averages[:] = before.averages  # or a fault in progress would seem to start again
        self._set_up(classifier)
        known = np.isin(np.arange(SLOTS), self._setup.classes["slot"] if classifier else [])
        state.known_since = np.where(known, np.minimum(state.known_since, time), state.known_since)
        contest = state.tracker.contests[EPISODE]
        if contest["holder"] == HEALTHY or known[contest["holder"]]:
            return []
        contest["holder"], contest["doubt"], contest["lead"] = HEALTHY, 0, 0
        return [self._clear(time, "withdrawn", f"{self._told} is no longer a class of the model.")]

    def _set_up(self, classifier: Classifier | None) -> None:
        self._classifier = classifier
        if classifier:
            settings, classes = self._settings, classifier.classes
            normal = classes.index(NORMAL) if NORMAL in classes else -1
            every = 0 if settings.publish == "rows" else int(settings.every)
            stated, alarm = level_of(settings.confidence), classifier.alarm_score
            rules = np.array([(stated, self._level, alarm, normal, settings.sustain, every)], tracking.RULES)
            lacking = classifier.lacking(settings.confidence)
            table = np.zeros(len(classes), tracking.CLASS)
            table["slot"] = columns_of(classes, self._names)
            table["calibrated"] = [name not in lacking for name in classes]
            table["subtle"] = classifier.model.calibration.nearness != DISTINCT
            self._setup = Setup(rules, table, classifier.used)
            self._reader = Reader(classifier.model, settings.per_class, self.state.trail)
            if self.state.tags is not None:
                self._bind(classifier, self.state.tags)

    def correct(self, level: float) -> None:
        self._level = level
        if self._classifier:
            self._setup.rules["level"] = level

    def _bind(self, classifier: Classifier, tags: tuple[str, ...]) -> None:
        self.state.tags = tags
        self._columns = None if tags == classifier.tags else columns_of(classifier.tags, tags)
        absent = classifier.used & (False if self._columns is None else self._columns < 0)
        self._absent = [tag for tag, lacks in zip(classifier.tags, absent.tolist(), strict=True) if lacks]
        self._mismatched = 2 * len(self._absent) > classifier.used.sum()

    def process(self, rows: Rows, drifting: bool) -> list[Diagnosis | Alert]:
        classifier, state, tags = self._classifier, self.state, rows.tags
        if classifier and tags is not state.tags and tags != state.tags:
            self._bind(classifier, tags)
        if not classifier or self._mismatched:
            state.follows = False
            return []
        times = np.ascontiguousarray(rows.times, np.int64)
        values = np.ascontiguousarray(rows.values, np.float64)
        if self._columns is not None:
            values = take_columns(values, self._columns)
        p_values, scores = self._reader.read(values, state.follows and not rows.after_gap)
        state.follows = True
        events = self._one_event if len(times) == 1 else np.empty(len(times), tracking.EVENT)
        count = track(times, values, p_values, scores, self._setup, state.tracker, drifting, events)
        out: list[Diagnosis | Alert] = []
        for row, best, verdict, change, onset in events[:count].tolist() if count else ():
            time = int(times[row])
            found = finding(classifier.classes, p_values[row].tolist(), self._level, best, verdict)
            out.append(
                Diagnosis(stable_id(self._asset, "diagnosis", time), self._asset, to_datetime(time), *found)
            )
            if change != NOTHING:
                out.append(self._alert(change, time, onset, found))
        return out

    def _alert(self, change: int, time: int, onset: int, found: Finding) -> Alert:
        if change == HEALTHY:
            message = f"{self._told} has ended: the readings match normal running again."
            return self._clear(time, "returned", message)
        if change == LAPSED:
            message = f"The readings no longer match {self._told}, nor clearly any other known class."
            return self._clear(time, "unconfirmed", message)
        self._told = self._names[change]
        others = [name for name in found.classes if name not in (self._told, NORMAL)]
        doubt = f", though {' or '.join(others[:3])} cannot be ruled out" if others else ""
        onset = self._episodes.onset if self._episodes.is_open else onset
        message = f"The readings match the fault {self._told}{doubt}."
        return self._episodes.report(time, onset, message, **self._fields())

    def _clear(self, time: int, reason: str, message: str) -> Alert:
        return self._episodes.clear(time, reason, message, **self._fields())

    def _fields(self) -> dict[str, Any]:
        severity = self._severity.faults.get(self._told or "", self._severity.fault)
        return {"fault": self._told, "severity": severity}

    def notes(self) -> list[str]:
        if not self._classifier:
            return []
        notes = lacking_notes(self._classifier, self._settings.confidence)
        tags = int(self._classifier.used.sum())
        missing = int(self.state.tracker.counters["missing"][0])
        if self.state.tags is not None and self._mismatched:
            notes.append(
                f"No diagnosis: this asset lacks {len(self._absent)} of the fault model's {tags} tags, such "
                f"as {self._absent[0]!r}. Give it a model trained on its own type of machine, or none."
            )
        elif 2 * missing > tags:
            notes.append(f"No diagnosis: more than half of the fault model's {tags} tags have no value.")
        elif missing:
            notes.append(f"{missing} of the fault model's {tags} tags have no value, so sets may be larger.")
        if self._level < 0.95 * (level_of(self._settings.confidence)):
            notes.append(
                f"Sets missed labelled classes too often: confidence is raised to {1 - self._level:.1%}."
            )
        return notes
