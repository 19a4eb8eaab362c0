import math

import numpy as np
import pytest
from river.drift import ADWIN as RiverADWIN

from driftwarden.models.forest.adwin import CLOCK, observe, restart, strongest_cut, widest
from driftwarden.models.forest.layout import ADWIN, LEVELS, MARKS


def detections(misses, delta):
    window, found = np.zeros(1, ADWIN)[0], []
    marks = np.zeros((LEVELS, MARKS), np.int32)
    for row, missed in enumerate(misses):
        observe(window, marks, missed)
        if window["width"] % CLOCK == 0 and strongest_cut(window, marks)[0] > math.log(1 / delta):
            restart(window)
            found.append(row)
    return found


@pytest.mark.parametrize("delta", [0.01, 0.001])
@pytest.mark.parametrize("seed", range(4))
def test_detections_are_those_of_river(seed, delta):
    rng = np.random.default_rng(seed)
    rates = np.repeat(rng.random(25) ** 2, rng.integers(20, 2000, 25))
    misses = (rng.random(len(rates)) < rates).tolist()
    river, expected = RiverADWIN(delta), []
    for row, missed in enumerate(misses):
        river.update(missed)
        if river.drift_detected:
            expected.append(row)
    assert len(expected) > 10
    assert detections(misses, delta) == expected


@pytest.mark.parametrize("rose", [True, False])
def test_the_cut_tells_when_and_which_way(rose):
    window = np.zeros(1, ADWIN)[0]
    marks = np.zeros((LEVELS, MARKS), np.int32)
    for row in range(1056):
        observe(window, marks, (row >= 1016) == rose)
    evidence, since, found = strongest_cut(window, marks)
    assert evidence > 20
    assert (since, found) == (40, rose)


def test_the_widest_window_starts_afresh():
    window = np.zeros(1, ADWIN)[0]
    marks = np.zeros((LEVELS, MARKS), np.int32)
    window["width"] = widest(LEVELS) - 1
    observe(window, marks, True)
    observe(window, marks, True)
    assert (window["width"], window["misses"]) == (1, 1)
