"""The latest messages of a topic, as the workers would decode them."""

import time
from collections import defaultdict
from typing import Any

from driftwarden.connectors.kafka.reader import Placed, Start, TopicReader, headers_of
from driftwarden.connectors.kafka.registry import schema_lookup
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Record
from driftwarden.stages.ingest import Ingest

_PATIENCE = 20  # seconds
_MOST_MESSAGES = 100_000


class _Message(Placed):
    key: bytes | None
    value: bytes | None
    headers: Any
    timestamp: int | None


def topic_records(topic: str, count: int, settings: Settings) -> tuple[str, list[Record]]:
    """A heading, and the records and rejects that come of the last messages."""
    if not 1 <= count <= _MOST_MESSAGES:
        raise UserError(f"--last must be from 1 to {_MOST_MESSAGES:,}")
    ingest = Ingest(settings.ingest, settings.kafka.namespace, schema_lookup(settings.kafka))
    messages = _latest(topic, count, settings)
    heading = f"{topic}: the last {len(messages):,} messages" if messages else f"{topic} holds no messages"
    if topic not in ingest.topics:
        reason = f"the workers read only {', '.join(ingest.topics)}: add it to [[ingest.gateways]]"
        raw = [(message, (message.value or b"")[:400].decode(errors="replace")) for message in messages]
        return f"{heading}, undecoded, as {reason}", [
            Reject(f"key {message.key!r}", topic, message.partition, message.offset, excerpt=text)
            for message, text in raw
        ]
    by_partition, records = defaultdict(list), list[Record]()
    for message in sorted(messages, key=lambda message: (message.partition, message.offset)):
        by_partition[message.partition].append(message)
    for partition, own in by_partition.items():
        batches, rejects = ingest.process(topic, partition, own, lambda _: 0)
        records += [*(record for _, batch in batches for record in batch.records), *rejects]
    return heading, records


def _latest(topic: str, count: int, settings: Settings) -> list[_Message]:
    def raw(message: Any) -> _Message:
        parts = message.key(), message.value(), headers_of(message), message.timestamp()[1]
        return _Message(topic, message.partition(), message.offset(), *parts)

    messages, deadline = list[_Message](), time.monotonic() + _PATIENCE
    with TopicReader(settings.kafka, {topic: Start(last=count)}, raw) as reader:
        if reader.missing:
            raise UserError(f"cannot read the topic {topic}: it does not exist")
        for batch in reader.backlog():
            messages += batch
            if time.monotonic() > deadline:
                break
        if not (reader.caught_up or messages):
            raise UserError(f"the topic {topic} gave no message within {_PATIENCE} seconds")
    return sorted(messages, key=lambda message: message.timestamp or 0)[-count:]
