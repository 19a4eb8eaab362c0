"""What the detector raises, and what it says about it."""

import doctest

import numpy as np
import pytest

from driftwarden.models.cdmp import detector as module
from driftwarden.models.cdmp.detector import CDMPDetector
from driftwarden.schemas.times import DAY, MINUTE, SECOND
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Drift, Scenario, Tep
from tests.models.signals import HEALTHY, correlated, loaded


def watched(rows, baseline=500):
    return CDMPDetector().fit(rows[:baseline]).process(rows[baseline:])


def states(result):
    return [event.state for event in result.events]


def test_the_example_in_the_docstring():
    assert doctest.testmod(module) == (0, 4)


@pytest.mark.parametrize("kind", HEALTHY)
@pytest.mark.parametrize(("baseline", "tags"), [(500, 8), (2000, 30)])
def test_healthy_running_is_quiet(kind, baseline, tags):
    assert watched(HEALTHY[kind](1, baseline + 10_000, tags), baseline).events == []


@pytest.mark.parametrize("kind", HEALTHY)
def test_a_step_is_one_episode_that_names_its_tag(kind):
    rows = HEALTHY[kind](2, 2000, 8)
    rows[1000:1500, 3] += 12 * np.nanstd(correlated(0, 99, 1) if kind == "spiky" else rows[:500, 3])
    result = watched(rows)
    assert states(result) == ["raised", "updated", "cleared"]
    raised, typed, cleared = result.events
    assert 500 <= raised.row < 515 and 1000 < cleared.row < 1070
    assert (typed.drift_type, typed.tags[0].name, typed.tags[0].direction) == ("abrupt", 3, "up")
    assert abs(typed.onset_row - 500) <= 2
    assert np.array_equal(np.flatnonzero(result.active), np.arange(raised.row, cleared.row))


@pytest.mark.parametrize(("baseline", "tags"), [(32, 1), (50, 1), (150, 52), (72, 1000)])
def test_short_baselines_are_quiet_and_see_a_large_step(baseline, tags):
    rows = correlated(3, baseline + 700, tags, 0.5)
    rows[-200:, 0] += 20
    result = watched(rows, baseline)
    assert not result.active[:500].any() and result.active[520:].all()
    assert result.events[-1].tags[0].name == 0


@pytest.mark.parametrize(("kind", "baseline", "tags"), [("held", 150, 30), ("autocorrelated", 50, 3)])
def test_a_baseline_with_few_independent_values_is_quiet(kind, baseline, tags):
    for seed in range(300, 310):
        assert watched(HEALTHY[kind](seed, baseline + 4000, tags), baseline).events == []


def test_events_use_the_plants_units_names_and_times():
    rows = correlated(4, 1000, 3) * [0.01, 1, 50] + [1, 20, 3000]
    rows[700:, 2] -= 400
    times = 1_700_000_000 * SECOND + np.arange(1000) * MINUTE
    detector = CDMPDetector().fit(rows[:500], times[:500], ["flow", "heat", "speed"])
    event = detector.process(rows[500:], times[500:]).events[-1]
    assert (event.time, event.onset_time) == (times[500 + event.row], times[700])
    tag = event.tags[0]
    assert (tag.name, tag.direction) == ("speed", "down")
    assert tag.value == pytest.approx(2600, abs=80) and tag.value - tag.baseline == pytest.approx(
        -400, abs=60
    )


@pytest.mark.parametrize("fault", ["noise", "oscillation"])
def test_a_tag_that_grows_unsteady(fault):
    rows = correlated(8, 2500, 6)
    extra = np.random.default_rng(0).normal(0, 2.5, 1000) if fault == "noise" else 4 * np.sin(np.arange(1000))
    rows[1000:2000, 2] += extra
    result = watched(rows)
    assert states(result) == ["raised", "updated", "cleared"]
    assert result.active[550:1500].all() and not result.active[1600:].any()
    assert (result.events[1].tags[0].name, result.events[1].tags[0].direction) == (2, "unsteady")


@pytest.mark.parametrize("spell", [1, 10, 40])
def test_a_gradual_drift_does_not_chatter(spell):
    rows = correlated(9, 3500, 6)
    new = np.random.default_rng(spell).random(2000 // spell) < np.linspace(0, 1, 2000 // spell)
    rows[1000:, 0] += 7 * np.r_[np.repeat(new, spell), np.ones(500)]
    result = watched(rows)
    assert states(result).count("raised") <= 4 and len(result.events) <= 12
    assert result.active[1500:].all()


def test_a_tag_that_is_too_high_for_the_load():
    rows = loaded(10, 2000, 8)
    rows[1500:, 5] += 4  # less than the load moves it
    result = watched(rows, 1000)
    tag = result.events[-1].tags[0]
    assert not result.active[:500].any() and result.active[550:].all()
    assert (tag.name, tag.direction) == (5, "up") and tag.value - tag.baseline == pytest.approx(4, abs=1.5)


def test_a_small_shift_of_all_tags():
    rows = correlated(11, 1500, 50, 0.0)
    rows[1000:] += 0.7 * np.random.default_rng(0).choice([-1, 1], 50)
    assert watched(rows).active[560:].all()


def machine_with_modes(seed, transit, visits=40):
    """Stopped, part load and full load, 300 rows each. While it is stopped two tags read exactly zero."""
    rng = np.random.default_rng(seed)
    order = np.r_[2, 0, 1, 2, 1, 0, 2, rng.integers(3, size=visits)]
    load = np.convolve(np.repeat(order, 300), np.ones(transit) / transit)[: 300 * len(order)]
    rows = correlated(seed, len(load), 6) * (0.2 + 0.4 * load[:, None]) + load[:, None] * rng.uniform(
        8, 20, 6
    )
    rows[load == 0, :2] = 0
    return rows, order


@pytest.mark.parametrize("transit", [1, 10, 60])
@pytest.mark.parametrize("seed", range(3))
def test_moving_between_modes_is_quiet_and_a_drift_inside_one_is_seen(seed, transit):
    rows, order = machine_with_modes(seed, transit)
    start = 300 * np.flatnonzero(order == 1)[-1] + 100
    rows[start : start + 200, 4] += 3.5
    detector = CDMPDetector().fit(rows[:2100])
    result = detector.process(rows[2100:])
    assert states(result).count("raised") == 1
    assert result.active[start - 2100 + 120 : start - 2100 + 200].all() and result.events[0].tags[0].name == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_fault_that_is_there_at_a_start_is_set_against_the_running_mode(seed):
    rows, _ = machine_with_modes(seed, 1)
    stopped, running = rows[1510:1800], rows[1810:2100] + 30 * (np.arange(6) == 4)
    raised = CDMPDetector().fit(rows[:2100]).process(np.r_[stopped, running]).events[0]
    assert raised.row >= len(stopped) and [tag.name for tag in raised.tags] == [4]


def test_an_inrush_that_the_baseline_holds_is_quiet_unless_it_lasts():
    rows, order = machine_with_modes(1, 1)
    for start in 300 * (np.flatnonzero(np.diff(order) > 0) + 1):
        rows[start : start + 12, 2] += 80 * 0.7 ** np.arange(12)
    rows[-200:, 2] += 40
    active = watched(rows, 2100).active
    assert not active[:-200].any() and active[-120:].all()


def test_a_load_between_two_modes_is_quiet_and_still_watched():
    rows, _ = machine_with_modes(0, 10)
    between = (rows[650:850] + rows[950:1150]) / 2
    detector = CDMPDetector().fit(rows[:2100])
    assert detector.process(between).events == []
    result = detector.process(between + 6 * (np.arange(6) == 4))
    assert result.active[60:].all() and result.events[-1].tags[0].name == 4


def test_a_longer_budget_gives_wider_limits_and_a_short_baseline_is_noted():
    rows, times = correlated(12, 3000, 4), np.arange(3000) * MINUTE
    rows[2000:, 0] += np.linspace(0, 8, 1000)
    eager, patient = (CDMPDetector(every).fit(rows[:2000], times[:2000]) for every in (DAY, 3000 * DAY))
    assert eager.process(rows[2000:]).active.sum() > patient.process(rows[2000:]).active.sum() > 0
    assert eager.notes() == []
    assert "covers 1.4 d" in patient.notes()[0] and "one false alarm in 3000 d" in patient.notes()[0]


def test_the_band_and_the_map():
    rows = correlated(13, 500, 5) + 100
    detector = CDMPDetector().fit(rows)
    low, high = detector.baseline_band()
    assert ((rows > low) & (rows < high)).mean() > 0.99 and np.all(high - low < 7)
    points, regions = detector.region_map()
    assert np.allclose(detector.project(rows[::2]), points, atol=1e-5) and set(regions) == {0}
    assert np.isfinite(detector.project(np.full((1, 5), np.nan))).all()


def test_a_plant_that_rings_after_a_fault_is_not_raised_again():
    faults = ("idv1", "idv5", "idv7", "idv8") * 5
    for seed, fault in enumerate(faults):
        plant = Tep("a", length=1500, drifts=(Drift(600, length=250, fault=fault),))
        rows = np.vstack([block.values for block in stream(Scenario((plant,), seed))])
        raises = [event.row for event in watched(rows).events if event.state == "raised"]
        assert raises and raises[-1] < 350


def test_tennessee_eastman(data):
    healthy = np.loadtxt(data / "tep" / "d00.dat").T
    assert CDMPDetector().fit(healthy).process(np.loadtxt(data / "tep" / "d00_te.dat")).events == []
    for fault, tag in ((1, 0), (4, 50), (6, 0), (14, 50)):
        result = CDMPDetector().fit(healthy).process(np.loadtxt(data / "tep" / f"d{fault:02d}_te.dat"))
        assert not result.active[:160].any() and result.active[175:].all()
        assert {event.drift_type for event in result.events[1:]} == {"abrupt"}
        assert any(tag in [named.name for named in event.tags] for event in result.events)
