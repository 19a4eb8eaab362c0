"""An asset's healthy rows, collected until the detector can be fitted."""

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import State
from driftwarden.schemas.times import Duration
from driftwarden.stages.rows.store import RowStore
from driftwarden.stages.settings import Baseline

DEFAULT_ROWS = 500
_PAGE_ROWS = 128
_MOST_ROWS = 20_000
_MOST_BYTES = 4 << 20
_LEAST_ROWS = 2048  # the room there is, however wide the rows are
_COUNTER_STEPS = 20


class BaselineCollector:
    def __init__(self, asset: str, baseline: Baseline | None) -> None:
        self._asset, self._given = asset, baseline
        self._goal = (baseline and baseline.rows) or (0 if baseline else DEFAULT_ROWS)
        self._duration = (baseline and baseline.duration) or 0
        self._store: RowStore | None = None
        self._rows = self._start = self._width = 0
        self._ended = False  # its duration has passed

    def wants(self, rows: Rows) -> int:
        """How many of these rows may still belong to it: the last of them may complete it."""
        start = self._start if self._rows else int(rows.times[0])
        by_time = 0 if self._ended else int(np.searchsorted(rows.times, start + self._duration)) + 1
        return min(max(self._goal - self._rows, by_time, 1), len(rows.times))

    def add(self, rows: Rows) -> bool:
        """Whether it is complete."""
        if self._store is None:
            self._start, self._width = int(rows.times[0]), len(rows.tags)
            self._store = self._new_store()
        self._store.add(rows, np.zeros(0, np.int64))
        self._rows += len(rows.times)
        self._ended = self._ended or bool(rows.times[-1] >= self._start + self._duration)
        return self._ended and self._rows >= self._goal

    def _new_store(self) -> RowStore:
        row_bytes = 8 * self._width + 9
        wanted = (self._given.rows or _MOST_ROWS) if self._given else DEFAULT_ROWS
        rows = min(wanted + 2 * _PAGE_ROWS, _MOST_ROWS, max(_MOST_BYTES // row_bytes, _LEAST_ROWS))
        return RowStore(self._asset, rows * row_bytes, _PAGE_ROWS, np.float64, fading=False)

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
    def is_short(self) -> bool:
        return self._rows < self._goal

    def double(self) -> None:
        self._goal = 2 * self._rows

    def stretches(self) -> list[Rows]:
        return self._store.between(None, None) if self._store else []

    def progress(self) -> str:
        if not self._ended and self._duration:
            return f"Learning the baseline: {self._rows:,} rows of the first {Duration(self._duration)}."
        return f"Learning the baseline: {self._rows:,} of {self._goal:,} rows."

    def state(self) -> State:
        counters = [self._rows, self._start, self._width, self._ended, self._goal]
        return {"store": self._store and self._store.state(), "counters": counters}

    def restore(self, state: State) -> None:
        self._rows, self._start, self._width, self._ended, self._goal = state["counters"]
        if state["store"]:
            self._store = self._new_store()
            self._store.restore(state["store"])


def fit(stretches: list[Rows], false_alarm_every: int) -> tuple[CDMPDetector, list[str]]:
    """A detector, and the tags that it leaves out because they only count up, as running hours do."""
    tags = stretches[0].tags
    values = np.vstack([rows.values for rows in stretches])
    steps = np.diff(values, axis=0)
    counts_up = ((steps > 0).sum(axis=0) >= _COUNTER_STEPS) & ~(steps < 0).any(axis=0)
    watched = ~counts_up & np.isfinite(values).any(axis=0)
    if not watched.any():
        raise UserError("no tag has values that can be watched")
    detector = CDMPDetector(false_alarm_every=false_alarm_every).fit(
        np.ascontiguousarray(values[:, watched]),
        times=np.concatenate([rows.times for rows in stretches]),
        tags=[tag for tag, kept in zip(tags, watched, strict=True) if kept],
    )
    return detector, [tag for tag, counter in zip(tags, counts_up, strict=True) if counter]
