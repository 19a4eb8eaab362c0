"""The detector's kernels beside slow, obvious twins."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

from driftwarden.models.cdmp import evidence as views
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, TAILS
from driftwarden.models.cdmp.mixture import new_regions
from driftwarden.models.cdmp.peaks import peak_strengths
from driftwarden.models.cdmp.tracing import trace

GIVEN, INPUTS = 2, 6


def conditional(mean, covariance, row, target, known):
    """The mean and variance of one input given some others, their squared distance and log determinant."""
    inverse, offsets = np.linalg.inv(covariance[np.ix_(known, known)]), (row - mean)[known]
    slopes = covariance[target, known] @ inverse
    variance = covariance[target, target] - slopes @ covariance[known, target]
    return (
        mean[target] + slopes @ offsets,
        variance,
        offsets @ inverse @ offsets,
        np.linalg.slogdet(inverse)[1],
    )


def slow_expect(shares, means, covariances, row, unknown, target):
    known = [i for i in range(INPUTS) if i not in unknown]
    others, count = [i for i in known if i != target], len(known) - 1
    levels, fits, expected, weights = [], [], [], []
    for share, mean, covariance in zip(shares, means, covariances, strict=True):
        centre, variance, distance, height = conditional(mean, covariance, row, target, others)
        fits.append((row[target] - centre) / np.sqrt(variance * max((TAILS + distance) / (TAILS + count), 1)))
        expected.append(centre)
        weights.append(np.log(share) + height / 2 - (TAILS + count) / 2 * np.log1p(distance / TAILS))
        given = [
            row[i] if i in known else conditional(mean, covariance, row, i, known)[0] for i in range(GIVEN)
        ]
        centre, variance, distance, _ = conditional(
            mean, covariance, np.r_[given, row[GIVEN:]], target, [0, 1]
        )
        levels.append(
            (row[target] - centre) / np.sqrt(variance * max((TAILS + distance) / (TAILS + GIVEN), 1))
        )
    weights = softmax(weights)
    return *(logit(weights @ expit(1.7 * np.array(own))) / 1.7 for own in (levels, fits)), weights @ expected


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("unknown", [[], [3], [0, 2, 5]], ids=str)
def test_expectations(count, unknown):
    rng = np.random.default_rng(count)
    roots = rng.normal(size=(count, INPUTS, 3 * INPUTS)) / 4
    shares, means = rng.dirichlet(np.full(count, 5)), rng.normal(size=(count, INPUTS)) / 2
    covariances, rows = roots @ roots.transpose(0, 2, 1), rng.normal(size=(20, INPUTS)).astype(np.float32)
    regions = new_regions(shares, means, [covariances], np.full((2, GIVEN), [[-99], [99]]))
    results = trace(regions, np.zeros(INPUTS, np.float32), rows, np.isin(range(INPUTS), unknown)).results
    slow = [
        [slow_expect(shares, means, covariances, row, unknown, j) for j in range(GIVEN, INPUTS)]
        for row in rows
    ]
    assert np.allclose(results[:, [LEVEL, FIT, EXPECTED]], np.transpose(slow, (0, 2, 1)), atol=0.02)


def test_views():
    rng = np.random.default_rng(0)
    signals, fresh = (rng.standard_t(2, (200, 2, 3))).astype(np.float32), rng.random((200, 3)) < 0.8
    signals[50:60, :, 1], fresh[50:60, 1] = np.nan, False
    kinds = np.array([(LEVEL, 1 / 2, 9), (FIT, 1 / 32, 9), (views.SPREAD, 1 / 8, 9)], views.VIEW)
    each = np.ones(3, np.float32)
    limits = views.Limits(kinds, np.full((3, 3), 2, np.float32), 0 * each, each / 2, 1.2 * each)
    peaks, samples = np.zeros((1, 3, 3), np.float32), np.zeros((200, 3, 3), np.float32)
    views.replay(limits, views.new_evidence(limits), views.new_scales(limits), signals, fresh, peaks, samples)

    for tag in range(3):
        level = fit = spread = last = centre = 0.0
        for row, (now, new) in enumerate(zip(signals[:, :, tag], fresh[:, tag], strict=True)):
            if not np.isnan(now[FIT]):
                level += (np.clip(now[LEVEL], -8, 8) - level) / 2
                fit += (np.clip(now[FIT], -8, 8) - fit) / 32
            if new:
                step = 1.2 * (now[FIT] - last / 2)
                last = now[FIT]
                spread = min(spread + (min(abs(step - centre), abs(step), 4.5) ** 2 - 1 - spread) / 8, 3.2)
                centre += (step - centre) / 8
            assert samples[row, :, tag] == pytest.approx([level, fit, spread], abs=1e-3)
    assert np.array_equal(peaks[0], np.abs(samples).max(axis=0))


@pytest.mark.parametrize("fuzzy", [True, False])
def test_the_strongest_peaks_are_one_of_each_group(fuzzy):
    groups = np.repeat(range(3), [200, 100, 40])
    rows = np.random.default_rng(0).normal(size=(340, 2)) + 15 * np.eye(3)[groups, :2]
    strongest = np.argsort(-peak_strengths(rows.astype(np.float32), fuzzy))[:3]
    assert sorted(groups[strongest]) == [0, 1, 2]
