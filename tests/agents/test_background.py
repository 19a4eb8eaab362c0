import asyncio
import threading

import pytest

from driftwarden.agents import background
from driftwarden.agents.background import Background


class Echo:
    """A stage that stops at the record "slow" until it is let go."""

    def __init__(self):
        self.gate, self.read = threading.Event(), []

    def process(self, records):
        if "slow" in records:
            self.gate.wait(60)
        self.read += records
        return [record.upper() for record in records]


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(background, "_PATIENCE", 0.01)


async def turn(work, stage, groups, results):
    results += await work.process(stage, groups)


def test_a_slow_turn_lets_others_pass_and_keeps_its_order():
    async def run():
        work, stage, slow, quick = Background(pytest.fail), Echo(), [], []
        await work.take_turn("a", turn(work, stage, [["x", "slow"], [], ["y"]], slow))
        stuck_since = work.last_progress()
        await work.take_turn("b", turn(work, Echo(), [["z"]], quick))
        while work.is_busy("b"):
            await asyncio.sleep(0.01)
        assert (slow, quick, work.is_busy("a"), work.last_progress()) == ([], [["Z"]], True, stuck_since)
        stage.gate.set()
        assert await work.stop(60) == []
        assert slow == [["X", "SLOW"], [], ["Y"]]
        assert work.last_progress() > stuck_since

    asyncio.run(run())


def test_a_turn_that_is_given_up_gives_no_results():
    async def run():
        work, stage, results = Background(pytest.fail), Echo(), []
        await work.take_turn("a", turn(work, stage, [["slow", "y"]], results))
        assert await work.stop(0.01) == ["a"]
        stage.gate.set()
        while work.is_busy("a") or not stage.read:
            await asyncio.sleep(0.01)
        assert results == []

    asyncio.run(run())


def test_a_failure_in_the_background_is_reported():
    async def run():
        failures, stage = [], Echo()
        work = Background(failures.append)
        await work.take_turn("a", turn(work, stage, [["slow", None]], []))
        stage.gate.set()
        await work.stop(60)
        assert [type(error) for error in failures] == [AttributeError]

    asyncio.run(run())
