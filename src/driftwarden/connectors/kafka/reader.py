"""Reads topics from chosen places, waits out a lost connection, and can resume where it stopped.

It reads every partition itself and joins no group, so it needs no rebalance and disturbs no worker.
"""

import logging
import operator
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Generic, NamedTuple, Self, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from msgspec import Struct

from driftwarden.connectors.kafka.clients import check_reachable, client_config
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.errors import UserError
from driftwarden.schemas.avro import RegistryUnavailable

LOOK_BACK = 5_000
"""On resuming, so many delivered messages of each partition are decoded again, to know their repeats."""

_BATCH = 1000
_PATIENCE = 30
_PROBE_SECONDS = 3
_RECOMMIT_SECONDS = 60  # Kafka forgets positions that are not renewed, and a commit may have failed
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)

T = TypeVar("T", bound="Placed")
log = logging.getLogger(__name__)


class Start(NamedTuple):
    """Where to begin in each partition of a topic. The default is its oldest message."""

    last: int | None = None  # so many messages before the end
    age: int | None = None  # with what was published this many microseconds ago
    resume: bool = False  # after what the group has committed, if anything


class Placed(Struct):
    """Where a message stands. What a reader gives extends this."""

    topic: str
    partition: int
    offset: int


class TopicReader(Generic[T]):
    def __init__(
        self,
        kafka: KafkaSettings,
        starts: Mapping[str, Start],
        decode: Callable[[Any], T | None],
        group: str = "readers",
    ) -> None:
        """`decode` takes a message, and gives None to skip it. `group` follows the namespace in its id."""
        check_reachable(kafka)
        self._brokers, self._starts, self._decode = kafka.brokers, starts, decode
        options = {
            "group.id": f"{kafka.namespace}.{group}",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 100,
            "log_level": 2,  # else each failed connection is logged, many times a second
            "queued.max.messages.kbytes": 16384,
            "reconnect.backoff.max.ms": 2000,
            "session.timeout.ms": 10_000,  # bounds the wait for a last commit
        }
        self._consumer = Consumer(client_config(kafka) | options)
        self._fetched: deque[Any] = deque()
        self._assigned: set[tuple[str, int]] = set()
        self._behind: set[tuple[str, int]] = set()
        self._delivered: dict[tuple[str, int], int] = {}  # the next offsets, of the topics that resume
        self._probed = self._committed = time.monotonic()
        self.connected = True
        self.missing: set[str] = set()  # topics that do not exist yet
        try:
            self._discover_patiently()
        except UserError:
            self._consumer.close()
            raise
        self._starts = {topic: Start(resume=start.resume) for topic, start in self._starts.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    @property
    def caught_up(self) -> bool:
        """Whether all that the topics held at the start has been returned."""
        return not self._behind

    @property
    def absence(self) -> str | None:
        """What to tell the user while topics are missing."""
        names = " or ".join(sorted(self.missing))
        return f"there is no topic {names} yet: check --namespace, or start a worker" if names else None

    def poll(self, timeout: float) -> list[T]:
        """Waits for the first message only. A lost connection raises nothing: see `connected`."""
        if time.monotonic() - self._probed > _PROBE_SECONDS:
            self._probe()
        if not self._fetched and (first := self._consumer.poll(timeout)) is not None:
            self._fetched += [first, *self._consumer.consume(_BATCH, 0)]
        received = []
        try:
            while self._fetched:
                message = self._fetched[0]
                if error := message.error():
                    self._notice(error, message)
                elif (found := self._decode(message)) is not None and not self._was_delivered(message):
                    received.append(found)
                self._fetched.popleft()
        except RegistryUnavailable as problem:
            log.warning("%s; trying again", problem)
            time.sleep(_PROBE_SECONDS)
        return received

    def backlog(self) -> Iterator[list[T]]:
        """Polls until it has caught up."""
        while not self.caught_up:
            yield self.poll(0.2)
            if not self.connected:
                raise UserError(f"Kafka at {self._brokers} stopped answering")

    def commit(self, delivered: Iterable[Placed] = ()) -> None:
        """Notes that these, and all before them, need not be returned after a restart."""
        for message in delivered:
            self._delivered[message.topic, message.partition] = message.offset + 1
        self._committed = time.monotonic()
        if positions := [TopicPartition(*place, offset) for place, offset in self._delivered.items()]:
            with suppress(KafkaException):
                self._consumer.commit(offsets=positions, asynchronous=True)

    def _was_delivered(self, message: Any) -> bool:
        return message.offset() < self._delivered.get((message.topic(), message.partition()), 0)

    def _notice(self, error: KafkaError, message: Any) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            place = message.topic(), message.partition()
            self._behind.discard(place)
            if self._delivered.get(place, 0) > message.offset():  # the topic was deleted and made anew
                self._delivered[place] = 0
                self._consumer.seek(TopicPartition(*place, 0))
        elif error.fatal() or error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise UserError(f"cannot read {', '.join(self._starts)}: {error.str()}")
        elif self._delivered or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            log.warning("Kafka: %s", error.str())

    def _probe(self) -> None:
        was_connected = self.connected
        try:
            self._discover(_PROBE_SECONDS if was_connected else 0.5)
            self.connected = True
        except KafkaException:
            self.connected = False
        if self.connected != was_connected:
            log.warning("Kafka is back" if self.connected else "Kafka does not answer; trying again")
        self._probed = time.monotonic()
        if self.connected and self._probed - self._committed > _RECOMMIT_SECONDS:
            self.commit()

    def _discover_patiently(self) -> None:
        """A partition has no leader for a moment after it is made, and during an election."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                return self._discover(_PATIENCE)
            except KafkaException as failure:
                error = failure.args[0]
                if error.code() in _FORBIDDEN or time.monotonic() > deadline:
                    raise UserError(f"cannot read {', '.join(self._starts)}: {error.str()}") from failure
                time.sleep(0.2)

    def _discover(self, timeout: float) -> None:
        """Begins to read the partitions that have appeared since the last call."""
        for topic, start in self._starts.items():
            found = self._consumer.list_topics(topic, timeout).topics[topic]
            if found.error and found.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise UserError(f"this client may not read the topic {topic}")
            if found.partitions:
                self.missing.discard(topic)
            else:
                self.missing.add(topic)
            if new := [number for number in found.partitions if (topic, number) not in self._assigned]:
                self._assign(topic, new, start)

    def _assign(self, topic: str, numbers: list[int], start: Start) -> None:
        def each(offset: int) -> list[TopicPartition]:
            return [TopicPartition(topic, number, offset) for number in numbers]

        def offsets_at(milliseconds: int) -> dict[int, int]:
            return _offsets(self._consumer.offsets_for_times(each(milliseconds), _PATIENCE))

        oldest, end = offsets_at(-2), offsets_at(-1)  # Kafka's names for the two ends
        first = oldest
        if start.last is not None:
            first = {number: max(oldest[number], end[number] - start.last) for number in numbers}
        elif start.age is not None:
            aged = offsets_at(max(int(time.time() * 1000) - start.age // 1000, 0))
            first = {number: aged[number] if aged[number] >= 0 else end[number] for number in numbers}
        if start.resume:
            for number, committed in _offsets(self._consumer.committed(each(0), _PATIENCE)).items():
                resumed = committed if 0 <= committed <= end[number] else first[number]
                self._delivered[topic, number] = resumed
                first = first | {number: max(oldest[number], resumed - LOOK_BACK)}
            self.commit()
        self._consumer.incremental_assign(
            [TopicPartition(topic, number, first[number]) for number in numbers]
        )
        self._assigned |= {(topic, number) for number in numbers}
        self._behind |= {(topic, number) for number in numbers if first[number] < end[number]}


def headers_of(message: Any) -> list[tuple[str, bytes | None]]:
    """None at all if a key is not UTF-8, as confluent-kafka then gives up on the others too."""
    try:
        return operator.call(message.headers) or []  # a direct call can leave the error to a later one
    except (SystemError, UnicodeDecodeError):
        message.set_headers([])  # or the next call would give a half-made list
        return []


def _offsets(answers: list[TopicPartition]) -> dict[int, int]:
    if error := next((answer.error for answer in answers if answer.error), None):
        raise KafkaException(error)
    return {answer.partition: answer.offset for answer in answers}
