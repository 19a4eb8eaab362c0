"""A machine that follows its load and the weather: expected values, new conditions, and true words."""

import numpy as np
import pandas as pd
import pytest

from driftwarden import CDMPDetector
from driftwarden.errors import UserError
from driftwarden.schemas.state import pack
from tests.models.signals import correlated, fan

MONTH = 30 * 144
CONDITIONS = ("speed", "air")


def fitted(times, frame, conditions=CONDITIONS):
    return CDMPDetector(conditions=conditions).fit(frame[:MONTH], times[:MONTH])


def watched(times, frame, conditions=CONDITIONS):
    return fitted(times, frame, conditions).process(frame[MONTH:], times[MONTH:])


def named(events):
    return {tag.name for event in events for tag in event.tags}


@pytest.mark.parametrize("conditions", [CONDITIONS, ()])
def test_expected_values_follow_a_curve_and_a_stop(conditions):
    times, frame = fan(0, 60)
    result = watched(times, frame, conditions)
    errors = (frame[MONTH:] - result.expected)[result.expected[:, 2] < 150]
    straight = np.polyval(np.polyfit(frame["speed"], frame["power"], 1), frame["speed"]) - frame["power"]
    assert result.active[frame["speed"][MONTH:] < 85].mean() < 0.05 and np.median(result.score) < 0.6
    assert errors["power"].abs().median() < 1.2 < straight.abs().median() / 5


def test_with_no_conditions_a_hot_bearing_or_else_cold_air_is_named():
    times, frame = fan(0, 40)
    frame.loc[5200:, "bearing"] += 6
    raised = watched(times, frame, ()).events[0]
    assert {(tag.name, tag.direction) for tag in raised.tags} == {("bearing", "up"), ("air", "down")}
    assert [tag.is_rival for tag in raised.tags] == [False, True]


@pytest.mark.parametrize("seed", range(2))
def test_a_hot_bearing_is_named_alone_with_what_it_should_read(seed):
    times, frame = fan(seed, 40)
    healthy = frame["bearing"].copy()
    frame.loc[5200:, "bearing"] += 6
    result = watched(times, frame)
    assert named(result.events) == {"bearing"} and result.active[5230 - MONTH :].all()
    tag = result.events[-1].tags[0]
    assert tag.direction == "up" and tag.value - tag.baseline == pytest.approx(6, abs=1.5)
    assert np.abs(result.expected[-400:, 4] - healthy[-400:]).mean() < 0.6


def test_conditions_never_alert_and_are_their_own_expectation():
    times, frame = fan(3, 40)
    frame["unrelated"] = correlated(0, len(frame), 1)[:, 0] + 50 * (frame.index > 5000)
    result = watched(times, frame, (*CONDITIONS, "unrelated"))
    assert result.score[5000 - MONTH :][:500].max() < 1 and named(result.events).isdisjoint(
        {"unrelated", *CONDITIONS}
    )
    assert np.array_equal(result.expected[:, [0, 1, 6]], frame.iloc[MONTH:, [0, 1, 6]])


def test_a_missing_condition_raises_nothing_and_hides_no_large_fault():
    times, frame = fan(2, 45)
    frame.loc[4500:, "speed"] = np.nan
    frame.loc[6200:, "bearing"] += 10
    result = watched(times, frame)
    assert not result.active[: 6200 - MONTH].any() and result.events[0].tags[0].name == "bearing"


def test_a_january_baseline_serves_in_july_and_learns_its_regions():
    times, frame = fan(3, 200, season=12)
    detector = fitted(times, frame)
    baseline, noted, active = pack("baseline", detector.baseline), False, []
    for start in range(MONTH, len(frame), 144):
        active += list(detector.process(frame[start : start + 144], times[start : start + 144]).active)
        noted |= any("conditions are new" in note for note in detector.notes())
    airs = [region.conditions.get("air", 0) for region in detector.learned_regions]
    assert np.mean(active) < 0.02  # the rarest speeds are beyond the last straight piece of the curve
    assert noted and not detector.in_new_conditions and max(airs) > frame["air"][:MONTH].max() + 5
    assert pack("baseline", detector.baseline) == baseline

    july = frame[-288:]
    copy = CDMPDetector.from_state(detector.state())
    assert named(copy.process(july.assign(bearing=july["bearing"] + 3)).events) == {"bearing"}
    assert detector.forget_regions() == len(airs) and detector.learned_regions == []
    assert detector.process(july).events == [] and detector.in_new_conditions


@pytest.mark.parametrize("wear", [4, 12])
def test_slow_wear_is_not_learned_with_the_season(wear):
    times, frame = fan(4, 220, season=12)
    frame["bearing"] += wear * ((frame.index / 144 - 45) / 150).to_numpy().clip(0, 1)
    result = watched(times, frame)
    assert result.active[-30 * 144 :].mean() > 0.95 and result.events[-1].tags[0].name == "bearing"


def test_a_learned_region_that_starves_is_dropped():
    load = correlated(0, 90_000, 1, 0.5)[:, 0]
    load[1000:1400] += 8
    load[-400:] -= 8
    rows = np.c_[load, 2 * load + correlated(1, len(load), 1, 0.0)[:, 0]]
    detector = CDMPDetector(conditions=[0]).fit(rows[:500])
    detector.process(rows[500:2000])
    assert [region.conditions["0"] for region in detector.learned_regions] == [pytest.approx(8, abs=1)]
    detector.process(rows[2000:])
    assert [region.conditions["0"] for region in detector.learned_regions] == [pytest.approx(-8, abs=1)]


@pytest.mark.parametrize("conditions", [["wind"], []])
def test_angles_wrap(conditions):
    wind = (np.cumsum(np.random.default_rng(0).normal(0, 12, 8000))) % 360
    nacelle = (wind + 2 * correlated(0, 8000, 1, 0.3)[:, 0]) % 360
    frame = pd.DataFrame({"wind": wind, "nacelle": nacelle})
    frame.loc[7000:, "nacelle"] = (nacelle[7000:] + 30) % 360
    result = CDMPDetector(conditions=conditions).fit(frame[:4000]).process(frame[4000:])
    assert not result.active[:3000].any() and result.active[3040:].all()
    tag = next(tag for tag in result.events[-1].tags if tag.name == "nacelle")
    assert 0 <= tag.baseline < 360 and (tag.value - tag.baseline) % 360 == pytest.approx(30, abs=5)


def test_an_accepted_loss_of_power_holds_at_every_load():
    times, frame = fan(5, 70)
    frame.loc[4500:, "power"] *= 0.7
    detector = fitted(times, frame)
    assert detector.process(frame[MONTH:4900], times[MONTH:4900]).active[-1]
    events, result = detector.accept(), detector.process(frame[4900:], times[4900:])
    assert (events + result.events)[0].reason == "accepted" and result.active.mean() < 0.05
    assert np.median(np.abs(result.expected[300:, 2] - frame["power"][5200:])) < 2


def test_a_tag_that_wanders_with_the_seasons_is_still_watched():
    days = np.arange(2 * 365 * 24) / 24
    oil = 25 + 12 * np.sin(days * 2 * np.pi / 365) + 3 * correlated(0, len(days), 1, 0.98)[:, 0]
    oil[-300:] += 90
    times = np.arange(len(days)) * 3_600_000_000
    result = CDMPDetector().fit(oil[:8760], times[:8760]).process(oil[8760:], times[8760:])
    assert not result.active[:-300].any() and result.active[-290:].all()


def test_an_unknown_condition_is_refused():
    with pytest.raises(UserError, match="the condition 'laod' is not one of the tags"):
        CDMPDetector(conditions=["laod"]).fit(fan(0, 3)[1])
    with pytest.raises(UserError, match=r"no tag .* other than conditions"):
        CDMPDetector(conditions=[0]).fit(correlated(0, 100, 1))
