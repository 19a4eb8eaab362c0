"""Kafka in memory, where the test decides when each message arrives, and whether it does."""

import asyncio
from collections import defaultdict, deque
from typing import NamedTuple

from driftwarden.agents import app
from driftwarden.agents.checkpoints import StagePartition
from driftwarden.agents.cluster import Address, Fenced, Fetched
from driftwarden.agents.metrics import Metrics
from driftwarden.agents.partitions import InputPartition
from driftwarden.agents.turns import Site
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.schemas.encoding import encode_output
from driftwarden.stages.diagnosis.stage import DiagnosisStage
from driftwarden.stages.drift.stage import DriftStage
from driftwarden.stages.ingest import Ingest

TOPICS = Topics("plant")


class Message(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()
    timestamp: int = 1


class Kafka:
    def __init__(self, inputs=1, partitions=1):
        self.partitions = partitions
        self.addresses = [Address(TOPICS.sensors, number) for number in range(inputs)]
        self.addresses += [Address(topic, number) for topic in TOPICS.logs for number in range(partitions)]
        self.logs, self.first, self.tables = defaultdict(list), defaultdict(int), defaultdict(dict)
        self.topic_ids = dict.fromkeys(TOPICS.all, "first")
        self.committed, self.generation = {}, 0

    def append(self, address, key, value):
        self.logs[address].append(Message(len(self.logs[address]), key, value))

    def fetch(self, partition, most):
        address, start = partition.address, partition.offset
        messages = self.logs[address][start : start + most] if start >= self.first[address] else []
        return Fetched(address, start, start + len(messages), messages)

    def lines(self, *topics):
        return [message.value for topic in topics for message in self.logs[Address(topic, 0)]]


class Link:
    """One worker's connection. With `held`, writes wait in one queue for each partition."""

    def __init__(self, kafka, held=False):
        kafka.generation += 1
        self.kafka, self.generation, self.held = kafka, kafka.generation, held
        self.queues = defaultdict(deque)

    def _queue(self, address, effect):
        receipt = asyncio.Future()
        self.queues[address].append((effect, receipt))
        if not self.held:
            self.deliver(address)
        return receipt

    def deliver(self, address, refuse=False):
        effect, receipt = self.queues[address].popleft()
        try:
            if refuse:
                raise ConnectionError("refused")
            effect()
            receipt.done() or receipt.set_result(None)
        except (ConnectionError, Fenced) as error:
            receipt.done() or receipt.set_exception(error) or receipt.exception()

    async def send(self, message):
        address = Address(message.topic, message.partition or 0)
        return self._queue(address, lambda: self.kafka.append(address, message.key, message.value))

    def store(self, table, key, value):
        entries = self.kafka.tables[table]
        return self._queue(
            table, lambda: entries.pop(key, None) if value is None else entries.update({key: value})
        )

    async def read_table(self, table):
        return dict(self.kafka.tables[table])

    async def commit(self, bookmarks):
        def effect():
            if self.generation != self.kafka.generation:
                raise Fenced
            self.kafka.committed |= bookmarks

        await self._queue("group", effect)

    async def bounds(self, address):
        return self.kafka.first[address], len(self.kafka.logs[address])

    def purge(self, address, offset):
        self.kafka.first[address] = max(self.kafka.first[address], offset)


async def load_partitions(link, settings, model=None, accept_loss=False):
    kafka, stage_arguments = link.kafka, (settings.for_asset, lambda _: model)
    site = Site(link, TOPICS, dict(kafka.topic_ids), kafka.partitions, Metrics(), encode_output, accept_loss)
    ingest, partitions = Ingest(settings.ingest, "plant", keep_series=True), []
    for address in kafka.addresses:
        if address.topic == TOPICS.drift_log:
            partition = StagePartition(site, address, TOPICS.drift_state, DriftStage(*stage_arguments))
        elif address.topic == TOPICS.diagnosis_log:
            stage = DiagnosisStage(*stage_arguments, live=True)
            partition = StagePartition(site, address, TOPICS.diagnosis_state, stage)
        else:
            partition = InputPartition(site, address, ingest)
        await partition.load(kafka.committed.get(address))
        partitions.append(partition)
    return partitions


async def take(partition, fetched):
    """Runs the partition's agent on a stream of one event."""

    async def stream():
        if partition.can_take(fetched):
            yield [(partition, fetched)]

    agents = {TOPICS.drift_log: app.cdmp, TOPICS.diagnosis_log: app.cp_kernn}
    await agents.get(partition.address.topic, app.ingest)(stream())
