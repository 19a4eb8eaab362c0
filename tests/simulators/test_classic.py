import numpy as np
import pytest

from driftwarden.simulators.presets import preset
from driftwarden.simulators.scenario import Drift, Hyperplane, RandomTree, Sea
from tests.simulators.support import rows_of


def test_sea_has_its_four_thresholds_and_its_noise():
    drifts = tuple(Drift(5000 * n, concept=n) for n in (1, 2, 3))
    rows, labels = rows_of(Sea("sea", length=20_000, drifts=drifts))
    clean = rows[:, 0] + rows[:, 1] <= np.repeat([8, 9, 7, 9.5], 5000)
    wrong = (clean != (np.array(labels) == "class_1")).reshape(4, -1).mean(axis=1)
    assert wrong == pytest.approx([0.1] * 4, abs=0.015)


def test_the_hyperplane_turns_steadily():
    drift = Drift(4000, "incremental", concept=1)
    rows, labels = rows_of(Hyperplane("plane", length=20_000, noise=0, drifts=(drift,)))
    sides = np.where(np.array(labels) == "class_1", 1, -1)
    weights = np.linalg.lstsq(rows[:4000] - 0.5, sides[:4000])[0]
    accuracy = (np.sign((rows - 0.5) @ weights) == sides).reshape(5, -1).mean(axis=1)
    assert accuracy[0] > 0.97
    assert (np.diff(accuracy) < 0).all()


def test_a_random_tree_comes_back_as_it_was():
    def labels(*drifts):
        return np.array(rows_of(RandomTree("tree", length=3000, drifts=drifts))[1])

    still, moving = labels(), labels(Drift(1000, concept=1), Drift(2000, concept=0))
    first, second, third = (still == moving).reshape(3, -1).mean(axis=1)
    assert first == third == 1
    assert second < 0.6
    assert len(set(still)) == 6


def test_table_1_has_the_papers_distributions():
    values = np.hstack([rows_of(*preset("table1"), seed=seed)[0] for seed in range(20)])
    for first, stop, deviation, mean in (
        (0, 1250, 1, 2),
        (1450, 1550, 1.5, 2.5),
        (1750, 2550, 2, 3),
        (2550, 4000, 2, 5),
    ):
        assert values[first:stop].mean() == pytest.approx(mean / 2, abs=0.1)
        assert np.mean(values[first:stop] ** 2) == pytest.approx(
            (deviation**2 + mean**2 + 0.25) / 2, rel=0.07
        )
