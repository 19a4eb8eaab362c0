"""Whether and where a leaf splits, judged on the rows of the window that reached it.

Each feature is cut into bins at values drawn from those rows, so its scale and outliers do not matter.
"""

# Kernels take numpy's sized numbers for int and float.
# mypy: disable-error-code="return-value"

import math

import numpy as np

from driftwarden.models.forest.layout import BINS, Forest
from driftwarden.models.jit import kernel

_BOUND = 1.3  # what a cut must gain, in the units of `_best_cut`, if one feature is tried
_PROMISING = 0.7  # of the bound: a first cut that gains this much gets a second look
POSITIONS = 0  # the row of `Forest.integers` with the window positions of the leaf's rows
_CLASSES, _BIN, _FEATURES, _RENUMBERED = range(1, 5)
_COLUMN, _PIVOTS, _LOW, _HIGH = range(4)  # rows of `Forest.reals`


@kernel(_nrt=False)
def draw(head: np.void, below: int) -> int:
    """A random number in range(below), from the top half of a 64-bit congruential generator."""
    head["random"] = head["random"] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(head["random"] >> np.uint64(32)) * below >> 32


@kernel(_nrt=False)
def best_split(forest: Forest, n: int) -> tuple[int, float]:
    """The feature and threshold for `n` gathered rows. The feature is -1 if none passes the bound."""
    head, features = forest.head[0], forest.integers[_FEATURES]
    column, pivots = forest.reals[_COLUMN], forest.reals[_PIVOTS]
    classes = _renumber(forest, n)
    if classes < 2:
        return -1, 0.0
    varying = _varying(forest, n)
    best, chosen, low, high = 0.0, -1, np.float32(0), np.float32(0)
    to_try = min(varying, max(int(2 * math.sqrt(varying) + 0.5), varying // 4))
    bound = _BOUND + math.log(max(to_try, 1))  # each feature is one more chance to pass by luck
    for tried in range(to_try):
        pick = tried + draw(head, varying - tried)
        feature, features[pick] = features[pick], features[tried]
        _load(forest, n, feature)
        n_pivots = min(BINS - 1, n // 2)
        for pivot in range(n_pivots):
            pivots[pivot] = column[draw(head, n)]
        gain, cut = _best_cut(forest, n, classes, n_pivots)
        if gain > best:
            best, chosen = gain, feature
            if gain >= _PROMISING * bound:
                low, high = _around(forest, n_pivots, cut)
    if best < _PROMISING * bound:
        return -1, 0.0

    # A second look at the winner, with all the pivots near the first cut.
    _load(forest, n, chosen)
    n_pivots = 0
    for row in range(n):
        if low <= column[row] <= high and n_pivots < BINS - 1:
            pivots[n_pivots] = column[row]
            n_pivots += 1
    gain, cut = _best_cut(forest, n, classes, n_pivots)
    if gain < bound:
        return -1, 0.0
    low, high = np.float32(-np.inf), np.float32(np.inf)
    for row in range(n):
        if forest.integers[_BIN, row] <= cut:
            low = max(low, column[row])
        elif column[row] == column[row]:
            high = min(high, column[row])
    middle = np.float32(0.5 * low + 0.5 * high)
    return chosen, middle if middle < high else low


@kernel(_nrt=False)
def _renumber(forest: Forest, n: int) -> int:
    """Numbers the classes among the rows from 0, as a leaf holds few of them, and counts them."""
    renumbered, found = forest.integers[_RENUMBERED], 0
    for label in range(forest.head[0]["classes"]):
        renumbered[label] = -1
    for row in range(n):
        label = forest.labels[forest.integers[POSITIONS, row]]
        if renumbered[label] < 0:
            renumbered[label] = found
            found += 1
        forest.integers[_CLASSES, row] = renumbered[label]
    return found


@kernel(_nrt=False)
def _varying(forest: Forest, n: int) -> int:
    """Lists the features that differ among a sample of the rows, and counts them."""
    low, high, width = forest.reals[_LOW], forest.reals[_HIGH], forest.values.shape[1]
    for feature in range(width):
        low[feature], high[feature] = np.inf, -np.inf
    for row in range(0, n, 1 + n // 24):
        values = forest.values[forest.integers[POSITIONS, row]]
        for feature in range(width):
            value = values[feature]
            low[feature] = value if value < low[feature] else low[feature]
            high[feature] = value if value > high[feature] else high[feature]
    found = 0
    for feature in range(width):
        forest.integers[_FEATURES, found] = feature
        found += low[feature] < high[feature]
    return found


@kernel(_nrt=False)
def _load(forest: Forest, n: int, feature: int) -> None:
    for row in range(n):
        forest.reals[_COLUMN, row] = forest.values[
            np.uint32(forest.integers[POSITIONS, row]), np.uint32(feature)
        ]


@kernel(_nrt=False)
def _best_cut(forest: Forest, n: int, classes: int, n_pivots: int) -> tuple[float, int]:
    """The greatest fall in Gini impurity, times the rows, and the last bin left of that cut.

    That product equals `left * right / (left + right)` times the squared distance between the class
    shares of the two sides, which is what Hoeffding's inequality bounds when they do not differ.
    """
    column, pivots, bins = forest.reals[_COLUMN], forest.reals[_PIVOTS], forest.integers[_BIN]
    counts, left, distance = forest.counts, forest.reals[_LOW], forest.reals[_HIGH]
    # Loops of fixed length, and over whole multiples of the vector width, compile to far faster code.
    for index in range(n_pivots, BINS - 1):
        pivots[index] = np.inf
    for row in range((n + 15) & ~15):
        value = column[row]
        passed = np.int32(0 if value == value else BINS)
        for index in range(BINS - 1):
            passed = np.int32(passed + (value > pivots[index]))
        bins[row] = passed
    for label in range(classes + 1):
        for bin in range(BINS + 1):
            counts[label, bin] = 0
    for row in range(n):
        counts[np.uint32(forest.integers[_CLASSES, row]), np.uint32(bins[row])] += 1
    for label in range(classes):
        for bin in range(BINS):
            counts[classes, bin] += counts[label, bin]
    known = 0
    for bin in range(BINS):
        known += counts[classes, bin]
        left[bin], distance[bin] = known, 0
    for label in range(classes):
        total = 0
        for bin in range(BINS):
            total += counts[label, bin]
        share, running = np.float32(total) / np.float32(known), 0
        for bin in range(BINS - 1):
            running += counts[label, bin]
            surplus = np.float32(running) - share * left[bin]
            distance[bin] += surplus * surplus
    best, cut, rows = np.float32(0), 0, np.float32(known)
    for bin in range(BINS - 1):
        gain = distance[bin] * rows / max(left[bin] * (rows - left[bin]), np.float32(1))
        cut, best = bin if gain > best else cut, max(best, gain)
    return best, cut


@kernel(_nrt=False)
def _around(forest: Forest, n_pivots: int, cut: int) -> tuple[float, float]:
    """The pivots on either side of the one at the cut."""
    pivots, low, high = forest.reals[_PIVOTS], np.float32(-np.inf), np.float32(np.inf)
    for index in range(n_pivots):
        rank = 0
        for other in range(BINS - 1):
            rank += pivots[other] < pivots[index]
        if rank < cut and pivots[index] == pivots[index]:
            low = max(low, pivots[index])
        elif rank > cut:
            high = min(high, pivots[index])
    return low, high
