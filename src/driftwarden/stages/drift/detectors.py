"""Label-free detection for one asset: learns the baseline, then turns the detector's events into episodes.

Tags that begin after the baseline get a baseline and a detector of their own, so nothing that was learned
is learned again. The asset's episode is open while that of any of its detectors is.
"""

from contextlib import suppress
from itertools import compress

import numpy as np
from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.schemas.outputs import Alert, Reject
from driftwarden.schemas.records import Command, Record, Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import DAY, UNDATED, Duration, iso
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.cuts import select
from driftwarden.stages.drift import alerts
from driftwarden.stages.drift.healthy_rows import HealthyRows
from driftwarden.stages.labels.book import LabelBook
from driftwarden.stages.sensors import shapes
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import AssetSettings, changed_setting
from driftwarden.stages.wording import some_of

_SHARED_TAGS = 0.8  # of a model's, for its healthy rows to serve as the baseline
_OTHER_PACE = 2.1  # rows this many times closer or farther apart move quite differently
_MOST_DETECTORS = 8
_MOST_UNDONE = 7


class Detectors:
    def __init__(
        self,
        asset: str,
        settings: AssetSettings,
        model_healthy: Rows | None,
        labels: LabelBook,
        sensors: Sensors,
    ) -> None:
        self._asset, self._settings, self._labels, self._sensors = asset, settings.drift, labels, sensors
        self._model_healthy = model_healthy
        self.episodes = EpisodeAlerts(asset, "drift", settings.severity.drift, EpisodeState())
        self.detectors: list[CDMPDetector] = []
        self.accepting: str | None = None  # by whom, while an accept waits for more rows
        self._open: list[int] = []  # the detectors that have an episode
        self._accepts: list[list[int]] = []  # the same at each accept
        self._collector: HealthyRows | None = None
        self._counters: list[str] = []
        self._remarks: list[str] = []
        self._tags: tuple[str, ...] = ()
        self._new_tags: tuple[str, ...] = ()  # those of `_tags` that no baseline has held

    def wants(self, rows: Rows, period: int) -> int:
        """How many of these rows `process` may be given next."""
        if len(rows.tags) != len(self._tags):
            if not self._tags:
                self._adopt_model_baseline(rows, period)
            self._sort_tags(rows.tags)
        end = len(rows.times) if self.accepting is None else 1
        if self._new_tags and not self._collector and len(self.detectors) < _MOST_DETECTORS:
            valued = np.isfinite(select(rows, self._new_tags)).any(axis=1)
            if not valued[0]:
                return min(int(valued.argmax()) or end, end)
            self._collector = self._new_collector()
        return min(self._collector.wants(rows), end) if self._collector else end

    def _sort_tags(self, tags: tuple[str, ...]) -> None:
        known = {*self._counters, *(tag for detector in self.detectors for tag in detector.tags)}
        self._tags, self._new_tags = tags, tuple(tag for tag in tags if tag not in known)

    def _new_collector(self) -> HealthyRows:
        return HealthyRows(self._asset, self._settings.baseline, is_first=not self.detectors)

    def _adopt_model_baseline(self, rows: Rows, period: int) -> None:
        healthy = self._model_healthy
        if healthy is None or len(healthy.times) < 2:
            return
        trained = Duration(max(int(np.quantile(np.diff(healthy.times), 0.25)), 1))
        shared = len(set(healthy.tags) & set(rows.tags))
        # A recording without dates may have been given any period.
        dated = not any(0 <= own.times[0] - UNDATED < 365 * DAY for own in (healthy, rows))
        if dated and not 1 / _OTHER_PACE <= period / trained <= _OTHER_PACE:
            problem = f"its rows were {trained} apart, and the asset's are {Duration(period)} apart"
        elif shared < _SHARED_TAGS * len(healthy.tags):
            problem = f"the asset has {shared} of its {len(healthy.tags)} tags"
        else:
            if self._settings.baseline is None:
                with suppress(UserError):  # too few rows
                    self._fit(replace(healthy, times=np.arange(len(healthy.times)) * period))
            return
        self._remarks.append(
            f"The fault model does not suit this asset, and gives it no baseline: {problem}."
        )

    def process(self, rows: Rows) -> list[Record]:
        """Alerts or a reject."""
        events: list[tuple[int, DriftEvent]] = []
        active = None
        for index, detector in enumerate(self.detectors):
            result = detector.process(select(rows, detector.tags), rows.times)
            if result.events or index in self._open:
                events += [(index, event) for event in result.events]
                active = result.active if active is None else active | result.active
        self._labels.remember(rows, active)
        found: list[Record] = []
        if events:
            for index, event in sorted(events, key=lambda entry: entry[1].time or 0):
                found += self._alerts(index, event, event.time or 0)
        if self._collector and (problem := self._learn(self._collector, rows, active)) and not self.detectors:
            found.append(Reject(problem, asset=self._asset))
        return found

    def _learn(self, collector: HealthyRows, rows: Rows, active: np.ndarray | None) -> str | None:
        """Says why the baseline goes on for longer than planned."""
        values = select(rows, self._new_tags)
        if active is not None:
            values = np.where(active[:, None], np.nan, values)
        if not collector.add(Rows(self._asset, self._new_tags, rows.times, values, labels=rows.labels)):
            return None
        problem = collector.extend(len(self._new_tags))
        if collector.is_short:
            return problem
        faults = self._labels.known_faults(int(rows.times[-1]))
        healthy, is_clean = collector.healthy(faults)
        if self._settings.baseline is None:
            self._hold_back_slow_tags(healthy)
        try:
            watched = self._fit(healthy)
        except UserError as error:
            collector.double()
            return f"the baseline cannot be used yet, and goes on for as long again: {error}"
        self._collector = None
        self._sort_tags(self._tags)
        if watched and len(self.detectors) == 1:
            self._labels.mark_healthy_range(
                int(healthy.times[0]), int(healthy.times[-1]), faults if is_clean else []
            )
            self._remark_on_change(watched)
            if (start := collector.moved_start) is not None:
                self._remarks.append(f"The baseline's stretch had no rows, so it began at {iso(start)}.")
        return None

    def _hold_back_slow_tags(self, healthy: Rows) -> None:
        """The default baseline is too short for a slow measurement. Whole numbers are setpoints or states."""
        seldom = self._sensors.seldom_sent(int(healthy.times[-1]))
        for tag, values in zip(healthy.tags, healthy.values.T, strict=True):
            if tag in seldom and (values % 1 > 0).any():
                values[:] = np.nan

    def _fit(self, healthy: Rows) -> Rows | None:
        """Adds a detector for the tags that have enough values and are no counters. Gives their rows."""
        counts_up = shapes.counters(healthy.values)
        watched = ~counts_up & (np.isfinite(healthy.values).sum(axis=0) >= CDMPDetector.rows_needed(1))
        tags, values = tuple(compress(healthy.tags, watched)), healthy.values.compress(watched, axis=1)
        if tags:
            detector = CDMPDetector(false_alarm_every=self._settings.false_alarm_every)
            self.detectors.append(detector.fit(values, times=healthy.times, tags=tags))
        elif not (self.detectors and counts_up.any()):
            raise UserError("no tag has values that can be watched")
        self._counters += compress(healthy.tags, counts_up)
        return Rows(self._asset, tags, healthy.times, values) if tags else None

    def _remark_on_change(self, rows: Rows) -> None:
        if change := shapes.lasting_change(rows.values):
            column, row = change
            self._remarks.append(
                f"The baseline holds a lasting change: {rows.tags[column]} leaves its range at "
                f"{iso(rows.times[row])}, after {row:,} rows. If that is a fault, end the baseline before it."
            )

    def accept(self, command: Command, time: int) -> list[Alert]:
        if not self._open:
            why = (
                "there is no open drift episode" if self.detectors else "the baseline is still being learned"
            )
            raise UserError(f"cannot accept: {why}")
        if self.accepting is None:
            self._accepts = [*self._accepts[1 - _MOST_UNDONE :], list(self._open)]
        self.accepting = (f" by {command.by}" if command.by else "") + (
            f" ({command.note})" if command.note else ""
        )
        events = [(index, event) for index in self._open for event in self.detectors[index].accept()]
        return [alert for index, event in events for alert in self._alerts(index, event, time)]

    def undo_accept(self, time: int) -> list[Alert]:
        if not self._accepts:
            raise UserError("there is no accepted drift to undo")
        self.accepting, last = None, self._accepts.pop()
        events = [(index, event) for index in last for event in self.detectors[index].undo_accept()]
        return [alert for index, event in events for alert in self._alerts(index, event, time)]

    def _alerts(self, index: int, event: DriftEvent, time: int) -> list[Alert]:
        others = [other for other in self._open if other != index]
        if event.state != "cleared":
            self._open = [*others, index]
            if not self.episodes.may_report(time):
                return []
            onset = event.onset_time or 0
            return [
                alerts.report(
                    self.episodes, event, time, min(onset, self.episodes.onset) if others else onset
                )
            ]
        self._open = others
        if others:
            return []
        by, self.accepting = self.accepting, None
        if by is not None and event.reason != "accepted":
            self._accepts.pop()
        return [alerts.clear(self.episodes, event, time, by or "")]

    def notes(self) -> list[str]:
        if not self.detectors:
            return [(self._collector or self._new_collector()).progress(), *self._remarks]
        notes = [note for index in dict.fromkeys([0, *self._open]) for note in self.detectors[index].notes()]
        notes = self._remarks + notes
        if self._counters:
            notes.append(f"Not watched, as they only count up: {some_of(self._counters)}.")
        if self._new_tags:
            why = "yet, while their own baseline is learned" if self._collector else "for lack of a baseline"
            notes.append(f"Not watched {why}: {some_of(self._new_tags)}.")
        return notes

    def state(self) -> State:
        return {
            "detectors": [detector.state() for detector in self.detectors],
            "collector": self._collector and self._collector.state(),
            "episodes": to_state(self.episodes.state),
            "open": [self._open, self._accepts, self.accepting],
            "words": [self._tags, self._counters, self._remarks],
            "settings": self._fixed_settings(),
        }

    def _fixed_settings(self) -> State:
        given = self._settings.baseline
        return {
            "drift.baseline": given and [given.rows, given.duration, given.start],
            "drift.false_alarm_every": self._settings.false_alarm_every,
        }

    def restore(self, state: State) -> None:
        for key, value in self._fixed_settings().items():
            if state["settings"][key] != value and (state["detectors"] or state["collector"]):
                raise changed_setting(key)
        self.detectors = [CDMPDetector.from_state(saved) for saved in state["detectors"]]
        if state["collector"]:
            self._collector = self._new_collector()
            self._collector.restore(state["collector"])
        self.episodes.state = from_state(EpisodeState, state["episodes"])
        self._open, self._accepts, self.accepting = state["open"]
        tags, self._counters, self._remarks = state["words"]
        self._sort_tags(tuple(tags))
