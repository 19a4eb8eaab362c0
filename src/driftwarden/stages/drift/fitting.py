"""Collects an asset's healthy rows, and fits a detector to them.

Tags that begin later get a healthy range and a detector of their own, so nothing that was learned is
learned again.
"""

from contextlib import suppress
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.stream import DetectorState
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Record, Rows
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import DAY, UNDATED, Duration, iso
from driftwarden.stages.cuts import select
from driftwarden.stages.drift.healthy_rows import HealthyRows, HealthyRowsState
from driftwarden.stages.labels.book import LabelBook
from driftwarden.stages.sensors import shapes
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import DriftSettings, changed_setting
from driftwarden.stages.wording import some_of

_SHARED_TAGS = 0.8  # of a model's, for its healthy rows to serve the asset
_OTHER_PACE = 2.1  # rows this many times closer or farther apart move quite differently
_MOST_DETECTORS = 8


@stored()
class FittingState(Struct):
    detectors: list[DetectorState] = []
    collector: HealthyRowsState | None = None
    tags: tuple[str, ...] = ()  # of the latest rows
    counters: list[str] = []
    remarks: list[str] = []
    healthy_range: dict[str, int | None] | None = None  # from here on, the settings that it ran under
    conditions: list[str] = []
    false_alarm_every: int = 0


class Fitting:
    def __init__(
        self,
        asset: str,
        settings: DriftSettings,
        model_healthy: Rows | None,
        labels: LabelBook,
        sensors: Sensors,
        state: FittingState,
    ) -> None:
        self._asset, self._settings, self._labels, self._sensors = asset, settings, labels, sensors
        self._model_healthy, self.state = model_healthy, state
        self.detectors = [CDMPDetector.resume(one) for one in state.detectors]
        given = vars(settings.baseline) if settings.baseline else None
        if state.detectors or state.collector:
            if state.healthy_range != given:
                raise changed_setting("drift.baseline")
            if set(state.conditions) != set(settings.conditions):
                raise changed_setting("drift.conditions")
            if state.false_alarm_every != settings.false_alarm_every:
                raise changed_setting("drift.false_alarm_every")
        state.healthy_range, state.false_alarm_every = given, settings.false_alarm_every
        state.conditions = list(settings.conditions)
        self._rejects: list[Record] = []
        self._collector = self._new_collector(state.collector) if state.collector else None
        self._sort_tags(state.tags)

    @property
    def _awaits_values(self) -> bool:
        """Whether the next value of a new tag begins a healthy range."""
        return not self._collector and len(self.detectors) < _MOST_DETECTORS

    def prepare(self, rows: Rows, period: int) -> None:
        """Takes up new tags, and starts a healthy range if one begins with the first of these rows."""
        if len(rows.tags) != len(self.state.tags):
            if not self.state.tags:
                self._fit_model_rows(rows, period)
            self._sort_tags(rows.tags)
        if self._new_tags and self._awaits_values and np.isfinite(select(rows, self._new_tags)[0]).any():
            self._collector = self._new_collector()
            self.state.collector = self._collector.state

    def wants(self, rows: Rows) -> int:
        """How many of the prepared rows come before a healthy range begins, or may end."""
        if self._collector:
            return self._collector.wants(rows)
        if self._new_tags and self._awaits_values:
            return int(np.isfinite(select(rows, self._new_tags)).any(axis=1).argmax()) or len(rows.times)
        return len(rows.times)

    def _sort_tags(self, tags: tuple[str, ...]) -> None:
        known = {*self.state.counters, *(tag for detector in self.detectors for tag in detector.tags)}
        conditions = self._settings.conditions
        self.state.tags = tags
        self._collected = tuple(tag for tag in tags if tag in conditions or tag not in known)
        self._new_tags = tuple(tag for tag in self._collected if tag not in conditions)

    def take_rejects(self) -> list[Record]:
        rejects, self._rejects = self._rejects, []
        return rejects

    def _new_collector(self, state: HealthyRowsState | None = None) -> HealthyRows:
        return HealthyRows(self._asset, self._settings.baseline, not self.detectors, state)

    def _fit_model_rows(self, rows: Rows, period: int) -> None:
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
        self.state.remarks.append(
            f"The fault model does not suit this asset, and gives it no baseline: {problem}."
        )

    def learn(self, rows: Rows, active: np.ndarray | None) -> str | None:
        """`active` marks the rows of a drift. Says why the healthy range goes on for longer than planned."""
        if not (collector := self._collector):
            return None
        values = select(rows, self._collected)
        if active is not None:
            values = np.where(active[:, None], np.nan, values)
        if not collector.add(Rows(self._asset, self._collected, rows.times, values, labels=rows.labels)):
            return None
        problem = collector.extend(len(self._collected))
        if collector.is_short:
            return problem
        faults = self._labels.known_faults(int(rows.times[-1]))
        healthy, is_clean = collector.healthy(faults)
        if self._settings.baseline is None:
            self._hold_back_slow_tags(healthy)
        try:
            fitted = self._fit(healthy)
        except UserError as error:
            collector.double()
            return f"the baseline cannot be used yet, and goes on for as long again: {error}"
        self._collector = self.state.collector = None
        self._sort_tags(self.state.tags)
        if fitted and len(self.detectors) == 1:
            self._labels.mark_healthy_range(
                int(healthy.times[0]), int(healthy.times[-1]), faults if is_clean else []
            )
            self._remark_on_change(fitted)
            if (start := collector.moved_start) is not None:
                self.state.remarks.append(f"The baseline's stretch had no rows, so it began at {iso(start)}.")
        return None

    def _hold_back_slow_tags(self, healthy: Rows) -> None:
        """The default range is too short for a slow measurement. Whole numbers are setpoints or states."""
        seldom = self._sensors.seldom_sent(int(healthy.times[-1]))
        for tag, values in zip(healthy.tags, healthy.values.T, strict=True):
            if tag in seldom and tag in self._new_tags and (values % 1 > 0).any():
                values[:] = np.nan

    def _fit(self, healthy: Rows) -> Rows | None:
        """Adds a detector for the tags that have enough values and are no counters. Gives their rows."""
        counts_up = shapes.counters(healthy.values)
        usable = ~counts_up & (np.isfinite(healthy.values).sum(axis=0) >= CDMPDetector.rows_needed(1))
        tags, values = tuple(compress(healthy.tags, usable)), healthy.values.compress(usable, axis=1)
        conditions = [tag for tag in dict.fromkeys(self._settings.conditions) if tag in tags]
        has_symptoms = len(tags) > len(conditions)
        if has_symptoms:
            detector = CDMPDetector(self._settings.false_alarm_every, conditions=conditions)
            self.detectors.append(detector.fit(values, times=healthy.times, tags=tags))
            self.state.detectors.append(detector.stored)
            if len(self.detectors) == 1:
                self._remark_on_conditions(healthy.tags, counts_up)
        elif not (self.detectors and counts_up.any()):
            raise UserError("no tag has values that can be watched")
        self.state.counters += compress(healthy.tags, counts_up)
        return Rows(self._asset, tags, healthy.times, values) if has_symptoms else None

    def _remark_on_conditions(self, tags: tuple[str, ...], counts_up: np.ndarray) -> None:
        for name in dict.fromkeys(self._settings.conditions):
            if name not in tags:
                why = f"is not one of the tags ({some_of(tags)})"
            elif name not in self.detectors[0].conditions:
                why = (
                    "only counts up" if counts_up[tags.index(name)] else "has too few values in the baseline"
                )
            else:
                continue
            problem = f"condition {name} {why}, so the asset is watched without it"
            self.state.remarks.append(f"The {problem}.")
            self._rejects.append(Reject(f"the {problem}", asset=self._asset))

    def _remark_on_change(self, rows: Rows) -> None:
        if change := shapes.lasting_change(rows.values):
            column, row = change
            self.state.remarks.append(
                f"The baseline holds a lasting change: {rows.tags[column]} leaves its range at "
                f"{iso(rows.times[row])}, after {row:,} rows. If that is a fault, end the baseline before it."
            )

    def notes(self, limits: list[str]) -> list[str]:
        """`limits` are the detectors' own notes."""
        if not self.detectors:
            return [(self._collector or self._new_collector()).progress(), *self.state.remarks]
        notes = self.state.remarks + limits
        if self.state.counters:
            notes.append(f"Not watched, as they only count up: {some_of(self.state.counters)}.")
        if self._new_tags:
            why = "yet, while their own baseline is learned" if self._collector else "for lack of a baseline"
            notes.append(f"Not watched {why}: {some_of(self._new_tags)}.")
        return notes
