import numpy as np
import pytest

from driftwarden.models.healthy import fit_healthy
from driftwarden.models.residuals import FRESH, FROZEN, HELD, MISSING, trace
from tests.models.signals import correlated, held


def fitted(rows):
    return fit_healthy(rows, np.ones(len(rows), bool))


def traced(model, rows):
    return trace(model, rows, np.ones(len(rows), bool))


def obvious_residuals(model, rows, known):
    """From the precision matrix of the known tags alone, now and one row back."""
    levels = ((rows - model.tags["centre"]) / model.tags["scale"])[:, known]
    both = np.r_[known, known + rows.shape[1]]
    precision = np.linalg.inv(np.linalg.inv(model.weights[0].astype(float))[np.ix_(both, both)])
    return np.c_[levels[1:], levels[:-1]] @ precision[:, : len(known)] * model.tags["gain"][known]


@pytest.mark.parametrize("masked", [[], [2], [0, 3, 4]], ids=str)
def test_residuals_are_those_of_the_model_without_the_masked_tags(masked):
    rows = correlated(0, 1200, 7)
    model, _ = fitted(rows[:1000])
    rows[:, masked] = np.nan
    known = np.setdiff1d(np.arange(7), masked)
    residuals = traced(model, rows[1000:]).residuals
    assert np.isnan(residuals[0]).all() and np.isnan(residuals[:, masked]).all()
    errors = np.abs(residuals[1:, known] - obvious_residuals(model, rows[1000:], known))
    assert errors.max() < (0.25 if masked else 1e-4) and errors.mean() < 0.02


@pytest.mark.parametrize(("rows", "tags"), [(1000, 5), (150, 52), (500, 200)])
def test_new_healthy_rows_have_residuals_of_unit_variance_and_little_memory(rows, tags):
    values = correlated(1, rows + 2000, tags, 0.9)
    model, held_out = fitted(values[:rows])
    residuals = traced(model, values[rows:]).residuals
    assert np.nanstd(held_out.residuals) == pytest.approx(1, abs=0.05)
    assert np.nanstd(residuals) == pytest.approx(1, abs=0.12)
    assert abs(np.nanmean(residuals[1:] * residuals[:-1])) < 0.25


def test_related_tags_share_a_group():
    rows = correlated(2, 400, 200, 0.3)
    rows[:, 199] = rows[:, 0] + 0.1 * rows[:, 199]
    groups = fitted(rows)[0].tags["group"]
    assert groups[0] == groups[199] and groups.max() == 3


def test_kinds_of_reading():
    model, _ = fitted(held(3, 500, 3))
    values = [0.1, 0.1, 0.1, 0.1, 0.1, np.nan, 0.2, 90, 0.3]
    kinds = traced(model, np.tile(np.array(values)[:, None], 3)).kinds
    assert list(kinds[:, 2]) == [FRESH, HELD, HELD, HELD, FROZEN, MISSING, FRESH, MISSING, FRESH]
    assert list(kinds[:2, 1]) == [FRESH, FROZEN]


def test_a_step_is_believed_on_its_second_reading():
    rows = correlated(4, 600, 2)
    rows[550:, 0] += 40
    levels = traced(fitted(rows[:500])[0], rows[500:]).levels[:, 0]
    assert list(np.flatnonzero(np.isnan(levels))) == [50] and levels[51] > 30
