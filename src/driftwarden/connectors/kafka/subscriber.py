"""Reads the output topics: decodes their records, and drops repeats by id."""

import logging
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from driftwarden.connectors.kafka.reader import Placed, Start, TopicReader, headers_of
from driftwarden.connectors.kafka.registry import schema_lookup
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.errors import UserError
from driftwarden.schemas.avro import RegistryUnavailable
from driftwarden.schemas.encoding import decode_output
from driftwarden.schemas.gateways.messages import REPLAY_HEADER
from driftwarden.schemas.outputs import Alert, Diagnosis, Status
from driftwarden.schemas.records import Output

MOST_IDS = 200_000

log = logging.getLogger(__name__)


class Received(Placed):
    record: Output
    replay: bool
    published: int  # milliseconds since 1970


class Subscriber(TopicReader[Received]):
    def __init__(self, kafka: KafkaSettings, starts: Mapping[type, Start], group: str = "readers") -> None:
        """`starts` has the kinds of record to read."""
        topics = Topics(kafka.namespace).of_output
        self._kinds: dict[str, Any] = {topics[kind]: kind for kind in starts}
        self._schema_lookup = schema_lookup(kafka)
        self._seen: OrderedDict[tuple[str, bool], None] = OrderedDict()
        self.deleted: set[bytes] = set()  # keys whose latest message is a tombstone
        super().__init__(kafka, {topics[kind]: start for kind, start in starts.items()}, self._receive, group)

    def _receive(self, message: Any) -> Received | None:
        topic, partition, offset = message.topic(), message.partition(), message.offset()
        if message.value() is None:
            self.deleted.add(message.key())
            return None
        try:
            record = decode_output(self._kinds[topic], message.value(), self._schema_lookup)
        except RegistryUnavailable:
            raise
        except UserError as error:
            log.warning("skipped offset %d of %s, partition %d: %a", offset, topic, partition, str(error))
            return None
        replay = REPLAY_HEADER in headers_of(message) or (isinstance(record, Status) and record.replay)
        if isinstance(record, Alert | Diagnosis) and self._is_repeat((record.id, replay)):
            return None
        self.deleted.discard(message.key())
        return Received(topic, partition, offset, record, replay, message.timestamp()[1])

    def _is_repeat(self, key: tuple[str, bool]) -> bool:
        if key in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > MOST_IDS:
            self._seen.popitem(last=False)
        return False


def present_status(kafka: KafkaSettings) -> dict[str, Status]:
    """Each asset's latest status, or nothing if there is no status topic."""
    with Subscriber(kafka, {Status: Start()}) as subscriber:
        found = (received.record for batch in subscriber.backlog() for received in batch)
        latest = {status.asset: status for status in found if isinstance(status, Status)}
        return {asset: status for asset, status in latest.items() if asset.encode() not in subscriber.deleted}
