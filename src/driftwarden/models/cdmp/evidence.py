"""Turns readings into a point of the evidence space, where the regions of healthy running lie.

Each tag has a few smoothed views. A coordinate is the strongest tag of one view, or all tags together, as a
share of its limit. Views saturate a little past their limits, so a huge fault clears as fast as a small one.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, FROZEN, HELD, MISSING, Trace, smooth

# The views, each at two rates: of the level, of the residual, and of the residual's variance less one.
LEVEL, SLOW_LEVEL, FAST, SLOW, SPREAD, SLOW_SPREAD = range(6)
VIEWS = JOINT = 6  # the last axis is the SLOW views of all tags together
AXES = 7
SIGNATURE_VIEWS = (SLOW_LEVEL, SLOW, SLOW_SPREAD)
RATES = np.array([1 / 4, 1 / 16, 1 / 4, 1 / 16, 1 / 16, 1 / 64], np.float32)
CLIP = np.float32(4.5)  # a residual counts up to this far from its slow view
_SATURATION = np.array([1.6, 1.6, 1.6, 1.6, 1.6, 1.35], np.float32)  # in limits
_LEVEL_CLIP = np.float32(1.8)  # in limits
_FAR_OFF = np.float32(4)  # in limits: the most that one tag counts against a mode
_ZERO, _ONE, _FADING = np.float32(0), np.float32(1), np.float32(1 / 4)  # paces; the last is a missing tag's
_PARDON_GAP = 16  # lone wild rows are skipped, up to one in so many and three at once

# What is fitted.
LIMIT = np.dtype([("limits", "f4", VIEWS), ("far", "f4")])  # a frozen level counts only beyond `far`
BORDER = np.dtype(
    [
        ("floor", "f4", AXES),  # a lower share is no evidence at all
        ("margin", "f4", AXES),  # the share that is one unit of the evidence space
        ("joint_limit", "f4"),
    ]
)

# What a stream has seen.
AVERAGE = np.dtype([("views", "f4", VIEWS)])
GAUGE = np.dtype(
    [
        ("shares", "f4", AXES),  # of the limits, on the last row
        ("wild", "f4"),  # how wild the last row was
        ("skipped", "i4"),
        ("wary", "i4"),  # grows with each row skipped
        ("misfit", "f4"),  # how far the last row's levels are from this mode's
        ("awake", "i4"),  # rows since the levels came near this mode's
        ("inside", "i4"),
        ("beyond", "f4"),  # how far outside, in units of the evidence space
    ]
)


class Evidence(NamedTuple):
    """One concept's limits, which are only read, beside one stream's views."""

    limits: np.ndarray  # a LIMIT for each tag
    border: np.ndarray  # one BORDER
    averages: np.ndarray  # an AVERAGE for each tag
    gauge: np.ndarray  # one GAUGE


def new_evidence(limits: np.ndarray, border: np.ndarray) -> Evidence:
    return Evidence(limits, border, np.zeros(len(limits), AVERAGE), np.zeros(1, GAUGE))


@kernel(_nrt=False, forceinline=True)
def weigh_levels(evidence: Evidence, readings: np.ndarray, in_episode: bool) -> None:
    gauge = evidence.gauge[0]
    quick = slow = misfit = _ZERO
    for j in range(len(readings)):
        tag, seen, reading = evidence.limits[j], evidence.averages[j], readings[j]
        level, pace = reading.level, _ONE
        if reading.kind == MISSING:
            level, pace = _ZERO, _FADING
        elif reading.kind == FROZEN and abs(level) < tag.far:
            shown = in_episode and abs(seen.views[SLOW_LEVEL]) > tag.limits[SLOW_LEVEL]
            level = level if shown else _ZERO
        bounded = _within(level, _LEVEL_CLIP * tag.limits[SLOW_LEVEL])
        slow = max(slow, abs(_advance(tag, seen, SLOW_LEVEL, bounded, pace)))
        share = abs(_advance(tag, seen, LEVEL, _within(level, _LEVEL_CLIP * tag.limits[LEVEL]), pace))
        quick, misfit = max(quick, share), misfit + np.square(_within(level / tag.limits[LEVEL], _FAR_OFF))
    gauge.shares[LEVEL], gauge.shares[SLOW_LEVEL], gauge.misfit = quick, slow, misfit


@kernel(_nrt=False, forceinline=True)
def weigh_residuals(evidence: Evidence, readings: np.ndarray) -> bool:
    """Returns False if it skips the row as wild. If the next is wild too, that one counts for both."""
    gauge = evidence.gauge[0]
    wild, skipped = _wildness(evidence.averages, readings), gauge.skipped
    gauge.skipped = wild > 9 * gauge.wild and gauge.wary <= 2 * _PARDON_GAP
    gauge.wild, gauge.wary = wild, max(gauge.wary - 1, 0) + _PARDON_GAP * gauge.skipped
    if gauge.skipped:
        return False
    quick = slow = spread = slow_spread = joint = _ZERO
    for j in range(len(readings)):
        tag, seen, reading = evidence.limits[j], evidence.averages[j], readings[j]
        residual, excess, pace = _ZERO, _ZERO, _ONE
        if reading.kind == FRESH and not np.isnan(reading.residual):
            surprise = _within(reading.residual - seen.views[SLOW], CLIP)
            residual = seen.views[SLOW] + surprise
            excess = (
                np.square(min(abs(surprise), abs(residual))) - _ONE
            )  # neither a shift nor its end is spread
            pace = _ONE + _ONE if wild and skipped else _ONE
        elif reading.kind == HELD:
            pace = _ZERO
        elif reading.kind != FROZEN:
            pace = _FADING
        quick = max(quick, abs(_advance(tag, seen, FAST, residual, pace)))
        share = _advance(tag, seen, SLOW, residual, pace)
        slow, joint = max(slow, abs(share)), joint + share * share
        spread = max(spread, _advance(tag, seen, SPREAD, excess, pace))
        slow_spread = max(slow_spread, _advance(tag, seen, SLOW_SPREAD, excess, pace))
    gauge.shares[FAST], gauge.shares[SLOW] = quick, slow
    gauge.shares[SPREAD], gauge.shares[SLOW_SPREAD] = spread, slow_spread
    gauge.shares[JOINT] = np.sqrt(joint / evidence.border[0].joint_limit)
    return True


@kernel(_nrt=False)
def forget_slow_views(evidence: Evidence) -> None:
    for view in range(SLOW_LEVEL, VIEWS):
        for j in range(len(evidence.averages)):
            evidence.averages[j].views[view] = 0
    for axis in range(SLOW_LEVEL, AXES):
        evidence.gauge[0].shares[axis] = 0


@kernel(inline="always")
def place(border: np.record, gauge: np.record, point: np.ndarray) -> np.float32:
    """Writes the point of the evidence space, and returns its squared length."""
    square = _ZERO
    for axis in range(AXES):
        point[axis] = max(gauge.shares[axis] - border.floor[axis], _ZERO) / border.margin[axis]
        square += point[axis] * point[axis]
    return square


@kernel(inline="always")
def _advance(tag: np.record, seen: np.record, view: int, value: float, pace: float) -> float:
    limit = tag.limits[view]
    seen.views[view] = _within(smooth(seen.views[view], value, pace * RATES[view]), _SATURATION[view] * limit)
    return seen.views[view] / limit


@kernel(inline="always")
def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@kernel(inline="always")
def _wildness(averages: np.ndarray, readings: np.ndarray) -> np.float32:
    """The row's sum of squared surprises if that, or one of them, is far too large. Otherwise 0."""
    count, total, largest = 0, _ZERO, _ZERO
    for j in range(len(readings)):
        square = np.square(readings[j].residual - averages[j].views[SLOW])
        if readings[j].kind == FRESH and square >= 0:
            count, total, largest = count + 1, total + square, max(largest, square)
    return total if largest > CLIP * CLIP or total > 2 * count + 16 else _ZERO


@kernel(_nrt=False)
def replay(
    evidence: Evidence, readings: np.ndarray, trace: Trace, views: np.ndarray, shares: np.ndarray
) -> None:
    """Weighs a `Trace`. Writes each row's shares, and the views of evenly spaced rows."""
    kinds, levels, residuals = trace.kinds, trace.levels, trace.residuals
    for i in range(len(kinds)):
        for j in range(len(readings)):
            readings[j].kind, readings[j].level, readings[j].residual = (
                kinds[i, j],
                levels[i, j],
                residuals[i, j],
            )
        weigh_levels(evidence, readings, False)
        weigh_residuals(evidence, readings)
        for axis in range(AXES):
            shares[i, axis] = evidence.gauge[0].shares[axis]
        kept = i * views.shape[1] // len(kinds)
        for j in range(len(readings)):
            for view in range(VIEWS):
                views[view, kept, j] = evidence.averages[j].views[view]
