"""CDMP without labels: raises an episode when rows are not what the regions of operation expect."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.arrays import as_rows, as_times, column_names, frame_rows, require_distinct
from driftwarden.models.cdmp.baseline import Baseline, Name, Options
from driftwarden.models.cdmp.controls import TagControl
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.fitting import MOST_CONDITIONS, fit_baseline, rows_needed
from driftwarden.models.cdmp.monitor import Monitor
from driftwarden.models.cdmp.seasons import Learned
from driftwarden.models.cdmp.stream import DetectorState, new_stream
from driftwarden.schemas.stored import State, from_state, to_state
from driftwarden.schemas.times import DAY


class CDMPDetector:
    """Watches a machine for drift, given only a stretch of its healthy running.

    `conditions` are the tags that explain the others, such as load and weather: they never alert.
    `controls` tune single tags. `false_alarm_every` is the budget, in microseconds: at most one false
    episode in that time. Without times, `false_alarm_rows` is. A longer budget widens the limits, slowly.
    `fuzzy=False` replaces the paper's fuzzy density with a count of neighbours, for comparison.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 4))
    >>> rows[700:, 2] += 5
    >>> event = CDMPDetector().fit(rows[:500]).process(rows[500:]).events[-1]
    >>> event.onset_row, event.drift_type, event.tags[0].name
    (200, 'abrupt', 2)

    Han, Zhao, Liu, Zhang and Xu, Acta Electronica Sinica 51(7), 2023, doi:10.12263/DZXB.20221362.
    """

    def __init__(
        self,
        false_alarm_every: int = 30 * DAY,
        *,
        conditions: Sequence[Name] = (),
        controls: Mapping[Name, TagControl] | None = None,
        false_alarm_rows: int = 100_000,
        fuzzy: bool = True,
    ) -> None:
        if not (false_alarm_every > 0 and false_alarm_rows > 0):
            raise UserError("the false-alarm budget must be positive")
        self.false_alarm_every, self.false_alarm_rows = int(false_alarm_every), int(false_alarm_rows)
        self.conditions = _names([conditions] if isinstance(conditions, str) else conditions)
        if len(self.conditions) > MOST_CONDITIONS:
            raise UserError(f"at most {MOST_CONDITIONS} tags can be conditions")
        self.controls, self.fuzzy = dict(controls or {}), bool(fuzzy)
        self.tags: tuple[Any, ...] = ()
        self._fitted: Monitor | None = None

    rows_needed = staticmethod(rows_needed)

    def fit(self, healthy: Any, times: Any = None, tags: Sequence[str] | None = None) -> Self:
        """Learns the baseline from rows x tags in time order, and forgets everything else."""
        names = _names(column_names(healthy) if tags is None else tags)
        require_distinct(names)
        rows = _rows(healthy, names) if names else as_rows(healthy, flat=True)
        names = names or tuple(range(rows.shape[1]))
        options = Options(self.false_alarm_every, self.false_alarm_rows, self.fuzzy, self.conditions)
        if odd := [name for name in self.controls if name not in names or name in self.conditions]:
            raise UserError(f"{odd[0]!r} has a control, but is a condition or none of the tags")
        baseline = fit_baseline(rows, as_times(times, len(rows)), names, options)
        return self._start(DetectorState(baseline, new_stream(baseline)))

    def process(self, rows: Any, times: Any = None) -> Detection:
        """Reads the next rows. The results do not depend on how rows are split between calls."""
        monitor = self._monitor()
        rows = _rows(rows, self.tags)
        return monitor.process(rows, as_times(times, len(rows)))

    @property
    def episode(self) -> DriftEvent | None:
        """The latest event of the open episode, or None if none is open."""
        return self.stored.stream.episode.latest

    def accept(self) -> list[DriftEvent]:
        """Makes the open episode's concept healthy too, now or as soon as enough of it has been seen."""
        return self._monitor().accept()

    def undo_accept(self) -> list[DriftEvent]:
        """Takes back the last `accept`. If the machine is still in that concept, it is raised again."""
        return self._monitor().undo_accept()

    @property
    def score(self) -> float:
        """Of the last row."""
        return float(self.stored.stream.history.course["score"][0])

    @property
    def in_new_conditions(self) -> bool:
        """Whether most of the last rows' conditions lay outside every region."""
        return bool(self.stored.stream.history.course["novelty"][0] > 0.5)

    @property
    def learned_regions(self) -> list[Learned]:
        """Those that were added for new conditions, each with its `.row`, `.time` and `.conditions`."""
        return self.stored.stream.seasons.described(self.baseline)

    def forget_regions(self) -> int:
        """Takes back the learned regions, and says how many there were. The fitted ones stay."""
        return self._monitor().forget_regions()

    def notes(self) -> list[str]:
        """What a user should know about this detector's limits, a sentence each."""
        monitor, needed = self._monitor(), rows_needed(len(self.tags))
        notes = list(self.baseline.notes)
        if self.stored.stream.accepting:
            notes.append(f"The drift is accepted once {needed} rows of it have been seen.")
        if self.in_new_conditions:
            notes.append("The conditions are new to the baseline, so its tags are watched with wider limits.")
        if monitor.is_blind():
            notes.append("The drift cannot clear while a tag that showed it has no value.")
        return notes

    def baseline_band(self) -> tuple[np.ndarray, np.ndarray]:
        """Per tag, three standard deviations around its healthy mean; NaN if it is not watched."""
        layout, band = self.baseline.layout, np.full((2, len(self.tags)), np.nan)
        band[:, layout.sources["column"]] = layout.tags["centre"] + np.outer([-3, 3], layout.tags["scale"])
        return band[0], band[1]

    def region_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the baseline in the plane of `project`, and the region of each."""
        return self.baseline.chart.points.astype(float), self.baseline.chart.regions.astype(int)

    def project(self, rows: Any) -> np.ndarray:
        """Rows on the baseline's two principal components. A missing value counts as its tag's mean."""
        return self.baseline.chart.project(_rows(rows, self.tags))

    @property
    def baseline(self) -> Baseline:
        """What was fitted. It never changes."""
        return self.stored.baseline

    @classmethod
    def from_baseline(cls, baseline: Baseline) -> Self:
        """A detector for another stream, which has seen no rows. The baseline is shared, not copied."""
        return cls.resume(DetectorState(baseline, new_stream(baseline)))

    @property
    def stored(self) -> DetectorState:
        """The detector's own state, which it changes in place until the next `fit`."""
        return self._monitor().state

    @classmethod
    def resume(cls, stored: DetectorState, controls: Mapping[Name, TagControl] | None = None) -> Self:
        """Takes over `stored`."""
        options = stored.baseline.options
        detector = cls(
            options.false_alarm_every,
            conditions=options.conditions,
            controls=controls,
            false_alarm_rows=options.false_alarm_rows,
            fuzzy=options.fuzzy,
        )
        return detector._start(stored)

    def state(self) -> State:
        """`stored` as plain values. The arrays are the detector's own, not copies."""
        return to_state(self.stored)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.resume(from_state(DetectorState, deepcopy(state)))

    def _start(self, stored: DetectorState) -> Self:
        self.tags, self._fitted = stored.baseline.tags, Monitor(stored, self.controls)
        return self

    def _monitor(self) -> Monitor:
        if self._fitted is None:
            raise UserError("the detector has no baseline: call fit first")
        return self._fitted


def _names(given: Sequence[Any]) -> tuple[str | int, ...]:
    """A position stays a number, and any other name is text."""
    return tuple(int(name) if isinstance(name, int | np.integer) else str(name) for name in given)


def _rows(table: Any, tags: tuple[Any, ...]) -> np.ndarray:
    """A data frame binds by name, unless the tags are positions that it does not name."""
    if hasattr(table, "columns"):
        names = _names(column_names(table))
        if isinstance(tags[0], str) or not set(names).isdisjoint(tags):
            return frame_rows(table, names, tags)
    return as_rows(table, len(tags), flat=True)
