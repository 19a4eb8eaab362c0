"""Sets limits from a false-alarm budget, and builds the regions of healthy evidence, from held-out rows."""

from statistics import NormalDist

import numpy as np

from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.evidence import (
    AXES,
    BORDER,
    CLIP,
    FAST,
    JOINT,
    LEVEL,
    LIMIT,
    RATES,
    SLOW,
    SLOW_LEVEL,
    SLOW_SPREAD,
    SPREAD,
    VIEWS,
    new_evidence,
    replay,
)
from driftwarden.models.healthy import SLOW_WAVES, slow_variance, without_glitches
from driftwarden.models.residuals import FRESH, READING, Trace

MEMBERS = 64
_MOST_SAMPLES = 4000
_BLOCKS = 8
_WHITE = RATES / (2 - RATES)  # each view's share of white noise's variance
_ROOT_VARIANCE = 2 / 9  # the cube root of a squared normal is close to normal, with this variance
_LEAST_SPREAD = 1.5  # a smaller rise in a residual's deviation is never a drift
_STUDENT = 0.3  # with this weight on the unknown variance, a stationary series gets about Student's quantile
_WANDER = 16.0  # how much more of it there may be in a series that wanders
_LONGEST_MEMORY = 14  # rows: a longer one is dealt with as wandering
_FEWEST_VALUES = 4
_JOINT_SLACK = 1.5  # the tags' errors of calibration add up
_BORDER_SLACK = 1.1  # healthy swings move several axes at once


def calibrate(
    held_out: Trace, budget_rows: float, fuzzy: bool
) -> tuple[np.ndarray, np.ndarray, regions.RegionSet]:
    """The tags' limits, the border and the regions that healthy running leaves once in `budget_rows`."""
    tags, border = np.zeros(held_out.levels.shape[1], LIMIT), np.zeros(1, BORDER)
    border["joint_limit"] = 1
    heaviness = _heaviness(held_out)
    _set_tag_limits(tags, border, held_out, heaviness, budget_rows)
    _, shares = _replay(tags, border, held_out)
    border["joint_limit"] = _joint_limit(shares[:, JOINT], len(tags), np.median(heaviness), budget_rows)
    shares[:, JOINT] /= np.sqrt(border["joint_limit"][0])
    return tags, border, _healthy_regions(shares, border[0], fuzzy)


def _heaviness(held_out: Trace) -> np.ndarray:
    """Each residual's kurtosis over the normal's, or the tags' median if higher: few rows hide tails."""
    fresh = held_out.kinds == FRESH
    squares = np.where(fresh, np.nan_to_num(held_out.residuals).clip(-6, 6), 0) ** 2
    kurtosis = (squares**2).sum(axis=0) * fresh.sum(axis=0) / np.maximum(squares.sum(axis=0), 1e-9) ** 2
    return (np.maximum(kurtosis, np.median(kurtosis)) / 3).clip(1, 4)


def _set_tag_limits(
    tags: np.ndarray, border: np.ndarray, held_out: Trace, heaviness: np.ndarray, budget_rows: float
) -> None:
    limits = tags["limits"]
    levels = np.nan_to_num(without_glitches(held_out.levels))
    tags["far"] = np.maximum(1.3 * np.abs(levels).max(axis=0), 1)
    limits[:] = 1e6
    limits[:, [LEVEL, SLOW_LEVEL]] = tags["far"][:, None]
    views, _ = _replay(tags, border, held_out)

    sigmas = _sigmas(2 * budget_rows * len(tags))
    fresh = held_out.kinds == FRESH
    counts = fresh.sum(axis=0)
    white_slow = SLOW_WAVES / np.maximum(counts, SLOW_WAVES) * levels.any(axis=0)
    # Averaging thins a tail, so the slower views need less of the allowance for it.
    quick_tails, slow_tails = 1.1 * heaviness**0.8, heaviness**0.5
    # Scaled so that its slow swings are those of the fresh readings alone.
    residuals = np.nan_to_num(held_out.residuals).clip(-CLIP, CLIP) * fresh * len(fresh) / counts.clip(1)
    quick_deviation = np.sqrt(_variance(views[LEVEL], _WHITE[LEVEL]))
    for raw, pair in ((levels, (LEVEL, SLOW_LEVEL)), (residuals, (FAST, SLOW))):
        slow = slow_variance(raw) + raw.mean(axis=0) ** 2
        for view, tails in zip(pair, (quick_tails, slow_tails), strict=True):
            # For a level, the slow part is set against something between its quick view and the whole.
            whole = _variance(views[view], _WHITE[view]) if raw is residuals else quick_deviation
            unknown = _unknown(slow, white_slow, whole)
            limits[:, view] = _limit(views[view], _WHITE[view], unknown, sigmas, tails)
        limits[:, pair[1]] = limits[:, pair].min(axis=1)
    limits[:, [LEVEL, SLOW_LEVEL, FAST, SLOW]] *= _scarcity(levels, counts, sigmas)[:, None]

    roots = np.cbrt(1 + views[[SPREAD, SLOW_SPREAD]])
    usual = roots.mean(axis=1)
    roots -= usual[:, None]
    least = _WHITE[[SPREAD, SLOW_SPREAD]] * _ROOT_VARIANCE
    unknown = _unknown(slow_variance(roots[0]), _ROOT_VARIANCE * white_slow, _variance(roots[0], least[0]))
    for i, (view, tails) in enumerate(((SPREAD, quick_tails), (SLOW_SPREAD, slow_tails))):
        root = np.maximum(usual[i], 1) + _limit(roots[i], least[i], unknown, sigmas, tails)
        limits[:, view] = (root**3).clip(_LEAST_SPREAD**2, 0.6 * CLIP**2) - 1


def _scarcity(levels: np.ndarray, counts: np.ndarray, sigmas: float) -> np.ndarray:
    """Per tag, the widening for few independent values: the second term in the series of Student's quantile.

    `_limit` has the first. A short stretch hides part of a tag's memory, so half as much again is assumed.
    """
    variance = levels.var(axis=0)
    forgetting = (np.diff(levels, axis=0) ** 2).mean(axis=0) / (2 * variance + 1e-12)  # 1 - autocorrelation
    memory = (1.5 * (2 / forgetting.clip(1e-6) - 1)).clip(1, _LONGEST_MEMORY)
    values = np.minimum(len(levels) / memory, counts).clip(_FEWEST_VALUES)
    return 1 + (variance > 0) * 5 / 96 * sigmas**4 / values**2


def _joint_limit(lengths: np.ndarray, n_tags: int, heaviness: float, budget_rows: float) -> float:
    """For the sum over tags of the squared SLOW shares, given its square root on each row."""
    roots = np.cbrt(lengths[:, None].astype(float) ** 2)
    usual = max(roots.mean(), np.cbrt(n_tags / _sigmas(2 * budget_rows * n_tags) ** 2))
    least = usual**2 * _ROOT_VARIANCE / n_tags
    white = least * SLOW_WAVES / _WHITE[SLOW] / len(roots)
    roots -= roots.mean()
    unknown = _unknown(slow_variance(roots), white, _variance(roots, least))
    reach = _limit(roots, least, unknown, _sigmas(budget_rows), heaviness**0.8)
    return float(usual + reach[0]) ** 3 * _JOINT_SLACK**2


def _sigmas(trials: float) -> float:
    """The normal quantile that is passed once in so many trials."""
    return -NormalDist().inv_cdf(1 / min(max(trials, 100), 1e15))


def _variance(series: np.ndarray, least: float) -> np.ndarray:
    return np.maximum((series**2).mean(axis=0), least)


def _unknown(slow: np.ndarray, white_slow: np.ndarray | float, variance: np.ndarray) -> np.ndarray:
    """Per column, the variance that the baseline cannot measure: its slow part, or white noise's if larger.

    If that is most of the variance then the series wanders, and the baseline says little of its range. Among
    many tags that wander some look steady by chance, so a share may rise towards the tags' median.
    """
    share = ((slow - white_slow) / variance).clip(0, 1)
    share = np.maximum(share, np.minimum(np.median(share), 3 * share))
    return np.maximum(slow, white_slow) * (1 + np.minimum(100 * share**3, _WANDER))


def _limit(
    series: np.ndarray, least: float, unknown: np.ndarray, sigmas: float, tails: np.ndarray | float
) -> np.ndarray:
    """Per column, how far from zero a healthy series may go: a normal quantile, widened by the unknown."""
    variance = np.maximum(
        _variance(series, least), (_second_peak(np.abs(series)) / _sigmas(len(series))) ** 2
    )
    return sigmas * np.sqrt(tails**2 * variance + (_STUDENT * sigmas) ** 2 * unknown)


def _healthy_regions(shares: np.ndarray, border: np.record, fuzzy: bool) -> regions.RegionSet:
    """Partitions the strongest row of each short stretch. A unit is the way from them to the limits."""
    border["floor"] = np.quantile(shares, 0.9, axis=0).clip(0, 0.6)
    border["margin"] = _BORDER_SLACK * np.maximum(1 - np.maximum(_second_peak(shares), border["floor"]), 0.2)
    points = (shares - border["floor"]).clip(0) / border["margin"]
    points[shares.max(axis=1) > 1] = 0  # a region there would put the border beyond the views' saturation
    length = -(-len(points) // (MEMBERS - 1))
    strength = np.r_[(points**2).sum(axis=1), np.zeros(-len(points) % length)].reshape(-1, length)
    strongest = strength.argmax(axis=1) + length * np.arange(len(strength))
    space = regions.allocate(AXES, MEMBERS, 8, width=1 / regions.REACH, fuzzy=fuzzy)  # it reaches one unit
    regions.build(space, np.vstack([np.zeros(AXES), points[strongest]]))
    return space


def _second_peak(series: np.ndarray) -> np.ndarray:
    """Per column, the second highest of its stretches' peaks: one upset must not set a limit."""
    return np.sort(np.maximum.reduceat(series, np.arange(_BLOCKS) * len(series) // _BLOCKS), axis=0)[-2]


def _replay(tags: np.ndarray, border: np.ndarray, held_out: Trace) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_tags = held_out.levels.shape
    views = np.zeros((VIEWS, min(n_rows, _MOST_SAMPLES), n_tags), np.float32)
    shares = np.zeros((n_rows, AXES), np.float32)
    replay(new_evidence(tags, border), np.zeros(n_tags, READING), held_out, views, shares)
    return views, shares
