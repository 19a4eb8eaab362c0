"""A partition that this worker reads: where to resume, and sending results without ever leaving a hole."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager

from driftwarden.agents.cluster import Address, Bookmark, Cluster, Fetched, Outgoing
from driftwarden.agents.turns import Site, Turn
from driftwarden.errors import StateError, UserError
from driftwarden.stages.ingest import Ingest

log = logging.getLogger(__name__)
_REGISTRY_PAUSE = 5


class Partition:
    def __init__(self, site: Site, address: Address) -> None:
        self.site, self.address = site, address
        self.offset = 0  # of the next message to process
        self.bookmark: Bookmark | None = None  # the last one committed
        self.unsaved_since: float | None = None
        self.epoch = site.topic_ids[address.topic]
        self._sent: tuple[int, list[tuple[str, Awaitable[object]]]] = (0, [])
        self._busy = asyncio.Lock()
        self._copied: Bookmark | None = None
        self._lost_something = False

    @property
    def wants_input(self) -> bool:
        return True

    def unsaved_seconds(self) -> float:
        return time.monotonic() - self.unsaved_since if self.unsaved_since else 0

    async def load(self, bookmark: Bookmark | None) -> None:
        raise NotImplementedError

    def can_take(self, fetched: Fetched) -> bool:
        return self.wants_input and fetched.start == self.offset

    @asynccontextmanager
    async def turn(self, fetched: Fetched, onward: str) -> AsyncIterator[Turn]:
        """Nothing is sent before the last turn's results are safe. If one of those failed and a later
        one arrived, the receiver's mark would pass it, and drop it when it is sent again.
        """
        async with self._busy:
            self.offset = fetched.end  # if this turn fails, `flush` stays behind, and no checkpoint follows
            yield (turn := Turn(self.site, self.address, self.epoch))
            messages = turn.messages(onward)
            self.unsaved_since = self.unsaved_since or time.monotonic()
            await self.flush()
            self._sent = self.offset, [(one.topic, await self.site.cluster.send(one)) for one in messages]

    async def flush(self) -> int:
        """Waits for the broker to have all results so far. Returns the offset that they reach."""
        offset, receipts = self._sent
        await delivered(receipts)
        return offset

    async def copy_bookmark(self) -> None:
        """Kafka forgets a group's offsets after a week without workers, and tools can overwrite them."""
        if (bookmark := self.bookmark) and bookmark != self._copied:
            topic = self.site.topics.bookmarks
            copy = Outgoing(topic, bookmark.encode().encode(), 0, str(self.address).encode())
            await delivered([(topic, await self.site.cluster.send(copy))])
            self._copied = bookmark

    async def _resume(self, bookmark: Bookmark | None) -> None:
        """Starts at the bookmark if Kafka still has all that follows it, or without one at the beginning."""
        first, end = await self.site.cluster.bounds(self.address)
        self.bookmark, self.offset = bookmark, first
        if bookmark and bookmark.layout != self.site.layout:
            self._lose(
                f"the internal topics had {bookmark.layout}, and now have {self.site.layout}",
                "let every asset learn its baseline again",
            )
        if bookmark and bookmark.topic_id != self.site.topic_ids[self.address.topic]:
            log.warning("%s was deleted and created again: reading it from its beginning", self.address)
        elif bookmark:
            self.epoch = bookmark.epoch
            if first <= bookmark.offset <= end:
                self.offset = bookmark.offset
            else:
                self._lose(out_of_range(bookmark.offset, first, end), "go on with what is there")
                self.offset = first if bookmark.offset < first else end
        self._sent = self.offset, []

    def _lose(self, problem: str, consequence: str) -> None:
        if not self.site.accept_loss:
            raise loss(self.address, problem, consequence)
        log.warning("%s: %s. Going on, as --accept-loss was given", self.address, problem)
        self._lost_something = True

    def _start_new_epoch(self) -> None:
        self.epoch = secrets.token_hex(6)

    def _bookmark_at(self, offset: int, snapshot: str | None = None) -> Bookmark:
        return Bookmark(
            offset, self.site.topic_ids[self.address.topic], self.epoch, self.site.layout, snapshot
        )


class InputPartition(Partition):
    """Of a sensor, label or command topic. Its only state is the offset."""

    def __init__(self, site: Site, address: Address, stage: Ingest) -> None:
        super().__init__(site, address)
        self.stage = stage
        self._paused_until, self._paused_at = 0.0, -1

    @property
    def wants_input(self) -> bool:
        return time.monotonic() >= self._paused_until

    async def load(self, bookmark: Bookmark | None) -> None:
        await self._resume(bookmark)
        if bookmark and self._lost_something and self.offset < bookmark.offset:
            self._start_new_epoch()
            await commit_inputs(self.site.cluster, [self])

    @property
    def wait_cause(self) -> str:
        """For when it makes no progress."""
        return (
            "the worker waits for the schema registry"
            if self._paused_at == self.offset
            else "the worker makes no progress there"
        )

    def wait_for_registry(self, error: Exception) -> None:
        if self._paused_at != self.offset:
            log.warning("%s waits for the schema registry: %s", self.address, error)
        self._paused_until, self._paused_at = time.monotonic() + _REGISTRY_PAUSE, self.offset

    async def next_bookmark(self) -> Bookmark:
        return self._bookmark_at(await self.flush())


async def commit_inputs(cluster: Cluster, partitions: Iterable[InputPartition]) -> None:
    bookmarks = {partition: await partition.next_bookmark() for partition in partitions}
    moved = {partition: new for partition, new in bookmarks.items() if new != partition.bookmark}
    if moved:
        await cluster.commit({partition.address: new for partition, new in moved.items()})
    for partition, new in moved.items():
        partition.bookmark = new
        partition.unsaved_since = None if new.offset == partition.offset else time.monotonic()


async def delivered(receipts: Iterable[tuple[str, Awaitable[object]]]) -> None:
    for topic, receipt in receipts:
        try:
            await asyncio.shield(receipt)
        except Exception as error:
            raise refused(topic, error) from error


def refused(topic: str, error: BaseException) -> UserError:
    return UserError(
        f"Kafka refused a message for {topic} ({error}). Nothing is lost: compare the topic's settings and "
        "access rights with `driftwarden topics`, then start the worker again"
    )


def out_of_range(offset: int, first: int, end: int) -> str:
    if offset < first:
        return f"{first - offset} messages expired or were deleted before they were read"
    return f"it ends at offset {end} but was read up to {offset}, so Kafka has lost messages"


def loss(address: Address, problem: str, consequence: str) -> StateError:
    return StateError(f"{address}: {problem}. Start a worker once with --accept-loss to {consequence}")
