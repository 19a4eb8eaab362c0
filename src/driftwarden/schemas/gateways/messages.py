"""A Kafka message, and what the formats make of one."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from driftwarden.schemas.records import Input

REPLAY_HEADER = ("driftwarden-replay", b"1")
UNREADABLE_HEADER = "driftwarden-unreadable"
"""On an empty message that stands for what could not be fetched. It holds the reason."""


class Message(Protocol):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] | None
    timestamp: int | None  # milliseconds


class Row(Struct, gc=False):
    """Tags of one asset that share a time."""

    asset: str
    time: int
    tags: tuple[str, ...]
    values: Sequence[float]
    label: str = ""
    series: str | None = None


class Updates(Struct, gc=False):
    """Values of one asset, each with its own tag and time."""

    asset: str
    times: list[int]
    tags: list[str]
    values: list[float]
    series: str | None = None


Part = Row | Updates | Input | str
"""A piece of a message. Text says why a piece could not be used, where the others still can."""


def header(message: Message, name: str) -> bytes | None:
    """The last header with this name."""
    return dict(message.headers).get(name) if message.headers else None
