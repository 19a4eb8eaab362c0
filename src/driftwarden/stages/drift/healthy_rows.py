"""An asset's healthy rows, collected until a detector can be fitted."""

from collections.abc import Sequence

import numpy as np

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.records import NORMAL, Label, Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import Duration, iso
from driftwarden.stages.labels.overlaps import covers
from driftwarden.stages.settings import HealthyRange
from driftwarden.stages.store import RowStore, RowStoreState

DEFAULT_ROWS = 500
_PAGE_ROWS = 128
_MOST_ROWS = 20_000
_SLOW_ROWS = 8192  # for the tags that the default baseline was too short for
_MOST_BYTES = 4 << 20
_LEAST_ROWS = 2048  # the room there is, however wide the rows are
_FAULTY = "\0faulty"  # a first column, which is 1 in a row that came labelled as a fault


class HealthyRows:
    def __init__(self, asset: str, baseline: HealthyRange | None, is_first: bool) -> None:
        """Only an asset's first baseline waits for a given start; that of later tags starts at once."""
        self._asset, self._given = asset, baseline
        self._goal = (baseline and baseline.rows) or (0 if baseline else DEFAULT_ROWS)
        self._duration = (baseline and baseline.duration) or 0
        self._start = baseline.start if baseline and is_first else None
        self._room = (baseline.rows or _MOST_ROWS) if baseline else DEFAULT_ROWS if is_first else _SLOW_ROWS
        self._store: RowStore | None = None
        self._rows = self._width = 0
        self._ended = False  # its duration has passed

    def wants(self, rows: Rows) -> int:
        """How many of these rows may still belong to it: the last of them may complete it."""
        start = int(rows.times[0]) if self._start is None else self._start
        by_time = 0 if self._ended else int(np.searchsorted(rows.times, start + self._duration)) + 1
        return min(max(self._goal - self._rows, by_time, 1), len(rows.times))

    def add(self, rows: Rows) -> bool:
        """Whether it is complete."""
        if self._start is None:
            self._start = int(rows.times[0])
        first = 0 if self._rows else int(np.searchsorted(rows.times, self._start))
        if first == len(rows.times):
            return False
        if self._store is None:
            if rows.times[first] > self._start + self._duration:  # as for an asset that was added later
                self._start = int(rows.times[first])
            self._width = len(rows.tags)
            self._store = self._new_store(RowStoreState())
        values = np.zeros((len(rows.times), 1 + len(rows.tags)))
        values[:, 1:] = rows.values
        if rows.labels:
            values[:, 0] = [label not in ("", NORMAL) for label in rows.labels]
        self._store.add(Rows(self._asset, (_FAULTY, *rows.tags), rows.times[first:], values[first:]))
        self._rows += len(rows.times) - first
        self._ended = self._ended or bool(rows.times[-1] >= self._start + self._duration)
        return self._ended and self._rows >= self._goal

    def _new_store(self, state: RowStoreState) -> RowStore:
        row_bytes = 8 * self._width + 17
        rows = min(self._room + 2 * _PAGE_ROWS, _MOST_ROWS, max(_MOST_BYTES // row_bytes, _LEAST_ROWS))
        return RowStore(self._asset, rows * row_bytes, _PAGE_ROWS, np.float64, False, state)

    def extend(self, tags: int) -> str | None:
        """Goes on if the rows are too few for the tags. Gives a message if the user set the length."""
        needed = CDMPDetector.rows_needed(tags)
        self._goal = max(self._goal, needed)
        if self._given is None or self._rows >= needed:
            return None
        return (
            f"the baseline has {self._rows:,} rows, and {tags:,} tags need {needed:,}: "
            f"the next {needed - self._rows:,} rows count as healthy too"
        )

    @property
    def moved_start(self) -> int | None:
        """Where it began instead, if the asset had no rows in the stretch that was given."""
        given = self._given.start if self._given else None
        return None if given in (None, self._start) else self._start

    @property
    def is_short(self) -> bool:
        return self._rows < self._goal

    def double(self) -> None:
        self._goal = 2 * self._rows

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
        if not self._rows and self._start is not None:
            return f"Waiting for the baseline, which starts at {iso(self._start)}."
        if not self._ended and self._duration:
            return f"Learning the baseline: {self._rows:,} rows of its {Duration(self._duration)}."
        return f"Learning the baseline: {self._rows:,} of {self._goal:,} rows."

    def state(self) -> State:
        counters = [self._rows, self._start, self._width, self._ended, self._goal]
        return {"store": self._store and to_state(self._store.state), "counters": counters}

    def restore(self, state: State) -> None:
        self._rows, self._start, self._width, self._ended, self._goal = state["counters"]
        if state["store"]:
            self._store = self._new_store(from_state(RowStoreState, state["store"]))
