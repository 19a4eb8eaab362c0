"""The accepted concepts of an asset: the baseline's operating modes, and those that `accept` added.

Each has its own model of healthy running, limits and regions. They are stacked, so one kernel can watch all.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.calibration import calibrate
from driftwarden.models.cdmp.evidence import AXES, BORDER, LEVEL, LIMIT, SLOW_LEVEL
from driftwarden.models.cdmp.regions import HEAD, MEMBER, REGION
from driftwarden.models.healthy import fit_healthy
from driftwarden.models.residuals import HUGE, TAG, HealthyModel
from driftwarden.schemas.stored import Array, require, stored


@stored()
class Accepted(NamedTuple):
    """For each concept: a `HealthyModel`, its limits, and a `RegionSet` without its work space."""

    tags: Annotated[np.ndarray, Array(TAG, "concepts", "n_tags")]
    weights: Annotated[np.ndarray, Array(np.float32, "concepts", None, "inputs", "inputs")]
    limits: Annotated[np.ndarray, Array(LIMIT, "concepts", "n_tags")]
    border: Annotated[np.ndarray, Array(BORDER, "concepts", 1)]
    head: Annotated[np.ndarray, Array(HEAD, "concepts", 1)]
    regions: Annotated[np.ndarray, Array(REGION, "concepts", None)]
    members: Annotated[np.ndarray, Array(MEMBER, "concepts", "capacity")]
    points: Annotated[np.ndarray, Array(np.float32, "concepts", AXES, "capacity")]

    def check(self) -> None:
        require(self.tags.size and self.members.size, "there is no accepted concept")
        for concept in range(len(self.tags)):
            model_of(self, concept).check()
        regions.check(self.head, self.regions, self.members)


def rows_needed(n_tags: int) -> int:
    """The shortest baseline. So few rows give wide limits: several hundred are better."""
    return 32 + 4 * (n_tags - 1).bit_length()


def rows_with_values(rows: np.ndarray) -> int:
    return int((np.abs(rows) < HUGE).any(axis=1).sum())


def learn(
    rows: np.ndarray, follows: np.ndarray, budget_rows: float, constant_scale: np.ndarray | float, fuzzy: bool
) -> Accepted:
    """One concept, from rows that all belong to it."""
    model, held_out = fit_healthy(rows, follows, constant_scale)
    limits, border, space = calibrate(held_out, budget_rows, fuzzy)
    one = Accepted(
        model.tags, model.weights, limits, border, space.head, space.regions, space.members, space.points
    )
    return Accepted(*(array[None] for array in one))


def joined(parts: Sequence[Accepted]) -> Accepted:
    return Accepted(*map(_stacked, zip(*parts, strict=True)))


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Padded to the largest, as a stored concept may have other room for regions than a new one."""
    shape = np.max([array.shape[1:] for array in arrays], axis=0)
    stack, start = np.zeros((sum(map(len, arrays)), *shape), arrays[0].dtype), 0
    for array in arrays:
        stack[start : start + len(array), *map(slice, array.shape[1:])] = array
        start += len(array)
    return stack


def without(accepted: Accepted, concept: int) -> Accepted:
    return Accepted(*(np.delete(array, concept, axis=0) for array in accepted))


def model_of(accepted: Accepted, concept: int) -> HealthyModel:
    return HealthyModel(accepted.tags[concept], accepted.weights[concept])


def inherit(new: Accepted, accepted: Accepted, concept: int) -> None:
    """Gives a concept learned from few rows what an earlier one knows better.

    Its levels may range as far and hold as long, but one caught on a ramp gets no room to go on. A tag that
    was masked keeps its earlier level.
    """
    tags, limits = new.tags[0], new.limits[0]
    old_tags, old_limits = accepted.tags[concept], accepted.limits[concept]
    masked = np.isnan(tags["centre"])
    for field in ("centre", "scale", "jump"):
        tags[field][masked] = old_tags[field][masked]
    tags["hold"] = np.maximum(tags["hold"], old_tags["hold"])
    ratio = np.nan_to_num(old_tags["scale"] / tags["scale"]).clip(0, 1e3) * np.isfinite(old_tags["centre"])
    for view in (LEVEL, SLOW_LEVEL):
        own = np.minimum(limits["limits"][:, view], 2 * limits["far"])
        limits["limits"][:, view] = np.maximum(own, old_limits["limits"][:, view] * ratio)
    limits["far"] = np.maximum(limits["far"], old_limits["far"] * ratio)


def band(accepted: Accepted, reach: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Per tag, the lowest and highest value within `reach` standard deviations of any concept."""
    centres, reach = accepted.tags["centre"], accepted.tags["scale"] * reach
    return np.fmin.reduce(centres - reach), np.fmax.reduce(centres + reach)
