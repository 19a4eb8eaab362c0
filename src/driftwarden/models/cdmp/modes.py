"""Finds the operating modes of a baseline: groups of regions with a clear gap between them."""

from itertools import combinations, pairwise

import numpy as np

from driftwarden.models.cdmp import regions

TRANSIT = -1
MOST_MODES = 6
_SAMPLE = 400
_FEWEST_ROWS = 16
_GAP = 3.0  # between centres, in the sum of their deviations; halves of a steady ramp are 1.4 apart
_DWELL = 8  # rows: what changes faster is noise within one mode


def find_modes(rows: np.ndarray, fuzzy: bool = True) -> np.ndarray:
    """Each row's mode, the most common first, or TRANSIT for rows on the way between two."""
    points = _in_noise_units(rows)
    sample = points[:: -(-len(points) // _SAMPLE)]
    labels = regions.build(regions.allocate(points.shape[1], len(sample), 12, fuzzy=fuzzy), sample)
    groups = _merged(sample, [np.flatnonzero(labels == label) for label in range(labels.max() + 1)])
    centres = np.array([np.median(sample[group], axis=0) for group in groups])
    while len(centres) > 1:
        modes = ((centres**2).sum(axis=1) - 2 * points @ centres.T).argmin(axis=1)
        doubtful = _doubtful(points, modes, len(centres))
        if not doubtful.any():
            modes = _without_transits(points, modes, centres)
        counts = np.bincount(modes[modes != TRANSIT], minlength=len(centres))
        if not doubtful.any() and counts.min() >= _FEWEST_ROWS and len(centres) <= MOST_MODES:
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            return np.where(modes == TRANSIT, TRANSIT, ranks[modes])
        centres = np.delete(centres, np.lexsort((counts, ~doubtful))[0], axis=0)
    return np.zeros(len(rows), int)


def _in_noise_units(rows: np.ndarray) -> np.ndarray:
    """Rows scaled by what each tag moves in a few rows, with the last value in place of a missing one."""
    known = np.isfinite(rows)
    last = np.maximum.accumulate(np.where(known, np.arange(len(rows))[:, None], known.argmax(axis=0)), axis=0)
    points = np.nan_to_num(np.take_along_axis(rows, last, axis=0))
    points -= points[0].copy()
    moves = np.abs(points[_DWELL:] - points[:-_DWELL])
    moves = np.sort(np.where(moves > 0, moves, np.inf), axis=0)
    usual = np.take_along_axis(moves, np.isfinite(moves).sum(axis=0)[None] // 2, axis=0)[0]
    return (points / np.maximum(usual, points.std(axis=0) / 10)).astype(np.float32)


def _merged(points: np.ndarray, groups: list[np.ndarray]) -> list[np.ndarray]:
    """Joins the two groups with the least gap until all gaps are clear."""
    gaps: dict[tuple[int, int], float] = {}
    left = dict(enumerate(groups))
    while len(left) > 1:
        gaps = {
            (a, b): gaps.get((a, b)) or _gap(points[left[a]], points[left[b]])
            for a, b in combinations(left, 2)
        }
        a, b = min(gaps, key=gaps.__getitem__)
        if gaps[a, b] >= _GAP:
            break
        left[max(left) + 1] = np.union1d(left[a], left[b])
        del left[a], left[b]
    return list(left.values())


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    """Along a line that is drawn from half of each group in time, and measured on the other half.

    With many tags, a line that has seen the rows can part any two stretches of a wandering series.
    """
    gaps = []
    for way in (1, -1):
        (a, a_later), (b, b_later) = (np.array_split(group[::way], 2) for group in (first, second))
        if not (len(a_later) and len(b_later)):
            return 0.0
        line = a.mean(axis=0) - b.mean(axis=0)
        line /= np.linalg.norm(line) + 1e-12
        distance = _middle(a_later @ line)[0] - _middle(b_later @ line)[0]
        gaps.append(distance / (_middle(first @ line)[1] + _middle(second @ line)[1]))
    return min(gaps)


def _middle(values: np.ndarray) -> tuple[float, float]:
    """The median and a robust deviation, which is at least half a unit of noise."""
    low, middle, high = np.sort(values)[[len(values) // 4, len(values) // 2, len(values) * 3 // 4]]
    return middle, max((high - low) / 1.35, 0.5)


def _visits(modes: np.ndarray) -> np.ndarray:
    return np.r_[0, np.flatnonzero(np.diff(modes)) + 1, len(modes)]


def _doubtful(points: np.ndarray, modes: np.ndarray, count: int) -> np.ndarray:
    """The modes that rows only flicker through, or that have no clear gap once all rows are counted."""
    visits = np.bincount(modes[_visits(modes)[:-1]], minlength=count)
    doubtful = np.bincount(modes, minlength=count) < _DWELL * np.maximum(visits, 1)
    groups = [points[modes == mode] for mode in range(count)]
    for a, b in combinations(np.flatnonzero(~doubtful), 2):
        if _gap(groups[a], groups[b]) < _GAP:
            doubtful[[a, b]] = True
    return doubtful


def _without_transits(points: np.ndarray, modes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Trims both ends of each visit, up to the first row that is no farther from the centre than most."""
    distances = ((points - centres[modes]) ** 2).sum(axis=1)
    usual = [np.quantile(distances[modes == mode], 0.6) for mode in range(len(centres))]
    trimmed = np.full(len(modes), TRANSIT)
    for start, end in pairwise(_visits(modes)):
        settled = start + np.flatnonzero(distances[start:end] <= 1.5 * usual[modes[start]])
        if len(settled):
            trimmed[settled[0] : settled[-1] + 1] = modes[start]
    return trimmed
