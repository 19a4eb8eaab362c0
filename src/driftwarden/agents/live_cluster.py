"""The real cluster: Faust for messages, tables and offsets, and confluent-kafka for administration."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Collection, Mapping
from concurrent.futures import Future
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaException, TopicCollection, TopicPartition

from driftwarden.agents.cluster import Address, Bookmark, Outgoing
from driftwarden.agents.driver import App
from driftwarden.agents.partitions import refused
from driftwarden.connectors.kafka.clients import connect
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.errors import UserError

log = logging.getLogger(__name__)


class LiveCluster:
    def __init__(self, kafka: KafkaSettings, app: App) -> None:
        self._app, self._consumer = app, app.consumer
        self._copies = Address(Topics(kafka.namespace).bookmarks, 0)
        self._admin = connect(kafka)
        self._may_purge = True
        self._bounds: dict[Address, tuple[int, int]] = {}
        self.generation = -1  # of the group, when it gave this worker its partitions

    async def send(self, message: Outgoing) -> Awaitable[object]:
        topic, value, partition, key, headers = message
        try:
            return await self._app.producer.send(topic, key, value, partition, None, headers)
        except Exception as error:
            raise refused(topic, error.__cause__ or error) from error

    def store(self, table: Address, key: str, value: bytes | None) -> Awaitable[object]:
        return self._app.tables[table.topic].send_changelog(table.partition, key.encode(), value)

    async def read_table(self, table: Address) -> Mapping[str, bytes]:
        """Each key's last value in a compacted partition, up to where it ended in the last survey."""
        entries: dict[str, bytes] = {}
        offset, end = await self.bounds(table)
        while offset < end:
            fetches, _ = await self._consumer.in_thread(self._consumer.member.fetcher.fetch({table: offset}))
            if not fetches:
                await asyncio.sleep(0.05)
            for fetched in fetches:
                offset = fetched.end
                for message in fetched.messages:
                    key = (message.key or b"").decode(errors="replace")
                    if message.value is None:
                        entries.pop(key, None)
                    else:
                        entries[key] = message.value
        return entries

    async def commit(self, bookmarks: Mapping[Address, Bookmark]) -> None:
        await self._consumer.in_thread(self._consumer.member.commit_in(self.generation, bookmarks))

    def in_generation(self) -> bool:
        """False if a commit is sure to be refused."""
        return self.generation == self._consumer.member.generation

    async def check_group(self) -> None:
        if member := self._consumer.thread.member:
            await self._consumer.in_thread(member.check())

    async def leave_group(self) -> None:
        await self._consumer.in_thread(self._consumer.member.leave())

    async def survey(self, addresses: Collection[Address]) -> None:
        """Asks once for the bounds of many partitions."""
        firsts, ends = await self.offsets(addresses, first=True), await self.offsets(addresses)
        self._bounds |= {address: (firsts[address], ends[address]) for address in addresses}

    async def bounds(self, address: Address) -> tuple[int, int]:
        return self._bounds[address]

    async def offsets(self, addresses: Collection[Address], first: bool = False) -> dict[Address, int]:
        return await self._consumer.in_thread(self._consumer.member.offsets(addresses, first))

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
        found = await self._consumer.in_thread(self._consumer.member.bookmarks(addresses))
        if not all(map(found.get, addresses)):
            await self.survey([self._copies])
            copies = await self.read_table(self._copies)
            for address in addresses:
                found[address] = found.get(address) or Bookmark.decode(copies.get(str(address), b""))
        return found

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
