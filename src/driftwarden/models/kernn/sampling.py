"""Which rows are kept, and which are held out together."""

from collections.abc import Iterator

import numpy as np

FOLDS = 4
PURGE = 32
"""Rows dropped on each side of a held-out block: twice the memory of the slowest time feature."""
_ORDER_ROWS = 2000  # of each class
_PLAIN_ORDER = 1 / 3  # a correlation between sides of the median; 0.5 between normally distributed values
_SURE = 6  # standard errors
_LARGEST_FOLD = 0.8  # of a class's rows


def fair_cap(counts: np.ndarray, total: int) -> int:
    """The largest number of rows per class that fits into `total`. Rare classes stay whole."""
    ordered = np.sort(counts)
    below = np.cumsum(ordered) - ordered
    caps = (total - below) // np.arange(len(ordered), 0, -1)
    binding = np.flatnonzero(caps < ordered)
    return max(int(caps[binding[0]] if len(binding) else ordered[-1]), 1)


def spread(labels: np.ndarray, per_class: int) -> np.ndarray:
    """Indices of at most `per_class` evenly spaced rows of each class, by class. Label -1 is no class."""
    chosen = [np.empty(0, np.int64)]
    for label in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == label)
        count = min(per_class, len(rows))
        chosen.append(rows[(2 * np.arange(count) + 1) * len(rows) // (2 * count)])
    return np.concatenate(chosen)


def thin(labels: np.ndarray, total: int) -> np.ndarray:
    """As `spread`, with a bound on all classes together."""
    return spread(labels, fair_cap(np.bincount(labels[labels >= 0]), total))


def divides(starts: np.ndarray, total: int) -> bool:
    """Whether these are the starts of lists that are not empty, and then their total length."""
    return bool(starts[0] == 0 and starts[-1] == total and (starts[1:] > starts[:-1]).all())


def in_time_order(rows: np.ndarray, labels: np.ndarray) -> bool:
    """Whether, in some tag, rows plainly resemble the next row of their class."""
    products, squares = [], np.zeros(rows.shape[1])
    for label in np.unique(labels):
        own = rows[labels == label][:_ORDER_ROWS]
        if len(own) > 2:
            middle = np.nanquantile(np.where(np.isnan(own).all(axis=0), 0, own), 0.5, axis=0, method="lower")
            known = np.isfinite(own)
            above = (own > middle).astype(np.float32) - (own < middle)
            sides = np.where(known, above - above.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)
            products.append(sides[1:] * sides[:-1])
            squares += (sides**2).sum(axis=0)
    together = sum(part.sum(axis=0) for part in products)
    chance = np.sqrt(sum((part**2).sum(axis=0) for part in products))
    return bool(((together > _PLAIN_ORDER * squares) & (together > _SURE * chance)).any())


def time_folds(
    labels: np.ndarray, runs: np.ndarray, positions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of rows to train on and rows to hold out, such that the two are not neighbours in time.

    Each class's rows are in time order. `positions` counts rows through all runs.
    """
    train = np.ones((FOLDS, len(labels)), bool)
    held = np.zeros((FOLDS, len(labels)), bool)
    run_folds = _run_folds(labels, runs)
    # Rows of different runs are never near each other.
    apart = positions + (PURGE + 1) * runs
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        folds, place = _assign(run_folds, runs[rows], positions[rows]), apart[rows]
        purge = min(PURGE, (place[-1] - place[0] + 1) // 8)
        for fold in np.unique(folds):
            out = place[folds == fold]
            usable = np.searchsorted(out, place - purge) == np.searchsorted(out, place + purge, side="right")
            if usable.any():
                train[fold, rows], held[fold, rows] = usable, folds == fold
    return ((train[fold], held[fold]) for fold in range(FOLDS) if held[fold].any())


def _run_folds(labels: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """A fold for each run, so that it leaves with all its classes. Classes with few runs choose first.

    A class's runs are dealt in their order: the n-th runs of all classes tend to share their conditions.
    """
    folds = np.full(runs.max() + 1, -1)
    for own in sorted((np.unique(runs[labels == label]) for label in np.unique(labels)), key=len):
        free = own[folds[own] < 0]
        if len(own) > 1 and len(free):
            folds[free] = (2 * np.arange(len(free)) + 1) * FOLDS // (2 * len(free))
    return np.maximum(folds, 0)


def _assign(run_folds: np.ndarray, runs: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Each row's fold, for one class: by whole runs if it can, else by whole episodes, else by blocks."""
    new_run, steps = np.diff(runs, prepend=runs[0]) != 0, np.diff(positions, prepend=positions[0])
    choices = [run_folds[runs]]
    for starts in (new_run, new_run | (steps > PURGE + 2 * np.median(steps))):
        sizes = np.bincount(np.cumsum(starts))
        choices.append(np.repeat((2 * np.cumsum(sizes) - sizes) * FOLDS // (2 * len(runs)), sizes))
    blocks = np.arange(len(runs)) * FOLDS // len(runs)
    return next((folds for folds in choices if np.bincount(folds).max() <= _LARGEST_FOLD * len(runs)), blocks)
