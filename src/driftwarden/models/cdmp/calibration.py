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
from driftwarden.models.cdmp.partition import STRETCHES, stretch_edges
from driftwarden.models.cdmp.tracing import mean_of
from driftwarden.models.healthy import SLOW_WAVES, slow_variance
from driftwarden.models.residuals import GROUP

_SPREAD_SCALES = (8, 64)  # rows: a sticking valve shows within the first, a faint ripple within the second
_LONGEST_UNBROKEN = 32  # rows: of thinned ones, quicker averages are still true
_MOST_SAMPLES = 1 << 22  # values of the views
_MARGIN = 1.8  # over the held-out peak. Real machines have upsets that no variance foretells
_LEAST = 1.5  # deviations: a real machine differs from one year to the next by about one
_WIDEST = (
    12.0  # deviations, and half that after a whole budget of time: oil at three times its usual heat alerts
)
_UNSEEN = 8.0  # deviations of the slow swings. With fewer, a load that looked steady by chance raises alerts
_WANDER = 16.0  # how much more slow variance there may be in a series that wanders, as a rig warming up does
_LONGEST_MEMORY = 14  # rows: a longer one is dealt with as wandering
_HEAVIEST = 2.5  # times the normal's kurtosis. Beyond it the peaks set the limits
_LEAST_SPREAD = 1.5  # a smaller rise in scatter is never a drift
_LEAST_JOINT = 0.5  # deviations in every tag, as wear moves them
_FEWEST_STEPS = 16  # a setpoint has no spread
_ROOT_VARIANCE = 2 / 9  # the cube root of a squared normal is close to normal, with this variance


class Extent(NamedTuple):
    """How the healthy rows compare with the time that they must vouch for."""

    budget_rows: float  # to one false alarm
    unseen: float  # the share of the seasons that they do not span
    thinning: float  # rows of their span for each one that was kept


def calibrate(deviations: np.ndarray, fresh: np.ndarray, extent: Extent) -> Limits:
    """`deviations` is held-out rows x (LEVEL, FIT) x symptoms, with NaN where unknown."""
    n_rows, _, n = deviations.shape
    memory, whitening, steps = _steps(deviations[:, FIT], fresh)
    views = _views(n_rows * extent.thinning)
    replayed = views.copy()  # thinned rows reach further back than they seem to
    replayed["rate"] = (views["rate"] * extent.thinning).clip(None, 1 / _LONGEST_UNBROKEN).clip(views["rate"])
    peaks, samples = _replayed(replayed, memory, whitening, deviations, fresh)

    every = -(-n_rows // len(samples))
    plain, counts = np.nan_to_num(deviations[::every]).clip(-CLIP, CLIP), fresh.sum(axis=0).clip(1)
    heaviness, values = _heaviness(steps[::every]), _independent_values(plain[:, LEVEL], n_rows, counts)
    level, fit = (
        _slow_part(own, SLOW_WAVES / counts * own.any(axis=0), (own**2).mean(axis=0) + 1e-9)
        for own in plain.transpose(1, 0, 2)
    )
    # What the others explain of a tag that wanders will not hold for long.
    unknown = {LEVEL: _unknown(*level), FIT: _unknown(fit[0], np.maximum(fit[1], np.sqrt(fit[1] * level[1])))}
    overfit = (1 + (min(n, GROUP) / np.median(values)) ** 2) ** 0.25  # many tags, and few values of them
    widest = _WIDEST * (1 - min(n_rows * extent.thinning / extent.budget_rows, 1) / 2)

    limits = np.empty((len(views), n), np.float32)
    for v, (signal, rate, _) in enumerate(replayed.tolist()):
        series, white = samples[:, v], rate / (2 - rate)
        sigmas = _sigmas(2 * extent.budget_rows * n * min(16 * views["rate"][v], 1))
        reach = sigmas * (1.1 * heaviness**0.8 if rate > 1 / 8 else heaviness**0.5)  # averaging thins a tail
        if signal == SPREAD:
            limit = _spread_limit(series, white, reach, SLOW_WAVES / counts, extent.unseen)
            limits[v] = np.maximum(limit, _MARGIN * peaks[v])
        else:
            variance = np.maximum((series**2).mean(axis=0), white)
            limit = np.sqrt(reach**2 * variance + extent.unseen * _UNSEEN**2 * unknown[signal])
            limit = np.minimum(limit * (overfit if signal == FIT else 1), widest)
            limit *= np.minimum(
                1 + 5 / 96 * sigmas**4 / values**2, 2
            )  # the second term of Student's quantile
            limit = np.maximum(limit, np.minimum(_MARGIN * peaks[v], _WIDEST)).clip(_LEAST)
            limits[v] = np.minimum(limit, limits[v - 1]) if v and views["signal"][v - 1] == signal else limit
        if signal == FIT and rate < 1 / 8:
            views["joint"][v] = _joint_limit(series, limits[v])
    ratios = limits[views["signal"] == LEVEL] / limits[views["signal"] == FIT]
    return Limits(views, limits, (ratios.max(axis=0) - 1).clip(0), memory, whitening)


def _views(span_rows: float) -> np.ndarray:
    """From two rows up, fourfold, as far as a stretch of the healthy rows is as long."""
    scales = [2 * 4**n for n in range(12) if n < 3 or 2 * 4**n * STRETCHES <= span_rows]
    pairs = [(signal, scale) for signal in (LEVEL, FIT) for scale in scales]
    pairs += [(SPREAD, scale) for scale in _SPREAD_SCALES]
    return np.array([(signal, 1 / scale, np.inf) for signal, scale in pairs], VIEW)


def _spread_limit(
    series: np.ndarray, white: float, reach: np.ndarray, white_slow: np.ndarray, unseen: float
) -> np.ndarray:
    roots = np.cbrt(1 + series)
    variance = np.maximum(roots.var(axis=0), white * _ROOT_VARIANCE)
    unknown = _unknown(*_slow_part(roots - roots.mean(axis=0), _ROOT_VARIANCE * white_slow, variance))
    root = roots.mean(axis=0).clip(1) + np.sqrt(reach**2 * variance + unseen * _UNSEEN**2 * unknown)
    return (root**3).clip(_LEAST_SPREAD**2) - 1


def _joint_limit(series: np.ndarray, limits: np.ndarray) -> float:
    """For the sum of all symptoms' squared shares. One symptom alone never reaches it first."""
    sums = ((series / limits) ** 2).sum(axis=1)
    peak = np.sort(np.maximum.reduceat(sums, stretch_edges(len(sums))[:-1]))[-2]
    return max(_MARGIN**2 * peak, ((_LEAST_JOINT / limits) ** 2).sum(), 2)


def _steps(fits: np.ndarray, fresh: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each symptom's memory and whitening, as in `Limits`, and each row's STEP."""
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
    """Each view's second highest peak among the stretches (one upset sets no limit), and samples."""
    n_rows, _, n = signals.shape
    wide = np.where(views["signal"] < SPREAD, 1, 1e6)[:, None] * np.ones(n)
    limits = Limits(views, wide.astype(np.float32), np.zeros(n, np.float32), memory, whitening)
    peaks = np.zeros((STRETCHES, len(views), n), np.float32)
    samples = np.zeros(
        (min(n_rows, 4096, max(_MOST_SAMPLES // peaks[0].size, 256)), len(views), n), np.float32
    )
    replay(limits, new_evidence(limits), new_scales(limits), signals, fresh, peaks, samples)
    return np.sort(peaks, axis=0)[-2], samples


def _heaviness(steps: np.ndarray) -> np.ndarray:
    """Each symptom's kurtosis over the normal's, or their median if higher: few rows hide tails."""
    squares = np.nan_to_num(steps).clip(-6, 6) ** 2
    kurtosis = (
        (squares**2).sum(axis=0) * np.isfinite(steps).sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-9) ** 2
    )
    return (np.maximum(kurtosis, np.median(kurtosis)) / 3).clip(1, _HEAVIEST)


def _independent_values(levels: np.ndarray, rows: int, counts: np.ndarray) -> np.ndarray:
    """How many independent values each symptom had.

    A short stretch hides part of a tag's memory, so half as much again is assumed.
    """
    variance = levels.var(axis=0)
    forgetting = (np.diff(levels, axis=0) ** 2).mean(axis=0) / (2 * variance + 1e-12)  # 1 - autocorrelation
    memory = (1.5 * (2 / forgetting.clip(1e-6) - 1)).clip(1, _LONGEST_MEMORY)
    return np.where(variance > 0, np.minimum(rows / memory, counts).clip(4), rows)


def _sigmas(trials: float) -> float:
    """The normal quantile that is passed once in so many trials."""
    return -NormalDist().inv_cdf(1 / min(max(trials, 100), 1e15))


def _slow_part(
    series: np.ndarray, white_slow: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The variance in swings too slow to measure, at least white noise's, and its share beyond that.

    Among many tags that wander some look steady by chance, so a share may rise towards the tags' median.
    """
    slow = slow_variance(series) + series.mean(axis=0) ** 2
    share = ((slow - white_slow) / variance).clip(0, 1)
    return np.maximum(slow, white_slow), np.maximum(share, np.minimum(np.median(share), 3 * share))


def _unknown(slow: np.ndarray, share: np.ndarray) -> np.ndarray:
    """If most of its variance is slow then a series wanders, and the healthy rows say little of its range."""
    return slow * (1 + np.minimum(100 * share**3, _WANDER))
