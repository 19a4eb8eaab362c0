"""Faust's app, producer and table, set up so that Faust stores, declares and commits nothing by itself."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import faust
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, Message, TopicT

from driftwarden.agents.driver.consumer import FAUST_LOG, Consumer, Reader
from driftwarden.agents.driver.fetching import RETRY_SECONDS
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.pipeline.worker_settings import WorkerSettings
from driftwarden.schemas.times import SECOND
from driftwarden.stages.relay import partition_of


class Producer(stock.Producer):
    logger = FAUST_LOG

    def _settings_extra(self) -> dict[str, Any]:
        return {"acks": "all", "enable_idempotence": True, "retry_backoff_ms": int(RETRY_SECONDS * 1000)}


class Transport(stock.Transport):
    Consumer = Consumer
    Producer = Producer


class Deliveries(faust.Schema):
    def loads_value(self, app: Any, message: Message, **_: Any) -> Any:
        """The stages decode, so that a bad message becomes a reject and is not skipped."""
        return message.value


class Table(faust.Table):
    """`table[asset]` is the asset's present state. Only its stage changes it, and checkpoints save it."""

    logger = FAUST_LOG

    def show(self, states: Mapping[str, Any]) -> None:
        self.data.data = states  # type: ignore[assignment]

    def on_key_set(self, key: str, value: object) -> NoReturn:
        self.on_key_del(key)

    def on_key_del(self, key: str) -> NoReturn:
        raise TypeError(f"the table {self.name} is read-only")

    def persisted_offset(self, tp: TP) -> int:
        """Leaves Faust nothing to recover: only a bookmark says which entries of the changelog count."""
        return sys.maxsize


class App(faust.App):
    """Make it inside the event loop."""

    logger = FAUST_LOG
    consumer: Consumer
    tables: Any

    def __init__(self, kafka: KafkaSettings, settings: WorkerSettings, reader: Reader) -> None:
        super().__init__(
            Topics(kafka.namespace).group,
            env={},  # or BROKER_URL and some eighty others would outrank what follows
            broker=[f"kafka://{address}" for address in kafka.addresses],
            broker_client_id="driftwarden",
            broker_credentials=_credentials(kafka),
            broker_session_timeout=settings.session_timeout / SECOND,
            broker_heartbeat_interval=min(1, settings.session_timeout / SECOND / 4),
            broker_rebalance_timeout=60,
            broker_request_timeout=90,
            producer_partitioner=_partitioner,
            producer_max_batch_size=256 << 10,
            producer_max_request_size=8 << 20,
            key_serializer="raw",
            value_serializer="raw",
            Table=Table,
            table_standby_replicas=0,
            recovery_consistency_check=False,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )
        self.fixups = []  # or DJANGO_SETTINGS_MODULE would tie the app to Django
        self.reader = reader
        self.sources: list[Sequence[str]] = []  # each agent's topics, in the order of the pipeline
        self.transport = Transport(self.conf.broker, self)

    def source(self, *topics: str) -> TopicT:
        """The channel of the next agent in the pipeline."""
        self.sources.append(topics)
        return self.topic(*topics, schema=Deliveries(), acks=False)

    def state_table(self, topic: str) -> None:
        raw: dict[str, Any] = {"key_type": bytes, "value_type": bytes}
        self.Table(topic, changelog_topic=self.topic(topic, acks=False, allow_empty=True, **raw), **raw)

    async def on_first_start(self) -> None:
        """Faust would make its folders here. A worker keeps nothing on disk."""

    def _crash(self, reason: BaseException) -> None:
        """Any service's failure ends up here. Faust would stop the rest, whose errors would hide it."""
        self.reader.fail(reason)


def _partitioner(key: bytes | None, partitions: Sequence[int], _available: Sequence[int]) -> int:
    """As Kafka's own, but it remembers each asset's hash."""
    return partition_of(key.decode(), len(partitions)) if key else 0


def _credentials(kafka: KafkaSettings) -> Any:
    context = kafka.tls_context() if kafka.uses_tls else None
    if kafka.username:
        return faust.SASLCredentials(
            username=kafka.username,
            password=kafka.password(),
            mechanism=kafka.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
