"""What months of a real machine's data hold, through both stages with default settings."""

import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from driftwarden.schemas.records import BAD, Command, Label, Rows
from driftwarden.schemas.times import SECOND, UNDATED, iso, to_micros
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.stages.drive import Plant
from tests.stages.streams import at, long, noise, pieces, wide

EPISODE = [("drift", "raised"), ("drift", "cleared")]
MINUTES = np.arange(30 * 1440)
NIGHT = MINUTES % 1440 >= 960


def run(*records, **tables):
    return Plant(**tables).send(*records).finish()


def raised_at(plant, kind):
    times = [alert.time for alert in plant.of(Alert) if (alert.kind, alert.state) == (kind, "raised")]
    return [(to_micros(time) - at(0)) // SECOND for time in times]


def says(plant, words):
    return any(words in note for note in plant.status.notes)


def test_nights_without_data_become_usual_and_a_gap_by_day_is_still_a_silence():
    outage = 20 * 1440 + 300
    minutes = MINUTES[~NIGHT & ((outage > MINUTES) | (outage + 60 <= MINUTES))]
    times = raised_at(run(wide(noise(len(minutes)), 60 * minutes)), "silence")
    assert times[:3] == [60 * 969, 60 * (1440 + 969), 60 * (outage + 9)]
    assert len(times) <= 4


def test_a_snapshot_sensor_is_silent_only_when_a_snapshot_fails_to_come():
    rows = np.arange(600)
    plant = Plant(live=True, restart=True).send(wide(noise(600), rows // 20 * 600 + rows % 20)).wait(800)
    assert len(raised_at(plant, "silence")) == 2
    assert plant.wait(200).status.state == "silent"


def test_nightly_stops_are_quiet_and_do_not_hide_a_frozen_sensor():
    values = noise(len(MINUTES))
    values[NIGHT, :3] = 0
    values[20 * 1440 + 100 : 20 * 1440 + 200, 1] = 20.3
    plant = run(wide(values, 60 * MINUTES), drift={"baseline": "7d"})
    assert plant.steps() == [("sensor", "raised"), ("sensor", "cleared")]


def test_a_machine_that_is_off_may_send_nothing_unless_a_limit_is_set():
    values = noise(1000)
    values[900:] = 0
    off = {"off": {"tag": "t0", "below": 1}}
    assert Plant(live=True, rows=off).send(wide(values)).wait(200).status.state == "off"
    assert (
        Plant(live=True, rows=off | {"silence": "1min"}).send(wide(values)).wait(200).status.state == "silent"
    )


def test_data_from_before_the_clock_does_not_show_as_healthy():
    plant = Plant(live=True).send(wide(noise(600), 10**6 + np.arange(600)))
    for second in range(0, 120, 5):
        plant.send(wide(noise(5), range(second, second + 5))).wait(5)
    assert plant.status.state == "silent"
    assert "its times are all before its last row" in plant.status.message


def test_samples_that_share_a_second_are_all_used():
    values = noise(3000)
    values[2000:2400, 1] += 8
    samples = wide(values, np.arange(3000) * 2 // 15)
    whole = run(samples)
    assert (whole.status.rows, whole.status.dropped, whole.steps()) == (3000, {}, EPISODE)
    assert run(*pieces(long(samples), [7, 390, 4001]), restart=True).of(Alert) == whole.of(Alert)


@pytest.mark.parametrize("every", [60, 240, 600])
def test_a_slow_tag_is_quiet_and_is_watched_once_it_is_known(every):
    values = noise(20_000)
    values[15_000:, 3] += 200
    values[np.arange(20_000) % every != 0, 3] = np.nan
    [time] = raised_at(run(wide(values)), "drift")
    assert 15_000 <= time < 15_000 + 2 * every


def test_a_setpoint_sent_on_change_is_seen_to_change():
    values = noise(2000)
    values[:, 3] = np.nan
    values[[0, 1000, 1400], 3] = 50, 55, 50
    assert run(wide(values)).steps() == EPISODE


def test_a_tag_that_stays_slow_when_the_others_speed_up_is_not_missing_for_ever():
    values = noise(4000)
    values[2000:, 3][np.arange(2000) % 60 != 0] = np.nan
    plant = run(wide(values, np.r_[60 * np.arange(2000), 120_000 + np.arange(2000)]))
    assert (plant.status.state, plant.status.masked) == ("healthy", [])


def late_tag():
    values = noise(5000)
    values[:1000, 3] = np.nan
    values[2500:3200, 3] += 8
    values[2800:3500, 0] += 8
    return wide(values)


def test_a_tag_that_begins_after_the_baseline_is_watched_in_the_same_episodes():
    whole = run(late_tag())
    assert whole.steps() == EPISODE
    assert whole.of(Alert)[0].tags[0].name == "t3"
    assert to_micros(whole.of(Alert)[-1].time) > at(3500)
    assert run(*pieces(late_tag(), range(1, 5000, 333)), restart=True).of(Alert) == whole.of(Alert)


def test_accepting_covers_late_tags_too():
    before, after, _ = pieces(late_tag(), [3100, 3200])
    plant = Plant(restart=True).send(before, Command("pump", "accept", 0))
    assert (plant.steps(), plant.of(Alert)[-1].reason) == (EPISODE, "accepted")
    assert plant.send(Command("pump", "undo_accept", 0), after).status.state == "drift"


@pytest.mark.parametrize("dead", [np.nan, 40.0])
def test_a_sensor_that_dies_during_the_baseline_is_reported(dead):
    values = noise(1000)
    values[200:, 3] = dead
    assert run(wide(values)).steps() == [("sensor", "raised")]


def test_sensors_that_fail_one_after_another_give_few_updates():
    values = noise(3000, 40)
    for tag in range(30):
        values[1000 + 40 * tag :, tag] = np.nan
    assert len(run(wide(values)).of(Alert)) < 10


@pytest.mark.parametrize(
    "counter",
    [np.arange(6000) // 100, np.cumsum(noise(6000)[:, 0]) % 3000, np.cumsum(np.arange(6000) % 3000 < 600)],
    ids=["slow", "reset", "idle"],
)
def test_counters_raise_nothing(counter):
    plant = run(wide(np.c_[noise(6000), counter]))
    assert not plant.of(Alert)
    assert says(plant, "only count up: t4")


@pytest.mark.parametrize("marker", [-9999, -200, 65535, -3.4e38, 1e308])
def test_a_well_known_no_data_marker_needs_no_setting(marker):
    values = noise(1500)
    values[100:400:7, 1] = values[1000:1200, 1] = marker
    plant = run(wide(values))
    assert plant.steps() == [("sensor", "raised"), ("sensor", "cleared")]
    assert np.nanmax(np.abs(np.vstack([r.values for r in plant.between if isinstance(r, Rows)]))) < 50


def test_a_tag_that_really_is_near_a_marker_keeps_its_values():
    values = (noise(1000) - 210).round()
    values[0, 0] = -201
    kept = np.vstack([rows.values for rows in run(wide(values)).between if isinstance(rows, Rows)])
    np.testing.assert_array_equal(kept, values)


def leaking_twice():
    values = noise(3000)
    values[200:350, 1] += 8
    values[2000:2300, 1] += 8
    return values


def test_a_labelled_fault_is_left_out_of_the_baseline():
    by_order = run(Label("pump", "wo-1", "leak", at(200), at(349)), wide(leaking_twice()))
    by_column = run(wide(leaking_twice(), labels=[""] * 200 + ["leak"] * 150 + [""] * 2650))
    assert by_order.steps("drift") == by_column.steps("drift") == EPISODE
    assert len(raised_at(by_order, "fault")) == 1


def test_a_fault_that_is_labelled_after_the_baseline_has_learned_it_is_pointed_out():
    plant = run(wide(leaking_twice()), Label("pump", "wo-1", "leak", at(200), at(349)))
    assert says(plant, "holds a labelled fault")
    assert not says(plant.send(Label("pump", "wo-1", None)), "holds a labelled fault")


def test_a_lasting_change_inside_the_baseline_is_pointed_out():
    values = noise(600)
    assert not says(run(wide(values)), "lasting change")
    values[160:, 2] += 30
    assert says(run(wide(values)), f"lasting change: t2 leaves its range at {iso(at(160))}")


def test_a_baseline_can_be_a_stretch_in_the_middle():
    samples, baseline = wide(leaking_twice()), {"baseline": f"{iso(at(600))}..{iso(at(1500))}"}
    assert "Waiting for the baseline" in run(pieces(samples, [400])[0], drift=baseline).status.message
    assert run(*pieces(samples, [400, 700]), drift=baseline, restart=True).steps() == EPISODE


def test_an_episode_that_keeps_changing_tells_the_changes_and_no_more():
    values = noise(30_000)
    values[1000:] += np.repeat(np.random.default_rng(0).choice([-20, 20], (58, 4)), 500, axis=0)
    plant = run(wide(values))
    assert plant.steps() == [("drift", "raised")]
    assert 58 / 2 <= len(plant.of(Alert)) <= 58


@pytest.mark.parametrize("seed", range(4))
def test_with_every_trouble_at_once_cuts_and_restarts_change_nothing(seed):
    rng = np.random.default_rng(seed)
    values, steps = noise(3000, 5, seed), np.ones(3000)
    for trouble in (np.nan, BAD, -9999, 0, None, None, None):
        part = values[rng.integers(2900) :, rng.integers(5)][: rng.integers(1, 500)]
        part[:] = part + 8 if trouble is None else trouble
    values[: rng.integers(1500), 4] = np.nan
    steps[rng.integers(3000, size=5)] = rng.choice([100, 5000, -50, -3000, 1e7], 5)
    samples, whole, cut = wide(values, np.cumsum(steps)), Plant(), Plant(restart=True)
    for block in pieces(samples, rng.integers(1, 3000, 6)):
        start, end = sorted(rng.choice(samples.times, 2).tolist())
        label = Label("pump", f"wo-{rng.integers(3)}", [None, "normal", "leak"][rng.integers(3)], start, end)
        command = Command("pump", ["accept", "undo_accept"][rng.integers(2)], 0)
        whole.send(block, label, command)
        cut.send(*pieces(block, rng.integers(1, 500, 3)), label, command)
    assert cut.finish().of(Alert | Diagnosis) == whole.finish().of(Alert | Diagnosis) != []
    assert cut.of(Reject) == whole.of(Reject)
    assert not any("defect" in reject.reason for reject in whole.of(Reject))


@pytest.fixture(scope="module")
def model():
    values = noise(900, seed=5)
    values[600:, 1] += 8
    samples = wide(values)
    rows = Rows("pump", samples.tags, samples.times, values, True, ["normal"] * 600 + ["leak"] * 300)
    return FaultModel.fit([rows], DiagnosisSettings(), None)


@pytest.mark.parametrize(
    ("samples", "words"),
    [(wide(noise(100), 60 * np.arange(100)), "were 1 s apart"), (wide(noise(100, 2)), "2 of its 4 tags")],
)
def test_a_model_of_another_pace_or_other_tags_is_no_baseline(model, samples, words):
    plant = run(samples, model=model)
    assert plant.status.state == "learning"
    assert says(plant, words)


def test_a_recording_without_dates_takes_the_models_baseline_at_any_period(model):
    samples = wide(noise(100), 180 * np.arange(100))
    samples.times += UNDATED - at(0)
    assert run(samples, model=model).status.state == "healthy"


def test_an_accept_that_has_to_wait_still_teaches_the_model(model):
    values = noise(2500)
    values[1000:, 2] += 8
    first, *rest = pieces(wide(values), [1015, 2000])
    plant = Plant(model=model, restart=True).send(first, Command("pump", "accept", 0, by="Line 2"), *rest)
    assert "Accepted as a new baseline by Line 2." in [alert.message for alert in plant.of(Alert)]
    plant.send(Command("pump", "undo_accept", 0))
    taught = [record.label for record in plant.between if getattr(record, "id", "").startswith("accepted")]
    assert taught == ["normal", None]


@pytest.mark.parametrize("gone", [slice(1, None), slice(None)], ids=["most", "all"])
def test_when_many_tags_go_bad_the_status_says_so_and_nothing_drifts(gone):
    values = noise(1500, 200)
    values[1000:, gone] = BAD
    plant = run(wide(values))
    assert (plant.steps(), plant.status.state) == ([("sensor", "raised")], "sensor")
    assert ("no tag is left" in plant.status.message) == (gone == slice(None))


def test_a_slow_asset_beside_a_fast_one_has_its_own_clock():
    slow = pieces(wide(noise(600), 600 * np.arange(600) - 10**7, asset="tank"), range(0, 600, 50))
    fast = pieces(wide(noise(600)), range(0, 600, 50))
    plant = run(*(block for turn in zip(fast, slow, strict=True) for block in turn))
    assert not plant.of(Alert)
    assert [(status.rows, status.dropped) for status in plant.of(Status)[-2:]] == [(600, {})] * 2


def test_an_empty_block_is_nothing():
    assert not run(wide(noise(0))).outputs
