"""What the partitions need from Kafka. `live_cluster` provides it through Faust, and a test from memory."""

from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec

from driftwarden.errors import StateError
from driftwarden.schemas.migrations import VERSION
from driftwarden.schemas.migrations.agents import bookmark_from_1
from driftwarden.schemas.stored import from_state, stored, to_state


class Address(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


class Fetched(NamedTuple):
    """All messages from offset `start` up to `end`. Transactions and compaction leave gaps between them."""

    address: Address
    start: int
    end: int
    messages: Sequence[Any]


@stored(bookmark_from_1)
class Bookmark(msgspec.Struct, frozen=True):
    """Where to go on reading a partition. It is the metadata of the group's offset commit."""

    offset: int
    topic_id: str  # Kafka's, which differs once a topic is deleted and created again
    epoch: str  # of the positions that go to the next stage
    layout: str  # of the internal topics
    snapshot: str | None = None  # the manifest of the state at `offset`

    def encode(self) -> str:
        return msgspec.json.encode(to_state(self)).decode()

    @staticmethod
    def decode(text: str | bytes) -> "Bookmark | None":
        """None for metadata that some other tool wrote."""
        try:
            fields = msgspec.json.decode(text, type=dict)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        try:
            return from_state(Bookmark, fields)
        except StateError:
            if VERSION in fields:
                raise
            return None


class Outgoing(NamedTuple):
    topic: str
    value: bytes
    partition: int | None = None
    key: bytes | None = None
    headers: list[tuple[str, bytes]] | None = None


class Fenced(Exception):
    """The group has given out the partitions anew, so this worker's commit was refused."""


class Cluster(Protocol):
    async def send(self, message: Outgoing) -> Awaitable[object]:
        """Queues a message. What it returns is done when the broker has the message."""

    def store(self, table: Address, key: str, value: bytes | None) -> Awaitable[object]:
        """Writes a table entry, or with None deletes it."""

    async def read_table(self, table: Address) -> Mapping[str, bytes]: ...

    async def commit(self, bookmarks: Mapping[Address, Bookmark]) -> None:
        """Raises `Fenced` if the group has moved on since this worker was given the partitions."""

    async def bounds(self, address: Address) -> tuple[int, int]:
        """The first offset that Kafka still has, and the one that it will give out next."""

    def purge(self, address: Address, offset: int) -> None:
        """Lets Kafka delete the messages before this offset, in its own time."""
