"""Synthetic machines for the tests and benchmarks of the detector."""

import numpy as np
from scipy.signal import lfilter


def correlated(seed, rows, tags, memory=0.7, noise=None):
    """Stationary rows of about unit variance, correlated in time and between tags."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(tags) + rng.normal(size=(tags, tags)) * 0.5 / np.sqrt(tags)
    shocks = (noise or np.random.Generator.standard_normal)(rng, (rows + 500, tags))
    shocks = shocks @ (mixing / np.linalg.norm(mixing, axis=0))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], shocks, axis=0)[500:]


def loaded(seed, rows, tags):
    """Tags that all follow a slow load, which is five times their own noise."""
    gains = np.random.default_rng(seed).uniform(0.7, 1.3, tags)
    return 5 * correlated([seed, 1], rows, 1, 0.98) * gains + correlated([seed, 2], rows, tags, 0.3)


def held(seed, rows, tags):
    """Every other tag is read only now and then, and repeats in between."""
    values = correlated(seed, rows, tags)
    for tag in range(0, tags, 2):
        values[:, tag] = np.repeat(values[:: tag + 2, tag], tag + 2)[:rows]
    return values


def spiky(seed, rows, tags):
    rng = np.random.default_rng([seed, 1])
    return correlated(seed, rows, tags) + (rng.random((rows, tags)) < 0.003) * rng.normal(0, 30, (rows, tags))


def daily(seed, rows, tags):
    """A cycle of 240 rows."""
    phases = np.random.default_rng([seed, 1]).random(tags)
    return correlated(seed, rows, tags, 0.5) + 4 * np.sin(np.arange(rows)[:, None] * np.pi / 120 + phases)


def patchy(seed, rows, tags):
    lost = np.random.default_rng([seed, 1]).random((rows, tags)) < 0.1
    return np.where(lost, np.nan, correlated(seed, rows, tags))


HEALTHY = {
    "independent": lambda *size: correlated(*size, 0.0),
    "autocorrelated": lambda *size: correlated(*size, 0.9),
    "heavy-tailed": lambda *size: correlated(*size, 0.5, lambda rng, shape: rng.standard_t(3, shape)),
    "skewed": lambda *size: np.exp(0.5 * correlated(*size)),
    "quantised": lambda *size: np.round(1.5 * correlated(*size, 0.9)),
    "spiky": spiky,
    "held": held,
    "patchy": patchy,
    "following a load": loaded,
    "daily cycle": daily,
}
