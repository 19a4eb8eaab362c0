"""The tree kernels beside slow, obvious versions of them."""

import numpy as np
import pytest

from driftwarden import CDMPClassifier
from driftwarden.models.forest import splits
from driftwarden.models.forest.layout import allocate
from driftwarden.models.forest.trees import find_leaves
from tests.models.forest.forests import forest_of


def slow_leaf(nodes, row):
    at = 0
    while nodes[at]["child"]:
        node = nodes[at]
        value = row[node["feature"]]
        at = node["child"] + (node["missing_right"] if np.isnan(value) else value > node["threshold"])
    return at


def slow_gain(column, labels, threshold):
    def impurity(side):
        return len(side) - (np.bincount(side) ** 2).sum() / max(len(side), 1)

    left, right = labels[column <= threshold], labels[column > threshold]
    return impurity(np.r_[left, right]) - impurity(left) - impurity(right)


def holding(X, y):
    """A forest with these rows gathered for a split search."""
    forest = allocate(1, 0, 3, 256, X.shape[1], 5)
    forest.head["random"] = np.random.SeedSequence(0).generate_state(1, np.uint64)
    forest.head["classes"], forest.values[: len(y)], forest.labels[: len(y)] = y.max() + 1, X, y
    forest.integers[splits.POSITIONS, : len(y)] = range(len(y))
    return forest


@pytest.fixture(scope="module")
def grown():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4))
    y = (X[:, 0] > X[:, 1]) + (X[:, 2] > 0.7) * 1
    X[rng.random(X.shape) < 0.1] = np.nan
    return forest_of(CDMPClassifier(window=512).learn(X, y)), X


def test_descent_reaches_the_leaf_that_the_thresholds_name(grown):
    forest, X = grown
    assert forest.trees["n_nodes"][forest.seats["tree"]].min() > 15
    for row in X[:100].astype(np.float32):
        forest.row[:] = row
        find_leaves(forest)
        assert forest.leaves.tolist() == [
            slow_leaf(forest.nodes[place], row) for place in forest.seats["tree"]
        ]


def test_a_leafs_chain_holds_only_rows_that_reach_it(grown):
    forest, X = grown
    nodes, chained = forest.nodes[forest.seats["tree"][0]], 0
    for leaf in np.flatnonzero((nodes["child"] == 0) & (nodes["newest"] > 0)):
        row, gap = nodes[leaf]["newest"], 1
        while gap and row >= len(X) - 512:
            assert slow_leaf(nodes, X[row].astype(np.float32)) == leaf
            gap = int(forest.links[0, row % 512])
            row, chained = row - gap, chained + 1
    assert chained > 400


@pytest.mark.parametrize("seed", range(10))
def test_the_best_cut_is_the_greatest_fall_in_gini_impurity(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(100, 257))
    column = rng.integers(3, size=n).astype(np.float32)  # so few values that each is drawn as a pivot
    y = 2 * (column > rng.integers(2)) + rng.integers(3, size=n)
    column[rng.random(n) < 0.1] = np.nan
    feature, threshold = splits.best_split(holding(column[:, None], y), n)
    assert (feature, threshold) == (0, max((0.5, 1.5), key=lambda cut: slow_gain(column, y, cut)))


def test_a_split_finds_the_telling_feature_whatever_its_outliers():
    X = np.random.default_rng(0).random((100, 3))
    y = (X[:, 2] > 0.5) * 1
    X[np.argmax(X[:, 2]), 2] = 1e30
    feature, threshold = splits.best_split(holding(X, y), 100)
    assert feature == 2
    assert threshold == pytest.approx(0.5, abs=0.03)


def test_a_pure_leaf_or_equal_rows_do_not_split():
    X = np.random.default_rng(0).random((100, 3))
    assert splits.best_split(holding(X, np.zeros(100, int)), 100)[0] == -1
    assert splits.best_split(holding(X * 0, np.arange(100) % 2), 100)[0] == -1
