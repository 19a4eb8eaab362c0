import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from driftwarden.errors import StateError
from driftwarden.schemas.records import BAD
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.times import DAY, MINUTE, SECOND
from driftwarden.stages.assembly import updates
from driftwarden.stages.assembly.assembler import MOST_TAGS, Assembler, AssemblerState
from driftwarden.stages.cuts import select
from tests.stages.streams import START, at, long, noise, pieces, settings, wide


def assemble(blocks, restart=False, **rows):
    """The assembler, and the times, values and silences of all its rows."""
    options = settings(rows=rows).rows
    assembler, stretches = Assembler("pump", options, AssemblerState()), []
    for block in blocks:
        stretches += assembler.push(block)
        if restart:
            state = unpack("test", pack("test", assembler.state), AssemblerState)
            assembler = Assembler("pump", options, state)
    stretches += assembler.flush(final=True)
    times = np.concatenate([part.rows.times for part in stretches])
    values = np.vstack([select(part.rows, assembler.tags) for part in stretches])
    return assembler, times, values, [part.rows.times[0] for part in stretches if part.silence]


def pivot(samples):
    """The slow twin: every time is a row, and a cell's first value counts."""
    cells = {}
    for row, tag, value in zip(*updates.sent(samples), strict=True):
        cells.setdefault((samples.times[row], tag), value)
    times = sorted({time for time, _ in cells})
    return times, [[cells.get((time, tag), np.nan) for tag in range(len(samples.tags))] for time in times]


@given(st.integers(0, 999), st.lists(st.integers(1, 400), max_size=8), st.booleans(), st.booleans())
def test_sparse_shuffled_and_repeated_updates_give_the_pivot(seed, cuts, is_long, restart):
    rng = np.random.default_rng(seed)
    values = noise(100, seed=seed)
    values[1:, 1:][rng.random((99, 3)) < 0.3] = np.nan
    samples = long(wide(values)) if is_long else wide(values)
    order = np.r_[np.arange(len(samples.times)), rng.integers(len(samples.times), size=10)]
    delays = rng.integers(3 * SECOND, size=len(order))
    arrived = updates.take(samples, order[np.argsort(samples.times[order] + delays)])
    assembler, times, rows, silences = assemble(pieces(arrived, cuts), restart)
    wanted_times, wanted_rows = pivot(samples)
    np.testing.assert_array_equal(times, wanted_times)
    np.testing.assert_array_equal(rows, wanted_rows)
    assert not silences
    assert set(assembler.dropped) <= {"repeated", "late"}


@given(st.integers(0, 999), st.lists(st.integers(1, 200), max_size=8))
def test_any_times_give_the_same_rows_however_they_are_cut(seed, cuts):
    rng = np.random.default_rng(seed)
    steps = rng.choice([0, 0.3, 1, 1, 1, 1, 1, -4, 500, 1e6, -1e6], size=200)
    values = np.where(rng.random((200, 5)) < 0.4, np.nan, noise(200, 5))
    values[: rng.integers(150), 0] = np.nan
    samples = wide(values, np.cumsum(steps))
    whole, cut = assemble([samples]), assemble(pieces(samples, cuts), restart=True)
    assert (whole[0].tags, whole[0].dropped) == (cut[0].tags, cut[0].dropped)
    for ours, theirs in zip(whole[1:], cut[1:], strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_a_whole_row_goes_on_at_once():
    assembler = Assembler("pump", settings().rows, AssemblerState())
    assembler.push(wide(noise(20)))
    [part] = assembler.push(wide(noise(1), [20]))
    assert part.rows.times.tolist() == [at(20)]


def test_tags_polled_one_after_another_share_a_row():
    samples = long(wide(noise(50)))
    samples.times += samples.columns * 100_000
    _, times, values, _ = assemble([samples])
    np.testing.assert_array_equal(values, noise(50))
    np.testing.assert_array_equal(times, at(np.arange(50)))


@pytest.mark.parametrize("row", [0, 5, 50, 99])
@pytest.mark.parametrize("error", [3650 * DAY, -3650 * DAY])
def test_one_wild_time_loses_only_its_own_row(row, error):
    samples = wide(noise(100))
    samples.times[row] += error
    assembler, times, _, silences = assemble([samples])
    np.testing.assert_array_equal(times, np.delete(at(np.arange(100)), row))
    assert not silences
    assert sum(assembler.dropped.values()) + assembler.late_values == 4


def test_the_clock_recovers_from_a_burst_of_wild_times():
    samples = wide(noise(200))
    samples.times[50:70] += 3650 * DAY
    _, times, _, _ = assemble([samples])
    np.testing.assert_array_equal(times[-100:], at(np.arange(100, 200)))


def test_a_late_change_reaches_the_next_row():
    values = noise(40)
    values[1:, 3] = np.nan
    late = wide(np.array([[np.nan, np.nan, np.nan, 7.0]]), [10])
    first, second = pieces(wide(values), [30])
    assembler, _, rows, _ = assemble([first, late, second])
    assert (assembler.dropped, assembler.late_values) == ({}, 0)
    assert rows[1:, 3][~np.isnan(rows[1:, 3])].tolist() == [7.0]


def test_a_gap_is_a_silence_until_it_becomes_the_usual_pace():
    rows = np.r_[np.arange(2000), 3000 + np.arange(50), 3050 + 300 * np.arange(1, 40)]
    *_, silences = assemble([wide(noise(len(rows)), rows)])
    assert silences[0] == at(3000)
    assert len(silences) <= 5


def test_a_configured_period_is_a_grid():
    _, times, values, _ = assemble([wide(noise(600))], period="1min")
    assert set(times % MINUTE) == {START % MINUTE}
    assert len(values) == 11


def test_no_data_markers_are_bad_and_ignored_tags_are_left_out():
    values = noise(30)
    values[20, 0] = -9999
    assembler, _, rows, _ = assemble([wide(values)], no_data=[-9999], ignore=["t[23]"])
    assert assembler.tags == ("t0", "t1")
    assert rows[20, 0] == BAD


def test_the_order_of_tags_does_not_matter():
    samples = wide(noise(30))
    reversed_tags = replace(samples, tags=samples.tags[::-1], values=samples.values[:, ::-1])
    np.testing.assert_array_equal(assemble([reversed_tags])[2], samples.values)


def test_labels_stay_with_their_rows():
    order = np.r_[0:20, 22, 20, 21, 23:30]
    samples = wide(noise(30), order, labels=[str(row) if row % 3 else "" for row in order])
    assembler = Assembler("pump", settings().rows, AssemblerState())
    labels = [
        label
        for block in pieces(samples, range(30))
        for part in assembler.push(block)
        for label in part.rows.labels or [""] * len(part.rows.times)
    ]
    assert labels == [str(row) if row % 3 else "" for row in range(30)]


def test_tags_past_the_limit_are_counted():
    assembler, *_ = assemble([wide(np.ones((14, MOST_TAGS + 2)))])
    assert len(assembler.tags) == MOST_TAGS
    assert assembler.dropped == {"too many tags": 28}


def test_a_damaged_state_is_refused():
    state = assemble([wide(noise(30))])[0].state
    state.buffer.slots["place"][0] = 99
    with pytest.raises(StateError, match="damaged"):
        unpack("test", pack("test", state), AssemblerState)


def test_a_state_opens_under_another_number_of_remembered_pauses(monkeypatch):
    rows = (np.arange(50) + 10_000 * np.arange(6)[:, None]).ravel()
    first, second = pieces(wide(noise(len(rows)), rows), [170])
    assembler = Assembler("pump", settings().rows, AssemblerState())
    assert sum(bool(part.silence) for part in assembler.push(first)) == 2
    saved = pack("test", assembler.state)
    monkeypatch.setattr("driftwarden.stages.assembly.silences.REMEMBERED", 1)
    assembler = Assembler("pump", settings().rows, unpack("test", saved, AssemblerState))
    assert [(part.rows.after_gap, part.silence) for part in assembler.push(second)][1:] == [(True, 0)] * 2
