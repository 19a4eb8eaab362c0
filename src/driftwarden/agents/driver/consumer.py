"""Faust's consumer: it fetches what the worker wants, and hands each agent its share as one event."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Coroutine, Iterator, Mapping
from typing import Any, Protocol, TypeVar

from aiokafka.errors import OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message

from driftwarden.agents.cluster import Address, Fetched
from driftwarden.agents.driver.member import Member
from driftwarden.agents.partitions import Partition

T = TypeVar("T")
FAUST_LOG = logging.getLogger("faust")  # or the subclasses would chatter in our log
_SHORTEST_ROUND = 0.08  # seconds; a trickle of messages is far cheaper in batches


class Reader(Protocol):
    def wanted(self) -> dict[Address, int]:
        """The partitions to fetch now, each with its next offset."""

    def taker(self, fetched: Fetched) -> Partition | None:
        """The partition, if it can take these messages at this moment."""

    async def flush(self) -> None:
        """Waits until Kafka has all results so far."""

    async def out_of_range(self, address: Address, offset: int) -> None: ...

    def fail(self, error: BaseException) -> None: ...


class Delivery:
    """The value of a Faust event: what one fetch brought for one agent, partition by partition."""

    def __init__(self, reader: Reader, fetches: list[Fetched]) -> None:
        self._reader, self._fetches = reader, fetches
        self._begun, self._done = False, asyncio.Event()

    def __iter__(self) -> Iterator[tuple[Partition, Fetched]]:
        self._begun = True
        for fetched in self._fetches:
            if partition := self._reader.taker(fetched):
                yield partition, fetched
        self._fetches.clear()  # Faust holds on to its last event
        self._done.set()

    async def finished(self) -> None:
        """Gives up if no agent begins, since Faust may have dropped the event."""
        try:
            async with asyncio.timeout(0.5):
                await self._done.wait()
        except TimeoutError:
            if self._begun:
                await self._done.wait()


class Thread(stock.AIOKafkaConsumerThread):
    logger = FAUST_LOG
    member: Member | None = None

    def _create_worker_consumer(self, transport: Any) -> Member:
        conf = self.app.conf
        self.member = Member(
            bootstrap_servers=stock.server_list(transport.url, transport.default_port),
            client_id=conf.broker_client_id,
            group_id=conf.id,
            partition_assignment_strategy=[self.app.assignor],
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
            rebalance_timeout_ms=int(conf.broker_rebalance_timeout * 1000),
            request_timeout_ms=int(conf.broker_request_timeout * 1000),
            **stock.credentials_to_aiokafka_auth(conf.broker_credentials),
        )
        return self.member

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        assert self.member
        self.member.hold()
        await super().on_partitions_assigned(assigned, generation_id)


class Consumer(stock.Consumer):
    logger = FAUST_LOG
    app: Any
    _next_round = 0.0

    def _new_consumer_thread(self) -> Thread:
        self.thread = Thread(self, loop=self.loop, beacon=self.beacon)
        return self.thread

    @property
    def member(self) -> Member:
        assert self.thread.member, "the consumer has not started"
        return self.thread.member

    def in_thread(self, work: Coroutine[Any, Any, T]) -> Awaitable[T]:
        return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.thread.thread_loop))

    async def perform_seek(self) -> None:
        """Each fetch seeks for itself."""

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        """Each fetch seeks for itself."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """The worker's watchdog does this."""

    async def on_task_error(self, exc: BaseException) -> None:
        """An agent has raised. Faust would start it again, and go on with the next event."""
        self.app.reader.fail(exc)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """One round. Unless there is a backlog, it takes new input all the way through the agents."""
        await asyncio.sleep(self._next_round - time.monotonic())
        self._next_round = time.monotonic() + _SHORTEST_ROUND
        reader, sources, generation = self.app.reader, self.app.sources, self.app.consumer_generation_id
        for step in range(len(sources)):
            wanted = {
                at: start for at, start in reader.wanted().items() if not step or at.topic not in sources[0]
            }
            fetches, behind = await self._fetch(wanted)
            for topics in sources:
                if not self.flow_active or generation != self.app.consumer_generation_id:
                    return
                if own := [one for one in fetches if one.address.topic in topics]:
                    tp, delivery = TP(*own[0].address), Delivery(reader, own)
                    yield tp, _carrier(tp, delivery, generation)
                    await delivery.finished()
            if behind:
                self._next_round = 0
            if behind or not fetches:
                return
            await reader.flush()

    async def _fetch(self, wanted: dict[Address, int]) -> tuple[list[Fetched], bool]:
        try:
            if wanted and self.flow_active:
                return await self.in_thread(self.member.fetcher.fetch(wanted))
        except OffsetOutOfRangeError as error:
            for address, offset in error.args[0].items():
                await self.app.reader.out_of_range(address, offset)
        return [], False


def _carrier(tp: TP, delivery: Any, generation: int) -> Message:
    """The offset is always 0, as Faust drops a message whose offset is lower than the one before."""
    return Message(*tp, 0, time.time(), 0, None, None, delivery, None, tp=tp, generation_id=generation)
