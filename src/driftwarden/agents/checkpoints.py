"""A partition of a stateful stage, and the protocol that keeps its state, results and offset in step.

A checkpoint takes these steps, each only when the one before is safe in Kafka:

1. All results so far are sent.
2. The states that changed, and then a manifest, are written to the table.
3. The offset is committed, with the manifest's name. This is the moment that counts, and the broker
   refuses it from a worker that has lost the partition.
4. Entries that the manifest does not need are deleted, and so is the log before the offset.

After a crash the partition resumes from the last step 3, and gives the same results again.
"""

import asyncio
import time
from collections.abc import Awaitable, Iterable, Iterator
from typing import Generic, TypeVar

from driftwarden.agents.cluster import Address, Bookmark, Fetched
from driftwarden.agents.partitions import Partition, delivered
from driftwarden.agents.snapshots import INBOX, Snapshots
from driftwarden.agents.turns import Arrival, Site
from driftwarden.errors import StateError
from driftwarden.schemas.records import FLEET, Record
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages.relay import Inbox, unseal
from driftwarden.stages.stage import Stage

S = TypeVar("S", bound=Stage)
_MOST_BYTES_IN_FLIGHT = 8 << 20
_LONGEST_STALL = 0.01
_RELEARN = "let the assets concerned learn their baselines again"


class StagePartition(Partition, Generic[S]):
    def __init__(self, site: Site, address: Address, table: str, stage: S) -> None:
        super().__init__(site, address)
        self.table, self.stage = Address(table, address.partition), stage
        self._inbox = Inbox()
        self._snapshots = Snapshots({})
        self._changed: set[str] = set()
        self._saving = False
        self._yielded = 0.0

    @property
    def wants_input(self) -> bool:
        return not (self._saving or self.site.background.is_busy(self.address))

    def pause_for_checkpoint(self) -> bool:
        """Says whether one can begin now. If a slow turn is in the way, no other follows it until then."""
        is_busy = self.site.background.is_busy(self.address)
        self._saving |= is_busy
        return not is_busy

    def assets(self) -> set[str]:
        if self.wants_input:
            self._changed |= self.stage.take_changed()
        return (self._snapshots.keys() | self._changed) - {FLEET}

    async def load(self, bookmark: Bookmark | None) -> None:
        self._snapshots = Snapshots(await self.site.cluster.read_table(self.table))
        await self._resume(bookmark)
        if bookmark is None and self.offset > 0:
            self._lose(
                f"its checkpoint is missing, with no bookmark in {self.site.topics.bookmarks}", _RELEARN
            )
        elif bookmark and bookmark.snapshot and bookmark.layout == self.site.layout:
            await self._restore(bookmark.snapshot)
        self._snapshots.end_reading()
        self.stage.take_changed()
        if self._lost_something:
            self._start_new_epoch()
            await self.checkpoint()

    async def _restore(self, manifest: str) -> None:
        try:
            chains = self._snapshots.read_manifest(manifest)
        except StateError as error:
            self._lose(f"its checkpoint in {self.table} is missing or damaged ({error})", _RELEARN)
            return
        for key, items in chains.items():
            try:
                state = self._snapshots.read_state(key, items)
                if key == INBOX:
                    self._inbox = unpack("inbox", state, Inbox)
                else:
                    self.stage.restore(key, state)
            except StateError as error:
                cause = str(error).removeprefix(f"asset {key}: ")
                self._lose(f"the saved state of {key or 'the inbox'!r} cannot be used ({cause})", _RELEARN)
                self._snapshots.forget(key)
            await self._let_others_run()

    def arrivals(self, fetched: Fetched) -> Iterator[Arrival]:
        for message in fetched.messages:
            if message.value is None:
                continue
            try:
                records = self._inbox.receive(envelope := unseal(message.value))
            except StateError as error:
                self._lose(f"the message at offset {message.offset} cannot be read ({error})", "skip it")
                continue
            if records:
                yield Arrival(message.offset, records, envelope.since)

    async def process(self, fetched: Fetched) -> Iterable[tuple[Arrival, list[Record]]]:
        """Each arrival with the stage's results, which may take long."""
        arrivals = list(self.arrivals(fetched))
        results = await self.site.background.process(self.stage, [arrival.records for arrival in arrivals])
        return zip(arrivals, results, strict=True)

    async def checkpoint(self) -> None:
        """After any exception, `Fenced` included, the partition must be dropped and loaded again."""
        cluster = self.site.cluster
        self._saving = True
        async with self._busy:
            if await self.flush() != self.offset:
                raise RuntimeError(f"{self.address} failed in the middle of a turn")
            offset = self.offset
            receipts = await self._write_states()
        self._saving = False
        resumed = time.monotonic()
        name, entries = self._snapshots.write_manifest()
        await delivered(receipts + self._store(entries))

        bookmark = self._bookmark_at(offset, name)
        await cluster.commit({self.address: bookmark})
        self.bookmark = bookmark
        self.unsaved_since = None if self.offset == offset else resumed
        await self.copy_bookmark()

        await delivered(self._store((entry, None) for entry in self._snapshots.take_obsolete()))
        cluster.purge(self.address, offset)

    async def _write_states(self) -> list[tuple[str, Awaitable[object]]]:
        """Other partitions go on meanwhile. This one waits, so that all states are of one offset."""
        changed, self._changed = self._changed | self.stage.take_changed(), set()
        receipts, in_flight = [], 0
        for key in [INBOX, *sorted(changed)]:
            entries = self._snapshots.write_state(
                key, pack("inbox", self._inbox) if key == INBOX else self.stage.save(key)
            )
            receipts += self._store(entries)
            in_flight += sum(len(value) for _, value in entries)
            if in_flight > _MOST_BYTES_IN_FLIGHT:
                await delivered(receipts)
                receipts, in_flight = [], 0
            await self._let_others_run()
        return receipts

    def _store(self, entries: Iterable[tuple[str, bytes | None]]) -> list[tuple[str, Awaitable[object]]]:
        receipts = []
        for key, value in entries:
            self.site.metrics.checkpoint_bytes.inc(len(key) + len(value or b""))
            receipts.append((self.table.topic, self.site.cluster.store(self.table, key, value)))
        return receipts

    async def _let_others_run(self) -> None:
        if time.monotonic() - self._yielded > _LONGEST_STALL:
            await asyncio.sleep(0.001)
            self._yielded = time.monotonic()
