import numpy as np
import pytest

from driftwarden.models.cdmp import evidence as module
from driftwarden.models.cdmp.evidence import AXES, BORDER, LIMIT, RATES, VIEWS, new_evidence
from driftwarden.models.residuals import FRESH, HELD, READING, Trace


def weighed(kinds, levels, residuals, limit):
    """The views and shares after each row."""
    rows, tags = levels.shape
    evidence = new_evidence(np.zeros(tags, LIMIT), np.zeros(1, BORDER))
    evidence.limits["limits"], evidence.border["joint_limit"] = limit, 1
    views, shares = np.zeros((VIEWS, rows, tags), np.float32), np.zeros((rows, AXES), np.float32)
    trace = Trace(kinds.astype(np.int8), levels.astype(np.float32), residuals.astype(np.float32))
    module.replay(evidence, np.zeros(tags, READING), trace, views, shares)
    return views, shares


def test_views_are_exponential_averages_and_held_values_leave_residuals_alone():
    rng = np.random.default_rng(0)
    levels, residuals = rng.uniform(-1.5, 1.5, (2, 200, 4))
    kinds = rng.choice([FRESH, HELD], (200, 4))
    views, shares = weighed(kinds, levels, residuals, 10)
    obvious = np.zeros((VIEWS, 4))
    for i, (level, residual) in enumerate(zip(levels, residuals, strict=True)):
        excess = np.minimum(residual**2, (residual - obvious[module.SLOW]) ** 2) - 1
        steps = RATES[:, None] * (np.array([level, level, residual, residual, excess, excess]) - obvious)
        steps[module.FAST :] *= kinds[i] == FRESH
        obvious += steps
        assert views[:, i] == pytest.approx(obvious, abs=1e-5)
        strongest = [*np.abs(obvious[:4]).max(axis=1), *obvious[4:].max(axis=1).clip(0)]
        assert 10 * shares[i] == pytest.approx([*strongest, np.linalg.norm(obvious[module.SLOW])], abs=1e-4)


def test_a_huge_fault_fades_as_fast_as_a_large_one():
    fault = (np.arange(400) < 300)[:, None]
    large, huge = (weighed(np.full((400, 1), FRESH), size * fault, size * fault, 2)[1] for size in (20, 9000))
    assert np.array_equal(large, huge) and huge[299].max() > 1.5 and huge[340].max() < 0.7
