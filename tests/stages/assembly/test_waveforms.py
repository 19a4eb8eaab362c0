from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.errors import StateError, UserError
from driftwarden.models.vibration import feature_names, vibration_features
from driftwarden.schemas.records import Waveform
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.times import DAY, SECOND, Duration
from driftwarden.simulators.scenario import RIG_BEARING
from driftwarden.stages.assembly.settings import VibrationSettings
from driftwarden.stages.assembly.waveforms import MOST_CHANNELS, WaveformsState, WaveformWindows

RATE = 12_000
NOISE = np.random.default_rng(0).normal(size=100 * RATE).astype(np.float32)


def message(first, last, offset=0, **keys):
    """The noise from one second to another."""
    samples = NOISE[round(first * RATE) : round(last * RATE)]
    return Waveform("fan", round((first + offset) * SECOND), RATE, samples, **keys)


def new_windows(saved=None, **settings):
    state = unpack("windows", saved, WaveformsState) if saved else WaveformsState()
    return WaveformWindows("fan", VibrationSettings(**settings), state)


def blocks(messages, restore_at=None, **settings):
    windows, found = new_windows(**settings), []
    for index, one in enumerate(messages):
        if index == restore_at:
            windows = new_windows(pack("windows", windows.state), **settings)
        found += windows.push(one)
    return found + windows.finish()


def rows(messages, **keys):
    """Each row's values by its end, in seconds."""
    return {
        round(time / SECOND, 3): dict(zip(block.tags, values.tolist(), strict=True))
        for block in blocks(messages, **keys)
        for time, values in zip(block.times.tolist(), block.values, strict=True)
    }


@given(st.sets(st.integers(1, 5 * RATE - 1), max_size=8), st.integers(0, 16), st.sampled_from([None, 300.0]))
def test_rows_depend_neither_on_the_cuts_nor_on_a_restore(cuts, restore_at, rpm):
    def cut(edges):
        return [message(a / RATE, b / RATE, channel=c, rpm=rpm) for a, b in pairwise(edges) for c in "xy"]

    whole = rows(cut([0, 5 * RATE]), geometry=RIG_BEARING)
    assert len(whole) == (2 if rpm else 10)
    assert rows(cut([0, *sorted(cuts), 5 * RATE]), restore_at=restore_at, geometry=RIG_BEARING) == whole


def test_rows_are_the_features_that_the_rate_holds_dated_at_their_last_sample():
    (block,) = blocks([message(0, 1)])
    expected = vibration_features(NOISE[:RATE], RATE)
    held = ~np.isnan(expected[0])
    assert block.tags == tuple(f"vibration.{name}" for name in np.array(feature_names())[held])
    np.testing.assert_array_equal(block.values, expected[:, held])
    assert block.times.tolist() == [499_917, 999_917]


def test_the_messages_speed_outranks_the_settings():
    assert list(rows([message(0, 16, rpm=100)], rpm=3000)) == [8, 16]
    assert list(rows([message(0, 16)], rpm=100)) == [8, 16]
    assert list(rows([message(0, 16, rpm=100)], window=Duration(5 * SECOND))) == [5, 10, 15]


def test_windows_follow_a_slowing_shaft_but_not_a_wavering_one():
    assert set(np.diff(list(rows([message(n, n + 1, rpm=239 + 2 * (n % 3)) for n in range(40)])))) == {4}
    assert list(rows([message(0, 1, rpm=1500), message(1, 17, rpm=100)])) == [0.5, 1, 9, 17]


def test_no_window_spans_a_gap():
    assert list(rows([message(0, 1.2), message(3, 3.3), message(5, 6)])) == [0.5, 1, 5.5, 6]


def test_repeats_and_overlaps_change_nothing():
    messages = [message(0, 1), message(0, 1), message(1, 3), message(0, 1), message(2, 4)]
    assert rows(messages) == rows([message(0, 4)])


def test_jitter_in_the_start_times_changes_nothing():
    assert rows([message(n, n + 1, 0.1 * (n % 2)) for n in range(6)]) == rows([message(0, 6)])


def test_row_times_follow_a_gateways_clock():
    times = list(rows([message(n, n + 1, 0.008 * n) for n in range(100)]))
    assert len(times) == 200
    assert times[-1] == pytest.approx(100.8, abs=0.51)


def test_one_message_from_the_far_future_does_not_block_the_channel():
    assert {2.5, 3, 3.5, 4} <= set(
        rows([message(0, 1), message(1, 2, DAY / SECOND), message(2, 3), message(3, 4)])
    )


@pytest.mark.parametrize("seconds", [0.1, 2])
def test_a_snapshot_shorter_than_a_window_gives_one_row(seconds):
    snapshots = [message(0, seconds, 600 * n, rpm=100, channel=c) for n in range(3) for c in "xy"]
    found = rows(snapshots)
    assert list(found) == [seconds, 600 + seconds, 1200 + seconds]
    assert all(row["x.rms_db"] == row["y.rms_db"] for row in found.values())


def test_a_dead_channel_is_not_waited_for_for_ever():
    windows = new_windows()
    windows.push(message(0, 1, channel="y"))
    given = [sum(len(block.times) for block in windows.push(message(n, n + 1))) for n in range(60)]
    assert sum(given) == 120
    assert given[-1] == 2


def test_channels_that_start_apart_share_rows():
    found = rows(
        [message(n, n + 1, offset, channel=c) for n in range(3) for c, offset in (("x", 0), ("y", 0.2))]
    )
    assert [row["x.rms_db"] == row["y.rms_db"] for row in found.values()] == [True] * 6


def test_a_window_has_a_label_if_all_of_it_has():
    found = blocks([message(0, 0.75, label="normal"), message(0.75, 1.5, label="ball")])
    assert [label for block in found for label in block.labels] == ["normal", "", "ball"]


@pytest.mark.parametrize(
    "bad",
    [
        Waveform("fan", SECOND, RATE, np.float32([0, np.nan])),
        Waveform("fan", SECOND, RATE, np.float32([1e30])),
        Waveform("fan", SECOND, RATE, np.float32([])),
        Waveform("fan", SECOND, 0, np.float32([1])),
        Waveform("fan", SECOND, np.nan, np.float32([1]), "other"),
        Waveform("fan", SECOND, RATE, np.float32([1]), rpm=np.inf),
    ],
)
def test_an_unusable_message_is_refused_and_changes_nothing(bad):
    windows = new_windows()
    windows.push(message(0, 0.7))
    before = pack("windows", windows.state)
    with pytest.raises(UserError):
        windows.push(bad)
    assert pack("windows", windows.state) == before


def test_the_channels_of_an_asset_are_bounded():
    with pytest.raises(UserError, match="at most"):
        blocks([message(0, 0.01, channel=str(n)) for n in range(MOST_CHANNELS + 1)])


def test_a_long_window_keeps_summaries_and_not_samples():
    windows = new_windows()
    windows.push(Waveform("fan", 0, 102_400, NOISE[: 7 * 102_400], rpm=100))
    saved = pack("windows", windows.state)
    assert len(saved) < 7 * 102_400 * 4 / 10
    with pytest.raises(StateError, match="geometry"):
        new_windows(saved, geometry=RIG_BEARING)
