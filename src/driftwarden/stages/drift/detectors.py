"""Label-free detection for one asset: turns its detectors' events into episodes.

The detectors alone know whether a drift is open. The asset's episode is, while that of any of them is.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field

from driftwarden.errors import UserError
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.schemas.migrations import drift as migrations
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import Command, Phase, Record, Rows
from driftwarden.schemas.stored import require, stored
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.cuts import select
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.drift.alerts import DriftAlerts, Told
from driftwarden.stages.drift.controls import idle_controls
from driftwarden.stages.drift.fitting import Fitting, FittingState
from driftwarden.stages.drift.new_conditions import NewConditions, learned_notes
from driftwarden.stages.labels.book import LabelBook
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import AssetSettings

_MOST_UNDONE = 7


@stored(migrations.detectors_from_1)
class DetectorsState(Struct):
    fitting: FittingState = field(default_factory=FittingState)
    episodes: EpisodeState = field(default_factory=EpisodeState)
    told: Told = field(default_factory=Told)
    new_conditions: NewConditions = field(default_factory=NewConditions)
    order: list[int] = []  # of the detectors, by their latest event
    accepts: list[list[int]] = []  # the detectors that had an episode at each accept
    accepting: str | None = None  # by whom, while an accept waits for more rows

    def check(self) -> None:
        named = set(self.order).union(*self.accepts)
        require(named <= set(range(len(self.fitting.detectors))), "a detector is lost")


class Detectors:
    def __init__(
        self,
        asset: str,
        settings: AssetSettings,
        model: FaultModel | None,
        labels: LabelBook,
        sensors: Sensors,
        state: DetectorsState,
    ) -> None:
        self._asset, self._settings, self._labels, self.state = asset, settings.drift, labels, state
        self.episodes = EpisodeAlerts(asset, "drift", settings.severity.drift, state.episodes)
        self._wording = DriftAlerts(self.episodes, state.told)
        self.fitting = Fitting(asset, settings.drift, model, labels, sensors, state.fitting)
        self.detectors = self.fitting.detectors
        self.has_news = False  # for the status, in the rows that were processed last

    @property
    def phase(self) -> Phase:
        return "watching" if self.detectors else "unwatched" if self.state.fitting.unwatched else "learning"

    @property
    def score(self) -> float | None:
        """Of the last row."""
        return _rounded(max(detector.score for detector in self.detectors)) if self.detectors else None

    @property
    def _has_conditions(self) -> bool:
        return bool(self.detectors and self.state.fitting.conditions)

    @property
    def is_accepting(self) -> bool:
        return self.state.accepting is not None

    def _drifting(self) -> list[int]:
        """The detectors that have an episode."""
        return [index for index in self.state.order if self.detectors[index].episode]

    def wants(self, rows: Rows) -> int:
        """How many of the rows that `fitting` was prepared for `process` may be given next."""
        count = self.fitting.wants(rows) if self.state.accepting is None else 1
        return min(count, self.state.new_conditions.rows_until_look) if self._has_conditions else count

    def process(self, rows: Rows) -> list[Record]:
        """Gives the rows their scores, and returns alerts and rejects."""
        events: list[tuple[int, DriftEvent]] = []
        drifting, active, scores = self._drifting(), None, None
        for index, detector in enumerate(self.detectors):
            result = detector.process(select(rows, detector.tags), rows.times)
            scores = result.score if scores is None else np.fmax(scores, result.score)
            if result.events or index in drifting:
                events += [(index, event) for event in result.events]
                active = result.active if active is None else active | result.active
        self._labels.remember(rows, active)
        rows.scores = scores
        found: list[Record] = []
        if events:
            found += self._alerts(drifting, sorted(events, key=lambda entry: entry[1].time or 0), rows)
        is_news = self._has_conditions and self._follow_conditions(len(rows.times))
        rejects = self.fitting.learn(rows, active)
        self.has_news = is_news or bool(rejects)
        return found + rejects

    def _follow_conditions(self, rows: int) -> bool:
        return self.state.new_conditions.follow(self._asset, self.detectors, rows)

    def forget_regions(self) -> None:
        if not any(detector.learned_regions for detector in self.detectors):
            raise UserError("there is no learned region to forget")
        for detector in self.detectors:
            detector.forget_regions()
        self._follow_conditions(0)

    def accept(self, command: Command, time: int) -> list[Alert]:
        state, drifting = self.state, self._drifting()
        if not drifting:
            why = "there is no open drift episode" if self.detectors else "the asset has no baseline yet"
            raise UserError(f"cannot accept: {why}")
        if state.accepting is None:
            state.accepts = [*state.accepts[1 - _MOST_UNDONE :], drifting]
        state.accepting = (f" by {command.by}" if command.by else "") + (
            f" ({command.note})" if command.note else ""
        )
        events = [(index, event) for index in drifting for event in self.detectors[index].accept()]
        return list(self._alerts(drifting, events, time))

    def undo_accept(self, time: int) -> list[Alert]:
        state, drifting = self.state, self._drifting()
        if not state.accepts:
            raise UserError("there is no accepted drift to undo")
        state.accepting, last = None, state.accepts.pop()
        events = [(index, event) for index in last for event in self.detectors[index].undo_accept()]
        return list(self._alerts(drifting, events, time))

    def _alerts(
        self, drifting: list[int], events: list[tuple[int, DriftEvent]], cause: Rows | int
    ) -> Iterator[Alert]:
        """`drifting` is from before the events. They came of rows, or of a command at a time."""
        state = self.state
        for index, event in events:
            time, score = cause if isinstance(cause, int) else event.time or 0, self.score
            if isinstance(cause, Rows) and cause.scores is not None:
                score = _rounded(cause.scores[np.searchsorted(cause.times, time)])
            state.order = [*(other for other in state.order if other != index), index]
            others = [other for other in drifting if other != index]
            drifting = others if event.state == "cleared" else [*others, index]
            if not drifting:
                by, state.accepting = state.accepting, None
                if by is not None and event.reason != "accepted":
                    state.accepts.pop()
                yield self._wording.clear(event, time, by or "", score)
            elif event.state != "cleared":
                onset = event.onset_time or 0
                onset = min(onset, self.episodes.onset) if others else onset
                yield self._wording.report(event, self.detectors[index].conditions, time, onset, score)

    def notes(self) -> list[str]:
        noted = dict.fromkeys([0, *self._drifting()] if self.detectors else [])
        fitting = self.state.fitting
        notes = self.fitting.notes([note for index in noted for note in self.detectors[index].notes()])
        if fitting.tags:
            notes += idle_controls(fitting.tags, fitting.conditions, self._settings)
        return list(dict.fromkeys(notes)) + learned_notes(self.detectors)


def _rounded(score: float) -> float | None:
    return round(float(score), 3) if np.isfinite(score) else None
