import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from driftwarden.errors import StateError
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject
from driftwarden.schemas.records import BAD, Command, Label, Origin
from driftwarden.schemas.times import to_micros
from driftwarden.stages.assembly import updates
from tests.stages.drive import Plant
from tests.stages.streams import at, long, noise, pieces, wide


def stepped(rows=2000, start=1000, end=1400):
    values = noise(rows)
    values[start:end, 1] += 8
    return values


def test_a_step_is_one_episode_that_names_its_tag_in_the_plants_units():
    plant = Plant().send(wide(stepped())).finish()
    assert plant.steps() == [("drift", "raised"), ("drift", "cleared")]
    raised, *_, cleared = plant.of(Alert)
    assert at(1000) <= to_micros(raised.time) < at(1020)
    assert (raised.tags[0].name, raised.tags[0].direction) == ("t1", "up")
    assert raised.tags[0].baseline == pytest.approx(20, abs=0.5)
    assert re.fullmatch(r"Drift: t1 is 2\d\.\d+, where (19|20)\.\d+ is expected\.", raised.message)
    assert (cleared.reason, cleared.episode) == ("returned", raised.episode)
    assert (plant.status.state, plant.status.rows) == ("healthy", 2000)


@examples(max_examples=8)
@given(st.lists(st.integers(1, 2999), max_size=12), st.booleans())
def test_cuts_restarts_and_the_long_form_change_nothing(cuts, is_long):
    values = stepped(3000)
    values[1800:2000, 2] = BAD
    values[2300:2700, 1] += 8
    samples = wide(values, np.arange(3000) + 500 * (np.arange(3000) > 2100))
    label = Label("pump", "wo-1", "worn", at(1000), at(1399), reported=at(1600))
    whole = Plant().send(label, samples).finish()
    blocks = pieces(long(samples), [4 * cut - 1 for cut in cuts]) if is_long else pieces(samples, cuts)
    cut = Plant(restart=True).send(label, *blocks).finish()
    assert {"drift", "sensor", "silence"} <= {alert.kind for alert in whole.of(Alert)}
    assert cut.of(Alert | Diagnosis) == whole.of(Alert | Diagnosis)


@pytest.mark.parametrize("dead", [0.0, np.nan, BAD])
def test_a_dead_sensor_is_no_drift_and_the_other_tags_are_still_watched(dead):
    values = stepped(start=1500, end=2000)
    values[800:, 3] = dead
    plant = Plant().send(wide(values)).finish()
    assert plant.steps() == [("sensor", "raised"), ("drift", "raised")]
    assert (plant.status.state, plant.status.masked) == ("drift", ["t3"])


def test_an_off_condition_pauses_learning_and_detection():
    values = noise(3000)
    values[200:600] = values[1500:2000] = values[2900:] = 0
    plant = Plant(rows={"off": {"tag": "t0", "below": 1}}).send(wide(values)).finish()
    assert not plant.of(Alert)
    assert (plant.status.state, plant.status.rows) == ("off", 2000)


def test_running_hours_are_not_watched():
    values = noise(3000)
    values[:, 0] = np.arange(3000) // 7
    plant = Plant().send(wide(values)).finish()
    assert not plant.of(Alert)
    assert any("only count up: t0" in note for note in plant.status.notes)


def test_a_baseline_can_be_a_duration():
    plant = Plant(drift={"baseline": "10min"}).send(wide(noise(590))).finish()
    assert plant.status.state == "learning"
    assert plant.send(wide(noise(20), range(590, 610))).status.state == "healthy"


def test_accepting_clears_the_episode_and_can_be_undone():
    first, second, third = pieces(wide(stepped(4000, end=4000)), [2000, 3000])
    plant = Plant(restart=True).send(first, Command("pump", "accept", 0, by="day shift"), second)
    assert plant.steps() == [("drift", "raised"), ("drift", "cleared")]
    assert plant.of(Alert)[-1].reason == "accepted"
    assert "by day shift" in plant.of(Alert)[-1].message
    plant.send(Command("pump", "undo_accept", 0), third)
    assert plant.steps()[2:] == [("drift", "raised")]


def test_a_command_for_an_unknown_asset_is_rejected_by_its_offset():
    [reject] = Plant().send(Command("pmup", "accept", 0, origin=Origin("plant.commands", 0, 7))).of(Reject)
    assert (reject.topic, reject.offset, reject.asset) == ("plant.commands", 7, "pmup")


def test_a_live_asset_takes_no_replay():
    plant = Plant().send(wide(noise(20), replay=True))
    assert plant.status.replay
    plant.send(wide(noise(20), range(20, 40)), wide(noise(20), range(40, 60), replay=True)).finish()
    assert "takes no replay" in plant.of(Reject)[0].reason
    assert (plant.status.replay, plant.status.rows) == (False, 40)


def test_a_backlog_spread_over_partitions_gives_the_alerts_of_a_file():
    samples = long(wide(stepped()))
    plant = Plant(live=True, restart=True)
    for tag in range(4):
        own = updates.take(samples, samples.columns == tag)
        own.origin = Origin("gateway", tag, 0)
        plant.send(own)
    assert plant.wait(15).of(Alert) == Plant().send(samples).finish().of(Alert) != []


def test_a_changed_baseline_setting_is_refused_with_a_way_forward():
    blob = Plant().send(wide(noise(600))).stages[0].save("pump")
    with pytest.raises(StateError, match=r"asset pump: drift.baseline has changed.*\[\[assets\]\]"):
        Plant(drift={"baseline": 900}).stages[0].restore("pump", blob)


def test_reading_an_assets_state_changes_nothing():
    drift, diagnosis = Plant().send(wide(stepped(1200))).stages
    saved = [(stage.take_changed(), stage.save("pump")) for stage in (drift, diagnosis)]
    assert drift.state_of("pump").rows == 1200
    assert list(diagnosis.state_of("pump").board.open) == ["drift"]
    for stage, (_, blob) in zip((drift, diagnosis), saved, strict=True):
        assert stage.state_of("fan") is None
        assert (stage.take_changed(), stage.save("pump")) == (set(), blob)
