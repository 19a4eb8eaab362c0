"""Averages each symptom's deviations at every time scale, and sets them against their limits.

A view is one signal averaged at one rate. Beside LEVEL and FIT there is STEP, a level's error given the other
levels and those one row back, and SPREAD, the excess of that error's variance. A view's share is its size
over its limit, and a symptom's score is its largest share.

A symptom that is shown to be wrong becomes a suspect. It then says nothing of the others, so that they are not
blamed with it, and any of them that goes wrong later is news.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.expectation import FIT, LEVEL, LOST, UNIT
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, require, stored

STEP, SPREAD, SIGNALS = 2, 3, 4
_F = np.float32
CLIP = _F(8)  # the most that a row counts, unless a limit is near that
STEP_CLIP = _F(4.5)
_BEYOND = _F(1.6)  # in limits
_RECENT = _F(1 / 8)  # the rate of a signal's plain size and centre
FADED = _F(0.5)  # of a limit

VIEW = np.dtype(
    [("signal", "i4"), ("rate", "f4"), ("joint", "f4")]
)  # `joint` limits the summed squared shares


@stored()
class Limits(NamedTuple):
    views: Annotated[np.ndarray, Array(VIEW, None)]  # each signal's together, the quickest first
    limits: Annotated[np.ndarray, Array(_F, "views", "symptoms")]
    # By how much FIT's limits fall short of LEVEL's. With no other input known, the two are one signal.
    reliance: Annotated[np.ndarray, Array(_F, "symptoms")]

    def check(self) -> None:
        require(np.isin(self.views["signal"], range(SIGNALS)).all(), "a view is of no signal")


@stored()
class Evidence(NamedTuple):
    averages: Annotated[np.ndarray, Array(_F, None, "symptoms")]  # for each view
    sizes: Annotated[np.ndarray, Array(_F, 2, "symptoms")]  # LEVEL's and FIT's recent size, with no bound
    centres: Annotated[np.ndarray, Array(_F, "symptoms")]  # STEP's recent mean
    suspects: Annotated[np.ndarray, Array(np.uint8, "symptoms")]
    shares: Annotated[np.ndarray, Array(_F, SIGNALS, "symptoms")]  # each signal's largest, on the last row
    scores: Annotated[np.ndarray, Array(_F, "symptoms")]

    def forget(self) -> None:
        for array in self:
            array[:] = 0


def new_evidence(limits: Limits) -> Evidence:
    views, n = limits.limits.shape
    return Evidence(
        averages=np.zeros((views, n), _F),
        sizes=np.zeros((2, n), _F),
        centres=np.zeros(n, _F),
        suspects=np.zeros(n, np.uint8),
        shares=np.zeros((SIGNALS, n), _F),
        scores=np.zeros(n, _F),
    )


class Scales(NamedTuple):
    """One row as it is weighed. Each array ends in the symptoms."""

    signals: np.ndarray
    paces: np.ndarray  # for each signal: 1, or 0 where the row has no news
    ease: np.ndarray  # multiplies the limits
    smallest: np.ndarray  # the least change that matters, as an input
    floors: np.ndarray  # the same for each signal
    sides: np.ndarray  # for rises and for falls: 1 if they count
    shares: np.ndarray  # of each view


def new_scales(limits: Limits) -> Scales:
    views, n = limits.limits.shape
    return Scales(
        signals=np.zeros((SIGNALS, n), _F),
        paces=np.zeros((SIGNALS, n), _F),
        ease=np.ones(n, _F),
        smallest=np.zeros(n, _F),
        floors=np.zeros((SIGNALS, n), _F),
        sides=np.ones((2, n), _F),
        shares=np.zeros((views, n), _F),
    )


@kernel(_nrt=False)
def set_floors(scales: Scales, results: np.ndarray) -> None:
    """STEP has no unit of the plant's, so it is left out for a tag with a smallest change."""
    for j in range(len(scales.smallest)):
        smallest = scales.smallest[j]
        scales.floors[LEVEL, j] = smallest / results[UNIT + LEVEL, j]
        scales.floors[FIT, j] = smallest / results[UNIT + FIT, j]
        scales.floors[STEP, j] = scales.floors[SPREAD, j] = _F(1e6) if smallest else _F(0)


@kernel(_nrt=False)
def discount(limits: Limits, scales: Scales, results: np.ndarray) -> None:
    """FIT tends to LEVEL as other inputs go unknown, and so must its limits."""
    for j in range(len(limits.reliance)):
        scales.signals[FIT, j] /= _F(1) + results[LOST, j] * limits.reliance[j]


@kernel(_nrt=False)
def weigh(limits: Limits, evidence: Evidence, scales: Scales) -> np.float32:
    """Takes in LEVEL, FIT and STEP, which are 0 where unknown. Gives the largest share of a joint limit."""
    signals, paces, n = scales.signals, scales.paces, len(evidence.scores)
    for j in range(n):
        step = signals[STEP, j]
        surprise = min(abs(step - evidence.centres[j]), abs(step), STEP_CLIP)  # a shift is no spread
        signals[SPREAD, j], paces[SPREAD, j] = surprise * surprise - _F(1), paces[STEP, j]
        evidence.centres[j] += paces[STEP, j] * _RECENT * (step - evidence.centres[j])
    for signal in (LEVEL, FIT):
        for j in range(n):
            size = evidence.sizes[signal, j]
            evidence.sizes[signal, j] += paces[signal, j] * _RECENT * (abs(signals[signal, j]) - size)
    for signal in range(SIGNALS):
        for j in range(n):
            evidence.shares[signal, j] = 0
    joint = _F(0)
    for v in range(len(limits.views)):
        view = limits.views[v]
        _advance(limits.limits[v], evidence.averages[v], scales, view.signal, view.rate, scales.shares[v])
        shares, largest = scales.shares[v], evidence.shares[view.signal]
        for j in range(n):
            largest[j] = max(largest[j], shares[j])
        if view.joint < np.inf:
            joint = max(joint, _sum_of_squares(shares) / view.joint)
    for j in range(n):
        shares = evidence.shares
        evidence.scores[j] = max(shares[LEVEL, j], shares[FIT, j], shares[STEP, j], shares[SPREAD, j])
    return np.sqrt(joint)


@kernel(_nrt=False)
def _advance(
    limits: np.ndarray,
    averages: np.ndarray,
    scales: Scales,
    signal: int,
    rate: np.float32,
    shares: np.ndarray,
) -> None:
    """STEP and SPREAD saturate just past their limits, so that a huge upset fades as soon as a small one."""
    values, paces, floors = scales.signals[signal], scales.paces[signal], scales.floors[signal]
    clip = CLIP if signal < STEP else STEP_CLIP if signal == STEP else STEP_CLIP * STEP_CLIP
    most, both = _F(np.inf) if signal < STEP else _BEYOND, signal != SPREAD
    ups, downs, ease = scales.sides[0], scales.sides[1], scales.ease
    for j in range(len(limits)):
        limit = max(limits[j] * ease[j], floors[j])
        bound = max(clip, _BEYOND * limit) if signal < STEP else clip
        average = averages[j] + paces[j] * rate * (min(max(values[j], -bound), bound) - averages[j])
        averages[j] = average = min(max(average, -most * limit), most * limit)
        rise = average * ups[j] if both else average * ups[j] * downs[j]
        shares[j] = max(rise, -average * downs[j] if both else _F(0)) / limit


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def _sum_of_squares(values: np.ndarray) -> np.float32:
    total = _F(0)
    for value in values:
        total += value * value
    return total


@kernel(_nrt=False)
def follow_suspects(limits: Limits, evidence: Evidence, scales: Scales) -> None:
    """Lets go of those that have returned, gives the others their full score, and takes at most one more."""
    worst, largest = -1, _F(1)
    for j in range(len(evidence.scores)):
        share = max(evidence.shares[LEVEL, j], evidence.shares[FIT, j])
        if evidence.suspects[j]:
            evidence.suspects[j] = share >= FADED
            _follow_recent_rows(limits, evidence, scales, j)
        elif share > largest:
            worst, largest = j, share
    if worst >= 0:
        _suspect(limits, evidence, scales, worst)


@kernel(_nrt=False)
def _follow_recent_rows(limits: Limits, evidence: Evidence, scales: Scales, j: int) -> None:
    """A slow view is forgotten when a quicker one shows that the deviation is gone."""
    views, averages = limits.views, evidence.averages
    for quick in range(len(views)):
        signal, limit = views[quick].signal, limits.limits[quick, j] * scales.ease[j]
        if signal >= STEP:
            break
        if (quick == 0 or views[quick - 1].signal != signal) and evidence.shares[signal, j] > 1:
            plain = evidence.sizes[signal, j] / max(limit, scales.floors[signal, j])
            evidence.scores[j] = max(evidence.scores[j], plain)
        gone = False
        for slow in range(quick + 1, len(views)):
            if views[slow].signal == signal:
                size, now = abs(averages[slow, j]), averages[quick, j] * np.sign(averages[slow, j])
                gone |= scales.shares[slow, j] > FADED and 4 * now < size and size - now > limit
        for slow in range(quick + 1, len(views) if gone else 0):
            if views[slow].signal == signal:
                averages[slow, j] = 0


@kernel(_nrt=False)
def _suspect(limits: Limits, evidence: Evidence, scales: Scales, worst: int) -> None:
    """A wrong tag spoils its neighbours' FIT too, but under the model its own is the largest."""
    views, averages, culprit = limits.views, evidence.averages, worst
    if evidence.shares[FIT, worst] > evidence.shares[LEVEL, worst]:
        fit = level = 0
        for v in range(len(views)):
            if views[v].signal == FIT and scales.shares[v, worst] == evidence.shares[FIT, worst]:
                fit = v
        for v in range(len(views)):
            if views[v].signal == LEVEL and views[v].rate == views[fit].rate:
                level = v
        largest = -1.0
        for j in range(len(evidence.scores)):
            if not evidence.suspects[j] and max(evidence.shares[LEVEL, j], evidence.shares[FIT, j]) > FADED:
                size = abs(averages[fit, j]) + (abs(averages[level, j]) + evidence.sizes[FIT, j]) / 4
                if size > largest:
                    culprit, largest = j, size
    evidence.suspects[culprit] = 1
    for j in range(len(evidence.scores)):
        if not evidence.suspects[j] and evidence.shares[FIT, j] > FADED:
            for v in range(len(views)):
                if views[v].signal == FIT:
                    averages[v, j] = 0


@kernel(_nrt=False)
def replay(
    limits: Limits,
    evidence: Evidence,
    scales: Scales,
    signals: np.ndarray,
    peaks: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Weighs rows x (LEVEL, FIT, STEP) x symptoms, with NaN for no news.

    Writes the views' peaks in stretches of equal length, and the views of evenly spaced rows.
    """
    for i in range(len(signals)):
        for signal in range(SPREAD):
            for j in range(signals.shape[2]):
                value = signals[i, signal, j]
                scales.signals[signal, j] = value if value == value else _F(0)
                scales.paces[signal, j] = value == value
        weigh(limits, evidence, scales)
        stretch, sample = i * len(peaks) // len(signals), i * len(samples) // len(signals)
        for v in range(len(limits.views)):
            for j in range(signals.shape[2]):
                peaks[stretch, v, j] = max(peaks[stretch, v, j], abs(evidence.averages[v, j]))
                samples[sample, v, j] = evidence.averages[v, j]
