"""Faust, made to lose nothing. Every use of a private name of Faust or aiokafka is here or in `fetching`.

Stock Faust makes an event of each message, commits offsets by itself, and drops what is in its queues
during a rebalance. Here an event is a whole fetch, Faust commits nothing, and each fetch says from which
offset it wants each partition, so whatever was dropped on the way is simply fetched again.
"""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

import aiokafka
import faust
from aiokafka import TopicPartition, errors
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from driftwarden.agents.cluster import Address, Bookmark, Fenced, Fetched
from driftwarden.agents.fetching import Fetcher

T = TypeVar("T")
log = logging.getLogger(__name__)
_FAUST_LOG = logging.getLogger("faust")  # or the subclasses would chatter in our log
_LASTING = (
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
)
_SHORTEST_ROUND = 0.08  # seconds; a trickle of messages is far cheaper in batches
INGEST = "ingest"


class Reader(Protocol):
    def wanted(self) -> dict[Address, int]:
        """The partitions to fetch now, each with its next offset."""

    async def flush(self) -> None:
        """Waits until Kafka has all results so far."""

    async def out_of_range(self, address: Address, offset: int) -> None: ...

    def fail(self, error: BaseException) -> None: ...


@dataclass
class Delivery:
    """What one Faust event carries: a fetch's messages for one agent, or for one partition of a table."""

    fetches: list[Fetched]
    taken: bool = False
    done: asyncio.Event = field(default_factory=asyncio.Event)


class _Carrier(Message):
    __slots__ = ("delivery",)
    delivery: Delivery


def delivery_of(event: Any) -> Delivery:
    event.message.delivery.taken = True
    return event.message.delivery


class _Listener(stock.ConsumerRebalanceListener):
    _thread: "_Thread"

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._thread.fetcher.hold(assigned)
        await super().on_partitions_assigned(assigned)


class _Thread(stock.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    @cached_property
    def fetcher(self) -> Fetcher:
        return Fetcher(self._ensure_consumer())

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        conf = self.app.conf
        return aiokafka.AIOKafkaConsumer(
            bootstrap_servers=stock.server_list(transport.url, transport.default_port),
            client_id=conf.broker_client_id,
            group_id=conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
            rebalance_timeout_ms=int(conf.broker_rebalance_timeout * 1000),
            request_timeout_ms=int(conf.broker_request_timeout * 1000),
            max_poll_interval_ms=2**31 - 1,  # the worker's own watchdog does this
            metadata_max_age_ms=30_000,
            retry_backoff_ms=250,
            **stock.credentials_to_aiokafka_auth(conf.broker_credentials),
        )


class Consumer(stock.Consumer):
    logger = _FAUST_LOG
    RebalanceListener = _Listener
    app: "App"
    _thread: _Thread
    _next_round = 0.0

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @property
    def _client(self) -> Any:
        return self._thread._ensure_consumer()

    def _in_thread(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self._thread.thread_loop))

    async def perform_seek(self) -> None:
        """Each fetch seeks for itself."""

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        """Each fetch seeks for itself."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """The worker's watchdog does this."""

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """One round. Unless there is a backlog, it takes new input all the way through the three agents."""
        await asyncio.sleep(self._next_round - time.monotonic())
        self._next_round = time.monotonic() + _SHORTEST_ROUND
        for step in range(3):
            tables = {table.reading: table.position for table in self.app.tables.values() if table.reading}
            wanted = self.app.reader.wanted()
            if step:
                wanted = {
                    at: offset for at, offset in wanted.items() if self.app.agent_of[at.topic] != INGEST
                }
            fetches, behind = await self._fetch(wanted | tables if self.flow_active else {})
            for group in self._by_agent(fetches):
                if not (message := self._carrier(group)):
                    return
                yield message.tp, message
                await _finished(message.delivery)
                group.clear()
            if behind or tables:
                self._next_round = time.monotonic() + (0 if behind else 0.01)
            if behind or tables or not fetches:
                return
            await self.app.reader.flush()

    async def _fetch(self, wanted: dict[Address, int]) -> tuple[list[Fetched], bool]:
        try:
            return await self._in_thread(self._thread.fetcher.fetch(wanted))
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                await self.app.reader.out_of_range(Address(*partition), offset)
            return [], False

    def _by_agent(self, fetches: list[Fetched]) -> Iterable[list[Fetched]]:
        groups: dict[object, list[Fetched]] = {}
        for one in fetches:
            groups.setdefault(self.app.agent_of.get(one.address.topic, one.address), []).append(one)
        return groups.values()

    def _carrier(self, group: list[Fetched]) -> _Carrier | None:
        """A message that Faust will not take for one that it has seen. None during a rebalance."""
        first = group[0]
        tp = TP(*first.address)
        if not self.flow_active or tp not in self.app.topics._tp_to_callback:
            return None
        self._read_offset.clear()
        if self._is_changelog_tp(tp):
            self.app.tables.recovery.active_offsets[tp] = first.start - 1
        message = _Carrier(*tp, first.end - 1, time.time(), 0, None, b"", b"", None, tp=tp)
        message.delivery, message.generation_id = Delivery(group), self.app.consumer_generation_id
        return message

    @property
    def generation(self) -> int:
        return self._client._coordinator.generation

    async def check_group(self) -> None:
        """aiokafka stops trying to join until somebody has taken its error."""

        async def check() -> None:
            self._client._coordinator.check_errors()

        try:
            if self._thread._consumer and self._thread._consumer._coordinator:
                await self._in_thread(check())
        except errors.KafkaError as error:
            if isinstance(error, _LASTING):
                raise
            log.warning("joining the group again after %s", error)

    async def bookmarks(self, addresses: Iterable[Address]) -> dict[Address, Bookmark | None]:
        """Those that the group's committed offsets carry."""
        partitions = [TopicPartition(*address) for address in addresses]
        found = await self._in_thread(self._client._coordinator.fetch_committed_offsets(partitions))
        return {Address(*tp): Bookmark.decode(offset.metadata or "") for tp, offset in found.items()}

    async def commit_bookmarks(self, bookmarks: Mapping[Address, Bookmark], generation: int) -> None:
        offsets = {
            TopicPartition(*at): OffsetAndMetadata(one.offset, one.encode()) for at, one in bookmarks.items()
        }
        await self._in_thread(self._commit_in(generation, offsets))

    async def _commit_in(self, generation: int, offsets: dict[TopicPartition, OffsetAndMetadata]) -> None:
        """aiokafka would retry in whatever generation came next, and an empty group accepts any commit."""
        coordinator = self._client._coordinator
        while True:
            await coordinator.ensure_coordinator_known()
            if coordinator.generation != generation:
                raise Fenced
            try:
                return await coordinator._do_commit_offsets(None, offsets)
            except (errors.UnknownMemberIdError, errors.IllegalGenerationError) as error:
                raise Fenced from error
            except errors.RebalanceInProgressError as error:
                raise Fenced from error
            except errors.KafkaError as error:
                if not error.retriable:
                    raise
            await asyncio.sleep(0.25)

    async def offsets(self, addresses: Iterable[Address], first: bool = False) -> dict[Address, int]:
        """The offsets at which the partitions end, or begin."""
        ask = self._client.beginning_offsets if first else self._client.end_offsets
        found = await self._in_thread(ask([TopicPartition(*address) for address in addresses]))
        return {Address(*partition): offset for partition, offset in found.items()}

    async def leave(self) -> None:
        """Spares the other workers the wait for the session to time out."""
        await self._in_thread(self._client._coordinator._maybe_leave_group())


async def _finished(delivery: Delivery) -> None:
    """Gives up on an event that nobody has taken, since Faust may have dropped it."""
    while not delivery.done.is_set():
        try:
            async with asyncio.timeout(0.5):
                await delivery.done.wait()
        except TimeoutError:
            if not delivery.taken:
                return


class _Producer(stock.Producer):
    logger = _FAUST_LOG

    @property
    def client(self) -> aiokafka.AIOKafkaProducer:
        return self._ensure_producer()

    def _settings_extra(self) -> dict[str, Any]:
        return {"acks": "all", "enable_idempotence": True, "retry_backoff_ms": 250}


class _Transport(stock.Transport):
    Consumer = Consumer
    Producer = _Producer


class Table(faust.Table):
    """Holds a partition's entries only while it is being read. The stage is the copy in memory."""

    logger = _FAUST_LOG

    def __post_init__(self) -> None:
        self.reading: Address | None = None
        self.position = 0
        self.loaded: set[int] = set()
        self._entries: dict[str, bytes] = {}

    async def read(self, address: Address, first: int, end: int) -> dict[str, bytes]:
        self.reading, self.position, self._entries = address, first, {}
        try:
            while self.position < end:
                await asyncio.sleep(0.005)
            self.loaded.add(address.partition)
            return self._entries
        finally:
            self.reading, self._entries = None, {}

    async def on_changelog_event(self, event: Any) -> None:
        delivery = delivery_of(event)
        for fetched in delivery.fetches:
            if fetched.address == self.reading and fetched.start == self.position:
                self.position = fetched.end
                for message in fetched.messages:
                    key = (message.key or b"").decode(errors="replace")
                    if message.value is None:
                        self._entries.pop(key, None)
                    else:
                        self._entries[key] = message.value
        delivery.done.set()

    def apply_changelog_batch(self, batch: Iterable[Any]) -> None:
        """`on_changelog_event` has done it."""

    def persisted_offset(self, tp: TP) -> int:
        """Keeps Faust from waiting for what this worker wrote itself."""
        return sys.maxsize if tp.partition in self.loaded else -1


class App(faust.App):
    logger = _FAUST_LOG
    reader: Reader
    agent_of: dict[str, str]  # by topic
    consumer: Consumer
    topics: Any
    tables: Any
    producer: _Producer

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""

    def _crash(self, reason: BaseException) -> None:
        """Where the failure of any of Faust's services ends up."""
        self.reader.fail(reason)
