"""Synthetic machines for the tests and benchmarks of the detector."""

import numpy as np
import pandas as pd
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


def fan(seed, days, season=0.0):
    """Times and tags, a row every 10 minutes from January. `speed` and `air` drive the others.

    The power is cubic in the speed, the bearing follows late, and the fan stops for six hours each week.
    """
    rows = np.arange(days * 144)
    day, noise = 2 * np.pi * rows / 144, correlated([seed, 0], len(rows), 4, 0.3).T
    speed = 60 + 18 * np.sin(day) + 9 * correlated([seed, 1], len(rows), 1, 0.95)[:, 0]
    running = rows % 1008 >= 36
    speed = speed.clip(15) * running
    air = (
        10
        - season * np.cos(day / 365)
        + 3 * np.sin(day - 2)
        + 2 * correlated([seed, 2], len(rows), 1, 0.98)[:, 0]
    )
    tags = {
        "speed": speed,
        "air": air,
        "power": (speed**3 / 4000 + 0.8 * noise[0]) * running,
        "flow": (2 * speed + 1.5 * noise[1]) * running,
        "bearing": lfilter([0.25], [1, -0.75], air + 0.3 * speed, zi=[0.75 * air[0]])[0]
        + 20
        + 0.4 * noise[2],
        "shaking": 1 + 0.01 * speed + 0.05 * noise[3],
    }
    return rows * 600_000_000, pd.DataFrame(tags)
