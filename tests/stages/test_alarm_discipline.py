import numpy as np

from driftwarden.schemas.outputs import Alert, Status
from driftwarden.schemas.records import FLEET, Command, Tick
from driftwarden.schemas.times import HOUR, MINUTE, to_micros
from tests.stages.drive import Plant
from tests.stages.streams import noise, pieces, wide


def drifting():
    """Healthy, then drifted, then healthy again."""
    values = noise(2000)
    values[1000:1400, 1] += 8
    return pieces(wide(values), [900, 1300])


def test_a_quiet_asset_raises_the_silence_that_the_gap_in_a_file_does():
    before, after = pieces(wide(noise(700), np.r_[0:600, 1000:1100]), [600])
    plant = Plant(live=True, restart=True).send(before).wait(120)
    assert plant.steps() == [("silence", "raised")]
    assert plant.status.state == "silent"
    assert plant.send(after).wait(10).of(Alert) == Plant().send(before, after).finish().of(Alert)
    assert plant.status.state == "healthy"


def test_time_with_unread_input_is_no_silence():
    plant = Plant(live=True).send(wide(noise(600)))
    plant.send(*(Tick(plant.now + minute * MINUTE, ()) for minute in range(1, 30)))
    assert not plant.of(Alert)


def test_an_outage_of_many_assets_is_one_episode():
    names = [f"pump-{number}" for number in range(20)]
    plant = Plant(live=True).send(*(wide(noise(30), asset=name) for name in names)).wait(300)
    [raised] = plant.of(Alert)
    assert (raised.asset, raised.assets) == (FLEET, sorted(names))
    assert {status.state for status in plant.of(Status)[-20:]} == {"silent"}
    for second in range(200, 400, 10):
        plant.send(*(wide(noise(10), range(second, second + 10), asset=name) for name in names[1:])).wait(10)
    assert [(alert.asset, alert.state) for alert in plant.of(Alert)[1:]] == [
        (FLEET, "cleared"),
        ("pump-0", "raised"),
    ]


def test_the_status_has_a_heartbeat():
    plant = Plant(live=True).send(wide(noise(600))).wait(50)
    assert plant.now - to_micros(plant.status.heartbeat) <= MINUTE // 2
    assert (plant.status.state, plant.status.severity) == ("healthy", 1)


def test_severity_comes_from_the_settings():
    healthy, drifted, _ = drifting()
    plant = Plant(assets=[{"match": "pu*", "severity": {"drift": 777}}]).send(healthy, drifted)
    assert plant.of(Alert)[0].severity == 777 < plant.status.severity <= 777 + 240


def test_a_shelving_ends_by_itself_and_shows_what_is_still_open():
    healthy, drifted, _ = drifting()
    plant = Plant(live=True, restart=True, rows={"silence": "1d"}).send(healthy)
    plant.send(Command("pump", "shelve", plant.now, MINUTE), drifted).wait(30)
    assert not plant.of(Alert)
    assert (plant.status.state, plant.status.severity) == ("drift", 1)
    assert plant.wait(35).steps() == [("drift", "raised")]
    assert (plant.status.shelved_until, plant.status.severity) == (None, plant.of(Alert)[-1].severity)
    assert plant.status.severity >= 350


def test_an_episode_inside_a_shelving_is_never_shown():
    healthy, *rest = drifting()
    plant = Plant().send(healthy, Command("pump", "shelve", 0, HOUR), *rest, Command("pump", "unshelve", 0))
    assert not plant.of(Alert)


def test_a_shown_episode_still_clears_while_shelved():
    healthy, drifted, returned = drifting()
    plant = Plant().send(healthy, drifted, Command("pump", "shelve", 0, HOUR), returned)
    assert plant.steps() == [("drift", "raised"), ("drift", "cleared")]
