"""Sets each view's limits from the false-alarm budget and the held-out stretches of the healthy rows."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.evidence import (
    CLIP,
    SPREAD,
    VIEW,
    Limits,
    new_evidence,
    new_scales,
    replay,
)
from driftwarden.models.cdmp.expectation import FIT, LEVEL
from driftwarden.models.cdmp.partition import STRETCHES
from driftwarden.models.cdmp.tracing import mean_of
from driftwarden.models.healthy import SLOW_WAVES, slow_variance
from driftwarden.models.residuals import GROUP

_SPREAD_SCALES = (8, 64)
_LONGEST_UNBROKEN = 32
_MOST_SAMPLES = 1 << 22  # values
_MARGIN = 2.0
_LEAST = 1.5
_UNSEEN = 8.0
_OVERFIT = 1.0
_FEWEST_STEPS = 16
_WIDEST = 12.0
_LEAST_SPREAD = 1.5  # a smaller rise in a deviation's scatter is never a drift
_ROOT_VARIANCE = 2 / 9  # the cube root of a squared normal is close to normal, with this variance
_STUDENT = 0.3  # with this weight on the unknown variance, a stationary series gets about Student's quantile
_WANDER = 16.0  # how much more of it there may be in a series that wanders
_LONGEST_MEMORY = 14  # rows: a longer one is dealt with as wandering
_JOINT_MARGIN = 1.8
_JOINT_LEAST = 0.5


class Extent(NamedTuple):
    """How the healthy rows compare with the time that they must vouch for."""

    budget_rows: float  # to one false alarm
    unseen: float  # the share of a year that they do not span
    thinning: float  # rows of their span for each one that was kept


def new_views(rows: int, thinning: float = 1.0) -> np.ndarray:
    """From two rows up, fourfold, as far as a stretch of the healthy rows is as long."""
    scales = [2 * 4**n for n in range(12) if n < 3 or 2 * 4**n * STRETCHES <= rows * thinning]
    pairs = [(signal, scale) for signal in (LEVEL, FIT) for scale in scales]
    pairs += [(SPREAD, scale) for scale in _SPREAD_SCALES]
    return np.array([(signal, 1 / scale, np.inf) for signal, scale in pairs], VIEW)


def calibrate(deviations: np.ndarray, fresh: np.ndarray, extent: Extent) -> Limits:
    """`deviations` is held-out rows x (LEVEL, FIT) x symptoms, with NaN where unknown."""
    n_rows, _, n = deviations.shape
    memory, whitening, steps = _steps(deviations[:, FIT], fresh)
    signals = np.concatenate([deviations, steps[:, None]], axis=1)
    views = new_views(n_rows, extent.thinning)
    # Thinned rows reach further back than they seem to.
    replayed = views.copy()
    replayed["rate"] = np.maximum(
        views["rate"], np.minimum(views["rate"] * extent.thinning, 1 / _LONGEST_UNBROKEN)
    )
    peaks, samples = _replayed(replayed, memory, whitening, deviations, fresh)
    every = -(-n_rows // len(samples))
    counts = np.isfinite(signals).sum(axis=0).clip(1)
    plain = np.nan_to_num(signals[::every]).clip(-CLIP, CLIP)
    heaviness = _heaviness(steps[::every])
    values = _independent_values(plain[:, LEVEL], n_rows, counts[SPREAD])
    limits = np.empty((len(views), n), np.float32)
    for v, (signal, rate, _) in enumerate(replayed.tolist()):
        sigmas = _sigmas(2 * extent.budget_rows * n * min(16 * views["rate"][v], 1))
        series, white = samples[:, v], rate / (2 - rate)
        tails = 1.1 * heaviness**0.8 if rate > 1 / 8 else heaviness**0.5
        count = counts[signal]
        if signal == SPREAD:
            roots = np.cbrt(1 + series)
            usual = roots.mean(axis=0)
            roots -= usual
            variance = np.maximum(roots.var(axis=0), white * _ROOT_VARIANCE)
            unknown = _unknown(slow_variance(roots), _ROOT_VARIANCE * SLOW_WAVES / count, variance)
            reach = np.sqrt((sigmas * tails) ** 2 * variance + extent.unseen * _UNSEEN**2 * unknown)
            limit = np.maximum((np.maximum(usual, 1) + reach) ** 3 - 1, _MARGIN * peaks[v])
            limits[v] = limit.clip(_LEAST_SPREAD**2 - 1)
            continue
        own = plain[:, signal]
        variance = np.maximum((series**2).mean(axis=0), white)
        whole = np.maximum((own**2).mean(axis=0), 1e-9)
        slow = slow_variance(own) + own.mean(axis=0) ** 2
        unknown = _unknown(slow, SLOW_WAVES / count * own.any(axis=0), whole)
        limit = np.sqrt((sigmas * tails) ** 2 * variance + extent.unseen * _UNSEEN**2 * unknown)
        limit *= 1 + 5 / 96 * sigmas**4 / values**2
        if signal == FIT:
            limit *= (1 + _OVERFIT * (min(n, GROUP) / np.median(values)) ** 2) ** 0.25
        widest = _WIDEST / 2 * (2 - min(n_rows * extent.thinning / extent.budget_rows, 1))
        limit = np.maximum(np.minimum(limit, widest), _MARGIN * peaks[v])
        limit = limit.clip(_LEAST, _WIDEST)
        limits[v] = np.minimum(limit, limits[v - 1]) if v and views["signal"][v - 1] == signal else limit
        if rate <= 1 / 16 and signal != LEVEL:
            lengths = np.sqrt(((series / limits[v]) ** 2).sum(axis=1))
            reach = max(_JOINT_MARGIN * _second_peak(lengths), 1.5)
            if signal == FIT:
                reach = max(reach, _JOINT_LEAST * np.sqrt((limits[v] ** -2.0).sum()))
            views["joint"][v] = reach**2
    level, fit = (limits[views["signal"] == signal] for signal in (LEVEL, FIT))
    return Limits(views, limits, ((level / fit).max(axis=0) - 1).clip(0), memory, whitening)


def _steps(fits: np.ndarray, fresh: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each symptom's memory and whitening, as in `Limits`, and each row's STEP. Its scatter is never near 0."""
    fits = np.where(fresh, fits.clip(-CLIP, CLIP), np.nan)
    latest = np.maximum.accumulate(np.where(fresh, np.arange(len(fits))[:, None], 0), axis=0)
    before = np.where(fresh, np.take_along_axis(fits, np.roll(latest, 1, axis=0), axis=0), np.nan)
    memory = (mean_of(fits * before) / (mean_of(before**2) + 1e-9)).clip(0, 1)
    errors = fits - memory * before
    whitening = np.where(fresh.sum(axis=0) >= _FEWEST_STEPS, 1 / np.sqrt(mean_of(errors**2)).clip(0.05), 0)
    return memory.astype(np.float32), whitening.astype(np.float32), (errors * whitening).astype(np.float32)


def _replayed(
    views: np.ndarray, memory: np.ndarray, whitening: np.ndarray, signals: np.ndarray, fresh: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each view's second highest peak among the stretches, as one upset must not set a limit. And samples."""
    n_rows, _, n = signals.shape
    wide = np.where(views["signal"] < SPREAD, 1, 1e6)[:, None] * np.ones(n)
    limits = Limits(views, wide.astype(np.float32), np.zeros(n, np.float32), memory, whitening)
    peaks = np.zeros((STRETCHES, len(views), n), np.float32)
    samples = np.zeros(
        (min(n_rows, 4096, max(_MOST_SAMPLES // peaks[0].size, 256)), len(views), n), np.float32
    )
    replay(limits, new_evidence(limits), new_scales(limits), signals, fresh, peaks, samples)
    return np.sort(peaks, axis=0)[-2], samples


def _second_peak(series: np.ndarray) -> float:
    return np.sort(np.maximum.reduceat(series, np.arange(STRETCHES) * len(series) // STRETCHES))[-2]


def _heaviness(steps: np.ndarray) -> np.ndarray:
    """Each symptom's kurtosis over the normal's, or their median if higher: few rows hide tails."""
    squares = np.nan_to_num(steps).clip(-6, 6) ** 2
    kurtosis = (
        (squares**2).sum(axis=0) * np.isfinite(steps).sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-9) ** 2
    )
    return (np.maximum(kurtosis, np.median(kurtosis)) / 3).clip(1, _HEAVIEST)


_HEAVIEST = 2.5


def _independent_values(levels: np.ndarray, rows: int, counts: np.ndarray) -> np.ndarray:
    """The widening for few independent values: the second term in the series of Student's quantile.

    A short stretch hides part of a tag's memory, so half as much again is assumed.
    """
    variance = levels.var(axis=0)
    forgetting = (np.diff(levels, axis=0) ** 2).mean(axis=0) / (2 * variance + 1e-12)  # 1 - autocorrelation
    memory = (1.5 * (2 / forgetting.clip(1e-6) - 1)).clip(1, _LONGEST_MEMORY)
    return np.where(variance > 0, np.minimum(rows / memory, counts).clip(4), rows)


def _sigmas(trials: float) -> float:
    """The normal quantile that is passed once in so many trials."""
    return -NormalDist().inv_cdf(1 / min(max(trials, 100), 1e15))


def _unknown(slow: np.ndarray, white_slow: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The variance that the healthy rows cannot measure: its slow part, or white noise's if larger.

    If that is most of the variance then the series wanders, and they say little of its range. Among many
    tags that wander some look steady by chance, so a share may rise towards the tags' median.
    """
    share = ((slow - white_slow) / variance).clip(0, 1)
    share = np.maximum(share, np.minimum(np.median(share), 3 * share))
    return np.maximum(slow, white_slow) * (1 + np.minimum(100 * share**3, _WANDER))
