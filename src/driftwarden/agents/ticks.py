"""The worker's clock. Time reaches the stages only as ticks in their log, so a replay sees the same times."""

import asyncio
import time

from driftwarden.agents.assignment import Assignment
from driftwarden.agents.cluster import Address, Outgoing
from driftwarden.agents.health import Health
from driftwarden.agents.live_cluster import LiveCluster
from driftwarden.agents.partitions import InputPartition, delivered
from driftwarden.agents.turns import Site
from driftwarden.schemas.records import Batch, Tick
from driftwarden.stages.relay import seal

_REACHING, _READING = "reaching Kafka", "reading the partitions"
_LONG_WAIT = 15  # seconds


class Clock:
    def __init__(self, site: Site, cluster: LiveCluster, assignment: Assignment, health: Health) -> None:
        self._site, self._cluster, self._assignment, self._health = site, cluster, assignment, health
        self._behind: dict[Address, int] = {}
        self._standing: dict[tuple[Address, int], float] = {}  # since when an input is behind, at one offset

    async def tick(self, patience: float) -> None:
        """Notes where each partition ends now, and names in the tick the inputs that are read that far."""
        partitions = dict(self._assignment.partitions) if self._assignment.active else {}
        now = time.time_ns() // 1000
        ends = await self._cluster.offsets(partitions) if partitions else {}
        self._health.progress(_REACHING)
        self._note_lag(ends)
        inputs = [one for one in self._assignment.inputs() if one.address in ends]
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and any(one.offset < ends[one.address] for one in inputs):
            await asyncio.sleep(0.05)
        sources = [str(one.address) for one in inputs if await one.flush() >= ends[one.address]]
        self._health.waits = waits = self._long_waits(
            [one for one in inputs if one.offset < ends[one.address]]
        )
        if inputs:
            log, batch = self._site.topics.drift_log, Batch("", [Tick(now, tuple(sources), waits)], [])
            ticks = [Outgoing(log, value, to) for value in seal(batch) for to in range(self._site.partitions)]
            await delivered([(log, await self._cluster.send(tick)) for tick in ticks])

    def _long_waits(self, behind: list[InputPartition]) -> dict[str, str]:
        now, places = time.monotonic(), [(one.address, one.offset) for one in behind]
        self._standing = {place: self._standing.get(place, now) for place in places}
        return {
            str(one.address): one.wait_cause
            for one in behind
            if now - self._standing[one.address, one.offset] > _LONG_WAIT
        }

    def _note_lag(self, ends: dict[Address, int]) -> None:
        lag, behind = self._site.metrics.lag, {}
        lag.clear()
        for address, partition in self._assignment.partitions.items():
            if address in ends:
                lag.labels(*address).set(max(0, ends[address] - partition.offset))
                if partition.offset < ends[address] and partition.wants_input:
                    behind[address] = partition.offset
        if not behind.items() & self._behind.items():
            self._health.progress(_READING)
        self._behind = behind
