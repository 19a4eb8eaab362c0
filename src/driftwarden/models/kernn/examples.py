"""Labelled rows kept for fitting again, within a bound that spares rare classes.

They are kept in chunks of consecutive rows, because time features need the rows before.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.arrays import take_columns
from driftwarden.models.kernn.training import Run
from driftwarden.schemas.migrations import kernn as migrations
from driftwarden.schemas.stored import Array, require, stored

CHUNK = 128
MAX_CLASSES = 64
_ROWS_PER_CLASS = 512  # always allowed, whatever the budget
_LONGEST_STEP = 10  # in usual steps: rows further apart are not consecutive
_RUNS_APART = 1 << 24


@stored(migrations.chunk_from_1)
class Chunk(NamedTuple):
    source: str  # the id of the label that brought it
    times: Annotated[np.ndarray, Array(np.int64, None)]
    values: Annotated[np.ndarray, Array(np.float32, "times", None)]  # rows x tags
    labels: Annotated[np.ndarray, Array(np.int8, "times")]  # -1 for a row that is only the past of others

    def check(self) -> None:
        require(len(self.labels) and self.labels.min() >= -1, "a kept row has no known class")


@stored()
@dataclass(eq=False)
class Examples:
    chunks: list[Chunk] = field(default_factory=list)
    _counts: np.ndarray = field(init=False)  # per chunk and class; unlabelled rows last
    _starts: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self._counts = np.array(list(map(_count, self.chunks)), np.int64).reshape(-1, MAX_CLASSES + 1)
        self._starts = np.array([chunk.times[0] for chunk in self.chunks], np.int64)

    def fit_into(self, tags: int, classes: int) -> bool:
        """Whether the rows have this many tags, and no more classes."""
        return all(chunk.values.shape[1] == tags and chunk.labels.max() < classes for chunk in self.chunks)

    @property
    def counts(self) -> np.ndarray:
        return self._counts.sum(axis=0)[:-1]

    def copy(self) -> "Examples":
        """Chunks and counts are never changed in place, so they can be shared."""
        twin = copy.copy(self)
        twin.chunks = list(self.chunks)
        return twin

    def add(
        self,
        source: str,
        times: np.ndarray,
        values: np.ndarray,
        labels: np.ndarray,
        budget: int,
        recent: bool,
    ) -> None:
        """`budget` is in rows. With `recent`, kept chunks thin out with age, and otherwise evenly."""
        for start in range(0, len(times), CHUNK):
            part = slice(start, start + CHUNK)
            if labels[part].max() >= 0:
                kept = np.clip(values[part], -3e38, 3e38).astype(np.float32)
                self._append(Chunk(source, times[part].astype(np.int64), kept, labels[part].astype(np.int8)))
                self._make_room(budget, recent)

    def add_run(self, run: Run, budget: int, follows: bool = False) -> None:
        """For rows without times."""
        last = max((int(chunk.times[-1]) for chunk in self.chunks), default=0)
        times = last + (1 if follows else _RUNS_APART) + np.arange(len(run.labels))
        self.add("", times, run.values, run.labels, budget, recent=False)

    def remove(self, source: str) -> bool:
        """Says whether there was anything to remove."""
        kept = np.array([chunk.source != source for chunk in self.chunks], bool)
        self._keep(kept)
        return not kept.all()

    def runs(self, rank: Callable[[str], int] = lambda source: 0) -> list[tuple[np.ndarray, Run]]:
        """The rows, with their times. A row that was added twice has the class from the higher source."""
        if not self.chunks:
            return []
        times, values, labels = (
            np.concatenate([getattr(chunk, name) for chunk in self.chunks])
            for name in ("times", "values", "labels")
        )
        ranks = np.concatenate([np.full(len(chunk.times), rank(chunk.source)) for chunk in self.chunks])
        order = np.lexsort((ranks, labels >= 0, times))
        order = order[np.append(np.diff(times[order]) > 0, True)]
        steps = np.diff(times[order])
        usual = np.quantile(steps, 0.75, method="lower") if len(steps) else 0
        breaks = np.flatnonzero(steps > _LONGEST_STEP * usual) + 1
        return [
            (times[rows], Run(values[rows], labels[rows].astype(np.int64)))
            for rows in np.split(order, breaks)
        ]

    def rebind(self, columns: np.ndarray) -> None:
        """Changes the tags to these columns of the present ones. -1 is a tag without values."""
        self.chunks = [chunk._replace(values=take_columns(chunk.values, columns)) for chunk in self.chunks]

    def _append(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        self._counts = np.vstack([self._counts, _count(chunk)])
        self._starts = np.append(self._starts, chunk.times[0])

    def _keep(self, kept: np.ndarray) -> None:
        self.chunks = [chunk for chunk, keep in zip(self.chunks, kept.tolist(), strict=True) if keep]
        self._counts, self._starts = self._counts[kept], self._starts[kept]

    def _make_room(self, budget: int, recent: bool) -> None:
        """Of the chunks whose rarest class is most plentiful, drops the one nearest to another in time."""
        while True:
            totals = self._counts.sum(axis=0)
            present = np.flatnonzero(totals[:-1])
            if totals.sum() <= max(budget, _ROWS_PER_CLASS * len(present)) + CHUNK:
                return
            plenty = np.where(self._counts[:, present] > 0, totals[present], totals.sum()).min(axis=1)
            plenty[(self._counts[:, present] == totals[present]).any(axis=1)] = 0  # never the last of a class
            if not plenty.any():
                return
            candidates = np.flatnonzero(plenty == plenty.max())
            candidates = candidates[np.argsort(self._starts[candidates], kind="stable")]
            starts = self._starts[candidates].astype(np.float64)
            worth = np.diff(starts) / (starts[-1] - starts[:-1] + 1 if recent else 1)
            victim = candidates[1 + worth.argmin()] if len(worth) else candidates[0]
            self._keep(np.arange(len(self.chunks)) != victim)


def _count(chunk: Chunk) -> np.ndarray:
    return np.bincount(chunk.labels % (MAX_CLASSES + 1), minlength=MAX_CLASSES + 1)
