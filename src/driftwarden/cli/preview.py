"""For `inspect`: the latest messages of a topic as the workers would decode them, and records as lines."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from driftwarden.cli.lines import describe
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Command, Label, Record, Samples, Waveform
from driftwarden.schemas.times import iso

_PATIENCE = 20  # seconds
_MOST_MESSAGES = 100_000
_SHOWN_VALUES = 8
_SHOWN_ROWS = 1000


class _Message(Struct):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Any
    timestamp: int | None
    partition: int


def topic_records(topic: str, count: int, settings: Settings) -> tuple[str, list[Record]]:
    """A heading, and the records and rejects that come of the last messages."""
    from driftwarden.connectors.kafka.registry import schema_lookup
    from driftwarden.stages.ingest import Ingest, RegistryUnavailable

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
        try:
            batches, rejects = ingest.process(topic, partition, own, lambda _: 0)
        except RegistryUnavailable as error:
            raise UserError(str(error)) from error
        records += [*(record for _, batch in batches for record in batch.records), *rejects]
    return heading, records


def _latest(topic: str, count: int, settings: Settings) -> list[_Message]:
    from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

    from driftwarden.connectors.kafka.clients import check_reachable, client_config

    check_reachable(settings.kafka)
    # The client demands a group's name. With assigned partitions and no commits, it never joins one.
    options = {"group.id": f"{settings.kafka.namespace}.readers", "enable.auto.commit": False}
    options |= {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 100}
    consumer, messages = Consumer(client_config(settings.kafka) | options), []
    try:
        found = consumer.list_topics(topic, _PATIENCE).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        ends, starts = {}, []
        for number in found.partitions:
            oldest, end = consumer.get_watermark_offsets(TopicPartition(topic, number), _PATIENCE)
            if end > oldest:
                ends[number] = end
                starts.append(TopicPartition(topic, number, max(oldest, end - count)))
        consumer.assign(starts)
        deadline = time.monotonic() + _PATIENCE
        while ends and time.monotonic() < deadline:
            message: Any = consumer.poll(0.2)
            if message is None:
                continue
            error, number = message.error(), message.partition()
            if not error and number in ends:
                parts = message.offset(), message.key(), message.value(), message.headers()
                messages.append(_Message(*parts, message.timestamp()[1], number))
            elif error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise KafkaException(error)
            if (
                error.code() == KafkaError._PARTITION_EOF
                if error
                else message.offset() + 1 >= ends.get(number, 0)
            ):
                ends.pop(number, None)
    except KafkaException as failure:
        raise UserError(f"cannot read the topic {topic}: {failure.args[0].str()}") from failure
    finally:
        consumer.close()
    if ends and not messages:
        raise UserError(f"the topic {topic} gave no message within {_PATIENCE} seconds")
    return sorted(messages, key=lambda message: message.timestamp or 0)[-count:]


def record_lines(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if isinstance(record, Reject):
            yield f"  {describe(record)}"
        elif isinstance(record, Samples):
            yield from _rows(record)
        elif isinstance(record, Waveform):
            size = f"{len(record.samples):,} samples at {record.rate:g} Hz"
            yield f"  {iso(record.start)}  {record.asset}  {record.channel}: {size}"
        elif isinstance(record, Command):
            yield f"  {iso(record.time)}  {record.asset}  {record.action}"
        elif isinstance(record, Label):
            ends = (("from", record.start), ("to", record.end), ("reported", record.reported))
            when = " ".join(f"{word} {iso(time)}" for word, time in ends if time is not None)
            what = f"{record.asset or 'any asset'}  {record.label or 'withdrawn'}"
            yield f"  {record.id}  {what}  {when}".rstrip()


def _rows(samples: Samples) -> Iterator[str]:
    for row in range(min(len(samples.times), _SHOWN_ROWS)):
        tags = samples.tags if samples.columns is None else [samples.tags[samples.columns[row]]]
        sent = [
            (tag, value) for tag, value in zip(tags, samples.values[row], strict=True) if not np.isnan(value)
        ]
        cells = [
            f"{tag}={'bad' if np.isinf(value) else f'{value:.6g}'}" for tag, value in sent[:_SHOWN_VALUES]
        ]
        cells += [f"and {len(sent) - len(cells)} more"] if len(sent) > len(cells) else []
        cells += [f"[{samples.labels[row]}]"] if samples.labels and samples.labels[row] else []
        yield f"  {iso(samples.times[row])}  {samples.asset}  {' '.join(cells)}"
    if len(samples.times) > _SHOWN_ROWS:
        yield f"  ... and {len(samples.times) - _SHOWN_ROWS:,} more rows of {samples.asset}"
