import tracemalloc

import numpy as np
import pytest

from driftwarden.report import recorder as limits
from driftwarden.report.detail import asset_detail
from driftwarden.report.recorder import Recorder
from driftwarden.report.story import MARGIN_ROWS, MOST_EPISODES, MOST_STEPS
from driftwarden.schemas.outputs import Reject
from tests.outputs import alert, at, diagnosis
from tests.report.support import noise, part


@pytest.mark.parametrize("block", [1, 37, 20_000])
def test_a_brief_episode_in_a_long_recording_keeps_each_of_its_rows(block):
    rows, recorder = noise(20_000), Recorder()
    alerts = [alert("a", second=15_010), alert("b", state="cleared", second=15_050, episode="episode-a")]
    for start in range(0, 20_000, block):
        due = [each for each in alerts if at(start) <= each.time < at(start + block)]
        recorder.add([part(rows, start, start + block), *due])
    closeup = recorder.stories["pump"].episodes["episode-a"].closeup
    np.testing.assert_array_equal(
        closeup.curves.low, rows.values[15_000 - MARGIN_ROWS : 15_051 + MARGIN_ROWS, :1]
    )
    assert list(closeup.detected_row.values()) == rows.values[15_010].tolist()


def test_memory_is_flat():
    recorder, used = Recorder(), []
    recorder.add([noise(1, "warm-up")])
    tracemalloc.start()
    for block in range(40):
        seconds = range(block * 50_000, (block + 1) * 50_000, 1000)
        recorder.add(
            [noise(50_000, first=seconds[0])]
            + [alert(str(second), state="cleared", second=second) for second in seconds]
            + [diagnosis(second) for second in seconds]
            + [Reject(f"bad value in line {second}") for second in seconds]
        )
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    story = recorder.stories["pump"]
    assert used[-1] < 1.1 * used[19]
    assert (len(story.episodes), story.forgotten_episodes, recorder.rejects) == (MOST_EPISODES, 1500, 2000)


def test_a_fleet_shares_its_memory_and_the_order_of_assets_changes_nothing(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 20 * 2 * 256)
    fleet = [[noise(1000, f"pump-{n}", first=first, seed=n) for first in (0, 1000, 2000)] for n in range(20)]
    alone, in_turn = Recorder(), Recorder()
    alone.add([blocks[index] for index in range(3) for blocks in fleet])
    for blocks in fleet:
        in_turn.add(blocks)
    for asset, story in alone.stories.items():
        assert story.curves.rows_per_bucket == 16
        assert asset_detail(story) == asset_detail(in_turn.stories[asset])


def test_repeats_are_dropped_and_an_episode_keeps_its_first_and_latest_steps():
    recorder = Recorder()
    steps = [alert("0"), *(alert(str(n), state="updated", episode="episode-0") for n in range(1, 50))]
    recorder.add([steps[0], diagnosis(1), diagnosis(2)])
    recorder.add([*steps, diagnosis(2), diagnosis(3)])
    story = recorder.stories["pump"]
    assert story.episodes["episode-0"].steps == [steps[0], *steps[1 - MOST_STEPS :]]
    assert story.diagnoses.rows == 3
