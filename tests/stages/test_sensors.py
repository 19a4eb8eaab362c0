import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import BAD, Rows
from driftwarden.schemas.times import to_micros
from driftwarden.stages.sensors.sensors import Sensors, SensorsState
from tests.stages.streams import at, noise, settings, wide


def screen(values, **rows):
    samples = wide(values)
    sensors = Sensors("pump", settings(rows=rows), 500, SensorsState())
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
