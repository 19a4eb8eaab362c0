"""Dirty and wrong input: it raises no drift by itself, and what cannot be used gets a clear error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from driftwarden.errors import UserError
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.times import DAY, SECOND
from tests.models.signals import correlated, held, loaded

pytestmark = pytest.mark.filterwarnings("error")


def twins(seed, rows, tags):
    """Pairs of sensors that measure nearly the same thing."""
    return np.repeat(correlated(seed, rows, tags // 2, 0.9), 2, axis=1) + 0.02 * correlated(99, rows, tags, 0)


@pytest.mark.parametrize("machine", [correlated, loaded, twins, held])
@pytest.mark.parametrize("dirt", [np.nan, np.inf, "frozen"])
@pytest.mark.parametrize("tags", [[0], [1, 2, 5], slice(None)], ids=str)
def test_tags_that_go_missing_or_freeze_for_a_while(machine, dirt, tags):
    rows = machine(0, 4000, 8)
    for start in range(1000, 4000, 600):
        rows[start : start + 400, tags] = rows[start, tags] if dirt == "frozen" else dirt
    assert CDMPDetector().fit(rows[:1000]).process(rows[1000:]).events == []


@pytest.mark.parametrize("machine", [correlated, loaded, twins, held])
@pytest.mark.parametrize("size", [2, 4, 30, 1e300])
def test_one_wild_row_raises_nothing(machine, size):
    rows, rng = machine(1, 4000, 20), np.random.default_rng(0)
    rows[1050::100] += size * rng.choice([-1, 1], (30, 20))
    rows[1100::100, 3] += size
    assert CDMPDetector().fit(rows[:1000]).process(rows[1000:]).events == []


def test_a_glitch_in_the_baseline_does_not_blind():
    rows = correlated(2, 1000, 4)
    rows[100], rows[300, 1] = 1e9, -9999
    rows[700:, 1] += 6
    assert CDMPDetector().fit(rows[:500]).process(rows[500:]).active[220:].all()


def test_a_dead_sensor_is_not_a_drift_but_one_that_walks_to_its_end_stop_is():
    rows = correlated(3, 1000, 4) + 50
    dead, stopped = rows.copy(), rows.copy()
    dead[700:, 0] = 0
    stopped[700:, 0] = np.minimum(rows[700:, 0] + np.arange(300), 60)
    assert CDMPDetector().fit(rows[:500]).process(dead[500:]).events == []
    assert CDMPDetector().fit(rows[:500]).process(stopped[500:]).active[230:].all()


@pytest.mark.parametrize("value", [0.0, 1500.0])
def test_a_constant_tag_is_quiet_until_it_changes(value):
    rows = correlated(4, 1500, 3)
    rows[:, 1] = value
    rows[900:1200, 1] += 3
    result = CDMPDetector().fit(rows[:500]).process(rows[500:])
    assert [event.state for event in result.events] == ["raised", "updated", "cleared"]
    assert result.active[410:700].all() and not result.active[:400].any()
    tag = result.events[1].tags[0]
    assert (tag.name, tag.baseline, tag.value) == (1, value, pytest.approx(value + 3))


def test_masking_the_drifted_tag_does_not_clear_its_episode():
    rows = correlated(5, 3000, 4)
    rows[800:1200, 2] += 7
    rows[1200:2500, 2] = np.nan
    detector = CDMPDetector().fit(rows[:500])
    assert detector.process(rows[500:2500]).active[320:].all()
    assert "cannot clear" in detector.notes()[-1]
    assert [event.reason for event in detector.process(rows[2500:]).events] == ["returned"]


def test_the_others_are_watched_while_a_tag_is_masked_or_was_never_there():
    rows = loaded(6, 2000, 6)
    rows[:1000, 0] = rows[1000:, 1] = np.nan
    rows[1000:, 0] = 1e6
    rows[1500:1800, 4] += 6
    detector = CDMPDetector().fit(rows[:1000], tags=list("abcdef"))
    result = detector.process(rows[1000:])
    assert [event.state for event in result.events] == ["raised", "updated", "cleared"]
    assert result.events[1].tags[0].name == "e"
    assert "Not watched, for lack of values in the baseline: a." in detector.notes()


def test_scales_do_not_matter():
    rows = correlated(7, 1500, 5)
    rows[1000:, 0] += 6
    scaled = rows * [1e-12, 1, 1e12, 1e-3, -1] + [0, 1e9, 0, 5, 0]
    plain, other = (CDMPDetector().fit(x[:500]).process(x[500:]) for x in (rows, scaled))
    assert plain.active.any() and np.array_equal(plain.active, other.active)


def test_duplicate_rows_and_columns():
    rows = correlated(8, 3000, 4)[:, [0, 1, 2, 3, 3]]
    repeated = np.repeat(rows[500:], np.random.default_rng(0).integers(1, 6, 2500), axis=0)
    assert CDMPDetector().fit(rows[:500]).process(repeated).events == []
    assert CDMPDetector().fit(repeated[:1500]).process(repeated[1500:]).events == []


def test_gaps_in_time_in_the_baseline_and_after():
    rows = correlated(9, 40_000, 6, 0.97)
    kept = np.flatnonzero(np.arange(40_000) % 200 < 30)
    times = kept * SECOND + kept // 10_000 * DAY
    detector = CDMPDetector().fit(rows[kept[:1500]], times[:1500])
    assert detector.process(rows[kept[1500:]], times[1500:]).events == []


@given(arrays(float, st.tuples(st.integers(80, 200), st.integers(1, 3)), elements=st.floats()))
def test_any_numbers_give_finite_events_or_a_clear_error(rows):
    try:
        detector = CDMPDetector().fit(rows[:50])
    except UserError:
        assert (np.abs(rows[:50]) < 1e30).any(axis=1).sum() < 50
        return
    for event in detector.process(rows[50:]).events:
        assert event.tags and all(np.isfinite([tag.baseline, tag.value]).all() for tag in event.tags)


def test_data_frames_bind_by_name():
    frame = pd.DataFrame(correlated(10, 1000, 3) + np.array([0, 100, 200]), columns=["a", "b", "c"])
    frame.loc[800:, "b"] += 8
    detector = CDMPDetector().fit(frame[:500])
    result = detector.process(frame[500:][["c", "b"]].assign(remark="text"))
    assert detector.tags == ("a", "b", "c")
    assert not result.active[:300].any() and result.events[-1].tags[0].name == "b"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.fit(np.zeros((20, 52))), "has 20 rows with values, and needs at least 56"),
        (lambda d: d.fit(np.full((500, 2), np.nan)), "has 0 rows"),
        (lambda d: d.fit(np.zeros((99, 2)), tags=["a", "a"]), "'a' is given twice"),
        (lambda d: d.fit(np.zeros((99, 2)), tags=["a"]), "rows x 1 tags"),
        (lambda d: d.process(np.zeros((5, 4))), "rows x 3 tags"),
        (lambda d: d.process([["1", "2", "x"]]), "numbers only"),
        (lambda d: d.process(np.zeros((5, 3)), [1, 2]), "expected 5 times"),
        (lambda d: d.process(pd.DataFrame({"x": [1], "y": [1], "z": [1]})), "no column is named"),
        (lambda _: CDMPDetector().process(np.zeros((5, 3))), "call fit first"),
        (lambda _: CDMPDetector(0), "must be positive"),
    ],
)
def test_what_cannot_be_used_is_named(call, message):
    detector = CDMPDetector().fit(correlated(0, 100, 3), tags=["a", "b", "c"])
    with pytest.raises(UserError, match=message):
        call(detector)
    assert len(detector.process(np.zeros((0, 3))).active) == 0
