"""Where and when an asset's messages arrive on Kafka: how long it has been quiet, and whether to wait.

A gateway that keys by tag, or not at all, spreads one asset over several partitions, and a backlog is
read a partition at a time. Such an asset's updates are held until ticks show that all its partitions
have been read up to the present, and then go on in time order.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.records import Origin, Samples, Tick
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import MINUTE, SECOND
from driftwarden.stages.assembly import updates

_MOST_HELD = 250_000  # values; beyond it the older half goes on
_RECENT = 30 * SECOND  # a partition's tick counts for this long
_FORGET = 10 * MINUTE  # a partition with no tick for this long is no longer an input
_FIRST_TICKS = 2
_LONGEST_STEP = 15 * SECOND  # between two ticks; any more was a stop of the worker or the broker


@stored(migrations.arrivals_from_1)
@dataclass
class Arrivals:
    ticked: int = 0  # the latest tick of any source
    watched: int = 0  # a wall clock that stands still while the asset's input is not being read
    quiet_since: int | None = None  # by that clock
    # Each one's latest tick, or None after a message from it.
    sources: dict[str, int | None] = field(default_factory=dict)
    first_ticks: int = 0  # still to wait for, while a gateway's other partitions may show up
    held: list[Samples] = field(default_factory=list)
    _held_values: int = field(init=False)

    def __post_init__(self) -> None:
        self._held_values = sum(samples.values.size for samples in self.held)

    @property
    def quiet(self) -> int:
        """Wall time without a message, as far as the ticks prove it."""
        return self.watched - self.quiet_since if self.quiet_since else 0

    def heard(self, origin: Origin | None) -> None:
        if origin is None:
            return
        if not self.sources and not origin.topic.endswith(".sensors"):  # which is keyed by asset
            self.first_ticks = _FIRST_TICKS
        self.sources[f"{origin.topic}/{origin.partition}"] = self.quiet_since = None

    def admit(self, samples: Samples) -> Samples | None:
        """What may go on now."""
        if len(self.sources) <= 1 and not self.first_ticks and not self.held:
            return samples
        self.held.append(replace(samples, origin=None))
        self._held_values += samples.values.size
        if self._held_values <= _MOST_HELD:
            return None
        held = updates.in_time_order(self.held)
        half = len(held.times) // 2
        self.held, self._held_values = [updates.take(held, slice(half, None))], len(held.times) - half
        return updates.take(held, slice(half))

    def tick(self, tick: Tick) -> Samples | None:
        listed = self.sources.keys() & tick.sources
        if not listed:
            return None
        step, self.ticked = max(tick.time - self.ticked, 0), max(tick.time, self.ticked)
        if step > _RECENT:  # no source is forgotten for the time of a stop
            self.sources = {source: time and tick.time - 2 * _RECENT for source, time in self.sources.items()}
        self.sources |= dict.fromkeys(listed, tick.time)
        self.sources = {
            source: time for source, time in self.sources.items() if not time or tick.time - time < _FORGET
        }
        if any(time is None or tick.time - time > _RECENT for time in self.sources.values()):
            return None
        self.watched = self.watched + min(step, _LONGEST_STEP) if self.watched else tick.time
        self.quiet_since = self.quiet_since or self.watched
        self.first_ticks = max(self.first_ticks - 1, 0)
        return None if self.first_ticks else self.release()

    def release(self) -> Samples | None:
        held, self.held, self._held_values = self.held, [], 0
        return updates.in_time_order(held) if held else None
