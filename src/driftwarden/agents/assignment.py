"""The partitions that the group has given this worker: taking them up, saving them, and giving them back."""

import asyncio
import gc
import logging
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from driftwarden.agents.background import Background
from driftwarden.agents.checkpoints import StagePartition
from driftwarden.agents.cluster import Address, Fenced, Fetched
from driftwarden.agents.health import Health
from driftwarden.agents.live_cluster import LiveCluster
from driftwarden.agents.partitions import InputPartition, Partition, commit_inputs
from driftwarden.errors import StateError

log = logging.getLogger(__name__)
_LOADING = "joining the group and loading state"
_LAST_TURN_SECONDS = 10  # well within the time that the group waits for a member


class Assignment:
    def __init__(
        self,
        cluster: LiveCluster,
        make: Callable[[Address], Partition],
        health: Health,
        background: Background,
    ) -> None:
        self._background = background
        self.partitions: dict[Address, Partition] = {}
        self.active = False  # all partitions are loaded, and the group has not asked for them back
        self._cluster, self._make, self._health = cluster, make, health
        self._saving = asyncio.Lock()

    def inputs(self) -> list[InputPartition]:
        return [one for one in self.partitions.values() if isinstance(one, InputPartition)]

    def stages(self, table: str | None = None) -> list[StagePartition]:
        stages = (one for one in self.partitions.values() if isinstance(one, StagePartition))
        return [one for one in stages if table in (None, one.table.topic)]

    def wanted(self) -> dict[Address, int]:
        if not self.active:
            return {}
        self._health.progress(_LOADING)
        return {address: one.offset for address, one in self.partitions.items() if one.wants_input}

    def taker(self, fetched: Fetched) -> Partition | None:
        partition = self.partitions.get(fetched.address)
        return partition if self.active and partition and partition.can_take(fetched) else None

    async def load(self, assigned: Collection[Address], tables: Collection[Address]) -> None:
        """State in memory is kept if its checkpoint is still the committed one."""
        started = time.monotonic()
        self._health.loading = "loading state"
        self._forget([address for address in self.partitions if address not in assigned])
        bookmarks = await self._cluster.bookmarks(assigned)
        self._forget([at for at, one in self.partitions.items() if one.bookmark != bookmarks[at]])
        gc.collect()  # what was given up must not add to the memory of what is loaded
        await self._cluster.survey([*assigned, *tables])
        for address in sorted(set(assigned) - set(self.partitions)):
            self._health.progress(_LOADING)
            partition = self._make(address)
            try:
                await partition.load(bookmarks[address])
            except Fenced:
                return
            except StateError:
                if await self._cluster.bookmarks([address]) == {address: bookmarks[address]}:
                    raise
                return  # a successor has moved on while this worker slept, and a rebalance is due
            self.partitions[address] = partition
        self.active, self._health.loading = True, None
        log.info("ready after %.1f s, with %s", time.monotonic() - started, self._summary())

    async def release(self) -> None:
        """Saves everything, so that the next owner repeats nothing, unless a turn takes too long."""
        self.active, self._health.loading = False, "joining the group"
        async with self._saving:
            self._forget(await self._background.stop(_LAST_TURN_SECONDS))
            await self._save_inputs(copy=True)
            for partition in self.stages():
                await self._checkpoint(partition)
                self._health.progress(_LOADING)

    async def commit_inputs(self, copy: bool) -> None:
        if self.active:
            await self._save_inputs(copy)

    async def checkpoint_older_than(self, seconds: float) -> None:
        """Saves the partition that has waited longest, if it is due."""
        async with self._saving:
            due = [one for one in self.stages() if self.active and one.unsaved_seconds() >= seconds]
            for partition in sorted(due, key=Partition.unsaved_seconds, reverse=True):
                if partition.pause_for_checkpoint():
                    await self._checkpoint(partition)
                    break

    async def _save_inputs(self, copy: bool) -> None:
        with suppress(Fenced):
            await commit_inputs(self._cluster, inputs := self.inputs())
            if copy:
                await asyncio.gather(*(partition.copy_bookmark() for partition in inputs))

    async def _checkpoint(self, partition: StagePartition) -> None:
        if partition.unsaved_since is None or not self._cluster.in_generation():
            return
        try:
            await partition.checkpoint()
        except Fenced:
            log.warning("%s may have another owner by now: dropping its state", partition.address)
            self._forget([partition.address])

    def _forget(self, addresses: Iterable[Address]) -> None:
        for address in addresses:
            del self.partitions[address]

    def _summary(self) -> str:
        numbers = sorted({one.address.partition for one in self.stages()})
        assets = len(set().union(*(one.assets() for one in self.stages())))
        return f"partitions {numbers}, {assets} assets and {len(self.inputs())} input partitions"


class AssetStates(Mapping[str, object]):
    """What a table shows: the present states of the assets that this worker has, in that table's stage."""

    def __init__(self, assignment: Assignment, table: str) -> None:
        self._assignment, self._table = assignment, table

    def __getitem__(self, asset: str) -> object:
        for partition in self._assignment.stages(self._table):
            if (state := partition.stage.state_of(asset)) is not None:
                return state
        raise KeyError(asset)

    def __iter__(self) -> Iterator[str]:
        return (asset for one in self._assignment.stages(self._table) for asset in sorted(one.assets()))

    def __len__(self) -> int:
        return sum(len(one.assets()) for one in self._assignment.stages(self._table))
