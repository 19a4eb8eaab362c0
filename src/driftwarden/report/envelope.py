"""Curves of any length in bounded memory, thinned so that no spike is lost.

Rows fall into buckets of 1, 2, 4... rows. A bucket keeps each column's lowest and highest value, and its
first row whole. When the buckets would pass their limit, neighbours merge. So the result depends on
the rows and the limit alone, not on how the rows were cut into calls.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from driftwarden.models.arrays import columns_of
from driftwarden.models.jit import kernel

_LOW, _HIGH, _FIRST = range(3)


@kernel
def _fold(
    times: np.ndarray,
    values: np.ndarray,
    sources: np.ndarray,
    rows_before: int,
    shift: int,
    spans: np.ndarray,
    cells: np.ndarray,
    counts: np.ndarray,
) -> None:
    for row in range(len(times)):
        bucket = (rows_before + row) >> shift
        opens = bucket << shift == rows_before + row
        if opens:
            spans[bucket, 0] = times[row]
        spans[bucket, 1] = times[row]
        for column in range(len(sources)):
            if sources[column] < 0:
                continue
            value = values[row, sources[column]]
            if np.isfinite(value):
                counts[column] += 1
                if opens:
                    cells[bucket, _FIRST, column] = value
                if not value >= cells[bucket, _LOW, column]:  # also true while the cell is NaN
                    cells[bucket, _LOW, column] = value
                if not value <= cells[bucket, _HIGH, column]:
                    cells[bucket, _HIGH, column] = value


class Envelope:
    """Follows the columns named in `only`, or else every column that it is given."""

    def __init__(self, limit: int, only: Sequence[Hashable] | None = None) -> None:
        self.columns = {name: index for index, name in enumerate(only or ())}
        self.rows = 0
        self.counts = np.zeros(len(self.columns), np.int64)  # of values that were not missing
        self._limit, self._takes_new_columns = limit, only is None
        self._shift = 0  # a bucket holds 2 ** shift rows
        self._spans = np.zeros((0, 2), np.int64)
        self._cells = np.zeros((0, 3, len(self.columns)))
        self._names: Sequence[Hashable] | None = None
        self._sources = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return self._buckets_for(self.rows)

    @property
    def rows_per_bucket(self) -> int:
        return 1 << self._shift

    @property
    def spans(self) -> np.ndarray:
        """The times of each bucket's first and last row."""
        return self._spans[: len(self)]

    @property
    def low(self) -> np.ndarray:
        return self._cells[: len(self), _LOW]

    @property
    def high(self) -> np.ndarray:
        return self._cells[: len(self), _HIGH]

    @property
    def first_rows(self) -> np.ndarray:
        return self._cells[: len(self), _FIRST]

    def add(self, names: Sequence[Hashable], times: np.ndarray, values: np.ndarray) -> None:
        if names != self._names:
            self._bind(names)
        rows = self.rows + len(times)
        if rows > len(self._spans) << self._shift:
            self._make_room(rows)
        times, values = np.ascontiguousarray(times), np.ascontiguousarray(values)
        _fold(times, values, self._sources, self.rows, self._shift, self._spans, self._cells, self.counts)
        self.rows = rows

    def thinned(self, limit: int) -> "Envelope":
        """A copy with at most this many buckets."""
        copy = Envelope(min(limit, self._limit), list(self.columns))
        copy._takes_new_columns = self._takes_new_columns
        copy.rows, copy.counts, copy._shift = self.rows, self.counts.copy(), self._shift
        copy._spans, copy._cells = self._spans, self._cells
        copy._make_room(self.rows)
        return copy

    def _buckets_for(self, rows: int) -> int:
        return -(-rows >> self._shift)

    def _bind(self, names: Sequence[Hashable]) -> None:
        if self._takes_new_columns:
            for name in names:
                self.columns.setdefault(name, len(self.columns))
            added = len(self.columns) - len(self.counts)
            self.counts = np.concatenate([self.counts, np.zeros(added, np.int64)])
            self._cells = np.concatenate([self._cells, np.full((len(self._cells), 3, added), np.nan)], axis=2)
        self._names, self._sources = names, columns_of(list(self.columns), names)

    def _make_room(self, rows: int) -> None:
        """Moves to new arrays, merging buckets until this many rows fit within the limit."""
        spans, low, high, first_rows = self.spans, self.low, self.high, self.first_rows
        while self._buckets_for(rows) > self._limit:
            self._shift += 1
            left = np.arange(0, len(spans), 2)
            right = np.minimum(left + 1, len(spans) - 1)
            spans = np.column_stack([spans[left, 0], spans[right, 1]])
            low, high = np.fmin(low[left], low[right]), np.fmax(high[left], high[right])
            first_rows = first_rows[left]
        room = min(2 * self._buckets_for(rows), self._limit)
        self._spans = np.zeros((room, 2), np.int64)
        self._cells = np.full((room, 3, len(self.columns)), np.nan)
        self.spans[:], self.low[:], self.high[:], self.first_rows[:] = spans, low, high, first_rows
