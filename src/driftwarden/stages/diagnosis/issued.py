"""The sets that were issued, and how the labels that came later scored them."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from driftwarden.models.jit import kernel
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.stored import require, stored
from driftwarden.schemas.times import FAR_FUTURE

ISSUED = np.dtype([("time", "i8"), ("members", "u8")])  # a bit for each class's slot
SLOTS = 8 * ISSUED["members"].itemsize

RINGS, DEPTH = 16, 256
_TALLIES = 100
_FULL_WEIGHT = 32  # rows
_GAIN = 0.5
_LOWEST = 0.2  # of the stated level


def new_issued() -> np.ndarray:
    issued = np.zeros((RINGS, DEPTH), ISSUED)
    issued["time"] = FAR_FUTURE
    return issued


@kernel
def record(issued: np.ndarray, number: int, time: int, members: np.uint64) -> None:
    """Set `number` goes into the ring for its count of trailing zero bits.

    So the last 512 sets are all kept, every second one of the 512 before, and so on for 8 million rows.
    """
    ring, last = 0, len(issued) - 1
    while ring < last and (number >> ring) & 1 == 0:
        ring += 1
    entry = issued[ring, (number >> min(ring + 1, last)) % issued.shape[1]]
    entry["time"], entry["members"] = time, members


def score(
    issued: np.ndarray, times: np.ndarray, slots: np.ndarray, known_since: np.ndarray
) -> tuple[int, int]:
    """How many kept sets held the true class, and of how many. Each slot holds until the next time.

    A set from before the model knew the class is not counted: no level would have made it right.
    """
    sets = issued[(issued["time"] >= times[0]) & (issued["time"] <= times[-1])]
    true = slots[np.searchsorted(times, sets["time"], side="right") - 1]
    counted = (true >= 0) & (sets["time"] >= known_since[true])
    hits = (sets["members"][counted] >> true[counted].astype(np.uint64)) & np.uint64(1)
    return int(hits.sum()), len(hits)


@stored()
class Tally(NamedTuple):
    hits: int
    sets: int
    episodes: int

    def check(self) -> None:
        require(self.sets > 0, "a label was scored on no sets")


@stored(migrations.scoreboard_from_1)
class Scoreboard(Struct):
    """The latest labels' scores, by id, so that one can be amended or withdrawn."""

    tallies: dict[str, Tally] = {}

    def enter(self, id: str, hits: int, sets: int, episodes: int) -> None:
        """With no sets, forgets the label."""
        self.tallies.pop(id, None)
        if sets:
            self.tallies[id] = Tally(hits, sets, episodes)
        while len(self.tallies) > _TALLIES:
            del self.tallies[next(iter(self.tallies))]

    @property
    def coverage(self) -> float | None:
        sets = sum(tally.sets for tally in self.tallies.values())
        return sum(tally.hits for tally in self.tallies.values()) / sets if sets else None

    @property
    def episodes(self) -> int:
        return max(sum(tally.episodes for tally in self.tallies.values()), bool(self.tallies))

    def level(self, stated: float) -> float:
        """Adaptive conformal inference, a step for each label. It only ever makes the sets larger."""
        share = 1.0
        for hits, sets, _ in self.tallies.values():
            share += _GAIN * min(sets / _FULL_WEIGHT, 1) * (stated - 1 + hits / sets)
            share = min(max(share, _LOWEST), 1.0)
        return stated * share
