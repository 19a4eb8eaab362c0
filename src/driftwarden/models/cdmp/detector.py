"""CDMP without labels: raises an episode when rows leave the regions of the accepted concepts."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.arrays import as_rows, as_times, column_names, frame_rows, require_distinct
from driftwarden.models.cdmp.accepted import band, rows_needed
from driftwarden.models.cdmp.baseline import Baseline, Options
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.fitting import fit_baseline
from driftwarden.models.cdmp.monitor import Monitor
from driftwarden.models.cdmp.stream import DetectorState, new_stream
from driftwarden.schemas.stored import State, from_state, to_state
from driftwarden.schemas.times import DAY


class CDMPDetector:
    """Watches a machine for drift, given only a stretch of its healthy running.

    `false_alarm_every` is the budget, in microseconds: at most one false episode in that time. Without
    times, `false_alarm_rows` is. A longer budget widens the limits, slowly. `fuzzy=False` replaces the
    paper's fuzzy density with a count of neighbours, for comparison.

    >>> rows = np.random.default_rng(0).normal(size=(1000, 4))
    >>> rows[700:, 2] += 5
    >>> event = CDMPDetector().fit(rows[:500]).process(rows[500:]).events[-1]
    >>> event.onset_row, event.drift_type, event.tags[0].name
    (200, 'abrupt', 2)

    Han, Zhao, Liu, Zhang and Xu, Acta Electronica Sinica 51(7), 2023, doi:10.12263/DZXB.20221362.
    """

    def __init__(
        self, false_alarm_every: int = 30 * DAY, *, false_alarm_rows: int = 100_000, fuzzy: bool = True
    ) -> None:
        if not (false_alarm_every > 0 and false_alarm_rows > 0):
            raise UserError("the false-alarm budget must be positive")
        self.false_alarm_every, self.false_alarm_rows = int(false_alarm_every), int(false_alarm_rows)
        self.fuzzy = bool(fuzzy)
        self.tags: tuple[Any, ...] = ()
        self._fitted: Monitor | None = None

    rows_needed = staticmethod(rows_needed)

    def fit(self, healthy: Any, times: Any = None, tags: Sequence[str] | None = None) -> Self:
        """Learns the baseline from rows x tags in time order, and forgets everything else."""
        names = _names(column_names(healthy) if tags is None else tags)
        require_distinct(names)
        rows = _rows(healthy, names) if names else as_rows(healthy, flat=True)
        names = names or tuple(range(rows.shape[1]))
        options = Options(self.false_alarm_every, self.false_alarm_rows, self.fuzzy)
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

    def notes(self) -> list[str]:
        """What a user should know about this detector's limits, a sentence each."""
        monitor, needed = self._monitor(), rows_needed(len(self.tags))
        notes = list(self.baseline.notes)
        if self.stored.stream.accepting:
            notes.append(f"The drift is accepted once {needed} rows of it have been seen.")
        if monitor.is_blind():
            notes.append("The drift cannot clear while a tag that showed it has no value.")
        return notes

    def baseline_band(self) -> tuple[np.ndarray, np.ndarray]:
        """Per tag, three standard deviations around the accepted concepts; NaN if it is not watched."""
        return band(self.baseline.accepted, 3.0)

    def region_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the baseline in the plane of `project`, and the mode of each; -1 between modes."""
        return self.baseline.chart.points.astype(float), self.baseline.chart.modes.astype(int)

    def project(self, rows: Any) -> np.ndarray:
        """Rows on the baseline's two principal components. A missing value counts as its tag's mean."""
        return self.baseline.chart.project(_rows(rows, self.tags))

    @property
    def baseline(self) -> Baseline:
        """What was fitted and accepted so far. It never changes: `accept` gives the detector a new one."""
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
    def resume(cls, stored: DetectorState) -> Self:
        """Takes over `stored`."""
        options = stored.baseline.options
        detector = cls(
            options.false_alarm_every, false_alarm_rows=options.false_alarm_rows, fuzzy=options.fuzzy
        )
        return detector._start(stored)

    def state(self) -> State:
        """`stored` as plain values. The arrays are the detector's own, not copies."""
        return to_state(self.stored)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.resume(from_state(DetectorState, deepcopy(state)))

    def _start(self, stored: DetectorState) -> Self:
        self.tags, self._fitted = stored.baseline.tags, Monitor(stored)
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
