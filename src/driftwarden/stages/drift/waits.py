"""An asset's input partitions that a worker cannot get on with. Its data is there, and nobody judges it."""

from collections.abc import Container

from msgspec import Struct

from driftwarden.schemas.records import Tick
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import MINUTE

_FORGET = 10 * MINUTE  # a partition that no tick names for this long is no longer an input


@stored()
class Waits(Struct):
    causes: dict[str, str] = {}  # by partition
    told: int = 0  # the last tick that named one

    def tick(self, tick: Tick, sources: Container[str]) -> bool:
        """Says whether anything changed. A tick speaks only for the partitions of its own worker."""
        before = self.causes
        if not (before or tick.waits):
            return False
        if named := {source: cause for source, cause in tick.waits.items() if source in sources}:
            self.told = tick.time
        kept = before if tick.time - self.told < _FORGET else {}
        self.causes = {source: cause for source, cause in kept.items() if source not in tick.sources} | named
        return self.causes != before

    def notes(self) -> list[str]:
        return [
            f"Its messages on {source} are not judged yet: {cause}." for source, cause in self.causes.items()
        ]
