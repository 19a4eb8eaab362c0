"""The Faust application: three agents, and a table for each of the two that have state."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import faust

from driftwarden.agents.cluster import Fetched
from driftwarden.agents.driver import INGEST, App, Reader, Table, delivery_of
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics
from driftwarden.pipeline.worker_settings import WorkerSettings
from driftwarden.schemas.times import SECOND
from driftwarden.stages.relay import partition_of

_RAW: dict[str, Any] = {"key_type": bytes, "value_type": bytes}


def build_app(
    kafka: KafkaSettings,
    settings: WorkerSettings,
    inputs: Sequence[str],
    reader: Reader,
    take: Callable[[Fetched], Awaitable[None]],
) -> App:
    topics = Topics(kafka.namespace)
    app = App(
        topics.group,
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
    app.reader, app.agent_of = reader, {}

    async def agent(stream: faust.StreamT) -> None:
        """It never yields: Faust would send the value to any topic that a message's header names."""
        async for event in stream.events():
            delivery = delivery_of(event)
            try:
                for fetched in delivery.fetches:
                    await take(fetched)
            except Exception as error:
                reader.fail(error)
            delivery.done.set()

    for name, own in {
        INGEST: inputs,
        "cdmp": [topics.drift_log],
        "cp-kernn": [topics.diagnosis_log],
    }.items():
        app.agent(app.topic(*own, acks=False, **_RAW), name=name)(agent)
        app.agent_of |= dict.fromkeys(own, name)
    for topic in topics.states:
        changelog = app.topic(topic, acks=False, allow_empty=True, **_RAW)
        app.Table(topic, changelog_topic=changelog, **_RAW)
    return app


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
