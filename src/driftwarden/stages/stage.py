"""What a stateful stage offers to whoever drives it: `run`, the agents or a test."""

from collections.abc import Sequence
from typing import Protocol

from driftwarden.schemas.records import Record


class Stage(Protocol):
    """The output is a function of the sequence of records, however they are grouped into calls."""

    def process(self, records: Sequence[Record]) -> list[Record]:
        """Never raises for a record's content: what cannot be used comes back as a `Reject`."""

    def finish(self) -> list[Record]:
        """Gives what was held back for later records, at the end of a file."""

    def take_changed(self) -> set[str]:
        """The keys (assets, and `FLEET`) whose state changed since the last call."""

    def save(self, key: str) -> bytes: ...

    def restore(self, key: str, blob: bytes) -> None:
        """Raises `StateError` if the state is damaged, or cannot go on under the present settings."""

    def state_of(self, asset: str) -> object | None:
        """The present state of a known asset, for reading only."""
