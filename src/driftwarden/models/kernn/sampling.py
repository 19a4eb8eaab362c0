"""Which rows are kept, and which are held out together."""

from collections.abc import Iterator

import numpy as np

FOLDS = 4
PURGE = 32
"""Rows dropped on each side of a held-out block: twice the memory of the slowest time feature."""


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


def time_folds(
    labels: np.ndarray, runs: np.ndarray, positions: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of rows to train on and rows to hold out, such that the two are not neighbours in time.

    Each class's rows are in time order. `positions` counts rows through all runs.
    """
    train = np.ones((FOLDS, len(labels)), bool)
    held = np.zeros((FOLDS, len(labels)), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        folds, run, position = _assign(runs[rows], positions[rows]), runs[rows], positions[rows]
        purge = min(PURGE, len(rows) // 8)
        for fold in np.unique(folds):
            first, last = np.flatnonzero(folds == fold)[[0, -1]]
            before = (run == run[first]) & (position >= position[first] - purge) & (folds < fold)
            after = (run == run[last]) & (position <= position[last] + purge) & (folds > fold)
            usable = (folds != fold) & ~before & ~after
            if usable.any():
                train[fold, rows], held[fold, rows] = usable, folds == fold
    return ((train[fold], held[fold]) for fold in range(FOLDS) if held[fold].any())


def _assign(runs: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Each row's fold, for one class: by whole runs if it can, else by whole episodes, else by blocks."""
    new_run = np.diff(runs, prepend=runs[0]) != 0
    steps = np.diff(positions, prepend=positions[0])
    for starts in (new_run, new_run | (steps > PURGE + 2 * np.median(steps))):
        group = np.cumsum(starts)
        sizes = np.bincount(group)
        by_order = (2 * group + 1) * FOLDS // (2 * len(sizes))
        by_rows = ((2 * np.cumsum(sizes) - sizes) * FOLDS // (2 * len(runs)))[group]
        # By order, the n-th runs of all classes, which tend to share their conditions, leave together.
        for folds in (by_order, by_rows):
            if np.bincount(folds).max() <= 0.8 * len(runs):
                return folds
    return np.arange(len(runs)) * FOLDS // len(runs)
