"""What the stateful stages share: a part for each asset, made on first use, saved and restored."""

import logging
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

from driftwarden.errors import StateError
from driftwarden.schemas.state import pack, unpack


def defect(error: Exception, asset: str, is_first: bool) -> str:
    """Words for an exception that no input should cause. One asset's defect must not stop the others."""
    if isinstance(error, MemoryError):
        raise error
    if is_first:
        logging.getLogger(__name__).error("a defect in driftwarden, at asset %r", asset, exc_info=error)
    return f"a defect in driftwarden ({error!r:.300}); please report it with the log"


class Stateful(Protocol):
    @property
    def state(self) -> Any: ...


A = TypeVar("A", bound=Stateful)
S = TypeVar("S")


class PerAsset(Generic[A, S]):
    def __init__(self, kind: str, structure: type[S], make: Callable[[str, S | None], A]) -> None:
        """`make` gets an asset's name, and its state unless it is new."""
        self._kind, self._structure, self._make = kind, structure, make
        self._assets: dict[str, A] = {}
        self._changed: set[str] = set()

    def _to_change(self, asset: str) -> A:
        self._changed.add(asset)
        if asset not in self._assets:
            self._assets[asset] = self._make(asset, None)
        return self._assets[asset]

    def state_of(self, asset: str) -> S | None:
        """The present state of a known asset, for reading only: parts of it are the stage's own."""
        return self._assets[asset].state if asset in self._assets else None

    def take_changed(self) -> set[str]:
        changed, self._changed = self._changed, set()
        return changed

    def save(self, key: str) -> bytes:
        return pack(self._kind, self._assets[key].state)

    def restore(self, key: str, blob: bytes) -> None:
        """A `StateError` leaves the stage as it was."""
        try:
            self._assets[key] = self._make(key, unpack(self._kind, blob, self._structure))
        except StateError as error:
            raise StateError(f"asset {key}: {error}") from error
        except (LookupError, TypeError, ValueError) as error:
            raise StateError(f"asset {key}: the {self._kind} is damaged ({error!r})") from error
