"""What the partitions of a worker share, and the messages that one turn of an agent gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from driftwarden.agents.background import Inline
from driftwarden.agents.cluster import Address, Cluster, Outgoing
from driftwarden.agents.metrics import Metrics
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.schemas.gateways.messages import REPLAY_HEADER, Message
from driftwarden.schemas.outputs import Alert, Diagnosis, Status
from driftwarden.schemas.records import Batch, Output, Record
from driftwarden.stages.relay import Outbox, partition_of


@dataclass(frozen=True)
class Site:
    cluster: Cluster
    topics: Topics
    topic_ids: Mapping[str, str]
    partitions: int  # of each internal topic
    metrics: Metrics
    encode: Callable[[Output], bytes]
    accept_loss: bool = False
    background: Inline = field(default_factory=Inline)

    @property
    def layout(self) -> str:
        return f"{self.partitions} partitions and id {self.topic_ids[self.topics.drift_log]}"

    def route(self, asset: str) -> int:
        return partition_of(asset, self.partitions)


class Arrival(NamedTuple):
    """The new records of one message. A stage gets them in one call, so its results keep their positions."""

    offset: int
    records: list[Record]
    since: int  # the Kafka time, in ms, of the oldest input behind them; 0 for none


class Turn:
    def __init__(self, site: Site, address: Address, epoch: str) -> None:
        self._site, self._address = site, address
        self._outbox, self._since = Outbox(str(address), epoch), 0
        self._outputs: list[Outgoing] = []

    def publish(self, record: Output, replay: bool = False) -> None:
        site, topics = self._site, self._site.topics
        own = {Alert: topics.alerts, Diagnosis: topics.diagnoses, Status: topics.status}
        topic, key = own.get(type(record), topics.rejects), record.asset.encode() if record.asset else None
        self._outputs.append(
            Outgoing(topic, site.encode(record), None, key, [REPLAY_HEADER] if replay else None)
        )
        site.metrics.count_output(record)

    def forward_batches(self, batches: Iterable[tuple[int, Batch]], sources: Sequence[Message]) -> None:
        self._since = (sources[0].timestamp or 0) if sources else 0
        for partition, batch in batches:
            self._outbox.add(partition, batch.records, batch.positions)

    def forward_results(self, results: list[Record], arrival: Arrival) -> None:
        self._since = self._since or arrival.since
        self._outbox.add_results(results, arrival.offset, self._address.partition, self._site.partitions)

    def messages(self, onward: str) -> list[Outgoing]:
        forwarded = [Outgoing(onward, value, to) for to, value in self._outbox.messages(self._since)]
        return forwarded + self._outputs
