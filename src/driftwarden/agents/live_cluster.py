"""The real cluster: Faust for messages, tables and offsets, and confluent-kafka for administration."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import closing
from typing import Any, TypeVar

import confluent_kafka
from aiokafka.errors import InvalidSessionTimeoutError, KafkaError, KafkaTimeoutError
from confluent_kafka import KafkaException, TopicCollection, TopicPartition

from driftwarden.agents.cluster import Address, Bookmark, Outgoing
from driftwarden.agents.driver import App, Table
from driftwarden.agents.partitions import refused
from driftwarden.connectors.kafka.clients import client_config, connect
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.errors import UserError

T = TypeVar("T")
log = logging.getLogger(__name__)


class LiveCluster:
    def __init__(self, kafka: KafkaSettings, app: App) -> None:
        self._kafka, self._app = kafka, app
        self._admin = connect(kafka)
        self._may_purge = True
        self._bounds: dict[Address, tuple[int, int]] = {}
        self.generation = -1  # of the group, when it gave this worker its partitions

    def table(self, topic: str) -> Table:
        return self._app.tables[topic]

    async def send(self, message: Outgoing) -> Awaitable[object]:
        topic, value, partition, key, headers = message
        try:
            return await self._app.producer.client.send(topic, value, key, partition, None, headers)
        except KafkaError as error:
            raise refused(topic, error) from error

    def store(self, table: Address, key: str, value: bytes | None) -> Awaitable[object]:
        return self.table(table.topic).send_changelog(table.partition, key.encode(), value)

    async def read_table(self, table: Address) -> Mapping[str, bytes]:
        return await self.table(table.topic).read(table, *await self.bounds(table))

    async def commit(self, bookmarks: Mapping[Address, Bookmark]) -> None:
        await self._app.consumer.commit_bookmarks(bookmarks, self.generation)

    def in_generation(self) -> bool:
        """False if a commit is sure to be refused."""
        return self.generation == self._app.consumer.generation

    async def survey(self, addresses: Collection[Address]) -> None:
        """Asks once for the bounds of many partitions."""
        firsts, ends = await self.offsets(addresses, first=True), await self.offsets(addresses)
        self._bounds |= {address: (firsts[address], ends[address]) for address in addresses}

    async def bounds(self, address: Address) -> tuple[int, int]:
        return self._bounds[address]

    async def offsets(self, addresses: Collection[Address], first: bool = False) -> dict[Address, int]:
        return await _patiently(lambda: self._app.consumer.offsets(addresses, first))

    def purge(self, address: Address, offset: int) -> None:
        def report(outcome: Future[Any]) -> None:
            error = outcome.exception()
            if self._may_purge and "AUTHORIZATION" in str(error):
                self._may_purge = False
                log.warning(
                    "no right to delete from %s: it keeps messages for its whole retention", address.topic
                )

        if self._may_purge:
            for outcome in self._admin.delete_records([TopicPartition(*address, offset)]).values():
                outcome.add_done_callback(report)

    async def bookmarks(self, addresses: Collection[Address]) -> dict[Address, Bookmark | None]:
        """The group's own, or where it has none their copies."""
        found = await self._app.consumer.bookmarks(addresses)
        if not all(map(found.get, addresses)):
            topic = Address(Topics(self._kafka.namespace).bookmarks, 0)
            copies = await asyncio.to_thread(self._read_copies, topic)
            for address in addresses:
                found[address] = found.get(address) or Bookmark.decode(copies.get(str(address).encode(), b""))
        return found

    def _read_copies(self, address: Address) -> dict[bytes | None, bytes]:
        options = {"group.id": self._app.conf.id, "enable.auto.commit": False, "enable.partition.eof": True}
        copies: dict[bytes | None, bytes] = {}
        config = client_config(self._kafka) | options | {"fetch.wait.max.ms": 10}
        with closing(confluent_kafka.Consumer(config)) as consumer:
            consumer.assign([TopicPartition(*address, confluent_kafka.OFFSET_BEGINNING)])
            while True:
                message = consumer.poll(1)
                if message is None:
                    continue
                if not (error := message.error()):
                    copies[message.key()] = message.value() or b""
                elif error.code() == confluent_kafka.KafkaError._PARTITION_EOF:
                    return copies
                else:
                    raise UserError(f"cannot read {address.topic}: {error.str()}")

    def describe_all(self, topics: Collection[str]) -> dict[str, tuple[str, int]]:
        """Waits for topics so new that not every broker knows them."""
        for _ in range(20):
            described = {topic: found for topic, found in self.describe(topics).items() if found}
            if len(described) == len(topics):
                return described
            time.sleep(0.5)
        raise UserError(
            f"Kafka does not describe the topic {', '.join(sorted(set(topics) - set(described)))}"
        )

    def describe(self, topics: Collection[str]) -> dict[str, tuple[str, int] | None]:
        """Each topic's id and number of partitions; None if it is gone. It blocks."""
        self._admin.poll(0)
        described: dict[str, tuple[str, int] | None] = {}
        for name, outcome in self._admin.describe_topics(
            TopicCollection(list(topics)), request_timeout=30
        ).items():
            try:
                described[name] = str(outcome.result().topic_id), len(outcome.result().partitions)
            except KafkaException as failure:
                if failure.args[0].code() == confluent_kafka.KafkaError.UNKNOWN_TOPIC_OR_PART:
                    described[name] = None
        return described


def explained(error: BaseException) -> BaseException:
    """What Kafka refuses is the operator's to fix, and needs no traceback."""
    if isinstance(error, InvalidSessionTimeoutError):
        return UserError(
            "the cluster does not allow this worker.session_timeout: see its group.min.session.timeout.ms"
        )
    if isinstance(error, KafkaError):
        advice = "`driftwarden topics` prints the topics and access rights that a worker needs"
        return UserError(f"Kafka answered {error}: {advice}")
    return error


async def _patiently(ask: Callable[[], Awaitable[T]]) -> T:
    """Asks again until the cluster answers. The watchdog ends a wait that is too long."""
    while True:
        try:
            return await ask()
        except KafkaError as error:
            if not (error.retriable or isinstance(error, KafkaTimeoutError)):
                raise
        await asyncio.sleep(0.5)
