"""Averages each symptom's deviations at every time scale, and sets them against their limits.

A view is one signal averaged at one rate. Beside LEVEL and FIT there is SPREAD: the excess variance of STEP,
which is the part of FIT that its last reading does not predict. A view's share is its size over its limit,
and a symptom's score is its largest share.

A symptom that is shown to be wrong becomes a suspect. It then says nothing of the others, so that they are
not blamed with it, and any of them that goes wrong later is news.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.expectation import FIT, LEVEL, LOST, UNIT
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, require, stored

SPREAD, SIGNALS = 2, 3
STEP = SIGNALS  # weighed only through SPREAD
_F = np.float32
CLIP = _F(8)  # the most that a row counts, unless a limit is near that
STEP_CLIP = _F(4.5)  # with more a spike is spread, and with less a sticking valve is found late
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
    memory: Annotated[np.ndarray, Array(_F, "symptoms")]  # the share of FIT that its next reading keeps
    whitening: Annotated[np.ndarray, Array(_F, "symptoms")]  # gives STEP unit variance

    def check(self) -> None:
        require(np.isin(self.views["signal"], range(SIGNALS)).all(), "a view is of no signal")

    def slowest(self, signal: int) -> np.ndarray:
        """Each symptom's lowest limit."""
        return self.limits[self.views["signal"] == signal][-1]


@stored()
class Evidence(NamedTuple):
    averages: Annotated[np.ndarray, Array(_F, None, "symptoms")]  # for each view
    sizes: Annotated[np.ndarray, Array(_F, 2, "symptoms")]  # LEVEL's and FIT's recent size, with no bound
    last: Annotated[np.ndarray, Array(_F, "symptoms")]  # FIT at the last fresh reading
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
        last=np.zeros(n, _F),
        centres=np.zeros(n, _F),
        suspects=np.zeros(n, np.uint8),
        shares=np.zeros((SIGNALS, n), _F),
        scores=np.zeros(n, _F),
    )


class Scales(NamedTuple):
    """One row as it is weighed. Each array ends in the symptoms."""

    signals: np.ndarray
    paces: np.ndarray  # for the deviations and for SPREAD: 1, or 0 where the row has no news
    fresh: np.ndarray  # 1 for a new reading, which alone makes a step
    limits: np.ndarray  # of each view, as they apply to this row
    lenient: np.ndarray  # whether a tag has a control
    sides: np.ndarray  # 1 if only rises count, -1 if only falls do, and otherwise 0


def new_scales(limits: Limits) -> Scales:
    n = len(limits.reliance)
    return Scales(
        signals=np.zeros((SIGNALS + 1, n), _F),
        paces=np.zeros((2, n), _F),
        fresh=np.zeros(n, _F),
        limits=limits.limits.copy(),
        lenient=np.zeros(n, np.bool_),
        sides=np.zeros(n, _F),
    )


@kernel(_nrt=False)
def set_limits(
    limits: Limits, scales: Scales, results: np.ndarray, j: int, ease: float, smallest: float
) -> None:
    """With a smallest change, as an input. SPREAD has no unit of the plant's, so it is then left out."""
    for v in range(len(limits.views)):
        signal = limits.views[v].signal
        least = smallest / results[UNIT + signal, j] if signal < SPREAD else 1e6 * (smallest > 0)
        scales.limits[v, j] = max(limits.limits[v, j] * ease, least)


@kernel(_nrt=False, forceinline=True)
def discount(limits: Limits, scales: Scales, results: np.ndarray) -> None:
    """FIT tends to LEVEL as other inputs go unknown, and so must its limits. Its steps are then others."""
    for j in range(len(limits.reliance)):
        scales.signals[FIT, j] /= _F(1) + results[LOST, j] * limits.reliance[j]
    for j in range(len(limits.reliance)):
        scales.fresh[j] *= _F(results[LOST, j] < _F(0.01))


@kernel(_nrt=False, forceinline=True)
def weigh(limits: Limits, evidence: Evidence, scales: Scales) -> np.float32:
    """Takes in LEVEL and FIT, which are 0 where unknown. Gives the largest share of a joint limit."""
    signals, paces, fresh, n = scales.signals, scales.paces, scales.fresh, len(evidence.scores)
    fits, steps, spreads, last, centres = (
        signals[FIT],
        signals[STEP],
        signals[SPREAD],
        evidence.last,
        evidence.centres,
    )
    for j in range(n):
        steps[j] = (fits[j] - limits.memory[j] * last[j]) * limits.whitening[j] * fresh[j]
    for j in range(n):
        surprise = min(min(abs(steps[j] - centres[j]), abs(steps[j])), STEP_CLIP)  # a shift is no spread
        spreads[j] = surprise * surprise - _F(1)
    for j in range(n):
        last[j] += fresh[j] * (fits[j] - last[j])
        centres[j] += fresh[j] * _RECENT * (steps[j] - centres[j])
    for signal in (LEVEL, FIT):
        for j in range(n):
            size = evidence.sizes[signal, j]
            evidence.sizes[signal, j] += paces[0, j] * _RECENT * (abs(signals[signal, j]) - size)
    flat = evidence.shares.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 0
    joint = _F(0)
    for v in range(len(limits.views)):
        view = limits.views[v]
        signal, own = view.signal, scales.limits[v]
        squares = _advance(
            evidence.averages[v],
            signals[signal],
            paces[signal // SPREAD],
            own,
            scales.sides,
            evidence.shares[signal],
            view,
        )
        joint = max(joint, squares / view.joint)
    scores, each = evidence.scores, evidence.shares
    for j in range(n):
        scores[j] = max(max(each[LEVEL, j], each[FIT, j]), each[SPREAD, j])
    return np.sqrt(joint)


@kernel(_nrt=False, forceinline=True, fastmath={"reassoc"})
def _advance(
    averages: np.ndarray,
    values: np.ndarray,
    paces: np.ndarray,
    limits: np.ndarray,
    sides: np.ndarray,
    largest: np.ndarray,
    view: np.record,
) -> np.float32:
    """Gives the sum of the squared shares.

    SPREAD saturates just past its limit, so that a huge upset fades as soon as a small one.
    """
    rate, spread, total = view.rate, view.signal == SPREAD, _F(0)
    clip, most = (_F(np.inf), _BEYOND) if spread else (CLIP, _F(np.inf))
    for j in range(len(averages)):
        limit, side = limits[j], sides[j]
        bound = max(clip, _BEYOND * limit)
        average = averages[j] + paces[j] * rate * (min(max(values[j], -bound), bound) - averages[j])
        averages[j] = average = min(max(average, -most * limit), most * limit)
        counted = average * (_F(1) - abs(side)) if spread else abs(average) if side == 0 else average * side
        share = max(counted, _F(0)) / limit
        largest[j] = max(largest[j], share)
        total += share * share
    return total


@kernel(_nrt=False, forceinline=True)
def follow_suspects(limits: Limits, evidence: Evidence, scales: Scales) -> None:
    """Lets go of those that have returned, gives the others their full score, and takes at most one more.

    A deviation that a control lets pass spoils the others' FIT all the same.
    """
    worst, largest = -1, _F(1)
    for j in range(len(evidence.scores)):
        for v in range(len(limits.views) if scales.lenient[j] else 0):
            signal, size = limits.views[v].signal, abs(evidence.averages[v, j]) / limits.limits[v, j]
            if signal != SPREAD:
                evidence.shares[signal, j] = max(evidence.shares[signal, j], size)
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
    """The slow views are forgotten when a quicker one shows that the deviation is gone."""
    views, averages = limits.views, evidence.averages
    for quick in range(len(views) - 1):
        signal, limit = views[quick].signal, min(scales.limits[quick, j], limits.limits[quick, j])
        if signal == SPREAD:
            break
        if views[quick + 1].signal != signal and evidence.scores[j] > 1:
            clipped = evidence.sizes[signal, j] / max(CLIP, _BEYOND * limit)  # what the views have left out
            evidence.scores[j] = max(evidence.scores[j], clipped * evidence.shares[signal, j])
        gone = False
        for slow in range(quick + 1, len(views)):
            if views[slow].signal == signal:
                size, now = abs(averages[slow, j]), averages[quick, j] * np.sign(averages[slow, j])
                gone |= size > FADED * scales.limits[slow, j] and 4 * now < size and size - now > limit
        for slow in range(len(views) if gone else 0):
            if views[slow].signal < SPREAD and views[slow].rate < views[quick].rate:
                averages[slow, j] = 0


@kernel(_nrt=False)
def _suspect(limits: Limits, evidence: Evidence, scales: Scales, worst: int) -> None:
    """A wrong tag spoils its neighbours' FIT too, but under the model its own is the largest."""
    views, averages, culprit = limits.views, evidence.averages, worst
    if evidence.shares[FIT, worst] > FADED:
        fit = level = 0
        for v in range(len(views)):
            if views[v].signal == FIT and abs(averages[v, worst]) > FADED * limits.limits[v, worst]:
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
    fresh: np.ndarray,
    peaks: np.ndarray,
    samples: np.ndarray,
) -> None:
    """Weighs rows x (LEVEL, FIT) x symptoms, with NaN where unknown.

    Writes the views' peaks in stretches of equal length, and the views of evenly spaced rows.
    """
    for i in range(len(signals)):
        for j in range(signals.shape[2]):
            known = not np.isnan(signals[i, FIT, j])
            scales.paces[0, j], scales.paces[1, j], scales.fresh[j] = known, fresh[i, j], fresh[i, j]
            for signal in (LEVEL, FIT):
                scales.signals[signal, j] = signals[i, signal, j] if known else _F(0)
        weigh(limits, evidence, scales)
        stretch, sample = i * len(peaks) // len(signals), i * len(samples) // len(signals)
        for v in range(len(limits.views)):
            for j in range(signals.shape[2]):
                peaks[stretch, v, j] = max(peaks[stretch, v, j], abs(evidence.averages[v, j]))
                samples[sample, v, j] = evidence.averages[v, j]
