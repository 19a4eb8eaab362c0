import numpy as np
import pytest

from driftwarden import CDMPClassifier
from driftwarden.models.forest import pool
from driftwarden.models.forest.homes import update_regions
from driftwarden.models.forest.stream import new_forest, run_rows
from tests.models.forest.forests import forest_of


def bits(hits):
    return np.packbits(hits).view(np.uint64)[0]


@pytest.mark.parametrize("seed", range(5))
def test_yules_q_follows_equation_20(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, 64)) < rng.random((2, 1))
    (n00, n01), (n10, n11) = np.bincount(2 * a + b, minlength=4).reshape(2, 2) + 0.5
    assert pool.yules_q(bits(a), bits(b)) == pytest.approx((n11 * n00 - n01 * n10) / (n11 * n00 + n01 * n10))


@pytest.fixture
def full():
    """One serving tree, and a full pool of four that are equally timely and experienced."""
    forest = new_forest(1, 4, 3, 128, 0)
    forest.trees["n_nodes"], forest.trees["rows"], forest.trees["timeliness"] = 1, 1000, 1
    forest.trees["hits"] = [bits(hits) for hits in np.random.default_rng(0).random((5, 64)) < 0.5]
    return forest


def test_a_full_pool_gives_up_a_tree_that_repeats_another(full):
    full.trees["hits"][4] = full.trees["hits"][2]
    assert pool.free_place(full) in (2, 4)


def test_a_full_pool_gives_up_a_tree_whose_region_gets_no_rows(full):
    full.trees["timeliness"][3] = 0.1
    assert pool.free_place(full) == 3


def test_timeliness_falls_with_each_row_that_misses_the_region():
    X = np.random.default_rng(0).normal(size=(512, 2))
    forest = forest_of(CDMPClassifier(n_trees=1).learn(X, X[:, 0] > 0))
    update_regions(forest, fuzzy=True)
    run_rows(forest, np.r_[forest.homes[:1], X[:2] + 100], np.zeros(3, np.int64), np.empty(3, np.int64))
    assert 0 < forest.trees["share"][0] <= 1
    forest.trees["share"][0], forest.trees["serving"][0] = 0.25, False
    pool.recall(forest, 0, 32)
    assert forest.trees["timeliness"][0] == pytest.approx(0.75**2)


def test_a_lone_row_is_dropped_as_noise_unless_its_class_is_rare():
    X = np.random.default_rng(0).random((128, 2))
    y = (X[:, 0] > 0.5) * 1
    X[100], X[110], y[110] = 5, -5, 2
    forest = forest_of(CDMPClassifier(regions=None).learn(X, y))
    update_regions(forest, fuzzy=True)
    assert forest.labels[100] == -1
    assert forest.labels[110] == 2
    assert np.sum(forest.labels < 0) < 13
