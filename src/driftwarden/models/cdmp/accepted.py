"""The accepted concepts of an asset: the baseline's operating modes, and those that `accept` added.

Each has its own model of healthy running, limits and regions. They are stacked, so one kernel can watch all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.calibration import calibrate, empty_regions
from driftwarden.models.cdmp.evidence import GAUGE, LEVEL, SLOW_LEVEL, WATCH
from driftwarden.models.healthy import fit_healthy
from driftwarden.models.residuals import HealthyModel, new_memory, restore_memory, restore_model
from driftwarden.schemas.state import checked


class Accepted(NamedTuple):
    """The arrays of a HealthyModel, a Memory, an Evidence and a RegionSet. The first axis is the concept."""

    tags: np.ndarray
    weights: np.ndarray
    readings: np.ndarray
    inputs: np.ndarray
    watches: np.ndarray
    gauge: np.ndarray
    head: np.ndarray
    regions: np.ndarray
    members: np.ndarray
    points: np.ndarray
    squares: np.ndarray


def learn(
    rows: np.ndarray, follows: np.ndarray, budget_rows: float, constant_scale: np.ndarray | float, fuzzy: bool
) -> Accepted:
    """One concept, from rows that all belong to it."""
    model, held_out = fit_healthy(rows, follows, constant_scale)
    evidence, space = calibrate(held_out, budget_rows, fuzzy)
    return Accepted(*(array[None] for array in (*model, *new_memory(rows.shape[1]), *evidence, *space)))


def joined(parts: Sequence[Accepted]) -> Accepted:
    # The view keeps each dtype the same object, which numba needs to dispatch quickly.
    return Accepted(*(np.concatenate(arrays).view(arrays[0].dtype) for arrays in zip(*parts, strict=True)))


def without(accepted: Accepted, concept: int) -> Accepted:
    return Accepted(*(np.delete(array, concept, axis=0) for array in accepted))


def model_of(accepted: Accepted, concept: int) -> HealthyModel:
    return HealthyModel(accepted.tags[concept], accepted.weights[concept])


def inherit(new: Accepted, accepted: Accepted, concept: int) -> None:
    """Gives a concept learned from few rows what an earlier one knows better.

    Its levels may range as far and hold as long, but one caught on a ramp gets no room to go on. A tag that
    was masked keeps its earlier level.
    """
    tags, watches = new.tags[0], new.watches[0]
    old_tags, old_watches = accepted.tags[concept], accepted.watches[concept]
    masked = np.isnan(tags["centre"])
    for field in ("centre", "scale", "jump"):
        tags[field][masked] = old_tags[field][masked]
    tags["hold"] = np.maximum(tags["hold"], old_tags["hold"])
    ratio = np.nan_to_num(old_tags["scale"] / tags["scale"]).clip(0, 1e3) * np.isfinite(old_tags["centre"])
    for view in (LEVEL, SLOW_LEVEL):
        own = np.minimum(watches["limits"][:, view], 2 * watches["far"])
        watches["limits"][:, view] = np.maximum(own, old_watches["limits"][:, view] * ratio)
    watches["far"] = np.maximum(watches["far"], old_watches["far"] * ratio)


def band(accepted: Accepted, reach: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Per tag, the lowest and highest value within `reach` standard deviations of any concept."""
    centres, reach = accepted.tags["centre"], accepted.tags["scale"] * reach
    return np.fmin.reduce(centres - reach), np.fmax.reduce(centres + reach)


def restore(saved: list[np.ndarray], n_tags: int) -> Accepted:
    found = Accepted(*saved)
    if not len(found.tags) or any(len(array) != len(found.tags) for array in found):
        raise StateError("the saved state is damaged: the accepted concepts are incomplete")
    concepts = []
    for arrays in map(list, zip(*found, strict=True)):
        parts = (
            *restore_model(arrays[:2], n_tags),
            *restore_memory(arrays[2:4], n_tags),
            checked(arrays[4], WATCH, n_tags),
            checked(arrays[5], GAUGE, 1),
            *regions.restore(arrays[6:], empty_regions()),
        )
        concepts.append(Accepted(*(array[None] for array in parts)))
    return joined(concepts)
