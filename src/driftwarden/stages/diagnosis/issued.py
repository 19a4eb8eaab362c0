"""The sets that were issued, and how the labels that came later scored them."""

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.state import State

ISSUED = np.dtype([("time", "i8"), ("members", "u8")])  # a bit for each class's slot
LEVELS, DEPTH = 16, 256
NEVER = np.iinfo(np.int64).max

_TALLIES = 100
_FULL_WEIGHT = 32  # rows
_GAIN = 0.5
_LOWEST = 0.2  # of the stated level


def new_issued() -> np.ndarray:
    issued = np.zeros((LEVELS, DEPTH), ISSUED)
    issued["time"] = NEVER
    return issued


@kernel
def record(issued: np.ndarray, number: int, time: int, members: np.uint64) -> None:
    """Set `number` goes into the ring for its count of trailing zero bits.

    So the last 512 sets are all kept, every second one of the 512 before, and so on for 8 million rows.
    """
    level = 0
    while level < LEVELS - 1 and (number >> level) & 1 == 0:
        level += 1
    entry = issued[level, (number >> min(level + 1, LEVELS - 1)) % DEPTH]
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


class Scoreboard:
    """The latest labels' scores, by id, so that one can be amended or withdrawn."""

    def __init__(self) -> None:
        self._tallies: dict[str, list[int]] = {}  # hits, sets, episodes

    def enter(self, id: str, hits: int, sets: int, episodes: int) -> None:
        """With no sets, forgets the label."""
        self._tallies.pop(id, None)
        if sets:
            self._tallies[id] = [hits, sets, episodes]
        if len(self._tallies) > _TALLIES:
            del self._tallies[next(iter(self._tallies))]

    @property
    def coverage(self) -> float | None:
        sets = sum(tally[1] for tally in self._tallies.values())
        return sum(tally[0] for tally in self._tallies.values()) / sets if sets else None

    @property
    def episodes(self) -> int:
        return max(sum(tally[2] for tally in self._tallies.values()), bool(self._tallies))

    def level(self, stated: float) -> float:
        """Adaptive conformal inference, a step for each label. It only ever makes the sets larger."""
        share = 1.0
        for hits, sets, _ in self._tallies.values():
            share += _GAIN * min(sets / _FULL_WEIGHT, 1) * (stated - 1 + hits / sets)
            share = min(max(share, _LOWEST), 1.0)
        return stated * share

    def state(self) -> State:
        return {"tallies": [[id, *tally] for id, tally in self._tallies.items()]}

    def restore(self, state: State) -> None:
        self._tallies = {id: tally for id, *tally in state["tallies"]}
