"""One Hoeffding tree: finding a row's leaf, and learning from it.

A leaf keeps no statistics of the features. It keeps a chain through the rows of the window that
reached it, which a split hands on to its children. Only a split search reads their features.
"""

# Kernels take numpy's sized numbers for int and float.
# mypy: disable-error-code="return-value, assignment"

import numpy as np

from driftwarden.models.forest.layout import NO_ROW, SAMPLE, Forest
from driftwarden.models.forest.splits import POSITIONS, best_split, draw
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import require

LASTING, RECENT = 0, 1
_LASTING_ROWS = 200  # that a leaf's lasting shares average over
_RECENT_RATE = 0.4  # the weight of a leaf's newest row in its recent shares
_ACCURACY_ROWS = 256
_FIRST_PATIENCE, _LAST_PATIENCE = 4, 64
_FEWEST = 6  # rows to split
_COMMON_TO_RARE = 4  # the ratio that thinning aims at
_SKIPPED = 10  # a tree leaves out one row in so many, so that the trees differ


@kernel(_nrt=False, inline="always")
def goes_right(node: np.void, value: float) -> bool:
    return (value > node["threshold"]) | ((value != value) & (node["missing_right"] != 0))


@kernel(_nrt=False)
def find_leaf(nodes: np.ndarray, values: np.ndarray) -> int:
    at = np.uint32(0)
    while nodes[at]["child"]:
        node = nodes[at]
        at = np.uint32(node["child"] + goes_right(node, values[np.uint32(node["feature"])]))
    return np.int64(at)


@kernel(_nrt=False)
def find_leaves(forest: Forest) -> None:
    """Sends `forest.row` down all serving trees a level at a time, so that their memory reads overlap."""
    descending, count = forest.integers[0], len(forest.seats)
    for seat in range(count):
        descending[seat], forest.leaves[seat] = seat, 0
    while count and len(forest.row):  # a leaf reads feature 0, and ignores it
        remaining = np.uint32(0)
        for index in range(count):
            seat = np.uint32(descending[index])
            at = np.uint32(forest.leaves[seat])
            node = forest.nodes[np.uint32(forest.seats[seat]["tree"]), at]
            child = node["child"] + goes_right(node, forest.row[np.uint32(node["feature"])])
            forest.leaves[seat] = child if node["child"] else at
            descending[remaining] = seat
            remaining = np.uint32(remaining + (node["child"] != 0))
        count = np.int64(remaining)


@kernel(_nrt=False)
def plant(forest: Forest, place: int) -> None:
    """Starts a tree of one empty leaf."""
    tree = forest.trees[place]
    tree["n_nodes"], tree["rows"], tree["hits"], tree["accuracy"], tree["usual"] = 1, 0, 0, 0.0, 0.0
    _clear(forest, place, 0)
    for label in range(forest.shares.shape[3]):
        forest.shares[place, 0, LASTING, label] = forest.shares[place, 0, RECENT, label] = 0


@kernel(_nrt=False, forceinline=True)
def learn(forest: Forest, seat: int, leaf: int, row: int) -> bool:
    """Teaches a seat's tree a row of the window, which reached `leaf`. Says whether the tree missed it."""
    place, position = forest.seats[seat]["tree"], row & (len(forest.labels) - 1)
    tree, node, label = forest.trees[place], forest.nodes[place, leaf], forest.labels[position]
    missed = node["best"] != label
    tree["rows"] += 1
    tree["hits"] = tree["hits"] << np.uint64(1) | np.uint64(not missed)
    tree["accuracy"] += (1 - missed - tree["accuracy"]) / min(tree["rows"], _ACCURACY_ROWS)
    if draw(forest.head[0], _SKIPPED) == 0:
        return missed
    _absorb(forest, seat, place, leaf, row)
    node["misses"] += missed
    if node["misses"] >= node["patience"]:
        _try_split(forest, seat, leaf, row)
    return missed


@kernel(_nrt=False, forceinline=True)
def _absorb(forest: Forest, seat: int, place: int, leaf: int, row: int) -> None:
    """Adds a row to a leaf's chain and class shares."""
    position = row & (len(forest.labels) - 1)
    node, shares, label = forest.nodes[place, leaf], forest.shares[place, leaf], forest.labels[position]
    gap = row - node["newest"]
    forest.links[seat, position] = gap if gap < len(forest.labels) else 0
    node["newest"] = row
    node["weight"] = min(node["weight"] + 1, _LASTING_ROWS)
    slow = np.float32(1) / node["weight"]
    fast = max(slow, np.float32(_RECENT_RATE))
    for other in range(forest.head[0]["classes"]):
        # The floor keeps a share from fading into the denormal numbers, on which arithmetic is slow.
        shares[LASTING, other] = max(shares[LASTING, other] * (np.float32(1) - slow), np.float32(1e-9))
        shares[RECENT, other] = max(shares[RECENT, other] * (np.float32(1) - fast), np.float32(1e-9))
    shares[LASTING, label] += slow
    shares[RECENT, label] += fast
    if shares[LASTING, label] >= shares[LASTING, node["best"]]:
        node["best"] = label


@kernel(_nrt=False)
def _clear(forest: Forest, place: int, leaf: int) -> None:
    node = forest.nodes[place, leaf]
    node["child"] = node["feature"] = node["missing_right"] = node["best"] = node["misses"] = 0
    node["threshold"] = node["weight"] = 0.0
    node["patience"], node["newest"] = _FIRST_PATIENCE, NO_ROW


@kernel(_nrt=False)
def _try_split(forest: Forest, seat: int, leaf: int, now: int) -> None:
    place = forest.seats[seat]["tree"]
    node = forest.nodes[place, leaf]
    node["misses"], node["patience"] = 0, min(3 * node["patience"] // 2, _LAST_PATIENCE)
    if forest.trees[place]["n_nodes"] + 2 > forest.nodes.shape[1]:
        return
    # A rare class would be lost among a few hundred rows, so the common one is thinned to reach further back.
    share = forest.shares[place, leaf, LASTING, node["best"]]
    odds = share / max(1 - share, 1e-3) if node["weight"] >= _LASTING_ROWS else 0.0
    thinning = int(min(odds / _COMMON_TO_RARE, 16))
    n = _gather(forest, seat, now, node["best"], thinning)
    if n < _FEWEST:
        return
    feature, threshold = best_split(forest, n)
    if feature >= 0:
        if thinning:
            n = _gather(forest, seat, now, node["best"], np.int64(0))
        _split(forest, seat, leaf, feature, threshold, n, now)


@kernel(_nrt=False)
def _gather(forest: Forest, seat: int, row: int, common: int, thinning: int) -> int:
    """Lists a leaf's rows from `row` back, passing over `thinning` of the common class for each one taken."""
    positions, mask = forest.integers[POSITIONS], len(forest.labels) - 1
    n, gap, passed, oldest = 0, 1, 0, forest.head[0]["rows"] - len(forest.labels)
    while gap and n < SAMPLE and row >= oldest:
        label = forest.labels[row & mask]
        positions[n] = row & mask
        if label == common and passed < thinning:
            passed += 1
        else:
            n, passed = n + (label >= 0), 0 if label == common else passed
        gap = forest.links[seat, row & mask]
        row -= gap
    return n


@kernel(_nrt=False)
def _split(forest: Forest, seat: int, leaf: int, feature: int, threshold: float, n: int, now: int) -> None:
    """Gives a leaf two children, which learn its `n` gathered rows. Missing values go with the majority."""
    place, mask = forest.seats[seat]["tree"], len(forest.labels) - 1
    tree, node, positions = forest.trees[place], forest.nodes[place, leaf], forest.integers[POSITIONS]
    lean = 0
    for index in range(n):
        value = forest.values[positions[index], feature]
        lean += np.int64(value > threshold) - np.int64(value <= threshold)
    node["child"], node["feature"], node["threshold"] = tree["n_nodes"], feature, threshold
    node["missing_right"] = lean > 0
    tree["n_nodes"] += 2
    shares = forest.shares[place]
    for child in range(node["child"], node["child"] + 2):
        _clear(forest, place, child)
        forest.nodes[place, child]["weight"] = 1  # the parent's shares count as one row
        for label in range(forest.shares.shape[3]):
            shares[child, LASTING, label] = shares[child, RECENT, label] = shares[leaf, LASTING, label]
    for index in range(n - 1, -1, -1):
        child = node["child"] + goes_right(node, forest.values[positions[index], feature])
        _absorb(forest, seat, place, child, now - ((now - positions[index]) & mask))


@kernel(_nrt=False)
def replay(forest: Forest, seat: int, start: int) -> None:
    """Teaches a seat's tree the rows of the window from `start` on, without those that are noise."""
    nodes, mask = forest.nodes[forest.seats[seat]["tree"]], len(forest.labels) - 1
    for row in range(start, forest.head[0]["rows"]):
        if forest.labels[row & mask] >= 0:
            learn(forest, seat, find_leaf(nodes, forest.values[row & mask]), row)


def check_trees(nodes: np.ndarray, sizes: np.ndarray, features: int, classes: int) -> None:
    """For trees laid end to end: each path leads down to a leaf, by real features, to a real class."""
    require(np.all(sizes >= 0) and sizes.sum() == len(nodes), "the trees' sizes do not add up")
    child, feature, best = nodes["child"], nodes["feature"], nodes["best"]
    own = np.arange(len(nodes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    downward = (child > own) & (child < np.repeat(sizes, sizes) - 1)
    require(np.all((child == 0) | (downward & (features > 0))), "a node points outside its tree")
    require(np.all((feature >= 0) & (feature < max(features, 1))), "a node has no known feature")
    require(np.all((best >= 0) & (best < classes)), "a node has no known class")
