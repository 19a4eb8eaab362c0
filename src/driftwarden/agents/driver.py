"""Faust, made to lose nothing. Every use of a private name of Faust or aiokafka is in this file.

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
from typing import Any, Protocol, TypeVar

import aiokafka
import faust
from aiokafka import TopicPartition, errors
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from driftwarden.agents.cluster import Address, Bookmark, Fenced, Fetched

T = TypeVar("T")
log = logging.getLogger(__name__)
_FAUST_LOG = logging.getLogger("faust")  # or the subclasses would chatter in our log
_LASTING = (
    errors.GroupAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.InconsistentGroupProtocolError,
    errors.InvalidSessionTimeoutError,
    errors.CorruptRecordException,
    errors.RecordTooLargeError,
    errors.UnsupportedCodecError,
)
_SHORTEST_ROUND = 0.025  # seconds; a trickle of messages is cheaper in batches
_LONGEST_POLL_MS = 200

# The parser's own records have all that the stages read, and copying each costs a tenth of a JSON row's time.
PartitionRecords._consumer_record = lambda _self, _partition, record: record  # type: ignore[method-assign]


class Reader(Protocol):
    def wanted(self) -> dict[Address, int]:
        """The partitions to fetch now, each with its next offset. Called once a round."""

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
    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        """Holds each partition still, or aiokafka would start at the group's offset."""
        consumer = self._thread._ensure_consumer()
        for partition in assigned:
            consumer.seek(partition, 0)
            consumer.pause(partition)
        await super().on_partitions_assigned(assigned)


class _Thread(stock.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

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
            fetch_max_wait_ms=_LONGEST_POLL_MS,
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
    _round_started = 0.0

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
        """One round: fetch, then hand the messages to each agent in turn and wait for it."""
        reader = self.app.reader
        tables = {table.reading: table.position for table in self.app.tables.values() if table.reading}
        if not tables:
            await asyncio.sleep(self._round_started + _SHORTEST_ROUND - time.monotonic())
        self._round_started = time.monotonic()
        wanted = reader.wanted() | tables
        try:
            work = self._fetch(wanted if self.flow_active else {}, 5 if tables else _LONGEST_POLL_MS)
            fetches = await self._in_thread(work)
        except errors.OffsetOutOfRangeError as error:
            for partition, offset in error.args[0].items():
                await reader.out_of_range(Address(*partition), offset)
            return
        except errors.KafkaError as error:
            _raise_if_lasting(error)
            return
        groups: dict[object, list[Fetched]] = {}
        for fetched in fetches:
            groups.setdefault(self.app.agent_of.get(fetched.address.topic, fetched.address), []).append(
                fetched
            )
        for group in groups.values():
            first, delivery = group[0], Delivery(group)
            tp = TP(*first.address)
            if not self.flow_active or tp not in self.app.topics._tp_to_callback:
                return
            self._read_offset.clear()
            if self._is_changelog_tp(tp):
                self.app.tables.recovery.active_offsets[tp] = first.start - 1
            message = _Carrier(*tp, first.end - 1, time.time(), 0, None, b"", b"", None, tp=tp)
            message.delivery, message.generation_id = delivery, self.app.consumer_generation_id
            yield tp, message
            await _finished(delivery)
            group.clear()

    async def _fetch(self, wanted: dict[Address, int], wait_ms: int) -> list[Fetched]:
        """Runs in the consumer's thread."""
        client = self._client
        client._fetcher._fetch_max_wait_ms = wait_ms
        subscriptions = client._subscription
        if subscriptions.reassignment_in_progress or not subscriptions.subscription.assignment:
            return []
        assignment = subscriptions.subscription.assignment
        for partition in assignment.tps:
            state, offset = assignment.state_value(partition), wanted.get(partition)
            if offset is None:
                state.pause()
            else:
                state.resume()
                if state.position != offset:
                    client.seek(partition, offset)
        found = await client.getmany(timeout_ms=wait_ms if wanted else 0)
        if not assignment.active:
            return []
        ends = {
            address: assignment.state_value(address).position for address in wanted.keys() & assignment.tps
        }
        return [
            Fetched(address, wanted[address], end, found.get(address, ()))
            for address, end in ends.items()
            if end != wanted[address]
        ]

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
            _raise_if_lasting(error)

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


def _raise_if_lasting(error: errors.KafkaError) -> None:
    if isinstance(error, _LASTING):
        raise error
    log.warning("trying again after %s", error)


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

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""

    def _crash(self, reason: BaseException) -> None:
        """Where the failure of any of Faust's services ends up."""
        self.reader.fail(reason)
