"""The bounded pool of past trees: which one fits the latest rows, and which one is worth least."""

import math

import numpy as np

from driftwarden.models.forest.layout import SCALE, Forest
from driftwarden.models.forest.trees import find_leaf
from driftwarden.models.jit import kernel

RECENT_ROWS = 64  # the bits of a tree's `hits`
DIVERSITY_WEIGHT = 0.5  # the paper's W


@kernel(_nrt=False)
def count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@kernel(_nrt=False)
def yules_q(first: np.uint64, second: np.uint64) -> float:
    """1 for two trees that miss the same rows, -1 for two that never do (eq. 20).

    Half a row is added to each of the four counts, which defines Q when some of them are empty.
    """
    agree = (count_bits(first & second) + 0.5) * (count_bits(~first & ~second) + 0.5)
    differ = (count_bits(first & ~second) + 0.5) * (count_bits(~first & second) + 0.5)
    return (agree - differ) / (agree + differ)


@kernel(_nrt=False)
def value(forest: Forest, place: int, serving: bool) -> float:
    """A tree's timeliness, and its diversity from the serving or the pooled trees (eqs. 22 to 24)."""
    tree, total, others = forest.trees[place], 0.0, 0
    for index in range(len(forest.trees)):
        other = forest.trees[index]
        if index != place and other["n_nodes"] and other["serving"] == serving:
            total += (1 - yules_q(tree["hits"], other["hits"])) / 2
            others += 1
    return (1 - DIVERSITY_WEIGHT) * tree["timeliness"] + DIVERSITY_WEIGHT * total / max(others, 1)


@kernel(_nrt=False)
def _timeliness(forest: Forest, place: int) -> float:
    """Falls by `1 - share` for each row since one last fell in the tree's region (eq. 21)."""
    tree, mask, rows = forest.trees[place], len(forest.labels) - 1, forest.head[0]["rows"]
    timeliness = 1.0
    for age in range(min(rows, RECENT_ROWS)):
        values, distance = forest.values[(rows - 1 - age) & mask], 0.0
        for feature in range(len(values)):
            step = (values[feature] - forest.homes[place, feature]) * forest.moments[SCALE, feature]
            distance += step * step if step == step else 0.0
        if distance <= tree["radius"] ** 2 or timeliness < 0.01:
            break
        timeliness *= 1 - tree["share"]
    return timeliness


@kernel(_nrt=False)
def _score(forest: Forest) -> None:
    """Tries each pooled tree on the latest rows, once for all the seats that drift at the same row."""
    head, mask = forest.head[0], len(forest.labels) - 1
    if head["scored"] == head["rows"]:
        return
    head["scored"] = head["rows"]
    for place in range(len(forest.trees)):
        tree, nodes = forest.trees[place], forest.nodes[place]
        if tree["n_nodes"] and not tree["serving"]:
            hits = np.uint64(0)
            for row in range(max(0, head["rows"] - RECENT_ROWS), head["rows"]):
                hit = nodes[find_leaf(nodes, forest.values[row & mask])]["best"] == forest.labels[row & mask]
                hits = hits << np.uint64(1) | np.uint64(hit)
            tree["hits"], tree["timeliness"] = hits, _timeliness(forest, place)


@kernel(_nrt=False)
def recall(forest: Forest, rival: int, rows: int) -> int:
    """The pooled tree for the latest rows, or -1.

    It must do about as well on them as it did in service, and clearly better than the rival tree and
    than naming their commonest class. Among those that do, accuracy counts most, then value. A tree
    that retired around those rows has just failed on them, and is passed over.
    """
    _score(forest)
    before = forest.head[0]["rows"] - 2 * rows
    rows = min(rows, RECENT_ROWS)
    recent = ~np.uint64(0) >> np.uint64(RECENT_ROWS - rows)
    to_beat = max(count_bits(forest.trees[rival]["hits"] & recent), _commonest(forest, rows))
    best, chosen = 0.0, -1
    for place in range(len(forest.trees)):
        tree = forest.trees[place]
        if not tree["n_nodes"] or tree["serving"] or tree["retired"] > before:
            continue
        hits, usual = count_bits(tree["hits"] & recent), tree["usual"]
        if hits < rows * usual - 2 * math.sqrt(rows * usual * (1 - usual)) - 0.1 * rows:
            continue
        if hits < to_beat + math.sqrt(rows):
            continue
        merit = hits / rows + 0.1 * value(forest, place, True)
        if merit > best:
            best, chosen = merit, place
    return chosen


@kernel(_nrt=False)
def _commonest(forest: Forest, rows: int) -> int:
    counts, most, now = forest.integers[0], 0, forest.head[0]["rows"]
    for label in range(forest.head[0]["classes"]):
        counts[label] = 0
    for row in range(now - rows, now):
        label = forest.labels[row & (len(forest.labels) - 1)]
        if label >= 0:
            counts[label] += 1
            most = max(most, counts[label])
    return most


@kernel(_nrt=False)
def free_place(forest: Forest) -> int:
    """A place for a new tree. A full pool gives up the tree of least value, counting its experience."""
    for place in range(len(forest.trees)):
        if not forest.trees[place]["n_nodes"]:
            return place
    least, chosen = np.inf, 0
    for place in range(len(forest.trees)):
        tree = forest.trees[place]
        if not tree["serving"]:
            worth = value(forest, place, False) + 0.1 * math.log(tree["rows"])
            if worth < least:
                least, chosen = worth, place
    return chosen
