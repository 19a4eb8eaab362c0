"""Keeps a slow turn, as when many baselines are fitted, from holding up the rest of the worker.

A stage works in a thread. If its turn is not over soon, the agent goes on without it, and that partition
alone takes no input until it is. The stage reads its records in order all the same, so no result changes.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from driftwarden.agents.cluster import Address
from driftwarden.schemas.records import Record
from driftwarden.stages.stage import Stage

Work = Coroutine[Any, Any, None]
_PATIENCE = 0.5  # seconds
_MOST_THREADS = 64


class Inline:
    """Does each turn at once, for a driver that decides the order of all that happens."""

    async def take_turn(self, address: Address, work: Work) -> None:
        await work

    async def process(self, stage: Stage, groups: Sequence[list[Record]]) -> list[list[Record]]:
        """The results of each group of records."""
        return [stage.process(records) for records in groups]

    def is_busy(self, address: Address) -> bool:
        return False


class Background(Inline):
    def __init__(self, fail: Callable[[BaseException], None]) -> None:
        self._fail = fail
        self._turns: dict[Address, asyncio.Task[None]] = {}
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "stage")
        self._slow_lane = asyncio.Lock()  # more threads at a time would only starve the event loop of the GIL
        self._moved = time.monotonic()

    async def take_turn(self, address: Address, work: Work) -> None:
        def ended(turn: asyncio.Task[None]) -> None:
            if address == next(iter(self._turns)):  # later turns that end must not hide one that hangs
                self._moved = time.monotonic()
            del self._turns[address]
            if not turn.cancelled() and (error := turn.exception()):
                self._fail(error)

        self._moved = self.last_progress()
        turn = self._turns[address] = asyncio.create_task(work)
        turn.add_done_callback(ended)
        await asyncio.wait([turn], timeout=_PATIENCE)

    async def process(self, stage: Stage, groups: Sequence[list[Record]]) -> list[list[Record]]:
        results: list[list[Record]] = [[] for _ in groups]
        waiting = deque((record, own) for group, own in zip(groups, results, strict=True) for record in group)

        def work_a_while() -> None:
            deadline = time.monotonic() + _PATIENCE
            while waiting and time.monotonic() < deadline:
                record, own = waiting.popleft()
                own += stage.process([record])

        loop = asyncio.get_running_loop()
        await loop.run_in_executor(self._threads, work_a_while)
        while waiting:
            self._moved = time.monotonic()
            async with self._slow_lane:
                await loop.run_in_executor(self._threads, work_a_while)
        return results

    def is_busy(self, address: Address) -> bool:
        return address in self._turns

    def last_progress(self) -> float:
        """Of the slow turns, by the monotonic clock. With none, it is now."""
        return self._moved if self._turns else time.monotonic()

    async def stop(self, seconds: float) -> list[Address]:
        """Gives up the turns that are not over in time. Drop their partitions, as after a crash."""
        if self._turns:
            await asyncio.wait(self._turns.values(), timeout=seconds)
        return [address for address, turn in list(self._turns.items()) if turn.cancel()]
