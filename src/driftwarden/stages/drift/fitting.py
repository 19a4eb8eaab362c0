"""Collects an asset's healthy rows, and fits a detector to them.

A healthy range that the user gave is never extended: if nothing can be fitted to it, the asset is not
watched. Tags that begin later get their own first rows and a detector of their own, so nothing that was
learned is learned again. A range that is given by dates is the only healthy one, for those tags too.
"""

from contextlib import suppress
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.models.cdmp.stream import DetectorState
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Record, Rows
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import DAY, UNDATED, Duration, Span, iso
from driftwarden.stages.cuts import select
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.drift.controls import controls_for
from driftwarden.stages.drift.healthy_rows import HealthyRows, HealthyRowsState, plan
from driftwarden.stages.labels.book import LabelBook
from driftwarden.stages.sensors import shapes
from driftwarden.stages.sensors.sensors import Sensors
from driftwarden.stages.settings import DriftSettings, changed_setting
from driftwarden.stages.wording import counted, some_of

_SHARED_TAGS = 0.8  # of a model's, for its healthy rows to serve the asset
_OTHER_PACE = 2.1  # rows this many times closer or farther apart move quite differently
_MOST_DETECTORS = 8


@stored()
class Terms(Struct):
    """The settings that a baseline depends on, by their names in `[drift]`."""

    baseline: list[Span] | dict[str, int | None] | None
    exclude: list[Span]
    conditions: list[str]
    false_alarm_every: int


@stored()
class FittingState(Struct):
    detectors: list[DetectorState] = []
    collector: HealthyRowsState | None = None
    tags: tuple[str, ...] = ()  # of the latest rows
    conditions: tuple[str, ...] = ()  # from the settings, or else from the fault model
    counters: list[str] = []
    remarks: list[str] = []
    unwatched: str | None = None  # why nothing could be fitted to the healthy range
    terms: Terms | None = None


class Fitting:
    def __init__(
        self,
        asset: str,
        settings: DriftSettings,
        model: FaultModel | None,
        labels: LabelBook,
        sensors: Sensors,
        state: FittingState,
    ) -> None:
        self._asset, self._settings, self._labels, self._sensors = asset, settings, labels, sensors
        self._model_healthy, self.state = model.healthy if model else None, state
        self._agree_on_terms()
        if not (state.detectors or state.collector):
            state.conditions = tuple(
                dict.fromkeys(settings.conditions or (model.conditions if model else ()))
            )
        self.detectors = [
            CDMPDetector.resume(one, controls_for(one.baseline.symptoms, settings)) for one in state.detectors
        ]
        self._is_dated = bool(settings.baseline and settings.baseline.spans)
        self._rejects: list[Record] = []
        self._collector = self._new_collector(state.collector) if state.collector else None
        self._sort_tags(state.tags)

    def _agree_on_terms(self) -> None:
        """An asset that could not be watched gets another try when they change."""
        state, settings, given = self.state, self._settings, self._settings.baseline
        baseline = (list(given.spans) or {"rows": given.rows, "duration": given.duration}) if given else None
        conditions = sorted(set(settings.conditions))
        terms = Terms(baseline, list(settings.exclude), conditions, settings.false_alarm_every)
        if state.terms and terms != state.terms:
            if state.detectors or state.collector:
                key = next(key for key, value in asdict(terms).items() if value != getattr(state.terms, key))
                raise changed_setting(f"drift.{key}")
            state.unwatched = None
        state.terms = terms

    @property
    def _awaits_values(self) -> bool:
        """Whether the next value of a new tag begins a healthy range."""
        if self._collector or self.state.unwatched:
            return False
        return not self.detectors or (
            bool(self._new_tags) and not self._is_dated and len(self.detectors) < _MOST_DETECTORS
        )

    def _has_values(self, rows: Rows) -> np.ndarray:
        """Whether each row could begin a healthy range."""
        return np.isfinite(select(rows, self._new_tags or rows.tags)).any(axis=1)

    def prepare(self, rows: Rows, period: int) -> None:
        """Takes up new tags, and ends or begins a healthy range that does so before the first row."""
        time = rows.times.item(0)
        if self._collector and self._collector.is_over_at(time):
            self._conclude(self._collector, time)
        if len(rows.tags) != len(self.state.tags):
            if not self.state.tags:
                self._fit_model_rows(rows, period)
            self._sort_tags(rows.tags)
        if self._awaits_values and self._has_values(rows)[0]:
            self.state.collector = plan(self._settings, time)
            self._collector = self._new_collector(self.state.collector)
            if self._collector.is_over_at(time):
                self._conclude(self._collector, time)

    def move_clock(self, last: int, time: int) -> None:
        """The clock went from `last` to `time` by a fault. The healthy range keeps its length."""
        self.state.unwatched = None if time < last else self.state.unwatched
        state = self.state.collector
        if state and state.planned and not self._is_dated:
            start, shift = state.planned[0].start, time - last
            if time < start or shift > 0:
                moved = plan(self._settings, start + shift)
                state.planned, state.end = moved.planned, moved.end
                state.taken = [Span(span.start + shift, span.end + shift) for span in state.taken]
                if state.store:
                    state.store.stamps["time"] += shift

    def wants(self, rows: Rows) -> int:
        """How many of the prepared rows come before a healthy range begins or ends."""
        if self._collector:
            return self._collector.wants(rows)
        return (self._awaits_values and int(self._has_values(rows).argmax())) or len(rows.times)

    def learn(self, rows: Rows, active: np.ndarray | None) -> list[Record]:
        """`active` marks the rows of a drift. Gives the rejects since the last call."""
        if collector := self._collector:
            values = select(rows, self._collected)
            if active is not None:
                values = np.where(active[:, None], np.nan, values)
            collector.add(Rows(self._asset, self._collected, rows.times, values, labels=rows.labels))
            if collector.is_full:
                self._conclude(collector, rows.times.item(-1))
        rejects, self._rejects = self._rejects, []
        return rejects

    def _sort_tags(self, tags: tuple[str, ...]) -> None:
        state = self.state
        known = {*state.counters, *(tag for detector in self.detectors for tag in detector.tags)}
        state.tags = tags
        self._collected = tuple(tag for tag in tags if tag in state.conditions or tag not in known)
        self._new_tags = tuple(tag for tag in self._collected if tag not in state.conditions)

    def _new_collector(self, state: HealthyRowsState) -> HealthyRows:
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

    def _conclude(self, collector: HealthyRows, now: int) -> None:
        """Only the default range is extended, as nobody has said where it ends."""
        is_first, is_default = not self.detectors, self._settings.baseline is None
        faults, taken = self._labels.known_faults(now), collector.state.taken
        try:
            healthy, is_clean = collector.healthy(faults)
            if is_default:
                self._hold_back_slow_tags(healthy)
            fitted = self._fit(healthy)
        except UserError as error:
            if is_first:
                outcome = (
                    "the baseline goes on for as long again" if is_default else "the asset is not watched"
                )
                self._reject(f"{outcome}: {error}")
                self.state.unwatched = None if is_default else str(error)
            if is_default:
                collector.double()
                return
        else:
            if fitted and is_first:
                self._labels.mark_healthy_range(taken, faults if is_clean else [])
                self._remark_on_change(fitted)
            elif fitted:
                self._remark_on_later_tags(taken)
        self._collector = self.state.collector = None
        self._sort_tags(self.state.tags)

    def _hold_back_slow_tags(self, healthy: Rows) -> None:
        """The default range is too short for a slow measurement. Whole numbers are setpoints or states."""
        seldom = self._sensors.seldom_sent(int(healthy.times[-1]))
        for tag, values in zip(healthy.tags, healthy.values.T, strict=True):
            if tag in seldom and tag in self._new_tags and (values % 1 > 0).any():
                values[:] = np.nan

    def _fit(self, healthy: Rows) -> Rows | None:
        """Adds a detector for the tags that have enough values and are no counters. Gives their rows."""
        if len(healthy.times) < (needed := CDMPDetector.rows_needed(len(healthy.tags))):
            raise UserError(
                f"the healthy range has {counted(len(healthy.times), 'row')}, "
                f"and a baseline of {counted(len(healthy.tags), 'tag')} needs {needed}"
            )
        counts_up = shapes.counters(healthy.values)
        usable = ~counts_up & (np.isfinite(healthy.values).sum(axis=0) >= CDMPDetector.rows_needed(1))
        tags, values = tuple(compress(healthy.tags, usable)), healthy.values.compress(usable, axis=1)
        symptoms = [tag for tag in tags if tag not in self.state.conditions]
        if symptoms:
            detector = CDMPDetector(
                self._settings.false_alarm_every,
                conditions=[tag for tag in self.state.conditions if tag in tags],
                controls=controls_for(symptoms, self._settings),
            )
            self.detectors.append(detector.fit(values, times=healthy.times, tags=tags))
            self.state.detectors.append(detector.stored)
            if len(self.detectors) == 1:
                self._remark_on_conditions(healthy.tags, counts_up)
        elif tags and len(tags) == len(healthy.tags):
            raise UserError("every tag is a condition")
        elif not (self.detectors and counts_up.any()):
            raise UserError("no tag has values that can be watched")
        self.state.counters += [
            tag for tag in compress(healthy.tags, counts_up) if tag not in self.state.counters
        ]
        return Rows(self._asset, tags, healthy.times, values) if symptoms else None

    def _reject(self, reason: str) -> None:
        self._rejects.append(Reject(reason, asset=self._asset))

    def _remark_on_conditions(self, tags: tuple[str, ...], counts_up: np.ndarray) -> None:
        for name in self.state.conditions:
            if name not in tags:
                why = f"is not one of the tags ({some_of(tags)})"
            elif name not in self.detectors[0].conditions:
                why = "only counts up" if counts_up[tags.index(name)] else "has too few healthy values"
            else:
                continue
            problem = f"condition {name} {why}, so the asset is watched without it"
            self.state.remarks.append(f"The {problem}.")
            self._reject(f"the {problem}")

    def _remark_on_change(self, rows: Rows) -> None:
        if change := shapes.lasting_change(rows.values):
            column, row = change
            self.state.remarks.append(
                f"The baseline holds a lasting change: {rows.tags[column]} leaves its range at "
                f"{iso(rows.times[row])}, after {row:,} rows. If that is a fault, end the baseline before it."
            )

    def _remark_on_later_tags(self, taken: list[Span]) -> None:
        tags = some_of([str(tag) for tag in self.detectors[-1].baseline.symptoms])
        spans = some_of([f"from {iso(span.start)} to {iso(span.end - 1)}" for span in taken])
        self.state.remarks.append(
            f"The baseline had too few values of {tags}. Their own rows {spans} were taken as healthy, "
            "but for those of drift episodes."
        )

    def notes(self, limits: list[str]) -> list[str]:
        """`limits` are the detectors' own notes. Without a detector, the first note says why."""
        state = self.state
        if state.unwatched:
            return [f"Not watched for drift: {state.unwatched}.", *state.remarks]
        if not self.detectors:
            return [
                self._collector.progress() if self._collector else "Learning the baseline.",
                *state.remarks,
            ]
        notes = state.remarks + limits
        if state.counters:
            notes.append(f"Not watched, as they only count up: {some_of(state.counters)}.")
        if self._new_tags:
            why = (
                " yet, while their own baseline is learned"
                if self._collector
                else ", for lack of healthy values"
            )
            notes.append(f"Not watched{why}: {some_of(self._new_tags)}.")
        return notes
