"""Which of an asset's samples have been used, in bounded memory, so that each is used once.

Each tag has its newest time, and the holes before it: the stretches in which it had no value. An older
update is new if it falls in a hole, and a repeat if not. Marks are a few of the used values, sparser
with age. A resend meets them again, and other samples under the same times do not.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.schemas.times import NEVER

HOLES = 16  # for each tag
MARKS = 8, 64  # rings, and marks in each; each ring is four times as sparse as the one before

TRACK = np.dtype(
    [
        ("first", "i8"),
        ("time", "i8"),  # of its newest value
        ("value", "f8"),
        ("carried", "f8"),  # a value that missed its row, for the next one; or NaN
        ("owed", "i8"),  # that value is a sample that has not been used yet
    ]
)
HOLE = np.dtype([("start", "i8"), ("end", "i8")])  # neither is in it
MARK = np.dtype([("time", "i8"), ("tag", "i8"), ("value", "f8")])


@stored()
class Ledger(NamedTuple):
    tracks: Annotated[np.ndarray, Array(TRACK, None)]
    holes: Annotated[np.ndarray, Array(HOLE, "tracks", None)]
    marks: Annotated[np.ndarray, Array(MARK, None, None)]

    def check(self) -> None:
        require(self.holes.shape[1], "there is no room for holes")

    def widened(self, tags: int) -> "Ledger":
        """With that many more tags."""
        tracks = np.full(tags, np.array((NEVER, NEVER, np.nan, np.nan, 0), TRACK))
        holes = np.zeros((tags, self.holes.shape[1]), HOLE)
        marks = self.marks if self.marks.size else np.full(MARKS, np.array((NEVER, -1, np.nan), MARK))
        return Ledger(np.hstack([self.tracks, tracks]), np.vstack([self.holes, holes]), marks)

    def compare(self, updates: np.ndarray) -> tuple[int, int]:
        """How many marks these updates, in time order, meet again, and how many they pass by."""
        times = self.marks["time"]
        marks = self.marks[(updates["time"][0] <= times) & (times <= updates["time"][-1])]
        marks = marks[np.isin(marks["tag"], updates["tag"])]
        near = updates[np.isin(updates["time"], marks["time"])]
        met = len({*marks.tolist()} & {*near[["time", "tag", "value"]].tolist()})
        return met, len(marks) - met

    def free(self, updates: np.ndarray) -> None:
        """Makes a hole of all times after these updates, for their tags."""
        for tag, time in dict(updates[["tag", "time"]].tolist()).items():
            newest = self.tracks["time"][tag]
            remember(self.holes[tag], time, newest, newest)

    def forget_from(self, time: int) -> None:
        for times in (self.tracks["time"], self.tracks["first"], self.holes["start"], self.holes["end"]):
            np.minimum(times, time - 1, out=times)
        self.marks["time"][self.marks["time"] >= time] = NEVER


def new_ledger() -> Ledger:
    return Ledger(np.zeros(0, TRACK), np.zeros((0, HOLES), HOLE), np.zeros((0, 0), MARK))


@kernel(inline="always")
def advance(tracks: np.ndarray, holes: np.ndarray, tag: int, time: int, value: float, period: int) -> None:
    """Enters a tag's newest value."""
    track = tracks[tag]
    if time - track.time > period * 3 // 2:
        remember(holes[tag], track.time, time, time)
        track.first = time if track.time == NEVER else track.first
    track.time, track.value = time, value


@kernel(_nrt=False)
def fill(holes: np.ndarray, time: int, newest: int, period: int) -> bool:
    """Enters an older value of a tag, and says whether it is new."""
    before = time
    for hole in holes:
        if hole.start < time < hole.end:
            before, hole.start = min(before, hole.start), time
    if time - before > period * 3 // 2:
        remember(holes, before, time, newest)
    return before < time


@kernel(_nrt=False)
def remember(holes: np.ndarray, start: int, end: int, now: int) -> None:
    """In place of the hole that is shortest for its age, unless the new one is that."""
    worst, least = -1, _worth(start, end, now)
    for index in range(len(holes)):
        worth = _worth(holes[index].start, holes[index].end, now)
        if worth < least:
            worst, least = index, worth
    if worst >= 0:
        holes[worst].start, holes[worst].end = start, end


@kernel(inline="always")
def _worth(start: int, end: int, now: int) -> float:
    return float(end - start) ** 2 / max(now - start, 1)


@kernel(_nrt=False)
def mark(marks: np.ndarray, tracks: np.ndarray, cells: np.ndarray, row: int) -> None:
    """Of every fourth row, keeps a value that has changed: a constant one would say nothing."""
    if row % 4 or not marks.size:
        return
    ring, turn = 0, row // 4
    while turn % 4 == 0 and ring < len(marks) - 1:
        ring, turn = ring + 1, turn // 4
    for step in range(len(cells)):
        tag = (turn // 4 + turn + step) % len(cells)
        if np.isfinite(cells[tag].value) and cells[tag].value != tracks[tag].value:
            kept = marks[ring, turn % marks.shape[1]]
            kept.time, kept.tag, kept.value = cells[tag].time, tag, cells[tag].value
            return
