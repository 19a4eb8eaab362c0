"""CDMP without labels: raises an episode when rows leave the regions of the accepted concepts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import msgspec
import numpy as np

from driftwarden.errors import StateError, UserError
from driftwarden.models.cdmp import accepted as concepts
from driftwarden.models.cdmp.baseline import Chart, allow_transits, learn_baseline
from driftwarden.models.cdmp.change import recent_rows, settled_since, time_of
from driftwarden.models.cdmp.episode import Episodes, restore_event
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.watch import (
    DUE,
    LEFT,
    LONG_AGO,
    NOTHING,
    RECENT,
    History,
    is_blind,
    new_history,
    watch,
)
from driftwarden.models.cdmp.tables import as_rows, as_times, column_names
from driftwarden.schemas.state import State, checked
from driftwarden.schemas.times import DAY, Duration

_MOST_CONCEPTS = 8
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

    @staticmethod
    def rows_needed(n_tags: int) -> int:
        """The shortest baseline. So few rows give wide limits: several hundred are better."""
        return 32 + 4 * (n_tags - 1).bit_length()

    def fit(self, healthy: Any, times: Any = None, tags: Sequence[str] | None = None) -> Self:
        """Learns the baseline from rows x tags in time order, and forgets everything else."""
        names = column_names(healthy) if tags is None else tuple(tags)
        rows = as_rows(healthy, names)
        names = names or tuple(range(rows.shape[1]))
        times = as_times(times, len(rows))
        usable, needed = int(np.isfinite(rows).any(axis=1).sum()), self.rows_needed(len(names))
        if usable < needed:
            raise UserError(f"the baseline has {usable} rows with values, and needs at least {needed}")
        steps = np.diff(times)
        period = float(np.median(steps[steps > 0])) if np.any(steps > 0) else None
        self._budget_rows = self.false_alarm_every / period if period else float(self.false_alarm_rows)
        gap = int(_GAP_PERIODS * period) if period else np.iinfo(np.int64).max
        accepted, self._history, self._chart = learn_baseline(rows, times, gap, self._budget_rows, self.fuzzy)
        self.tags, self._episodes = names, Episodes(names)
        self._accepting, self._refit_at = False, 0
        self._undo: list[DriftEvent] = []
        self._notes = self._baseline_notes(accepted, len(rows), int(np.ptp(times)) if period else None)
        self._use(accepted)
        return self

    def process(self, rows: Any, times: Any = None) -> Detection:
        """Reads the next rows. The results do not depend on how rows are split between calls."""
        self._check_fitted()
        rows = as_rows(rows, self.tags)
        times = as_times(times, len(rows))
        active, events, done = np.empty(len(rows), np.bool_), [], 0
        while True:
            done, why = watch(self._arrays, rows, times, active, done)
            if why == NOTHING:
                return Detection(active, events)
            events += self._attend(why)
            active[done - 1] = self._episodes.latest is not None

    def accept(self) -> list[DriftEvent]:
        """Makes the open episode's concept healthy too, now or as soon as enough of its rows have been seen."""
        self._check_fitted()
        if self._episodes.latest is None:
            raise UserError("there is no open drift episode to accept")
        self._accepting = True
        return self._try_accepting()

    def undo_accept(self) -> list[DriftEvent]:
        """Takes back the last `accept`. If the machine is still in that concept, its episode is raised again."""
        self._check_fitted()
        if self._accepting:
            self._accepting = False
            return []
        if not self._undo:
            raise UserError("there is no accepted drift to undo")
        event, course, last = self._undo.pop(), self._history.course[0], len(self._accepted.tags) - 1
        self._refit_at = 0
        self._use(concepts.without(self._accepted, last))
        if course["mode"] != last:
            return []
        gauges = self._accepted.gauge[:, 0]
        course["mode"] = np.lexsort((gauges["misfit"], -gauges["inside"]))[0]
        course["mode_since"] = course["row"]
        if self._episodes.latest is not None or gauges["inside"].any():
            return []
        row = int(course["row"]) - 1
        course["open"], course["calm"], course["last_outside"] = 1, 0, row + 1
        event = replace(
            event, state="raised", row=row, time=time_of(self._history, row), reason="accept undone"
        )
        return [
            self._episodes.resume(
                self._history, event, np.array([[t == event.tags[0].name for t in self.tags]] * 3)
            )
        ]

    def notes(self) -> list[str]:
        """What a user should know about this detector's limits, a sentence each."""
        self._check_fitted()
        notes, history = list(self._notes), self._history
        if self._accepting:
            notes.append(
                f"The drift is accepted once {self.rows_needed(len(self.tags))} rows of it have been seen."
            )
        if is_blind(history.tracks, self._accepted.readings[history.course["mode"][0]]):
            notes.append("The drift cannot clear while a tag that showed it has no value.")
        return notes

    def baseline_band(self) -> tuple[np.ndarray, np.ndarray]:
        """Per tag, three standard deviations around the accepted concepts. NaN for a tag that is not watched."""
        self._check_fitted()
        low, high = concepts.band(self._accepted, np.array(3.0))
        return low, high

    def region_map(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the baseline in the plane of `project`, and the operating mode of each; -1 between modes."""
        self._check_fitted()
        return self._chart.points.astype(float), self._chart.regions.astype(int)

    def project(self, rows: Any) -> np.ndarray:
        """Rows on the baseline's two principal components. A missing value counts as its tag's mean."""
        self._check_fitted()
        return self._chart.project(as_rows(rows, self.tags))

    def state(self) -> State:
        """For `schemas.state.pack`. The arrays are the detector's own, not copies."""
        self._check_fitted()
        return {
            "accepted": list(self._accepted),
            "chart": list(self._chart),
            "history": list(self._history),
            "episodes": self._episodes.state(),
            "settings": [self.false_alarm_every, self.false_alarm_rows, self.fuzzy, self._budget_rows],
            "tags": list(self.tags),
            "notes": self._notes,
            "accepting": [self._accepting, self._refit_at],
            "undo": msgspec.to_builtins(self._undo),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        try:
            every, rows, fuzzy, budget_rows = state["settings"]
            self = cls(every, false_alarm_rows=rows, fuzzy=fuzzy)
            self.tags, self._notes, self._budget_rows = (
                tuple(state["tags"]),
                list(state["notes"]),
                budget_rows,
            )
            self._accepting, self._refit_at = state["accepting"]
            self._undo = [event for event in map(restore_event, state["undo"]) if event]
            self._episodes = Episodes(self.tags)
            self._episodes.restore(state["episodes"])
            pairs = zip(state["history"], new_history(len(self.tags)), strict=True)
            self._history = History(*(checked(saved, new.dtype, *new.shape).copy() for saved, new in pairs))
            self._chart = Chart(*state["chart"])
            accepted = concepts.restore(state["accepted"], len(self.tags))
        except (KeyError, IndexError, TypeError, ValueError, ZeroDivisionError) as error:
            raise StateError(f"the detector's saved state is damaged: {error}") from error
        course = self._history.course[0]
        if (
            not 0 <= course["mode"] < len(accepted.tags)
            or len(self._undo) >= len(accepted.tags)
            or bool(course["open"]) != (self._episodes.latest is not None)
        ):
            raise StateError("the detector's saved state is damaged: its parts do not agree")
        self._use(accepted)
        return self

    def _attend(self, why: int) -> list[DriftEvent]:
        if why == LEFT:
            self._refit_at = 0
            return [self._episodes.open(self._accepted, self._history)]
        if why != DUE:
            self._accepting = False
            return [self._episodes.close(self._accepted, self._history, "returned")]
        if self._episodes.latest is None:
            self._refit()
            return []
        return (
            self._try_accepting() if self._accepting else self._episodes.review(self._accepted, self._history)
        )

    def _try_accepting(self) -> list[DriftEvent]:
        assert self._episodes.latest is not None
        course, needed = self._history.course[0], self.rows_needed(len(self.tags))
        row = int(course["row"])
        start = settled_since(self._history, self._episodes.latest.onset_row)
        new = self._learn(start) if row - start >= needed else None
        if new is None:
            course["due"] = max(start + needed, row + 8)
            return []
        event = self._episodes.close(self._accepted, self._history, "accepted")
        accepted = self._accepted
        if len(accepted.tags) == _MOST_CONCEPTS:
            accepted = concepts.without(accepted, _MOST_CONCEPTS - len(self._undo))
            del self._undo[0]
        self._undo.append(event)
        self._use(concepts.joined([accepted, new]))
        course["mode"], course["mode_since"] = len(accepted.tags), row
        course["outside"], course["last_outside"] = 0, LONG_AGO
        self._accepting = False
        if row - start < RECENT:
            self._refit_at = course["due"] = start + RECENT
        return [event]

    def _refit(self) -> None:
        """A concept accepted from few rows has wide limits. It is learned once more, if the machine stayed in it."""
        course, last = self._history.course[0], len(self._accepted.tags) - 1
        stayed = course["mode"] == last and self._undo and course["mode_since"] == self._undo[-1].row + 1
        if self._refit_at and stayed and (new := self._learn(int(course["row"]) - RECENT)):
            self._use(concepts.joined([concepts.without(self._accepted, last), new]))
        self._refit_at = 0

    def _learn(self, start: int) -> concepts.Accepted | None:
        """A concept from the rows since `start`, if enough of them have values."""
        course = self._history.course[0]
        rows, follows = recent_rows(self._history, start, int(course["row"]))
        if np.isfinite(rows).any(axis=1).sum() < self.rows_needed(len(self.tags)):
            return None
        least = self._accepted.tags["scale"][course["mode"]] / 2
        new = concepts.learn(rows, follows, self._budget_rows, least, self.fuzzy)
        concepts.inherit(new, self._accepted, course["mode"])
        return new

    def _use(self, accepted: concepts.Accepted) -> None:
        self._accepted, self._arrays = accepted, (*accepted, *self._history)
        allow_transits(accepted, self._history)

    def _check_fitted(self) -> None:
        if not self.tags:
            raise UserError("the detector has no baseline: call fit first")

    def _baseline_notes(self, accepted: concepts.Accepted, n_rows: int, span: int | None) -> list[str]:
        notes = []
        covered, budget = (
            (Duration(span), Duration(self.false_alarm_every)) if span else (n_rows, self.false_alarm_rows)
        )
        if covered < budget:
            covers, every = (str(covered), str(budget)) if span else (f"{covered:,} rows", f"{budget:,} rows")
            notes.append(
                f"The baseline covers {covers}, too little to confirm the budget of one false alarm in {every}: "
                "the limits are extrapolated, and conditions that it missed may raise an alert."
            )
        for chosen, remark in (
            (
                np.isnan(accepted.tags["centre"]).all(axis=0),
                "Not watched, for lack of values in the baseline",
            ),
            (
                np.isfinite(accepted.tags["span"]).all(axis=0),
                "Given wide limits, as they wander in the baseline",
            ),
        ):
            if names := [str(self.tags[j]) for j in np.flatnonzero(chosen)]:
                more = f" and {len(names) - 5} more" if len(names) > 5 else ""
                notes.append(f"{remark}: {', '.join(names[:5])}{more}.")
        return notes
