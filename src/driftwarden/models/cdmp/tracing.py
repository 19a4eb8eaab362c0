"""Reads many rows against some regions at once, for fitting and for a look back at the recent rows."""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.expectation import RESULTS, Expectation, expect, measure_excess, new_expectation
from driftwarden.models.cdmp.inputs import Intake, Layout, new_intake, take_in
from driftwarden.models.cdmp.mixture import Regions
from driftwarden.models.jit import kernel


class Traced(NamedTuple):
    results: np.ndarray  # rows x RESULTS x symptoms
    regions: np.ndarray  # the one that holds it best


def inputs_of(
    layout: Layout, rows: np.ndarray, follows: np.ndarray, shown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs of rows of the layout's tags, and the kind of each reading."""
    inputs, kinds = np.empty((len(rows), len(layout.tag_of)), np.float32), np.empty(rows.shape, np.int8)
    _take_in_all(layout, new_intake(layout), np.ascontiguousarray(rows), follows, shown, inputs, kinds)
    return inputs, kinds


def trace(
    regions: Regions, turns: np.ndarray, inputs: np.ndarray, unknown: np.ndarray | bool = False
) -> Traced:
    """`unknown` marks inputs that say nothing of the others, although they have values."""
    results = np.empty((len(inputs), RESULTS, regions.scatter.shape[1]), np.float32)
    traced = Traced(results, np.empty(len(inputs), np.int64))
    unknown = (np.isnan(inputs) | unknown).astype(np.uint8)
    _expect_all(regions, new_expectation(regions, turns), np.ascontiguousarray(inputs), unknown, traced)
    return traced


@kernel(_nrt=False)
def _take_in_all(
    layout: Layout,
    intake: Intake,
    rows: np.ndarray,
    follows: np.ndarray,
    shown: np.ndarray,
    inputs: np.ndarray,
    kinds: np.ndarray,
) -> None:
    for i in range(len(rows)):
        take_in(layout, intake, rows[i], follows[i], shown)
        for j in range(inputs.shape[1]):
            inputs[i, j] = intake.inputs[j]
        for j in range(kinds.shape[1]):
            kinds[i, j] = intake.readings[j].kind


@kernel(_nrt=False)
def _expect_all(
    regions: Regions, room: Expectation, inputs: np.ndarray, unknown: np.ndarray, out: Traced
) -> None:
    for i in range(len(inputs)):
        for j in range(inputs.shape[1]):
            room.inputs[j], room.unknown[j] = inputs[i, j], unknown[i, j]
        measure_excess(regions, room)
        out.regions[i] = expect(regions, room)
        for result in range(RESULTS):
            for j in range(out.results.shape[2]):
                out.results[i, result, j] = room.results[result, j]


def mean_of(values: np.ndarray) -> np.ndarray:
    """Along the first axis, of the known values; 0 if there are none."""
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1).astype(values.dtype)
