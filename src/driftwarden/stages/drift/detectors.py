"""Label-free detection for one asset: turns its detectors' events into episodes.

The detectors alone know whether a drift is open. The asset's episode is, while that of any of them is.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from driftwarden.errors import UserError
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.schemas.migrations import drift as migrations
from driftwarden.schemas.outputs import Alert, Reject
from driftwarden.schemas.records import Command, Record, Rows
from driftwarden.schemas.stored import require, stored
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.cuts import select
from driftwarden.stages.drift.alerts import DriftAlerts, Told
from driftwarden.stages.drift.fitting import Fitting, FittingState
from driftwarden.stages.labels.book import LabelBook
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import AssetSettings

_MOST_UNDONE = 7


@stored(migrations.detectors_from_1)
class DetectorsState(Struct):
    fitting: FittingState = field(default_factory=FittingState)
    episodes: EpisodeState = field(default_factory=EpisodeState)
    told: Told = field(default_factory=Told)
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
        model_healthy: Rows | None,
        labels: LabelBook,
        sensors: Sensors,
        state: DetectorsState,
    ) -> None:
        self._asset, self._labels, self.state = asset, labels, state
        self.episodes = EpisodeAlerts(asset, "drift", settings.severity.drift, state.episodes)
        self._wording = DriftAlerts(self.episodes, state.told)
        self.fitting = Fitting(asset, settings.drift, model_healthy, labels, sensors, state.fitting)
        self.detectors = self.fitting.detectors

    @property
    def is_accepting(self) -> bool:
        return self.state.accepting is not None

    def _drifting(self) -> list[int]:
        """The detectors that have an episode."""
        return [index for index in self.state.order if self.detectors[index].episode]

    def wants(self, rows: Rows) -> int:
        """How many of the rows that `fitting` was prepared for `process` may be given next."""
        return self.fitting.wants(rows) if self.state.accepting is None else 1

    def process(self, rows: Rows) -> list[Record]:
        """Alerts and rejects."""
        events: list[tuple[int, DriftEvent]] = []
        drifting, active = self._drifting(), None
        for index, detector in enumerate(self.detectors):
            result = detector.process(select(rows, detector.tags), rows.times)
            if result.events or index in drifting:
                events += [(index, event) for event in result.events]
                active = result.active if active is None else active | result.active
        self._labels.remember(rows, active)
        found: list[Record] = []
        if events:
            found += self._alerts(drifting, sorted(events, key=lambda entry: entry[1].time or 0))
        if (problem := self.fitting.learn(rows, active)) and not self.detectors:
            found.append(Reject(problem, asset=self._asset))
        return found + self.fitting.take_rejects()

    def accept(self, command: Command, time: int) -> list[Alert]:
        state, drifting = self.state, self._drifting()
        if not drifting:
            why = (
                "there is no open drift episode" if self.detectors else "the baseline is still being learned"
            )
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
        self, drifting: list[int], events: list[tuple[int, DriftEvent]], now: int | None = None
    ) -> Iterator[Alert]:
        """`drifting` is from before the events. Alerts carry `now`, or else their event's time."""
        state = self.state
        for index, event in events:
            time = (event.time or 0) if now is None else now
            state.order = [*(other for other in state.order if other != index), index]
            others = [other for other in drifting if other != index]
            drifting = others if event.state == "cleared" else [*others, index]
            if not drifting:
                by, state.accepting = state.accepting, None
                if by is not None and event.reason != "accepted":
                    state.accepts.pop()
                yield self._wording.clear(event, time, by or "")
            elif event.state != "cleared":
                onset = event.onset_time or 0
                onset = min(onset, self.episodes.onset) if others else onset
                yield self._wording.report(event, self.detectors[index].conditions, time, onset)

    def notes(self) -> list[str]:
        noted = dict.fromkeys([0, *self._drifting()] if self.detectors else [])
        return self.fitting.notes([note for index in noted for note in self.detectors[index].notes()])
