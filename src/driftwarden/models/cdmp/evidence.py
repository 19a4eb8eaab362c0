"""Turns readings into a point of the evidence space, where the regions of healthy running lie.

Each tag has a few smoothed views. A coordinate is the strongest tag of one view, or all tags together, as a
share of its limit. Views saturate a little past their limits, so a huge fault clears as fast as a small one.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, FROZEN, HELD, MISSING, smooth

LEVEL, FAST, SLOW, SPREAD = range(4)  # the level; the residual's mean, twice; its square less one
JOINT_SLOW, JOINT_SPREAD = 4, 5
VIEWS, AXES = 4, 6
RATES = (1 / 4, 1 / 4, 1 / 16, 1 / 16)
CLIP = 4.5  # a residual counts up to this
_SATURATION = 1.6
_FADE = 1 / 64  # of a missing tag's views, per row
_PARDONS, _PARDON_RATE = 2.0, 1 / 16  # a wild row and its echo one row later are skipped, this often

WATCH = np.dtype(
    [
        ("views", "f4", VIEWS),
        ("limits", "f4", VIEWS),
        ("far", "f4"),  # a frozen level counts only beyond this
        ("weight", "f4"),  # in the joint axes
    ]
)
GAUGE = np.dtype(
    [
        ("shares", "f4", AXES),  # of the limits, on the last row
        ("floor", "f4", AXES),  # a lower share is no evidence at all
        ("margin", "f4", AXES),  # the share that is one unit of the evidence space
        ("joint_limits", "f4", AXES - VIEWS),
        ("pardons", "f4"),  # used lately
        ("misfit", "f4"),  # how far the levels are from this mode's
        ("awake", "i4"),  # rows since the levels came near this mode's
        ("standing", "i4"),
    ]
)


class Evidence(NamedTuple):
    watches: np.ndarray  # a WATCH for each tag
    gauge: np.ndarray  # one GAUGE


@kernel
def weigh_levels(evidence: Evidence, readings: np.ndarray, in_episode: bool) -> None:
    gauge = evidence.gauge[0]
    strongest = misfit = 0.0
    for j in range(len(readings)):
        watch, reading = evidence.watches[j], readings[j]
        view, limit, level, rate = watch.views[LEVEL], watch.limits[LEVEL], reading.level, RATES[LEVEL]
        if reading.kind == MISSING:
            level, rate = 0.0, _FADE
        elif reading.kind == FROZEN and abs(level) < watch.far and not (in_episode and abs(view) > limit):
            level = 0.0
        view = _within(smooth(view, _within(level, 3 * limit), rate), _SATURATION * limit)
        watch.views[LEVEL] = view
        share = abs(view) / limit
        strongest, misfit = max(strongest, share), misfit + share * share
    gauge.shares[LEVEL], gauge.misfit = strongest, misfit


@kernel
def weigh_residuals(evidence: Evidence, readings: np.ndarray) -> None:
    gauge = evidence.gauge[0]
    gauge.pardons = max(gauge.pardons - _PARDON_RATE, 0)
    if gauge.pardons <= _PARDONS - 1 and _is_wild(readings):
        gauge.pardons += 1
        return
    fast = slow = spread = joint_slow = joint_spread = 0.0
    for j in range(len(readings)):
        watch, reading = evidence.watches[j], readings[j]
        residual, excess, pace = 0.0, 0.0, 1.0
        if reading.kind == FRESH and not np.isnan(reading.residual):
            residual = _within(reading.residual, CLIP)
            excess = residual * residual - 1
        elif reading.kind == HELD:
            pace = 0.0
        elif reading.kind != FROZEN:
            pace = _FADE / RATES[SLOW]
        fast = max(fast, abs(_advance(watch, FAST, residual, pace)))
        share = _advance(watch, SLOW, residual, pace)
        slow, joint_slow = max(slow, abs(share)), joint_slow + watch.weight * share * share
        share = _advance(watch, SPREAD, excess, pace)
        spread, joint_spread = max(spread, share), joint_spread + watch.weight * share
    gauge.shares[FAST], gauge.shares[SLOW], gauge.shares[SPREAD] = fast, slow, spread
    gauge.shares[JOINT_SLOW] = np.sqrt(joint_slow / gauge.joint_limits[0])
    gauge.shares[JOINT_SPREAD] = joint_spread / gauge.joint_limits[1]


@kernel
def forget_residuals(evidence: Evidence) -> None:
    for view in range(FAST, VIEWS):
        for j in range(len(evidence.watches)):
            evidence.watches[j].views[view] = 0
    for axis in range(FAST, AXES):
        evidence.gauge[0].shares[axis] = 0


@kernel(inline="always")
def place(gauge: np.record, stretch: float, point: np.ndarray) -> None:
    """Writes the point of the evidence space, as if the evidence were `stretch` times as strong."""
    for axis in range(AXES):
        point[axis] = max(stretch * gauge.shares[axis] - gauge.floor[axis], 0) / gauge.margin[axis]


@kernel(inline="always")
def _advance(watch: np.record, view: int, value: float, pace: float) -> float:
    limit = watch.limits[view]
    watch.views[view] = _within(smooth(watch.views[view], value, pace * RATES[view]), _SATURATION * limit)
    return watch.views[view] / limit


@kernel(inline="always")
def _within(value: float, bound: float) -> float:
    return min(max(value, -bound), bound)


@kernel(inline="always")
def _is_wild(readings: np.ndarray) -> bool:
    count, total, largest = 0, 0.0, 0.0
    for j in range(len(readings)):
        square = readings[j].residual ** 2
        if readings[j].kind == FRESH and square >= 0:
            count, total, largest = count + 1, total + square, max(largest, square)
    return largest > CLIP * CLIP or total > 2 * count + 16


@kernel
def replay(
    evidence: Evidence, readings: np.ndarray, trace: tuple, views: np.ndarray, shares: np.ndarray
) -> None:
    """Weighs a `Trace`. Writes each row's shares, and the views of evenly spaced rows."""
    kinds, levels, residuals = trace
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
                views[view, kept, j] = evidence.watches[j].views[view]
