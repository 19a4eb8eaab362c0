"""Labelled rows kept for fitting again, within a bound that spares rare classes.

They are kept in chunks of consecutive rows, because time features need the rows before.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.kernn.training import Run
from driftwarden.schemas.state import State, checked

CHUNK = 128
MAX_CLASSES = 64
_ROWS_PER_CLASS = 512  # always allowed, whatever the budget
_LONGEST_STEP = 10  # in usual steps: rows further apart are not consecutive
_RUNS_APART = 1 << 24


class Chunk(NamedTuple):
    source: str  # the id of the label that brought it
    times: np.ndarray  # int64
    values: np.ndarray  # float32, rows x tags
    labels: np.ndarray  # int8, -1 for a row that is only there as the past of others


class Examples:
    def __init__(self, budget: int, recent: bool) -> None:
        """`budget` is in rows. With `recent`, kept chunks thin out with age, and otherwise evenly."""
        self.budget, self._recent = budget, recent
        self.chunks: list[Chunk] = []
        self._counts = np.zeros((0, MAX_CLASSES + 1), np.int64)  # per chunk and class; unlabelled rows last
        self._starts = np.zeros(0, np.int64)

    @property
    def counts(self) -> np.ndarray:
        return self._counts.sum(axis=0)[:-1]

    def copy(self) -> "Examples":
        """Chunks and counts are never changed in place, so they can be shared."""
        twin = copy.copy(self)
        twin.chunks = list(self.chunks)
        return twin

    def add(self, source: str, times: np.ndarray, values: np.ndarray, labels: np.ndarray) -> None:
        for start in range(0, len(times), CHUNK):
            part = slice(start, start + CHUNK)
            if labels[part].max() >= 0:
                kept = np.clip(values[part], -3e38, 3e38).astype(np.float32)
                self._append(Chunk(source, times[part].astype(np.int64), kept, labels[part].astype(np.int8)))
                self._make_room()

    def add_run(self, run: Run, follows: bool = False) -> None:
        """For rows without times."""
        last = max((int(chunk.times[-1]) for chunk in self.chunks), default=0)
        self.add("", last + (1 if follows else _RUNS_APART) + np.arange(len(run.labels)), *run)

    def remove(self, source: str) -> bool:
        """Says whether there was anything to remove."""
        kept = np.array([chunk.source != source for chunk in self.chunks], bool)
        self._keep(kept)
        return not kept.all()

    def runs(self, yielding: int | None = None) -> list[tuple[np.ndarray, Run]]:
        """The rows, with their times. Of two labels for a row the later holds, unless it is `yielding`."""
        if not self.chunks:
            return []
        times, values, labels = (np.concatenate(part) for part in list(zip(*self.chunks, strict=True))[1:])
        order = np.lexsort((labels != yielding, labels >= 0, times))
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
        counts = np.bincount(chunk.labels % (MAX_CLASSES + 1), minlength=MAX_CLASSES + 1)
        self._counts, self._starts = (
            np.vstack([self._counts, counts]),
            np.append(self._starts, chunk.times[0]),
        )

    def _keep(self, kept: np.ndarray) -> None:
        self.chunks = [chunk for chunk, keep in zip(self.chunks, kept.tolist(), strict=True) if keep]
        self._counts, self._starts = self._counts[kept], self._starts[kept]

    def _make_room(self) -> None:
        """Of the chunks whose rarest class is most plentiful, drops the one nearest to another in time."""
        while True:
            totals = self._counts.sum(axis=0)
            present = np.flatnonzero(totals[:-1])
            if totals.sum() <= max(self.budget, _ROWS_PER_CLASS * len(present)) + CHUNK:
                return
            plenty = np.where(self._counts[:, present] > 0, totals[present], totals.sum()).min(axis=1)
            plenty[(self._counts[:, present] == totals[present]).any(axis=1)] = 0  # never the last of a class
            if not plenty.any():
                return
            candidates = np.flatnonzero(plenty == plenty.max())
            candidates = candidates[np.argsort(self._starts[candidates], kind="stable")]
            starts = self._starts[candidates].astype(np.float64)
            worth = np.diff(starts) / (starts[-1] - starts[:-1] + 1 if self._recent else 1)
            victim = candidates[1 + worth.argmin()] if len(worth) else candidates[0]
            self._keep(np.arange(len(self.chunks)) != victim)

    def state(self) -> State:
        return {"chunks": [list(chunk) for chunk in self.chunks]}

    def restore(self, state: State, tags: int, classes: int) -> None:
        for source, times, values, labels in state["chunks"]:
            run = checked_run(values, labels, tags, classes)
            self._append(Chunk(source, checked(times, np.int64, len(labels)), *run))


def checked_run(values: np.ndarray, labels: np.ndarray, tags: int, classes: int) -> Run:
    labels = checked(labels, np.int8, None)
    if not len(labels) or labels.min() < -1 or labels.max() >= min(classes, MAX_CLASSES):
        raise StateError("the saved state is damaged: a kept row has no known class")
    return Run(checked(values, np.float32, len(labels), tags), labels)


def take_columns(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A C-ordered copy of these columns, with NaN for -1."""
    taken = (
        values.take(columns, axis=1)
        if values.shape[1]
        else np.empty((len(values), len(columns)), values.dtype)
    )
    taken[:, columns < 0] = np.nan
    return taken


def columns_of(wanted: Sequence[object], given: Sequence[object]) -> np.ndarray:
    """Where each wanted name is among the given ones, or -1."""
    places = {name: place for place, name in enumerate(given)}
    return np.array([places.get(name, -1) for name in wanted], np.int64)
