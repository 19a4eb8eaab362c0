"""CDMP without labels: raises an episode when rows leave the regions of the accepted concepts."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from driftwarden.errors import StateError, UserError
from driftwarden.models.arrays import as_rows, as_times, column_names, rows_needed, rows_with_values
from driftwarden.models.cdmp.accepted import Accepted, band
from driftwarden.models.cdmp.baseline import learn_baseline, restore_chart
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.monitor import Monitor
from driftwarden.schemas.state import State
from driftwarden.schemas.times import DAY, Duration

_GAP_PERIODS = 5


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
        self.fuzzy = fuzzy
        self.tags: tuple[Any, ...] = ()
        self._fitted: Monitor | None = None

    rows_needed = staticmethod(rows_needed)

    def fit(self, healthy: Any, times: Any = None, tags: Sequence[str] | None = None) -> Self:
        """Learns the baseline from rows x tags in time order, and forgets everything else."""
        names = column_names(healthy) if tags is None else tuple(tags)
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise UserError(f"the tag {twice[0]!r} is given twice")
        rows = as_rows(healthy, names)
        names = names or tuple(range(rows.shape[1]))
        times = as_times(times, len(rows))
        usable, needed = rows_with_values(rows), rows_needed(len(names))
        if usable < needed:
            raise UserError(f"the baseline has {usable} rows with values, and needs at least {needed}")
        steps = np.diff(times)
        period = float(np.median(steps[steps > 0])) if np.any(steps > 0) else None
        budget_rows = self.false_alarm_every / period if period else float(self.false_alarm_rows)
        gap = int(_GAP_PERIODS * period) if period else np.iinfo(np.int64).max
        accepted, history, self._chart = learn_baseline(rows, times, gap, budget_rows, self.fuzzy)
        self.tags, self._fitted = names, Monitor(names, accepted, history, budget_rows, self.fuzzy)
        span = Duration(np.ptp(times) + period) if period else None
        self._notes = self._budget_notes(len(rows), span) + _tag_notes(accepted, names)
        return self

    def process(self, rows: Any, times: Any = None) -> Detection:
        """Reads the next rows. The results do not depend on how rows are split between calls."""
        monitor = self._monitor()
        rows = as_rows(rows, self.tags)
        return monitor.process(rows, as_times(times, len(rows)))

    def accept(self) -> list[DriftEvent]:
        """Makes the open episode's concept healthy too, now or as soon as enough of it has been seen."""
        return self._monitor().accept()

    def undo_accept(self) -> list[DriftEvent]:
        """Takes back the last `accept`. If the machine is still in that concept, it is raised again."""
        return self._monitor().undo_accept()

    def notes(self) -> list[str]:
        """What a user should know about this detector's limits, a sentence each."""
        monitor, needed = self._monitor(), rows_needed(len(self.tags))
        notes = list(self._notes)
        if monitor.accepting:
            notes.append(f"The drift is accepted once {needed} rows of it have been seen.")
        if monitor.is_blind():
            notes.append("The drift cannot clear while a tag that showed it has no value.")
        return notes

    def baseline_band(self) -> tuple[np.ndarray, np.ndarray]:
        """Per tag, three standard deviations around the accepted concepts; NaN if it is not watched."""
        return band(self._monitor().accepted, 3.0)

    def region_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the baseline in the plane of `project`, and the mode of each; -1 between modes."""
        self._monitor()
        return self._chart.points.astype(float), self._chart.regions.astype(int)

    def project(self, rows: Any) -> np.ndarray:
        """Rows on the baseline's two principal components. A missing value counts as its tag's mean."""
        self._monitor()
        return self._chart.project(as_rows(rows, self.tags))

    def state(self) -> State:
        """For `schemas.state.pack`. The arrays are the detector's own, not copies."""
        return self._monitor().state() | {
            "chart": list(self._chart),
            "settings": [self.false_alarm_every, self.false_alarm_rows, self.fuzzy],
            "tags": list(self.tags),
            "notes": self._notes,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        try:
            every, rows, fuzzy = state["settings"]
            self = cls(every, false_alarm_rows=rows, fuzzy=fuzzy)
            self.tags, self._notes = tuple(state["tags"]), list(state["notes"])
            self._fitted = Monitor.from_state(state, self.tags, fuzzy)
            self._chart = restore_chart(state["chart"], len(self.tags))
        except (LookupError, TypeError, ValueError, ZeroDivisionError) as error:
            raise StateError(f"the detector's saved state is damaged: {error}") from error
        return self

    def _monitor(self) -> Monitor:
        if self._fitted is None:
            raise UserError("the detector has no baseline: call fit first")
        return self._fitted

    def _budget_notes(self, n_rows: int, span: Duration | None) -> list[str]:
        if span >= self.false_alarm_every if span else n_rows >= self.false_alarm_rows:
            return []
        covered = span or f"{n_rows:,} rows"
        budget = Duration(self.false_alarm_every) if span else f"{self.false_alarm_rows:,} rows"
        return [
            f"The baseline covers {covered!s}, too little to confirm the budget of one false alarm in "
            f"{budget!s}: the limits are extrapolated, and conditions that it missed may raise an alert."
        ]


def _tag_notes(accepted: Accepted, tags: tuple[Any, ...]) -> list[str]:
    remarks = {
        "Not watched, for lack of values in the baseline": np.isnan(accepted.tags["centre"]),
        "Given wide limits, as they wander in the baseline": np.isfinite(accepted.tags["span"]),
    }
    notes = []
    for remark, applies in remarks.items():
        if names := [str(tags[j]) for j in np.flatnonzero(applies.all(axis=0))]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            notes.append(f"{remark}: {', '.join(names[:5])}{more}.")
    return notes
