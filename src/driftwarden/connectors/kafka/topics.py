"""The topics of a namespace: their names, their settings, and creating those that are missing."""

import logging
import time
from collections.abc import Collection, Iterable, Sequence

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from driftwarden.connectors.kafka.clients import connect
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.errors import UserError
from driftwarden.schemas.gateways.settings import GatewaySettings
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status

log = logging.getLogger(__name__)
_PATIENCE = 60
_STAMP, _ON_ARRIVAL, _BY_SENDER = "message.timestamp.type", "LogAppendTime", "CreateTime"
_MIB = 1 << 20
_HOUR_MS = 3_600_000


class Topics:
    def __init__(self, namespace: str) -> None:
        self.sensors = f"{namespace}.sensors"
        self.labels = f"{namespace}.labels"
        self.commands = f"{namespace}.commands"
        self.alerts = f"{namespace}.alerts"
        self.diagnoses = f"{namespace}.diagnoses"
        self.status = f"{namespace}.status"
        self.rejects = f"{namespace}.rejects"
        self.drift_log = f"{namespace}.internal.drift-log"
        self.drift_state = f"{namespace}.internal.drift-state"
        self.diagnosis_log = f"{namespace}.internal.diagnosis-log"
        self.diagnosis_state = f"{namespace}.internal.diagnosis-state"
        self.bookmarks = f"{namespace}.internal.bookmarks"
        self.group = f"{namespace}.workers"

        self.inputs = (self.sensors, self.labels, self.commands)
        self.outputs = (self.alerts, self.diagnoses, self.status, self.rejects)
        self.of_output: dict[type, str] = dict(
            zip((Alert, Diagnosis, Status, Reject), self.outputs, strict=True)
        )
        self.logs = (self.drift_log, self.diagnosis_log)
        self.states = (self.drift_state, self.diagnosis_state)
        self.internal = self.logs + self.states  # with equal numbers of partitions
        self.all = self.inputs + self.outputs + self.internal + (self.bookmarks,)

    def config(self, topic: str) -> dict[str, str]:
        """What a topic needs beyond the cluster's defaults. Kafka never cleans the newest segment."""
        config: dict[str, object] = {}
        if topic in self.inputs:
            config = {_STAMP: _ON_ARRIVAL}
        elif topic in (self.status, self.bookmarks):
            config = {"cleanup.policy": "compact", "segment.bytes": 16 * _MIB, "segment.ms": _HOUR_MS}
        elif topic in self.logs:
            config = {"cleanup.policy": "delete", "segment.bytes": 64 * _MIB, "retention.ms": 720 * _HOUR_MS}
        elif topic in self.states:
            config = {
                "cleanup.policy": "compact",
                "segment.bytes": 16 * _MIB,
                "segment.ms": _HOUR_MS,
                "delete.retention.ms": _HOUR_MS,
                "min.cleanable.dirty.ratio": 0.3,
            }
        return {key: str(value) for key, value in config.items()}

    def partitions(self, topic: str, wanted: int) -> int:
        """Labels and commands are few, and keep their order best in one partition."""
        return 1 if topic in (self.labels, self.commands, self.rejects, self.bookmarks) else wanted


def ensure_topics(kafka: KafkaSettings, names: Iterable[str] | None = None) -> dict[str, int]:
    """Creates those of the namespace's topics (all, by default) that are missing.

    Returns the number of partitions of every topic that the cluster lets this client see.
    """
    topics = Topics(kafka.namespace)
    wanted = topics.all if names is None else tuple(names)
    admin = connect(kafka)
    counts = _partition_counts(admin)
    if foreign := [name for name in wanted if name not in counts and name not in topics.all]:
        raise UserError(f"topic {', '.join(foreign)} does not exist, or this client may not describe it")
    if missing := [name for name in wanted if name not in counts]:
        _create(admin, kafka, missing, next((counts[name] for name in topics.internal if name in counts), 0))
        deadline = time.monotonic() + _PATIENCE
        while unseen := set(missing) - set(counts := _partition_counts(admin)):
            if time.monotonic() > deadline:
                raise UserError(f"topic {', '.join(sorted(unseen))} was created but has not appeared")
            time.sleep(0.05)
    return counts


def check_internal_topics(kafka: KafkaSettings, counts: dict[str, int]) -> None:
    """Refuses topics that were set up in a way that would lose state."""
    topics = Topics(kafka.namespace)
    if len({counts[name] for name in topics.internal}) > 1:
        found = ", ".join(f"{name} has {counts[name]}" for name in topics.internal)
        raise UserError(
            f"the internal topics need equal numbers of partitions, but {found}. "
            "Create them as `driftwarden topics` prints them, or use a new namespace"
        )
    admin = connect(kafka)
    asked = [ConfigResource("topic", name) for name in (*topics.internal, topics.bookmarks)]
    for resource, outcome in admin.describe_configs(asked, request_timeout=_PATIENCE).items():
        needed = topics.config(resource.name)["cleanup.policy"]
        if not outcome.exception() and (policy := outcome.result()["cleanup.policy"].value) != needed:
            raise UserError(
                f"{resource.name} has cleanup.policy={policy}, which would lose state: set it to {needed}"
            )


def protect_backfills(kafka: KafkaSettings, gateways: Sequence[GatewaySettings]) -> None:
    """Kafka counts retention from a message's timestamp, so an old one can expire as soon as it is written.

    The namespace's inputs are made to stamp messages on arrival, unless a mapping reads the sender's stamp.
    A gateway's own topic is the plant's, and gets a warning at most.
    """
    own, admin = Topics(kafka.namespace).inputs, connect(kafka)
    wanted = dict.fromkeys(own, _ON_ARRIVAL)
    for gateway in gateways:
        reads_stamp = "@timestamp" in (gateway.time or "") or gateway.zone
        wanted[gateway.topic] = _BY_SENDER if reads_stamp else _ON_ARRIVAL
    asked = [ConfigResource("topic", name) for name in wanted]
    for resource, outcome in admin.describe_configs(asked, request_timeout=_PATIENCE).items():
        name, stamp = resource.name, wanted[resource.name]
        if outcome.exception():
            log.warning("cannot check that %s has %s=%s: no right to DescribeConfigs", name, _STAMP, stamp)
            continue
        config = {key: entry.value for key, entry in outcome.result().items()}
        is_safe = stamp == _ON_ARRIVAL and config.get("retention.ms") == "-1"
        if config.get(_STAMP, stamp) == stamp or is_safe:
            continue
        if name in own and _set(admin, name, _STAMP, stamp):
            log.info("set %s=%s on %s", _STAMP, stamp, name)
        else:
            risk = "can expire before they are read" if stamp == _ON_ARRIVAL else "lose their own timestamps"
            log.warning("backfilled messages on %s %s: set its %s=%s", name, risk, _STAMP, stamp)


def _set(admin: AdminClient, topic: str, key: str, value: str) -> bool:
    entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    change = ConfigResource("topic", topic, incremental_configs=[entry])
    (outcome,) = admin.incremental_alter_configs([change], request_timeout=_PATIENCE).values()
    return not outcome.exception()


def _create(admin: AdminClient, kafka: KafkaSettings, names: Collection[str], internal_count: int) -> None:
    topics = Topics(kafka.namespace)
    requests = [
        NewTopic(
            name,
            (name in topics.internal and internal_count) or topics.partitions(name, kafka.partitions),
            kafka.replication or -1,
            config=topics.config(name),
        )
        for name in names
    ]
    for name, outcome in admin.create_topics(requests, request_timeout=_PATIENCE).items():
        try:
            outcome.result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise UserError(
                    f"topic {name} is missing and cannot be created ({failure.args[0].str()}): "
                    "`driftwarden topics` prints what the cluster's administrator must set up"
                ) from failure


def _partition_counts(admin: AdminClient) -> dict[str, int]:
    try:
        found = admin.list_topics(timeout=_PATIENCE).topics
    except KafkaException as failure:
        raise UserError(f"cannot list the topics: {failure.args[0].str()}") from failure
    return {name: len(topic.partitions) for name, topic in found.items() if topic.partitions}
