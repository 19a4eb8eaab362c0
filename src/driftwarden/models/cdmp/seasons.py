"""Regions for conditions that the healthy rows did not hold, learned as they come.

Only rows outside episodes count. They become a region only if the fitted regions alone, with their doubt so
far from home, would pass them too. So wear cannot creep in from one learned region to the next.
"""

from typing import Annotated

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, Regions, group_inputs, new_regions
from driftwarden.models.cdmp.fitting import space_of
from driftwarden.models.cdmp.partition import STRETCHES, wrapped
from driftwarden.models.cdmp.tracing import trace
from driftwarden.models.healthy import filled
from driftwarden.schemas.stored import Array, require, stored

MOST_LEARNED = 16
_ROWS = 256  # kept for a region
_EPSILON = 0.01  # eq. 16


@stored()
class Learned(Struct, frozen=True):
    region: Regions
    row: int  # at which it was learned
    time: int | None
    conditions: dict[str, float]  # at its centre, in the plant's units


@stored()
class Seasons(Struct):
    gathered: Annotated[np.ndarray, Array(np.float32, None, None)]
    stride: int
    visits: Annotated[np.ndarray, Array(np.int64, "learned")]  # the last row that each held
    learned: list[Learned] = []

    def check(self) -> None:
        require(
            self.stride > 0 and all(len(own.region.shares) == 1 for own in self.learned),
            "a region is damaged",
        )

    def learn(self, baseline: Baseline, row: int, time: int | None) -> Learned | None:
        """From the gathered rows, unless they are not sound."""
        layout, limits = baseline.layout, baseline.limits
        results = trace(baseline.regions, layout.turns, self.gathered).results
        for signal in (LEVEL, FIT):
            slowest = limits.limits[limits.views["signal"] == signal][-1]
            if (np.abs(np.nan_to_num(results[:, signal]).mean(axis=0)) > slowest / 2).any():
                return None
        if (np.isfinite(self.gathered).mean(axis=0)[: layout.given] < 0.5).any():
            return None
        region = _region(
            baseline, self.gathered, self.stride * len(self.gathered) / (baseline.span_rows + row)
        )
        tags = layout.tags[: layout.conditions]
        centre = tags["centre"] + tags["scale"] * region.means[0, len(layout.averages) : layout.given]
        names = (str(baseline.tags[column]) for column in layout.sources["column"])
        new = Learned(region, row, time, dict(zip(names, centre.tolist(), strict=False)))
        self._keep(self._starvation(row).argsort(kind="stable")[: MOST_LEARNED - 1])
        self.learned, self.visits = [*self.learned, new], np.r_[self.visits, row]
        return new

    def drop_starved(self, row: int) -> list[Learned]:
        return self._keep(np.flatnonzero(self._starvation(row) < 1))

    def forget(self) -> list[Learned]:
        return self._keep(np.arange(0))

    def _starvation(self, row: int) -> np.ndarray:
        """1 is where (1 - share) ** steps falls to epsilon. A step is as long as learning a region takes."""
        shares = np.array([min(own.region.shares[0], 0.5) for own in self.learned])
        return (row - self.visits) / (self.stride * len(self.gathered)) * np.log1p(-shares) / np.log(_EPSILON)

    def _keep(self, places: np.ndarray) -> list[Learned]:
        dropped = [own for place, own in enumerate(self.learned) if place not in places]
        self.learned, self.visits = (
            [self.learned[place] for place in sorted(places)],
            self.visits[np.sort(places)],
        )
        return dropped


def new_seasons(baseline: Baseline) -> Seasons:
    """A region is learned from about as long a time as a held-out stretch."""
    gathered = np.zeros((_ROWS * bool(baseline.layout.conditions), len(baseline.layout.tag_of)), np.float32)
    return Seasons(gathered, max(round(baseline.span_rows / STRETCHES / _ROWS), 1), np.zeros(0, np.int64))


def _region(baseline: Baseline, inputs: np.ndarray, share: float) -> Regions:
    """So short a time shows too little of the scatter, so the fitted regions' is added to its own."""
    fitted, space = baseline.regions, space_of(baseline.layout)
    unseen = np.isnan(inputs).all(axis=0)
    expected = trace(fitted, space.turns, inputs).results[:, EXPECTED]
    rows = filled(inputs.astype(float))
    rows[:, unseen] = expected[:, unseen[space.given :]]
    mean = rows[0] + wrapped(rows - rows[0], space.turns).mean(axis=0)
    offsets, covariances = wrapped(rows - mean, space.turns), []
    slots = fitted.precisions.shape[2] - space.given
    for group, own in enumerate(group_inputs(space.given, len(mean) - space.given, slots)):
        covariance = offsets[:, own].T @ offsets[:, own] / len(rows) + np.diag(space.noise[own])
        symptoms = slice(space.given, len(own))
        scatter = np.linalg.inv(fitted.precisions[:, group, symptoms, symptoms].astype(float))
        covariance[symptoms, symptoms] += np.average(scatter, 0, fitted.shares)
        covariances.append(covariance[None])
    return new_regions(np.array([share]), mean[None], covariances, space.given)
