from itertools import count, islice

import numpy as np
import pytest

from driftwarden.connectors.kafka import pacing
from driftwarden.schemas.records import Label, Samples, Waveform
from driftwarden.schemas.times import DAY, SECOND


def block(asset, seconds, width=1):
    times = np.array(seconds, np.int64) * SECOND
    return Samples(asset, tuple(map(str, range(width))), times, np.zeros((len(times), width)))


def play(records, speed):
    """Gives each record with the time at which it left, on a clock that only waiting moves."""
    now = [0.0]

    def wait(seconds):
        now[0] += seconds

    return ((now[0], record) for record in pacing.paced(records, speed, wait, lambda: now[0]))


def departures(records, speed=1):
    found = {}
    for now, record in play(records, speed):
        found.setdefault(record.asset, []).extend([now] * len(getattr(record, "times", "1")))
    return {asset: pytest.approx(times, abs=0.021) for asset, times in found.items()}


@pytest.mark.parametrize("speed", [1, 60, 0.5])
def test_rows_leave_at_their_recorded_pace_across_blocks(speed):
    sent = [block("a", [0, 60, 120]), block("a", []), block("a", [300, 300, 360])]
    assert departures(sent, speed) == {"a": [seconds / speed for seconds in (0, 60, 120, 300, 300, 360)]}


def test_recordings_of_different_years_play_side_by_side():
    assert departures([block("a", [0, 2, 4]), block("b", [10**9, 10**9 + 3])]) == {
        "a": [0, 2, 4],
        "b": [0, 3],
    }


def test_late_rows_keep_their_place_and_do_not_shift_the_rest():
    sent = block("a", [0, 3, 1, 4])
    assert departures([sent]) == {"a": [0, 3, 3, 4]}
    assert np.concatenate([record.times for _, record in play([sent], 1)]).tolist() == sent.times.tolist()


def test_a_shutdown_or_a_wild_time_is_not_waited_for_but_a_daily_reading_is():
    assert departures([block("a", [0, 1, 2, 10**9, 3, 4, 10**6])]) == {"a": [0, 1, 2, 3, 4, 5, 6]}
    assert departures([block("a", np.arange(3) * DAY // SECOND)], DAY / SECOND) == {"a": [0, 1, 2]}


def test_waveforms_and_labels_keep_their_order():
    waves = [Waveform("a", start * SECOND, 10.0, np.zeros(20, np.float32)) for start in (0, 2, 4)]
    assert departures([*waves[:2], Label("a", "1", "seal"), waves[2]]) == {"a": [0, 2, 2, 4]}


def test_a_high_speed_sends_blocks_not_rows():
    assert len(list(play([block("a", range(100_000))], 100_000))) < 60


def test_an_endless_fleet_that_outgrows_the_read_ahead_keeps_its_pace(monkeypatch):
    monkeypatch.setattr(pacing, "READ_AHEAD", 5000)
    read = []

    def stream():
        for start in count(0, 10):
            for asset in "abcdefgh":
                read.append(start)
                yield block(asset, range(start, start + 10), 20)

    for now, record in islice(play(stream(), 1), 8 * 50):
        assert now == pytest.approx(record.times[0] / SECOND, abs=0.021) and read[-1] < now + 21
