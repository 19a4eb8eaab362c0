"""What the stateful stages share: one watch per asset, made on first use, saved and restored."""

import logging
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from driftwarden.errors import StateError
from driftwarden.schemas.state import State, pack, unpack


def defect(error: Exception, asset: str, is_first: bool) -> str:
    """Words for an exception that no input should cause. One asset's defect must not stop the others."""
    if isinstance(error, MemoryError):
        raise error
    if is_first:
        logging.getLogger(__name__).error("a defect in driftwarden, at asset %r", asset, exc_info=error)
    return f"a defect in driftwarden ({error!r:.300}); please report it with the log"


class Savable(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


W = TypeVar("W", bound=Savable)


class PerAsset(Generic[W]):
    def __init__(self, kind: str, make: Callable[[str], W]) -> None:
        self._kind, self._make = kind, make
        self._watches: dict[str, W] = {}
        self._changed: set[str] = set()

    def _watch(self, asset: str) -> W:
        """The asset's watch, which the caller is about to change."""
        self._changed.add(asset)
        if asset not in self._watches:
            self._watches[asset] = self._make(asset)
        return self._watches[asset]

    def take_changed(self) -> set[str]:
        changed, self._changed = self._changed, set()
        return changed

    def save(self, key: str) -> bytes:
        return pack(self._kind, self._watches[key].state())

    def restore(self, key: str, blob: bytes) -> None:
        """After a `StateError` the key is as if it had never been seen."""
        watch = self._make(key)
        try:
            watch.restore(unpack(self._kind, blob))
        except StateError as error:
            raise StateError(f"asset {key}: {error}") from error
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise StateError(f"asset {key}: the {self._kind} is damaged ({error!r})") from error
        self._watches[key] = watch
