"""An asset's healthy rows, collected until a detector can be fitted."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.records import NORMAL, Label, Rows
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import FAR_FUTURE, Span, iso
from driftwarden.stages.cuts import cut
from driftwarden.stages.healthy_range import HealthyRange, without
from driftwarden.stages.labels.overlaps import covers
from driftwarden.stages.settings import DriftSettings
from driftwarden.stages.store import RowStore, RowStoreState

DEFAULT_ROWS = 500
_PAGE_ROWS = 128
_SLOW_ROWS = 8192  # for the tags that the default range was too short for
_MOST_BYTES = 4 << 20
_LEAST_ROWS = 2048  # the room there is, however wide the rows are
_FAULTY = "\0faulty"  # a first column, which is 1 in a row that came labelled as a fault


@stored()
class HealthyRowsState(Struct):
    """It is complete at its `end` in time, or if it has none, after `goal` rows."""

    planned: list[Span]
    end: int | None
    goal: int
    store: RowStoreState | None = None
    rows: int = 0  # that have passed, healthy or not
    width: int = 0  # of the first rows, which sized the store
    taken: list[Span] = []  # for each planned span that had rows, from the first to just after the last


def plan(settings: DriftSettings, first: int) -> HealthyRowsState:
    """For rows that begin at this time."""
    given = settings.baseline or HealthyRange(DEFAULT_ROWS)
    spans = given.spans_from(first)
    planned = without(spans, settings.exclude)
    end = None if spans[-1].end == FAR_FUTURE else planned[-1].end if planned else first
    return HealthyRowsState(planned, end, given.rows or 0)


class HealthyRows:
    def __init__(
        self, asset: str, given: HealthyRange | None, is_first: bool, state: HealthyRowsState
    ) -> None:
        self._asset, self.state = asset, state
        self._room = (given.rows or _MOST_BYTES) if given else DEFAULT_ROWS if is_first else _SLOW_ROWS
        self._store = self._new_store(state.store) if state.store else None

    def is_over_at(self, time: int) -> bool:
        return self.state.end is not None and time >= self.state.end

    @property
    def is_full(self) -> bool:
        return self.state.end is None and self.state.rows >= self.state.goal

    def wants(self, rows: Rows) -> int:
        """How many of these rows come before its end."""
        state = self.state
        count = state.goal - state.rows if state.end is None else int(np.searchsorted(rows.times, state.end))
        return min(max(count, 1), len(rows.times))

    def add(self, rows: Rows) -> None:
        state = self.state
        state.rows += len(rows.times)
        for span in state.planned:
            first, end = np.searchsorted(rows.times, (span.start, span.end)).tolist()
            if first < end:
                self._keep(cut(rows, first, end))
                goes_on = state.taken and state.taken[-1].start >= span.start
                start = state.taken.pop().start if goes_on else rows.times.item(first)
                state.taken.append(Span(start, rows.times.item(end - 1) + 1))

    def _keep(self, rows: Rows) -> None:
        if self._store is None:
            self.state.width, self.state.store = len(rows.tags), RowStoreState()
            self._store = self._new_store(self.state.store)
        values = np.zeros((len(rows.times), 1 + len(rows.tags)))
        values[:, 1:] = rows.values
        if rows.labels:
            values[:, 0] = [label not in ("", NORMAL) for label in rows.labels]
        self._store.add(Rows(self._asset, (_FAULTY, *rows.tags), rows.times, values))

    def _new_store(self, state: RowStoreState) -> RowStore:
        row_bytes = 8 * self.state.width + 17
        rows = min(self._room + 2 * _PAGE_ROWS, max(_MOST_BYTES // row_bytes, _LEAST_ROWS))
        return RowStore(self._asset, rows * row_bytes, _PAGE_ROWS, np.float64, False, state)

    def double(self) -> None:
        self.state.goal = 2 * self.state.rows

    def healthy(self, faults: Sequence[Label]) -> tuple[Rows, bool]:
        """The kept rows, and whether those labelled as faults could be left out: enough must remain."""
        if self._store is None:
            raise UserError("the asset has no rows in its healthy range")
        stretches = self._store.between(None, None)
        times, values = np.concatenate([s.times for s in stretches]), np.vstack([s.values for s in stretches])
        kept = values[:, 0] == 0
        for label in faults:
            kept &= ~covers(label, times)
        clean = kept.sum() >= CDMPDetector.rows_needed(len(self._store.state.tags) - 1)
        kept |= not clean
        return Rows(self._asset, self._store.state.tags[1:], times[kept], values[kept, 1:]), bool(clean)

    def progress(self) -> str:
        state = self.state
        if state.end is None:
            return f"Learning the baseline: {state.rows:,} of {state.goal:,} rows."
        if not state.taken and state.planned:
            return f"Waiting for the baseline, which starts at {iso(state.planned[0].start)}."
        return f"Learning the baseline, until {iso(state.end)}."
