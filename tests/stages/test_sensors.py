import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import BAD, Rows
from driftwarden.schemas.times import to_micros
from driftwarden.stages.sensors.sensors import Sensors, SensorsState
from tests.stages.streams import at, between, noise, settings, wide


def screen(values, drift=None, **rows):
    samples = wide(values)
    sensors = Sensors("pump", settings(rows=rows, drift=drift or {}), 500, SensorsState())
    parts = list(sensors.process(Rows("pump", samples.tags, samples.times, samples.values)))
    kept = np.vstack([part.values for part in parts if isinstance(part, Rows)])
    return kept, [part for part in parts if isinstance(part, Alert)]


@pytest.mark.parametrize(("value", "trouble"), [(0.0, "frozen"), (np.nan, "missing"), (BAD, "bad")])
def test_a_failed_sensor_is_masked_and_has_one_episode(value, trouble):
    values = noise(1500)
    values[800:1000, 2] = value
    kept, alerts = screen(values)
    assert [alert.state for alert in alerts] == ["raised", "cleared"]
    assert [(tag.name, tag.direction) for tag in alerts[0].tags] == [("t2", trouble)]
    assert at(799) <= to_micros(alerts[0].onset) <= at(800)
    assert np.isnan(kept[810:1000, 2]).all()
    np.testing.assert_array_equal(kept[:, [0, 1, 3]], values[:, [0, 1, 3]])
    np.testing.assert_array_equal(kept[1000:], values[1000:])


def test_a_tag_sent_on_change_gives_the_rows_of_one_sent_every_time():
    values = noise(3000).round()
    values[:, 3] = np.repeat(noise(100)[:, 0], 30)
    on_change = np.where(np.diff(values, axis=0, prepend=np.nan) == 0, np.nan, values)
    for stream in (values, on_change):
        kept, alerts = screen(stream)
        np.testing.assert_array_equal(kept, values)
        assert not alerts


def test_setpoints_coarse_tags_and_tags_that_never_worked_are_quiet():
    values = noise(200_000)
    values[:, 0], values[:, 1], values[:, 3] = 5, (values[:, 1] / 3).round(), BAD
    assert not screen(values)[1]


def test_a_value_that_walks_to_its_end_stop_stays_evidence():
    values = noise(1500)
    values[800:, 0] = np.minimum(values[800:, 0] + np.arange(700), 100)
    kept, alerts = screen(values)
    assert not alerts
    assert kept[-1, 0] == 100


def test_a_flapping_sensor_does_not_chatter():
    values = noise(10_000)
    values[1000:, 1][np.arange(9000) % 60 < 30] = BAD
    assert len(screen(values)[1]) <= 6


def test_a_configured_age_ends_the_holding_of_a_constant():
    values = noise(300)
    values[1:, 0] = np.nan
    kept, [alert] = screen(values, max_age="1min")
    assert np.isnan(kept[:, 0]).argmax() == 61
    assert alert.tags[0].direction == "missing"


def test_rows_are_left_out_while_the_machine_is_off():
    values = noise(2000)
    values[700:1200] = 0
    kept, alerts = screen(values, off={"tag": "t0", "below": 1})
    np.testing.assert_array_equal(kept, np.delete(values, slice(700, 1200), axis=0))
    assert not alerts


def stopping(resting=0.0):
    """t0 and t1 come to rest one after the other, and start again so. t2 settles, and t3 goes on."""
    values = noise(4000)
    values[1000:3000, 0] = values[1008:3005, 1] = resting
    values[1040:3000, 2] = 1.3
    return values


@pytest.mark.parametrize("on_change", [False, True])
def test_a_stop_is_no_sensor_trouble(on_change):
    values = stopping()
    sent = np.where(on_change & (np.diff(values, axis=0, prepend=np.nan) == 0), np.nan, values)
    kept, alerts = screen(sent)
    assert not alerts
    np.testing.assert_array_equal(kept[1020:3000, :2], values[1020:3000, :2])


def test_a_stop_may_be_far_longer_than_those_in_the_healthy_rows():
    values = stopping(resting=4.0)
    values[200:230, :2], values[200:230, 2] = 4, 1.3
    assert not screen(values)[1]


def test_tags_that_freeze_together_at_other_values_are_no_stop():
    raised = screen(stopping(resting=4.0))[1][0]
    assert (raised.state, raised.tags[0].direction) == ("raised", "frozen")


def test_two_dead_sensors_among_many_are_no_stop():
    values = noise(1500, 40)
    values[1000:, :2] = 0
    [alert] = screen(values)[1]
    assert [tag.name for tag in alert.tags] == ["t0", "t1"]


def test_a_sensor_that_does_not_start_with_its_machine_is_found():
    values = stopping()
    values[3000:, 1] = 0
    [alert] = screen(values)[1]
    assert [tag.name for tag in alert.tags] == ["t1"]
    assert at(3000) < to_micros(alert.time) < at(3030)


@pytest.mark.parametrize(
    "drift",
    [
        {"baseline": "1000s", "exclude": between(300, 700)},
        {"baseline": [between(0, 300), between(700, 1000)]},
        {"baseline": between(700, 1000)},
    ],
)
def test_a_freeze_outside_the_healthy_rows_is_not_learned_as_usual(drift):
    values = noise(1500)
    values[350:650, 2] = values[1200:1300, 2] = 30.5
    assert not screen(values, {"baseline": "1000s"})[1]
    assert [to_micros(alert.onset) for alert in screen(values, drift)[1]] == [at(1200)] * 2
