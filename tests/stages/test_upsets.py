"""Resends, backlogs, slow sources and wrong clocks, through both stages with default settings."""

import logging
from itertools import islice

import numpy as np
import pytest

from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.outputs import Alert, Reject, Status
from driftwarden.schemas.records import BAD, FLEET, Command, Origin, Rows, Samples, Tick
from driftwarden.schemas.times import HOUR, MINUTE, SECOND, to_micros
from driftwarden.stages.assembly import updates
from driftwarden.stages.drift import lobby, stage
from driftwarden.stages.drift.stage import MOST_NEWCOMERS
from tests.stages.drive import Plant
from tests.stages.streams import START, at, long, noise, pieces, wide
from tests.stages.upsets import YEAR, backlog, resend, wrong_clock

RAISED, CLEARED = ("drift", "raised"), ("drift", "cleared")


def faulty(rows, *faults):
    values = noise(rows)
    for start, end in faults:
        values[start:end, 3] += 8
    return values


def play(values, upset, every=997, **options):
    """The wall clock is that of the newest true row."""
    (order, stamps), plant = upset, Plant(live=True, **options)
    for start in range(0, len(order), every):
        plant.now = max(plant.now * bool(start), at(int(order[: start + every].max())) - 5 * SECOND)
        plant.send(wide(values[order[start : start + every]], stamps[start : start + every])).wait(5)
    return plant


def drifts(plant, late=False):
    alerts = [alert for alert in plant.of(Alert) if (alert.kind, alert.late) == ("drift", late)]
    return [
        (alert.state, (to_micros(alert.time) - START) // SECOND)
        for alert in alerts
        if alert.state != "updated"
    ]


def in_order(values):
    return drifts(Plant().send(wide(values)).finish())


def late_rows(plant):
    return plant.stages[0].state_of("pump").backlog.rows


def test_a_resend_after_an_old_gap_changes_nothing():
    values, kept = faulty(6000, (4600, 6000)), np.r_[:2000, 2120:6000]
    order = np.r_[:2000, 2120:5000, 3200:6000]
    plant = play(values, (order, order)).finish()
    assert plant.of(Alert) == play(values, (kept, kept)).finish().of(Alert)
    assert (plant.status.state, plant.status.dropped, late_rows(plant)) == ("drift", {"repeated": 7200}, 0)


@pytest.mark.parametrize(("pace", "lead"), [(1, 10), (30, 10), (30, 1), (30, 0), (10_000, 10)])
def test_a_backlog_and_the_live_rows_beside_it_are_each_judged_once(pace, lead):
    values = faulty(8000, (2000, 2400), (4050, 8000))
    plant = play(values, backlog(8000, 1000, 4000, pace, lead), restart=True).finish()
    assert plant.status.rows + late_rows(plant) == 8000
    assert (plant.status.state, plant.status.dropped) == ("drift", {})
    (_, raised), (_, cleared) = drifts(plant, late=True)
    assert 2000 <= raised < 2020 and 2400 <= cleared < 2600
    [(_, raised)] = drifts(plant)
    assert 4050 <= raised < 4070


def test_a_late_episode_leaves_the_live_state_alone_and_ends_with_its_backlog():
    plant = play(faulty(6000, (3800, 4000)), backlog(6000, 1000, 4000, 10), rows={"silence": "1min"})
    assert [state for state, _ in drifts(plant, late=True)] == ["raised"]
    assert "drift" not in {status.state for status in plant.of(Status)}
    last = [alert for alert in plant.wait(70).of(Alert) if alert.late][-1]
    assert (last.reason, to_micros(last.time)) == ("ended", at(3999))
    assert any("3,000 rows that came late" in note for note in plant.status.notes)


def test_a_backlog_that_is_sent_twice_and_newest_block_first_is_judged_once():
    order = np.r_[:1000, 3000:3100, 2000:3000, 1000:2000, 500:3200]
    plant = play(faulty(3200, (1600, 1800)), (order, order), every=500).finish()
    assert (plant.status.rows, late_rows(plant), len(drifts(plant, late=True))) == (1200, 2000, 2)


def test_a_large_backlog_in_an_assets_first_block_is_judged_whole():
    order, _ = backlog(72_000, 1000, 71_000, 100_000)
    plant = Plant().send(wide(noise(72_000)[order], order)).finish()
    assert (plant.status.rows, late_rows(plant), plant.status.dropped) == (2000, 70_000, {})


def test_late_values_that_wait_for_a_baseline_are_bounded():
    order, _ = backlog(72_000, 1000, 71_000, 100_000)
    status = Plant(drift={"baseline": "30d"}).send(wide(noise(72_000)[order], order)).finish().status
    assert status.dropped == {"late": 30_000}
    assert "Not judged yet: 250,000 values that came late." in status.notes


def test_a_backlog_is_told_from_live_samples_that_share_their_stamps():
    order, _ = backlog(4000, 1000, 3000, 7)
    plant = Plant().send(wide(noise(4000)[order], order // 2)).finish()
    assert (plant.status.rows, late_rows(plant), plant.status.dropped) == (2000, 2000, {})


def test_a_backlog_knows_what_was_accepted():
    values = faulty(4000, (1000, 4000))
    plant = Plant().send(wide(values[:1500]), Command("pump", "accept", 0))
    order = np.r_[3000:4000, 1500:3000]
    assert not drifts(plant.send(wide(values[order], order)).finish(), late=True)
    assert late_rows(plant) == 1500


@pytest.mark.parametrize("every", [60, 300])
def test_a_second_gateway_with_a_delay_of_its_own_is_waited_for(every):
    values = faulty(6000, (4000, 4500))
    samples = long(wide(values))
    turns = 2 * ((samples.times - START) // (every * SECOND)) + (samples.columns >= 2)
    arrived = updates.take(samples, np.argsort(turns, kind="stable"))
    plant = Plant(restart=True).send(*pieces(arrived, range(0, 24_000, 3001))).finish()
    rows = np.vstack(
        [part.values for part in plant.between if isinstance(part, Rows) and len(part.tags) == 4]
    )
    np.testing.assert_array_equal(rows[every - 6000 :], values[every:])
    assert (plant.steps(), late_rows(plant), plant.status.dropped) == (
        [RAISED, CLEARED],
        every - 1,
        {"late": 2},
    )


def test_two_partitions_are_merged_after_eleven_hours_down():
    values = faulty(40_000, (20_000, 20_500))
    plant = Plant(live=True)

    def half(partition, start, end):
        part = wide(np.where(np.arange(4) % 2 == partition, values[start:end], np.nan), range(start, end))
        part.origin = Origin("gateway", partition, 0)
        return part

    plant.send(half(0, 0, 600), half(1, 0, 600)).wait(15)
    plant.now += 11 * HOUR
    plant.send(half(0, 600, 40_000), Tick(plant.now, ("gateway/0",)), half(1, 600, 40_000)).wait(10).finish()
    assert (drifts(plant), plant.status.rows, plant.status.dropped) == (in_order(values), 40_000, {})


@pytest.mark.parametrize(
    ("start", "end", "error"),
    [
        (0, 30, YEAR),
        (0, 1000, YEAR),
        (2000, 2300, YEAR),
        (200, 300, YEAR),
        (0, 30, 86_400),
        (0, 600, -START // SECOND),
    ],
)
@pytest.mark.parametrize("baseline", [None, 500, "20min"])
def test_a_wrong_clock_loses_no_row_and_hides_no_fault(start, end, error, baseline):
    plant = play(
        faulty(6000, (4000, 4500)), wrong_clock(6000, start, end, error), drift={"baseline": baseline}
    )
    (_, raised), (_, cleared) = drifts(plant.finish())
    assert 4000 <= raised < 4020 and 4500 <= cleared < 4700
    assert (plant.status.state, plant.status.rows, plant.status.dropped) == ("healthy", 6000, {})
    if baseline == "20min":
        assert abs(to_micros(plant.status.watched_since) - at(1200)) < 5 * SECOND


def test_a_clock_that_pauses_while_it_is_ahead_is_set_back():
    order = np.r_[:2100, 2220:6000]
    plant = play(faulty(6000, (4000, 4500)), (order, wrong_clock(6000, 2000, 2300, YEAR)[1][order])).finish()
    assert (len(drifts(plant)), plant.status.rows, plant.status.state) == (2, 5880, "healthy")


def test_a_clock_that_was_an_hour_ahead_is_set_back_by_the_wall_clock():
    plant = play(faulty(6000, (5200, 5500)), wrong_clock(6000, 0, 5000, 3600), every=5).finish()
    assert (len(drifts(plant)), plant.status.rows, plant.status.dropped) == (2, 6000, {})


def test_other_samples_under_times_that_were_used_are_judged():
    plant = play(faulty(7000, (5200, 5500)), wrong_clock(7000, 5000, 7000, -3600), every=50).finish()
    assert (len(drifts(plant, late=True)), late_rows(plant), plant.status.dropped) == (2, 2000, {})


def test_an_episode_never_clears_before_its_raise():
    plant = play(faulty(3000, (2100, 2600)), wrong_clock(3000, 2000, 2300, YEAR)).finish()
    (_, raised), (_, cleared) = drifts(plant)
    assert YEAR < raised <= cleared
    assert not drifts(plant, late=True)


def test_no_resend_is_taken_for_a_wrong_clock():
    values = faulty(3000)
    samples = wide(values[resend(3000, 2900, 2900)[0]], 3600 * resend(3000, 2900, 2900)[1])
    plant = Plant().send(samples).finish()
    assert (plant.status.rows, late_rows(plant), plant.status.dropped) == (3000, 0, {"repeated": 11_600})


def test_a_bad_quality_with_the_time_of_the_last_good_value_counts():
    values, plant = noise(700), Plant()
    plant.send(wide(values[:600]))
    values[600:, 3] = np.nan
    for row in range(600, 615):
        plant.send(wide(np.array([[np.nan] * 3 + [BAD]]), [599]), wide(values[row : row + 1], [row]))
    assert "t3 has bad quality" in plant.finish().status.message


def test_an_asset_that_only_repeats_its_last_row_is_not_healthy():
    plant = Plant(live=True).send(wide(noise(600)))
    for _ in range(25):
        plant.send(wide(np.full((1, 4), BAD), [599])).wait(5)
    assert plant.status.state == "silent"


@pytest.mark.parametrize("assets", [1, 100])
def test_a_stop_of_the_broker_is_no_silence(assets):
    values = noise(230)
    fleet = [pieces(wide(values, asset=f"pump-{number}"), [100]) for number in range(assets)]
    before, after = zip(*fleet, strict=True)
    plant = Plant(live=True).send(*before).wait(5)
    plant.now += 2 * MINUTE
    assert not plant.wait(30).send(*after).wait(30).of(Alert)
    assert "silent" not in {status.state for status in plant.of(Status)}


def test_in_a_file_an_asset_that_stops_long_before_the_others_is_silent():
    plant = Plant().send(wide(noise(1000), 60 * np.r_[:1000]), wide(noise(4300), 60 * np.r_[:4300], "fan"))
    plant.send(wide(noise(600), -(10**7) + np.r_[:600], "tested-last-year")).finish()
    states = {status.asset: status.state for status in plant.of(Status)}
    assert states == {"pump": "silent", "fan": "healthy", "tested-last-year": "healthy"}


def test_an_asset_whose_baseline_took_every_row_does_not_end_as_healthy():
    status = Plant().send(wide(noise(500))).finish().status
    assert (status.state, status.message) == ("unwatched", "The baseline took every row, so none was judged.")


def test_tag_names_that_change_with_each_message_are_refused_and_the_status_says_so():
    values, plant = noise(1500), Plant()
    for row, own in enumerate(values):
        plant.send(Samples("pump", ("a", "b", "c", f"junk-{row}"), np.array([at(row)]), own[None]))
    assert len(plant.finish().stages[0].state_of("pump").assembler.tags) < 100
    assert plant.status.dropped["too many tags"] > 1400
    assert "could not be judged" in plant.status.message


def junk(names, rows=1):
    values = noise(rows)
    return [wide(values, asset=f"junk-{number}") for number in range(names)]


def test_junk_asset_names_are_bounded_and_warned_of_and_keep_no_real_asset_out(caplog):
    plant, values = Plant(live=True), noise(600)
    with caplog.at_level(logging.WARNING):
        plant.send(*junk(MOST_NEWCOMERS + lobby.MOST_NAMES + 100))
    assert "check how assets are named" in caplog.text
    assert [each.asset for each in plant.of(Reject)] == [f"junk-{MOST_NEWCOMERS + n}" for n in range(100)]
    assert len({status.asset for status in plant.of(Status)}) == MOST_NEWCOMERS
    assert len(plant.stages[0].take_changed() - {FLEET}) == MOST_NEWCOMERS
    plant.send(*pieces(wide(values), range(20))).wait(30)
    status = [status for status in plant.of(Status) if status.asset == "pump"][-1]
    assert (status.state, status.rows) == ("healthy", 600)


def test_a_large_fleet_that_starts_at_once_loses_nothing():
    plant, values = Plant(live=True), noise(3)
    for minute in range(3):
        plant.send(*(wide(values[minute, None], [60 * minute], f"pump-{number}") for number in range(4000)))
    rows = {status.asset: status.rows for status in plant.finish().of(Status)}
    assert (len(rows), set(rows.values()), plant.of(Reject)) == (4000, {3}, [])


@pytest.mark.parametrize("rows", [1, 2, 11])
def test_an_asset_waits_among_junk_through_restarts_and_gets_in_whole(monkeypatch, rows):
    monkeypatch.setattr(stage, "MOST_ASSETS", 8)
    monkeypatch.setattr(stage, "MOST_NEWCOMERS", 2)
    monkeypatch.setattr(lobby, "MOST_NAMES", 3)
    plant, names = Plant(live=True, restart=True), iter(junk(50, rows))
    plant.send(*islice(names, 10))
    for part in pieces(wide(noise(40)), range(15)):
        plant.send(part, *islice(names, 2))
    assert {status.asset: status.rows for status in plant.finish().of(Status)}["pump"] == 40
    assert {(each.asset[:4], each.topic) for each in plant.of(Reject)} == {("junk", "plant.sensors")}


def test_a_command_lets_a_waiting_asset_in(monkeypatch):
    monkeypatch.setattr(stage, "MOST_NEWCOMERS", 2)
    plant = Plant(live=True).send(*junk(2), wide(noise(1)), Command("pump", "shelve", at(0), HOUR))
    assert (plant.status.asset, bool(plant.status.shelved_until), plant.of(Reject)) == ("pump", True, [])


def test_a_status_names_only_some_of_many_masked_tags():
    values = noise(40, 5000)
    values[20:] = BAD
    tags = tuple(f"{tag:0250}" for tag in range(5000))
    status = Plant().send(Samples("pump", tags, at(np.r_[:40]), values)).finish().status
    assert len(encode_output(status, "json")) < 50_000
    assert any("5,000 tags are masked" in note for note in status.notes)
