"""An asset's healthy rows, collected until a detector can be fitted."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.migrations import drift as migrations
from driftwarden.schemas.records import NORMAL, Label, Rows
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import Duration, iso
from driftwarden.stages.labels.overlaps import covers
from driftwarden.stages.settings import HealthyRange
from driftwarden.stages.store import RowStore, RowStoreState

DEFAULT_ROWS = 500
_PAGE_ROWS = 128
_SLOW_ROWS = 8192  # for the tags that the default range was too short for
_MOST_BYTES = 4 << 20
_LEAST_ROWS = 2048  # the room there is, however wide the rows are
_FAULTY = "\0faulty"  # a first column, which is 1 in a row that came labelled as a fault


@stored(migrations.healthy_rows_from_1)
class HealthyRowsState(Struct):
    goal: int  # rows
    start: int | None
    store: RowStoreState | None = None
    rows: int = 0
    width: int = 0  # of the first rows, which sized the store
    ended: bool = False  # its duration has passed


class HealthyRows:
    def __init__(
        self, asset: str, given: HealthyRange | None, is_first: bool, state: HealthyRowsState | None = None
    ) -> None:
        """Only an asset's first healthy range waits for a given start; that of later tags starts at once."""
        self._asset, self._given = asset, given
        self._duration = (given and given.duration) or 0
        self._room = (given.rows or _MOST_BYTES) if given else DEFAULT_ROWS if is_first else _SLOW_ROWS
        goal = (given.rows or 0) if given else DEFAULT_ROWS
        self.state = state or HealthyRowsState(goal, given.start if given and is_first else None)
        self._store = self._new_store(self.state.store) if self.state.store else None

    def wants(self, rows: Rows) -> int:
        """How many of these rows may still belong to it: the last of them may complete it."""
        state = self.state
        start = int(rows.times[0]) if state.start is None else state.start
        by_time = 0 if state.ended else int(np.searchsorted(rows.times, start + self._duration)) + 1
        return min(max(state.goal - state.rows, by_time, 1), len(rows.times))

    def add(self, rows: Rows) -> bool:
        """Whether it is complete."""
        state = self.state
        if state.start is None:
            state.start = int(rows.times[0])
        first = 0 if state.rows else int(np.searchsorted(rows.times, state.start))
        if first == len(rows.times):
            return False
        if self._store is None:
            if rows.times[first] > state.start + self._duration:  # as for an asset that was added later
                state.start = int(rows.times[first])
            state.width = len(rows.tags)
            state.store = RowStoreState()
            self._store = self._new_store(state.store)
        values = np.zeros((len(rows.times), 1 + len(rows.tags)))
        values[:, 1:] = rows.values
        if rows.labels:
            values[:, 0] = [label not in ("", NORMAL) for label in rows.labels]
        self._store.add(Rows(self._asset, (_FAULTY, *rows.tags), rows.times[first:], values[first:]))
        state.rows += len(rows.times) - first
        state.ended = state.ended or bool(rows.times[-1] >= state.start + self._duration)
        return state.ended and state.rows >= state.goal

    def _new_store(self, state: RowStoreState) -> RowStore:
        row_bytes = 8 * self.state.width + 17
        rows = min(self._room + 2 * _PAGE_ROWS, max(_MOST_BYTES // row_bytes, _LEAST_ROWS))
        return RowStore(self._asset, rows * row_bytes, _PAGE_ROWS, np.float64, False, state)

    def extend(self, tags: int) -> str | None:
        """Goes on if the rows are too few for the tags. Gives a message if the user set the length."""
        state = self.state
        needed = CDMPDetector.rows_needed(tags)
        state.goal = max(state.goal, needed)
        if self._given is None or state.rows >= needed:
            return None
        return (
            f"the baseline has {state.rows:,} rows, and {tags:,} tags need {needed:,}: "
            f"the next {needed - state.rows:,} rows count as healthy too"
        )

    @property
    def moved_start(self) -> int | None:
        """Where it began instead, if the asset had no rows in the stretch that was given."""
        given = self._given.start if self._given else None
        return None if given in (None, self.state.start) else self.state.start

    @property
    def is_short(self) -> bool:
        return self.state.rows < self.state.goal

    def double(self) -> None:
        self.state.goal = 2 * self.state.rows

    def healthy(self, faults: Sequence[Label]) -> tuple[Rows, bool]:
        """The kept rows, and whether those labelled as faults could be left out: enough must remain."""
        assert self._store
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
        if not state.rows and state.start is not None:
            return f"Waiting for the baseline, which starts at {iso(state.start)}."
        if not state.ended and self._duration:
            return f"Learning the baseline: {state.rows:,} rows of its {Duration(self._duration)}."
        return f"Learning the baseline: {state.rows:,} of {state.goal:,} rows."
