"""A drift's type, onset and concept."""

import numpy as np
import pytest

from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.times import SECOND
from tests.models.signals import correlated


def watched(rows, baseline=500):
    return CDMPDetector().fit(rows[:baseline]).process(rows[baseline:])


def states(result):
    return [event.state for event in result.events]


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_ramp_is_incremental_and_never_learned(seed):
    rows = correlated(seed, 12_000, 6)
    rows[2000:, :2] += np.linspace(0, 50, 10_000).clip(0, 7)[:, None]
    result = watched(rows, 1000)
    assert result.active[2200:].all() and len(result.events) <= 4
    assert result.events[-1].drift_type == "incremental"
    assert 800 < result.events[-1].onset_row < 1300


def test_a_slow_answer_to_a_step_is_abrupt():
    rows = correlated(5, 1500, 6)
    rows[1000:, 1] += 30 * (1 - np.exp(-np.arange(500) / 15))
    assert [event.drift_type for event in watched(rows).events] == [None, "abrupt"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rise", "kind"), [(1, "abrupt"), (400, "incremental")])
def test_a_random_disturbance_is_typed_by_how_it_grew(seed, rise, kind):
    rows = correlated(seed, 1700, 6)
    rows[1000:, :2] += (
        12 * correlated([seed, 1], 700, 2, 0.8) * (np.arange(1, 701)[:, None] / rise).clip(0, 1)
    )
    assert watched(rows).events[-1].drift_type == kind


def test_a_ramp_that_ends_at_a_stop_stays_one_concept():
    rows = correlated(14, 2200, 6)
    rows[1000:, 0] = (rows[1000:, 0] - np.arange(1200) / 10).clip(-60)
    events = watched(rows).events
    assert events[-1].drift_type == "incremental" and len({event.concept for event in events[1:]}) == 1


def test_a_concept_that_comes_back_is_recurrent_and_its_opposite_is_not():
    rows = correlated(6, 4000, 6)
    for start, tag, size in ((1000, 0, 7), (1700, 4, 7), (2400, 0, 7), (3100, 0, -7)):
        rows[start : start + 300, tag] += size
    times = np.arange(4000) * SECOND
    events = CDMPDetector().fit(rows[:500], times[:500]).process(rows[500:], times[500:]).events
    first, other, again, opposite = (event for event in events if event.state == "cleared")
    assert [event.drift_type for event in (first, other, again, opposite)] == [
        *("abrupt", "abrupt", "recurrent", "abrupt")
    ]
    assert again.concept == first.concept and len({first.concept, other.concept, opposite.concept}) == 3
    assert 1295 * SECOND < again.last_seen_time < 1330 * SECOND


def test_a_jump_to_another_concept_updates_the_episode():
    rows = correlated(7, 2500, 6)
    rows[1000:1800, 0] += 7
    rows[1800:, 3] -= 9
    result = watched(rows)
    assert states(result) == ["raised", "updated", "updated"]
    before, after = result.events[1:]
    assert 1300 < after.row < 1420 and after.concept != before.concept
    assert (after.tags[0].name, after.tags[0].direction, after.onset_row) == (3, "down", before.onset_row)
