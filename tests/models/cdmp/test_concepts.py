import numpy as np

from driftwarden.models.cdmp.concepts import new_pool


def shift(tag, size=3.0, spread=0.0):
    signature = np.zeros((2, 4))
    signature[:, tag] = size, spread
    return signature


def test_a_step_must_match_in_direction_and_size_and_a_ramp_only_a_ramp():
    pool = new_pool(4, 4)
    step, ramp = pool.add(shift(0)), pool.add(shift(1))
    pool.follow(step, shift(0), abruptness=20)
    pool.follow(ramp, shift(1, 9), abruptness=-20)
    assert [pool.recognise(shift(0, size), abruptness=20) for size in (4, -3, 30)] == [step, None, None]
    assert [pool.recognise(shift(tag, 1), abruptness=-20) for tag in (0, 1)] == [None, ramp]


def test_a_concept_that_swings_is_known_with_either_sign():
    pool = new_pool(4, 4)
    concept = pool.add(shift(2, 3, spread=6))
    assert pool.recognise(shift(2, -3, spread=9), abruptness=-2) == concept


def test_a_full_pool_forgets_the_concept_that_has_been_away_longest():
    pool = new_pool(2, 4)
    first, second = pool.add(shift(0)), pool.add(shift(1))
    pool.see(second, 10, None)
    pool.see(first, 20, 5)
    third = pool.add(shift(2))
    assert [pool.recognise(shift(tag), abruptness=20) for tag in range(3)] == [first, None, third]
    assert pool.last_seen(first) == (20, 5) and third not in (first, second)
