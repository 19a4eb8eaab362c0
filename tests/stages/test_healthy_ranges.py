"""A baseline is fitted to what was declared healthy, and to nothing else."""

import numpy as np
import pytest

from driftwarden.errors import StateError, UserError
from driftwarden.schemas.outputs import Alert, Reject
from driftwarden.schemas.records import Label, Labelled
from driftwarden.schemas.times import SECOND, iso, to_micros
from driftwarden.stages.labels.recorded import labelled_runs
from tests.stages.drive import Plant
from tests.stages.streams import at, between, noise, pieces, settings, wide

TWO_RANGES = [
    {"baseline": [between(700, 1200), between(100, 400)]},
    {"baseline": between(100, 1200), "exclude": [between(400, 600), between(500, 700)]},
    {"baseline": "20min", "exclude": [between(-50, 100), between(400, 700)]},
    {"baseline": 1200, "exclude": [between(0, 100), between(400, 700)]},
]


def leaking_twice():
    values = noise(2500)
    values[:100, 1] += 8
    values[400:700, 1] += 8
    values[2000:2200, 1] += 8
    return wide(values)


def row_numbers(times):
    return [(time - at(0)) // SECOND for time in times]


def healthy(plant):
    return [row_numbers(map(to_micros, (one.start, one.end))) for one in plant.status.healthy_ranges]


@pytest.mark.parametrize("drift", TWO_RANGES)
def test_a_fault_between_the_ranges_is_not_learned(drift):
    plant = Plant(drift=drift).send(leaking_twice()).finish()
    assert plant.steps() == [("drift", "raised"), ("drift", "cleared")]
    assert healthy(plant) == [[100, 399], [700, 1199]]
    cut = Plant(drift=drift, restart=True).send(*pieces(leaking_twice(), [50, 250, 400, 550, 1199, 1200]))
    assert (cut.finish().of(Alert), cut.status) == (plant.of(Alert), plant.status)


@pytest.mark.parametrize("drift", TWO_RANGES)
def test_only_the_healthy_rows_are_labelled_normal_in_a_stream_and_for_training(drift):
    label, wanted = Label("pump", "1", "leak", at(2000), at(2199)), [*range(100, 400), *range(700, 1200)]
    plant = Plant(drift=drift).send(leaking_twice(), label).finish()
    [normal] = [one for one in plant.between if isinstance(one, Labelled) and one.label == "normal"]
    assert row_numbers(np.concatenate([rows.times for rows in normal.stretches])) == wanted
    [run], _ = labelled_runs([leaking_twice(), label], settings(drift=drift).for_asset)
    assert row_numbers(run.times[np.array(run.labels) == "normal"]) == wanted


def test_a_fault_that_is_labelled_between_the_ranges_is_no_blemish():
    plant = Plant(drift=TWO_RANGES[0]).send(leaking_twice(), Label("pump", "1", "leak", at(400), at(699)))
    assert not any("labelled fault" in note for note in plant.finish().status.notes)


@pytest.mark.parametrize(
    ("drift", "why"),
    [
        ({"baseline": 5}, "the healthy range has 5 rows, and a baseline of 4 tags needs 40"),
        ({"baseline": "30s"}, "the healthy range has 30 rows, and a baseline of 4 tags needs 40"),
        ({"baseline": between(-900, -300)}, "the asset has no rows in its healthy range"),
        ({"baseline": "5min", "exclude": between(0, 300)}, "the asset has no rows in its healthy range"),
        ({"baseline": 300, "conditions": ["t0", "t1", "t2", "t3"]}, "every tag is a condition"),
    ],
)
def test_a_range_that_gives_no_baseline_is_not_extended(drift, why):
    plant = Plant(drift=drift, restart=True).send(*pieces(wide(noise(1500)), [600]))
    assert [reject.reason for reject in plant.of(Reject)] == [f"the asset is not watched: {why}"]
    assert (plant.status.state, plant.status.message) == ("unwatched", f"Not watched for drift: {why}.")
    assert (plant.finish().status.state, healthy(plant)) == ("unwatched", [])


def test_an_unwatched_asset_gets_another_try_with_another_setting():
    before, after = pieces(wide(noise(1000)), [400])
    plant = Plant(drift={"baseline": between(500, 900)})
    plant.stages[0].restore("pump", Plant(drift={"baseline": 5}).send(before).stages[0].save("pump"))
    assert (plant.send(after).status.state, healthy(plant)) == ("healthy", [[500, 899]])


def test_the_row_that_ends_a_range_is_not_part_of_it():
    plant = Plant(drift={"baseline": "10min"}).send(wide(noise(600), np.r_[:590, 5000:5010])).finish()
    assert (healthy(plant), to_micros(plant.status.watched_since)) == ([[0, 589]], at(5000))


def late_tag():
    values = noise(2000)
    values[:1000, 3] = np.nan
    return wide(values)


def test_a_late_tag_takes_its_own_first_rows_and_the_status_says_which():
    notes = Plant(drift={"baseline": 300}).send(late_tag()).finish().status.notes
    assert any(
        f"of t3. Their own rows from {iso(at(1000))} to {iso(at(1299))} were" in note for note in notes
    )


def test_dates_hold_for_a_late_tag_too():
    notes = Plant(drift={"baseline": between(0, 300)}).send(late_tag()).finish().status.notes
    assert "Not watched, for lack of healthy values: t3." in notes


def test_a_year_of_ten_minute_rows_is_kept_whole():
    samples = wide(noise(52_560, 7), 600 * np.arange(52_560))
    state = Plant(drift={"baseline": "366d"}).send(samples).finish().stages[0].state_of("pump")
    assert state.drift.fitting.collector.store.pages["rows"].sum() == 52_560


@pytest.mark.parametrize(("key", "value"), [("conditions", ["t0"]), ("exclude", between(0, 9))])
def test_a_changed_setting_is_refused_by_name(key, value):
    blob = Plant().send(wide(noise(600))).stages[0].save("pump")
    with pytest.raises(StateError, match=f"drift.{key} has changed"):
        Plant(drift={key: value}).stages[0].restore("pump", blob)


@pytest.mark.parametrize(
    ("drift", "words"),
    [
        ({"baseline": ["30d", between(0, 9)]}, "drift.baseline: .*write each as START..END"),
        ({"baseline": []}, "drift.baseline"),
        ({"baseline": between(9, 0)}, "an end after its start"),
        ({"exclude": "30d"}, "drift.exclude: '30d' is not a range"),
        ({"conditions": list("abcdefghijklmnopq")}, "drift.conditions"),
        ({"tags": {"t0": {"low": 2, "high": 1}}}, "drift.tags.*`low` must be below"),
    ],
)
def test_a_wrong_setting_is_named(drift, words):
    with pytest.raises(UserError, match=words):
        settings(drift=drift)
