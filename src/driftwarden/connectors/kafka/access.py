"""The least access rights that each kind of client needs. Read and Write include Describe."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from driftwarden.connectors.kafka.topics import Topics

Role = Literal["worker", "publisher", "operator", "subscriber"]
ROLES: dict[Role, str] = {
    "worker": "driftwarden worker",
    "publisher": "gateways, replay and simulate",
    "operator": "label, accept and shelve",
    "subscriber": "SCADA, tail, dashboard and bridge",
}


class Right(Struct):
    role: Role
    operations: tuple[str, ...]
    resource: Literal["topic", "group"]
    names: tuple[str, ...]
    prefixed: bool = False


def rights(namespace: str, gateway_topics: Iterable[str] = ()) -> list[Right]:
    topics = Topics(namespace)
    own = (*topics.internal, topics.bookmarks)
    inputs = tuple(dict.fromkeys([*topics.inputs, *gateway_topics]))
    readers = f"{namespace}.readers"
    return [
        Right("worker", ("Read", "DescribeConfigs"), "topic", inputs),
        Right("worker", ("Write",), "topic", topics.outputs),
        Right("worker", ("Read", "Write", "DescribeConfigs"), "topic", own),
        Right("worker", ("Delete",), "topic", topics.logs),
        Right("worker", ("Read",), "group", (topics.group,)),
        Right("publisher", ("Write",), "topic", (topics.sensors, topics.labels)),
        Right("publisher", ("Read",), "topic", (topics.status,)),  # so that a replay can see live assets
        Right("publisher", ("Read",), "group", (readers,)),
        Right("operator", ("Write",), "topic", (topics.labels, topics.commands)),
        Right("operator", ("Read",), "topic", (topics.status,)),
        Right("operator", ("Read",), "group", (readers,)),
        Right("subscriber", ("Read",), "topic", topics.outputs),
        Right("subscriber", ("Read",), "group", (readers, f"{namespace}.bridge."), prefixed=True),
    ]
