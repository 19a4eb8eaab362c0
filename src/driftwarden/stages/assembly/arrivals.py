"""Where and when an asset's messages arrive on Kafka: how long it has been quiet, and whether to wait.

A gateway that keys by tag, or not at all, spreads one asset over several partitions, and a backlog is
read a partition at a time. Such an asset's updates are held until ticks show that all its partitions
have been read up to the present, and then go on in time order.
"""

from driftwarden.schemas.records import Origin, Samples, Tick
from driftwarden.schemas.state import State
from driftwarden.schemas.times import MINUTE, SECOND
from driftwarden.stages.assembly import updates

_MOST_HELD = 250_000  # values; beyond it the older half goes on
_RECENT = 30 * SECOND  # a partition's tick counts for this long
_FORGET = 10 * MINUTE  # a partition with no tick for this long is no longer an input
_FIRST_TICKS = 2


class Arrivals:
    def __init__(self) -> None:
        self.quiet = 0  # wall time without a message, as far as the ticks prove it
        self._sources: dict[str, int | None] = {}  # each one's latest tick; None after a message from it
        self._quiet_since: int | None = None
        self._first_ticks = 0  # still to wait for, while a gateway's other partitions may show up
        self._held: list[Samples] = []
        self._held_values = 0

    def heard(self, origin: Origin | None) -> None:
        if origin is None:
            return
        if not self._sources and not origin.topic.endswith(".sensors"):  # which is keyed by asset
            self._first_ticks = _FIRST_TICKS
        self._sources[f"{origin.topic}/{origin.partition}"] = self._quiet_since = None
        self.quiet = 0

    def admit(self, samples: Samples) -> Samples | None:
        """What may go on now."""
        if len(self._sources) <= 1 and not self._first_ticks and not self._held:
            return samples
        self._held.append(samples)
        self._held_values += samples.values.size
        if self._held_values <= _MOST_HELD:
            return None
        held = updates.in_time_order(self._held)
        half = len(held.times) // 2
        self._held, self._held_values = [updates.take(held, slice(half, None))], len(held.times) - half
        return updates.take(held, slice(half))

    def tick(self, tick: Tick) -> Samples | None:
        listed = self._sources.keys() & tick.sources
        if not listed:
            return None
        self._sources |= dict.fromkeys(listed, tick.time)
        self._sources = {
            source: time for source, time in self._sources.items() if not time or tick.time - time < _FORGET
        }
        if any(time is None or tick.time - time > _RECENT for time in self._sources.values()):
            return None
        self._quiet_since = self._quiet_since or tick.time
        self.quiet = tick.time - self._quiet_since
        self._first_ticks = max(self._first_ticks - 1, 0)
        return None if self._first_ticks else self.release()

    def release(self) -> Samples | None:
        held, self._held, self._held_values = self._held, [], 0
        return updates.in_time_order(held) if held else None

    def state(self) -> State:
        return {
            "quiet": self.quiet,
            "sources": self._sources,
            "quiet_since": self._quiet_since,
            "first_ticks": self._first_ticks,
            "held": [updates.to_state(samples) for samples in self._held],
        }

    def restore(self, state: State) -> None:
        self.quiet, self._sources = state["quiet"], state["sources"]
        self._quiet_since, self._first_ticks = state["quiet_since"], state["first_ticks"]
        self._held = [updates.from_state(samples) for samples in state["held"]]
        self._held_values = sum(samples.values.size for samples in self._held)
