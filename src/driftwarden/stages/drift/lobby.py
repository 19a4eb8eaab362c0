"""Where the first messages of new assets wait while many names have sent only once.

An asset here has no status and no state of its own, so a name that never comes again leaves nothing behind.
"""

from collections import OrderedDict

from msgspec import Struct

from driftwarden.schemas.records import Samples
from driftwarden.schemas.stored import require, stored
from driftwarden.stages.assembly.warmup import WarmUp

MOST_NAMES = 20_000
_MOST_BYTES = 128 << 20
_BLOCK_BYTES, _TAG_BYTES = 1000, 150  # about what Python needs beside the values and the names


@stored()
class LobbyState(Struct):
    waiting: list[list[Samples]] = []  # by asset, the longest quiet first

    def check(self) -> None:
        require(all(self.waiting), "a waiting asset has no samples")


class Lobby:
    def __init__(self, state: LobbyState) -> None:
        self._waiting = OrderedDict((parts[0].asset, WarmUp(parts)) for parts in state.waiting)
        self._bytes = sum(map(_size, state.waiting))

    @property
    def state(self) -> LobbyState:
        return LobbyState([own.parts for own in self._waiting.values()])

    def __contains__(self, asset: str) -> bool:
        return asset in self._waiting

    def add(self, samples: Samples, is_strict: bool) -> list[Samples]:
        """Gives all of the asset's samples once it has sent again, or if `is_strict` enough for rows."""
        own = self._waiting.setdefault(samples.asset, WarmUp([]))
        self._waiting.move_to_end(samples.asset)
        is_enough = own.add(samples) is not None
        own.parts[-1].origin = samples.origin
        self._bytes += _size(own.parts[-1:])
        if is_enough or (own.has_gone_on and not is_strict):
            return [*self.take(samples.asset)[:-1], samples]
        return []

    def take(self, asset: str) -> list[Samples]:
        parts = self._waiting.pop(asset).parts
        self._bytes -= _size(parts)
        return parts

    def overflow(self) -> list[Samples]:
        """The samples of the longest quiet, which give way."""
        parts: list[Samples] = []
        while len(self._waiting) > MOST_NAMES or self._bytes > _MOST_BYTES:
            parts += self.take(next(iter(self._waiting)))
        return parts


def _size(parts: list[Samples]) -> int:
    return sum(
        _BLOCK_BYTES + part.values.nbytes + _TAG_BYTES * len(part.tags) + sum(map(len, part.tags))
        for part in parts
    )
