"""The score, an open episode's updates, and an engineer's controls."""

import numpy as np
import pytest

from driftwarden import CDMPDetector, TagControl
from driftwarden.errors import UserError
from tests.models.signals import correlated, loaded


def watched(rows, baseline=1000, **controls):
    controls = {int(name.removeprefix("tag")): control for name, control in controls.items()}
    return CDMPDetector(controls=controls).fit(rows[:baseline]).process(rows[baseline:])


def shifted(size, seed=0):
    rows = correlated(seed, 2000, 4, 0.3)
    rows[1500:, 1] += size
    return rows


def test_the_score_is_below_one_when_healthy_and_does_not_saturate():
    results = [watched(shifted(size)) for size in (5, 50, 500, 5000)]
    assert all(result.score[:500].max() < 1 for result in results)
    scores = np.array([result.score[-1] for result in results])
    assert scores[0] > 1 and np.allclose(scores[1:] / scores[:-1], 10, rtol=0.3)


def test_a_second_tag_is_told_at_once_however_old_the_episode():
    rows = loaded(0, 9000, 6)
    rows[1500:, 0] += 40
    rows[8000:, 3] += 10
    *_, before, joined = watched(rows).events
    assert [tag.name for tag in before.tags] == [0] and before.row < 1000
    assert joined.state == "updated" and 7000 <= joined.row < 7030
    assert [(tag.name, tag.direction) for tag in joined.tags] == [(3, "up"), (0, "up")]


def test_expected_values_are_true_at_the_raise_when_many_tags_jump_together():
    rows = loaded(3, 1600, 12)
    healthy = rows.copy()
    rows[1500:, :10] += 200
    raised = watched(rows).events[0]
    for tag in raised.tags:
        assert tag.direction == "up" and abs(tag.baseline - healthy[1500:1505, tag.name].mean()) < 5


def test_a_growing_drift_is_told_a_few_times_with_a_rising_score():
    rows = correlated(1, 12_000, 4)
    rows[1500:, 2] += np.linspace(0, 150, 10_500)
    events = watched(rows).events
    assert 4 <= len(events) <= 8 and events[-1].score > 20 * events[0].score


def test_a_tag_that_turns_round_is_told():
    rows = shifted(8)
    rows[1800:, 1] -= 16
    last = watched(rows).events[-1]
    assert (last.state, last.tags[0].direction) == ("updated", "down") and last.row < 830


def test_a_faint_shift_shows_in_the_slow_averages():
    rows = correlated(2, 30_000, 3, 0.98)
    rows[26_000:, 0] += 2.5
    result = watched(rows, 20_000)
    assert not result.active[:6000].any() and result.active[-2000:].mean() > 0.9


def test_a_long_and_huge_drift_clears_on_the_recent_rows():
    rows = correlated(3, 26_000, 3)
    rows[20_000:25_000, 0] += 300
    result = watched(rows, 20_000)
    assert result.events[-1].state == "cleared" and not result.active[5100:].any()


@pytest.mark.parametrize("tags", [[0], slice(None)], ids=["one", "all"])
def test_coarser_rounding_is_no_drift_and_hides_no_fault(tags):
    rows = np.repeat(correlated(4, 4000, 2, 0.9), 2, axis=1) + 0.01 * correlated(5, 4000, 4, 0) + 20
    rows[3500:, 0] += 8
    rows[2000:, tags] = rows[2000:, tags].round(0)
    result = watched(rows)
    assert not result.active[:2500].any() and result.active[2540:].all()
    assert result.events[-1].tags[0].name == 0


def test_sensitivity_divides_a_tags_limits():
    assert watched(shifted(3)).active.any()
    assert not watched(shifted(3), tag1=TagControl(sensitivity=0.25)).active.any()
    assert not watched(shifted(1.0)).active.any()
    assert watched(shifted(1.0), tag1=TagControl(sensitivity=1.6)).active[-200:].mean() > 0.5


def test_a_change_below_the_smallest_that_matters_is_quiet():
    control = TagControl(smallest_change=10)
    assert watched(shifted(7), tag1=control).events == []
    assert watched(shifted(13), tag1=control).active[530:].all()


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_only_the_direction_that_matters_alerts(direction, sign):
    control = TagControl(direction=direction)
    assert watched(shifted(-sign * 8), tag1=control).events == []
    assert watched(shifted(sign * 8), tag1=control).active[530:].all()


@pytest.mark.parametrize("control", [TagControl(direction="down"), TagControl(smallest_change=100)])
def test_a_change_that_does_not_matter_is_not_blamed_on_the_other_tags(control):
    rows = loaded(1, 2000, 3)
    rows[1500:, 1] += 20
    assert watched(rows, tag1=control).events == []


def test_a_hard_limit_alerts_on_a_value_that_is_expected():
    rows = loaded(2, 3000, 3)
    result = watched(rows, tag0=TagControl(high=8))
    assert watched(rows).events == []
    raised = result.events[0]
    assert (raised.tags[0].name, raised.tags[0].direction) == (0, "up")
    assert raised.tags[0].limit == pytest.approx(8) and rows[1000 + raised.row, 0] > 8
    assert np.array_equal(result.score > 1, rows[1000:, 0] > 8)


def test_controls_that_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="below `high`"):
        TagControl(low=2, high=1)
    with pytest.raises(UserError, match="has a control, but is a condition or none of the tags"):
        watched(shifted(0), tag9=TagControl())
