import pytest

from driftwarden.schemas.outputs import Alert, Diagnosis
from driftwarden.schemas.times import DAY, to_datetime
from driftwarden.schemas.truth import Truth
from driftwarden.simulators.scoring import score


def day(number):
    return to_datetime(number * DAY)


def event(first, stop, drift_type="abrupt", label=None, asset="a"):
    return Truth(asset, day(first), to_datetime(stop * DAY - 1), drift_type, label)


def alert(time, state="raised", drift_type=None, asset="a", kind="drift"):
    return Alert(f"{asset}{time}{state}", "e", asset, day(time), day(time), kind, state, drift_type, 350, "")


def diagnosis(time, *classes):
    return Diagnosis(
        str(time), "a", day(time), classes[0], list(classes), {"normal": 0.5}, 0.9, 0.5, "single"
    )


def test_events_are_found_typed_or_missed():
    truth = [event(10, 20), event(30, 40, "incremental"), event(50, 60)]
    alerts = [alert(11), alert(12, "updated", "abrupt"), alert(21, "cleared"), alert(33, "raised", "abrupt")]
    result = score(truth, alerts)
    assert (result.events, result.found, result.typed, result.typed_right) == (3, 2, 2, 1)
    assert [outcome.delay for outcome in result.outcomes] == [86_400, 3 * 86_400, None]
    assert (result.median_delay, result.false_episodes) == (2 * 86_400, 0)


def test_false_episodes_are_counted_against_the_healthy_time_of_all_assets():
    alerts = [alert(5), alert(5), alert(6, "updated"), alert(15, asset="b"), alert(50, kind="sensor")]
    result = score([event(10, 40)], alerts, watched=dict.fromkeys("abc", (day(0), day(50))))
    assert (result.found, result.false_episodes, result.healthy_asset_months) == (0, 2, 4)
    assert result.false_per_asset_month == 0.5


def test_an_episode_that_was_open_already_finds_an_event_only_by_an_update():
    assert score([event(10, 20)], [alert(5), alert(15, "cleared")]).found == 0
    assert score([event(10, 20)], [alert(5), alert(15, "updated")]).found == 1


def test_an_alert_belongs_to_the_latest_event_that_is_present():
    result = score([event(10, 100), event(20, 30)], [alert(25), alert(40), alert(50)])
    assert [outcome.delay / 86_400 for outcome in result.outcomes] == [30, 5]
    assert result.extra_raises == 1


def test_grace_covers_the_settling_but_not_a_change_of_type():
    alerts = [alert(11, drift_type="abrupt"), alert(22, drift_type="incremental")]
    assert score([event(10, 20)], alerts).false_episodes == 1
    result = score([event(10, 20)], alerts, grace=5 * DAY)
    assert (result.false_episodes, result.typed_right) == (0, 1)


def test_gradual_and_healthy_entries_have_no_type_to_get_right():
    result = score([event(10, 20, "gradual"), event(30, 40, None, "normal")], [alert(11), alert(35)])
    assert (result.events, result.found, result.typed, result.false_episodes) == (1, 1, 0, 1)


def test_a_diagnosis_stands_until_the_next():
    diagnoses = [
        diagnosis(0, "normal"),
        diagnosis(12, "wear", "leak"),
        diagnosis(14, "leak"),
        diagnosis(20, "normal"),
    ]
    result = score([event(10, 20, label="leak"), event(30, 40)], [], diagnoses, {"a": (day(0), day(50))})
    leak = result.classes["leak"]
    assert (leak.coverage, leak.single, leak.best) == pytest.approx((0.8, 0.6, 0.6))
    assert result.classes["normal"].coverage == 1
    assert result.diagnoses.coverage == pytest.approx(38 / 40)


def test_nothing_gives_no_figures():
    result = score([], [])
    assert (result.median_delay, result.false_per_asset_month, result.diagnoses) == (None, None, None)
