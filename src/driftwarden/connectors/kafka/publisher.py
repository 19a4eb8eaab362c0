"""Publishes samples, waveforms, labels and commands to a namespace's input topics."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Self

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec.structs import replace

from driftwarden.connectors.kafka.clients import producer_config
from driftwarden.connectors.kafka.pacing import paced
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.subscriber import present_status
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.errors import UserError
from driftwarden.schemas.gateways.messages import REPLAY_HEADER
from driftwarden.schemas.inputs import encode_input, row_to_json
from driftwarden.schemas.records import Command, Input, Label, Samples, Waveform
from driftwarden.schemas.times import SECOND, iso, to_micros
from driftwarden.stages.assembly.updates import take
from driftwarden.stages.wording import some_of

_BLOCK_BYTES = 256 * 1024
_WAVEFORM_SAMPLES = 224 * 1024  # just within Kafka's usual limit on a message
_QUEUE_KIB = 32 * 1024

log = logging.getLogger(__name__)


class Publisher:
    """Keeps each asset's order. A message that the cluster did not store raises `UserError`, by the next
    `flush` at the latest. Leaving a `with` block flushes."""

    def __init__(self, kafka: KafkaSettings, timeout: float = 120) -> None:
        self._kafka, self._topics = kafka, Topics(kafka.namespace)
        self._ready: set[str] = set()
        self._replayed_until: dict[str, int] | None = None  # by asset, once the status has been read
        self._failure: str | None = None
        options = {
            "delivery.timeout.ms": round(1000 * timeout),
            "delivery.report.only.error": True,
            "on_delivery": self._note_failure,
            "queue.buffering.max.kbytes": _QUEUE_KIB,
        }
        self._producer = Producer(producer_config(kafka) | options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure is None:
            self.flush()
        else:
            self._producer.flush(2)
            self._producer.purge()

    def publish(self, record: Input) -> None:
        if isinstance(record, Label | Command):
            topic = self._topics.labels if isinstance(record, Label) else self._topics.commands
            self._send(topic, record, False)
        else:
            self._send(self._topics.sensors, record, record.replay)

    def publish_replayed(self, record: Input) -> None:
        """Marks the record as a replay. A label goes with its asset's samples, to keep its place."""
        self._send(
            self._topics.commands if isinstance(record, Command) else self._topics.sensors, record, True
        )

    def wait(self, seconds: float) -> None:
        """Pauses, but not past a failure."""
        self._producer.poll(seconds)
        if self._failure:
            raise UserError(self._failure)

    def flush(self) -> None:
        """Returns when the cluster has stored all that was published."""
        while self._producer.flush(0.5):
            self.wait(0)
        self.wait(0)

    def _send(self, topic: str, record: Input, replay: bool) -> None:
        if topic not in self._ready:
            ensure_topics(self._kafka, [topic])
            self._ready.add(topic)
        if replay:
            self._check_replay(record)
        key, headers = record.asset.encode(), [REPLAY_HEADER] if replay else []
        for value in _messages(record):
            self.wait(0)
            while not self._queued(topic, key, value, headers):
                self.wait(0.02)

    def _check_replay(self, record: Input) -> None:
        if self._replayed_until is None:
            self._replayed_until = _earlier_replays(self._kafka)
        if isinstance(record, Samples | Waveform) and (until := self._replayed_until.pop(record.asset, None)):
            first = record.start if isinstance(record, Waveform) else record.times.min(initial=until + 1)
            if first <= until:
                self._replayed_until.clear()
                log.warning(
                    "%r was replayed here before, so the workers drop its rows up to %s as late. "
                    "To play it from the start, use another --namespace.",
                    record.asset,
                    iso(until),
                )

    def _queued(self, topic: str, key: bytes, value: bytes, headers: list) -> bool:
        try:
            self._producer.produce(topic, value, key, headers=headers)
        except BufferError:
            return False
        except KafkaException as error:
            raise UserError(f"cannot publish to {topic}: {error.args[0].str()}") from error
        return True

    def _note_failure(self, error: KafkaError | None, message: Message) -> None:
        if error and not self._failure:
            self._failure = (
                f"Kafka at {self._kafka.brokers} did not store a message for {message.topic()}: {error.str()}"
            )


def publish_paced(
    records: Iterable[Input],
    kafka: KafkaSettings,
    speed: float | None,
    on_sent: Callable[[Input], None] | None = None,
) -> None:
    """Publishes a replay at `speed` times the recorded speed, or with None as fast as Kafka takes it."""
    with Publisher(kafka) as publisher:
        for record in records if speed is None else paced(records, speed, publisher.wait):
            publisher.publish_replayed(record)
            if on_sent:
                on_sent(record)


def _earlier_replays(kafka: KafkaSettings) -> dict[str, int]:
    """The time that each asset has reached. Refuses a namespace that has live assets."""
    known = present_status(kafka)
    if live := sorted(repr(asset) for asset, status in known.items() if not status.replay):
        raise UserError(
            f"the namespace {kafka.namespace} has live assets ({some_of(live)}), and its subscribers could "
            "take recorded or simulated data for the plant: use another --namespace"
        )
    return {asset: to_micros(status.time) for asset, status in known.items()}


def _messages(record: Input) -> Iterator[bytes]:
    if isinstance(record, Samples):
        if len(record.times) == 1 and record.columns is None and not np.isinf(record.values).any():
            yield row_to_json(record, 0, iso(record.times[0]))  # a lone row is read far more quickly as JSON
        else:
            yield from map(encode_input, _blocks(record))
    elif isinstance(record, Waveform):
        for first in range(0, len(record.samples), _WAVEFORM_SAMPLES):
            start = record.start + round(first / record.rate * SECOND)
            yield encode_input(
                replace(record, start=start, samples=record.samples[first : first + _WAVEFORM_SAMPLES])
            )
    else:
        yield encode_input(record)


def _blocks(samples: Samples) -> Iterator[Samples]:
    longest_label = max((len(label.encode()) for label in set(samples.labels or ())), default=0)
    rows = max(_BLOCK_BYTES // (8 * samples.values.shape[1] + 14 + longest_label), 1)
    for start in range(0, len(samples.times), rows):
        block = take(samples, slice(start, start + rows))
        if block.columns is not None and len(block.columns) < len(block.tags):
            used, block.columns = np.unique(block.columns, return_inverse=True)
            block.tags = tuple(samples.tags[column] for column in used.tolist())
        yield block
