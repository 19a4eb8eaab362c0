"""Regions for conditions that the healthy rows did not hold, learned as they come.

A learned region says by how much the fitted regions miss there, and how widely. Only rows outside episodes
count, and only if the fitted regions alone, with their doubt so far from home, would pass them too. So wear
cannot creep in from one learned region to the next.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, UNIT, Expectation, widening
from driftwarden.models.cdmp.history import NO_TIME
from driftwarden.models.cdmp.partition import STRETCHES
from driftwarden.models.cdmp.tracing import mean_of, trace
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, require, stored

NEW = 3.0  # conditions are new beyond this doubt: a deviation in one of them and in its two averages
_SOUND = 0.8  # of the limits. With half, slopes that are only unsure keep a new load from being learned
_STILL_NEW = 0.6  # of the doubt stays, as each fitted region misses in its own way
_MOST_LEARNED = 16
_ROWS = 256  # kept for a region
_EPSILON = 0.01  # eq. 16

LEARNED = np.dtype([("row", "i8"), ("time", "i8"), ("visited", "i8"), ("share", "f8")])


class Learned(NamedTuple):
    row: int  # at which it was learned
    time: int | None
    conditions: dict[str, float]  # those that are new there, in the plant's units


@stored()
class Seasons(NamedTuple):
    gathered: Annotated[np.ndarray, Array(np.float32, None, None)]  # inputs, towards a new region
    stride: int  # of the rows in new conditions, one in so many is gathered
    learned: Annotated[np.ndarray, Array(LEARNED, None)]
    excess: Annotated[np.ndarray, Array(np.float32, "learned", None)]  # of each one's conditions
    offsets: Annotated[np.ndarray, Array(np.float32, "learned", "symptoms")]
    noise: Annotated[np.ndarray, Array(np.float32, "learned", "symptoms")]

    def check(self) -> None:
        whole = self.gathered.shape[1] == self.excess.shape[1] + self.offsets.shape[1]
        require(whole and self.stride > 0, "the learned regions do not fit their inputs")

    def with_gathered(self, baseline: Baseline, row: int, time: int | None) -> "Seasons":
        """Without the regions that have starved, and with one for the gathered rows if they are sound."""
        starvation = (row - self.learned["visited"]) / (self.stride * len(self.gathered))
        starvation *= np.log1p(-self.learned["share"]) / np.log(_EPSILON)  # a step lasts as long as gathering
        kept = self.only(np.sort(starvation.argsort()[: min((starvation < 1).sum(), _MOST_LEARNED - 1)]))

        regions, limits, given = baseline.regions, baseline.limits, baseline.layout.given
        results = trace(regions, baseline.layout.turns, self.gathered).results
        for signal in (LEVEL, FIT):
            if (np.abs(mean_of(results[:, signal])) > _SOUND * limits.slowest(signal)).any():
                return kept
        conditions = self.gathered[:, :given]
        excess = np.nan_to_num(conditions - conditions.clip(*regions.bounds))
        units = results[:, UNIT + FIT] / widening((excess**2).sum(axis=1, keepdims=True))
        errors = self.gathered[:, given:] - results[:, EXPECTED]
        weights = np.where(np.isnan(errors), np.nan, units**-2)
        offsets = mean_of(weights * errors) / (mean_of(weights) + 1e-12)
        noise = np.sqrt(mean_of(((errors - offsets) / units) ** 2))
        noise = noise.clip(widening(_STILL_NEW * (excess.mean(axis=0) ** 2).sum()))
        share = min(self.stride * len(self.gathered) / (baseline.span_rows + row), 0.5)
        return kept._replace(
            learned=np.r_[
                kept.learned, np.array([(row, NO_TIME if time is None else time, row, share)], LEARNED)
            ].view(LEARNED),
            excess=np.vstack([kept.excess, excess.mean(axis=0)], dtype=np.float32),
            offsets=np.vstack([kept.offsets, offsets], dtype=np.float32),
            noise=np.vstack([kept.noise, noise], dtype=np.float32),
        )

    def only(self, places: np.ndarray) -> "Seasons":
        return self._replace(
            learned=self.learned[places],
            excess=self.excess[places],
            offsets=self.offsets[places],
            noise=self.noise[places],
        )

    def described(self, baseline: Baseline) -> list[Learned]:
        layout, first = baseline.layout, len(baseline.layout.averages)
        tags, names = (
            layout.tags[: layout.conditions],
            [str(baseline.tags[c]) for c in layout.sources["column"]],
        )
        found = []
        for (row, time, _, _), excess in zip(self.learned.tolist(), self.excess[:, first:], strict=True):
            values = tags["centre"] + tags["scale"] * (
                np.where(excess < 0, *baseline.regions.bounds[:, first:]) + excess
            )
            new = np.flatnonzero(np.abs(excess) >= np.abs(excess).max() / 3)
            found.append(
                Learned(row, None if time == NO_TIME else time, {names[t]: float(values[t]) for t in new})
            )
        return found


def new_seasons(baseline: Baseline) -> Seasons:
    """A region is learned from about as long a time as a held-out stretch."""
    given, inputs = baseline.layout.given, len(baseline.layout.tag_of)
    return Seasons(
        gathered=np.zeros((_ROWS * bool(given), inputs), np.float32),
        stride=max(round(baseline.span_rows / STRETCHES / _ROWS), 1),
        learned=np.zeros(0, LEARNED),
        excess=np.zeros((0, given), np.float32),
        offsets=np.zeros((0, inputs - given), np.float32),
        noise=np.zeros((0, inputs - given), np.float32),
    )


@kernel(_nrt=False)
def nearest_learned(seasons: Seasons, room: Expectation) -> int:
    """The learned region that is nearer than the fitted ones, or -1. The doubt is then measured from it."""
    nearest = -1
    for place in range(len(seasons.learned)):
        doubt = np.float32(0)
        for a in range(len(room.excess)):
            doubt += (room.excess[a] - seasons.excess[place, a]) ** 2
        if doubt < room.doubt[0]:
            nearest, room.doubt[0] = place, doubt
    return nearest


@kernel(_nrt=False)
def gather(seasons: Seasons, room: Expectation, course: np.record, place: int, is_open: bool) -> bool:
    """Keeps sound rows in new conditions. Says when they are enough for a region."""
    novel, enough = room.doubt[0] > NEW, seasons.stride * len(seasons.gathered)
    course.novelty += (novel - course.novelty) / 32
    if place >= 0:
        seasons.learned[place].visited = course.row
    if is_open:
        course.novel_rows = 0
    elif novel and not course.outside and course.novel_rows < enough:
        for i, value in enumerate(room.inputs):
            seasons.gathered[course.novel_rows // seasons.stride, i] = value
        course.novel_rows += 1
    return course.novel_rows >= enough
