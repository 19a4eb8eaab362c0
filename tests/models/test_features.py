import numpy as np

from driftwarden.models.features import RATES, fit_features
from driftwarden.models.residuals import trace
from tests.models.kernn.plant import TAGS, run


def fitted(runs, stretch=300):
    everything = np.arange(sum(map(len, runs)))
    return fit_features(runs, np.ones(TAGS, bool), np.arange(len(runs[0])), stretch, everything)


def test_features_equal_the_obvious_ones():
    features, _ = fitted([run("normal")])
    values = run("chatter", 120)
    values[40:50, 2] = np.nan
    tags = features.healthy.tags
    residuals = np.nan_to_num(trace(features.healthy, values, np.ones(120, bool)).residuals)
    signals = np.hstack(
        [(values - tags["centre"]) / tags["scale"], np.where(np.isnan(values), np.nan, residuals)]
    )
    signals /= (1 + signals**2 / 4) ** (3 / 8)
    expected = [signals]
    for rate in RATES:
        mean, square, rows = np.zeros(2 * TAGS), features.at_rest[1], []
        for row in signals:
            mean, square = (
                mean + np.nan_to_num(rate * (row - mean)),
                square + np.nan_to_num(rate * (row**2 - square)),
            )
            rows.append(np.concatenate([mean + 0 * row, 8 * (square + 0.05) ** (1 / 8) + 0 * row]))
        expected.append(rows)
    np.testing.assert_allclose(
        features.transform(values, features.new_trail(), False), np.hstack(expected), atol=1e-4
    )


def test_a_gap_forgets_the_fault_before_it():
    features, _ = fitted([run("normal")])
    trail, after = features.new_trail(), run("normal", 5, seed=1)
    features.transform(run("leak"), trail, False)
    assert np.abs(features.transform(after, trail, False)[:, 6 * TAGS]).max() < 1  # the leak's slow mean


def test_healthy_training_rows_have_residuals_as_large_as_a_new_runs():
    features, rows = fitted([run("normal", 60)])
    new = features.transform(run("normal", 2000, seed=1), features.new_trail(), False)
    assert 0.85 < rows[:, TAGS : 2 * TAGS].std() / new[:, TAGS : 2 * TAGS].std() < 1.15


def test_short_stretches_get_no_rate_that_they_could_not_settle():
    assert [len(fitted([run("normal")], stretch)[0].rates) for stretch in (10, 50, 300)] == [0, 1, 2]
