import numpy as np
import pytest

from driftwarden.models.cdmp.modes import TRANSIT, find_modes
from tests.models.signals import HEALTHY, correlated


@pytest.mark.parametrize("tags", [1, 12, 300])
def test_modes_are_numbered_from_the_most_common(tags):
    truth = np.repeat([1, 0, 2, 0, 1], [150, 300, 60, 300, 150])
    modes = find_modes(correlated(0, len(truth), tags) + np.array([0, 12, -15])[truth, None])
    assert np.all((modes == truth) | (modes == TRANSIT)) and np.mean(modes == truth) > 0.95


def test_rows_on_the_way_between_modes_belong_to_none():
    level = np.interp(np.arange(900), [300, 340, 600, 640], [0, 60, 60, 0])
    modes = find_modes(correlated(1, 900, 4) + level[:, None])
    assert modes.max() == 1 and np.all(modes[(level > 6) & (level < 54)] == TRANSIT)


@pytest.mark.parametrize("kind", HEALTHY)
@pytest.mark.parametrize(("rows", "tags"), [(100, 1), (150, 52), (1000, 8)])
def test_noise_and_cycles_are_one_mode(kind, rows, tags):
    assert not find_modes(HEALTHY[kind](2, rows, tags)).any()


def test_a_trend_a_random_walk_and_a_flickering_switch_are_one_mode():
    noise = correlated(3, 500, 30)
    for rows in (noise + np.arange(500)[:, None], noise.cumsum(axis=0), noise + 40 * (noise[:, :1] > 0)):
        assert not find_modes(rows).any()
