"""Sets limits from a false-alarm budget, and builds the regions of healthy evidence, from held-out rows."""

from statistics import NormalDist

import numpy as np

from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.evidence import (
    AXES,
    GAUGE,
    JOINT_SLOW,
    JOINT_SPREAD,
    LEVEL,
    RATES,
    SLOW,
    SPREAD,
    VIEWS,
    WATCH,
    Evidence,
    replay,
)
from driftwarden.models.healthy import slow_variance, without_glitches
from driftwarden.models.residuals import READING, Trace

_MEMBERS = 64
_MOST_SAMPLES = 4000
_BLOCKS = 8
_WHITE = np.array([rate / (2 - rate) for rate in RATES])
import os

K1 = float(os.environ.get("K1", 0.4))
K2 = float(os.environ.get("K2", 3))
ZS = float(os.environ.get("ZS", 1))


def empty_regions(fuzzy: bool = True) -> regions.RegionSet:
    """A row is inside up to one unit of the evidence space from a member."""
    return regions.allocate(AXES, _MEMBERS, 8, width=1 / regions.REACH, fuzzy=fuzzy)


def calibrate(held_out: Trace, budget_rows: float, fuzzy: bool) -> tuple[Evidence, regions.RegionSet]:
    """Limits and regions that healthy running should leave at most once in `budget_rows`."""
    n_tags = held_out.levels.shape[1]
    evidence = Evidence(np.zeros(n_tags, WATCH), np.zeros(1, GAUGE))
    watches, gauge = evidence.watches, evidence.gauge[0]
    levels = np.nan_to_num(without_glitches(held_out.levels.astype(float)))
    watches["far"] = np.maximum(1.3 * np.abs(levels).max(axis=0), 1)
    watches["limits"], gauge["joint_limits"] = 1e6, 1
    watches["limits"][:, LEVEL] = watches["far"]
    views, _ = _replay(evidence, held_out)
    sigmas = _sigmas(budget_rows * n_tags * 2)
    for view in range(SPREAD):
        watches["limits"][:, view] = _limit(views[view], _WHITE[view], sigmas)
    # The cube root of a mean square is close to normal, with a variance of 2/9 of the mean's.
    roots = np.cbrt(1 + views[SPREAD])
    usual = np.maximum(roots.mean(axis=0), 1)
    reach = _limit(roots - roots.mean(axis=0), _WHITE[SPREAD] * 2 / 9, sigmas)
    watches["limits"][:, SPREAD] = (usual + reach) ** 3 - 1

    steady = 1 / (1 + (slow_variance(views[SLOW]) / _WHITE[SLOW]) ** 2)
    watches["weight"] = steady / steady.sum()
    _, shares = _replay(evidence, held_out)
    offset = watches["weight"] @ (1 / watches["limits"][:, SPREAD])
    roots = np.cbrt(np.c_[shares[:, JOINT_SLOW] ** 2, shares[:, JOINT_SPREAD] + offset].clip(0))
    usual = np.maximum(roots.mean(axis=0), np.cbrt([_WHITE[SLOW] / sigmas**2 * 0 + 1e-3, offset]))
    least = usual**2 * 2 / 9 * (watches["weight"] ** 2).sum() * [1, _WHITE[SPREAD]]
    reach = _limit(roots - roots.mean(axis=0), least, _sigmas(budget_rows))
    gauge["joint_limits"] = (1.1 * usual + reach) ** 3 - [0, offset]
    shares[:, JOINT_SLOW] /= np.sqrt(gauge["joint_limits"][0])
    shares[:, JOINT_SPREAD] /= gauge["joint_limits"][1]

    space = _healthy_regions(shares, gauge, fuzzy)
    watches["views"], gauge["shares"], gauge["pardons"] = 0, 0, 0
    return evidence, space


def _sigmas(trials: float) -> float:
    return -ZS * NormalDist().inv_cdf(1 / max(trials, 100))


def _limit(series: np.ndarray, least_variance: np.ndarray | float, sigmas: float) -> np.ndarray:
    """Per column, how far from zero a healthy series may go.

    The normal quantile grows if the series has heavier tails, and with the part of its variance that is too
    slow for the baseline to measure. For a stationary series that matches Student's t.
    """
    variance = np.maximum((series**2).mean(axis=0), least_variance)
    peaks = np.sort(np.maximum.reduceat(np.abs(series), _starts(len(series), _BLOCKS)), axis=0)[-2]
    variance = np.maximum(variance, (peaks / _sigmas(len(series)) * ZS) ** 2)
    slow = slow_variance(series) + series.mean(axis=0) ** 2
    return sigmas * np.sqrt(variance + (K1 * sigmas) ** 2 * slow * (1 + K2 * (slow / variance) ** 2))


def _healthy_regions(shares: np.ndarray, gauge: np.record, fuzzy: bool) -> regions.RegionSet:
    """Partitions the strongest row of each short stretch. The margin is what lies between them and the limits."""
    gauge["floor"] = np.quantile(shares, 0.9, axis=0).clip(0, 0.6)
    peaks = np.sort(np.maximum.reduceat(shares, _starts(len(shares), _BLOCKS)), axis=0)[-2]
    gauge["margin"] = np.maximum(1 - np.maximum(peaks, gauge["floor"]), 0.2)
    points = (shares - gauge["floor"]).clip(0) / gauge["margin"]
    points[shares.max(axis=1) > 1.1] = 0
    length = -(-len(points) // (_MEMBERS - 1))
    strength = np.r_[(points**2).sum(axis=1), np.zeros(-len(points) % length)].reshape(-1, length)
    strongest = strength.argmax(axis=1) + length * np.arange(len(strength))
    space = empty_regions(fuzzy)
    regions.build(space, np.vstack([np.zeros(AXES), points[strongest]]))
    return space


def _starts(length: int, blocks: int) -> np.ndarray:
    return np.arange(blocks) * length // blocks


def _replay(evidence: Evidence, held_out: Trace) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_tags = held_out.levels.shape
    views = np.zeros((VIEWS, min(n_rows, _MOST_SAMPLES), n_tags), np.float32)
    shares = np.zeros((n_rows, AXES), np.float32)
    evidence.watches["views"], evidence.gauge["pardons"] = 0, 0
    replay(evidence, np.zeros(n_tags, READING), tuple(held_out), views, shares)
    return views, shares
