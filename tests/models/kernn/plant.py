"""A small plant with autocorrelated tags, whose faults each disturb one of them."""

import numpy as np
from scipy.signal import lfilter

TAGS = 8
SHIFTS = {"leak": (0, 6.0), "wear": (1, -6.0), "blockage": (2, 6.0)}


def run(label, rows=300, seed=0, phi=0.7):
    rng = np.random.default_rng([seed, *label.encode()])
    values = lfilter([np.sqrt(1 - phi**2)], [1, -phi], rng.normal(size=(rows + 50, TAGS)), axis=0)[50:]
    if label in SHIFTS:
        values[:, SHIFTS[label][0]] += SHIFTS[label][1]
    if label == "chatter":
        values[:, 3] += 4 * rng.normal(size=rows)
    return 100 + values


def stack(runs):
    """X, y and run ids of (label, values) pairs."""
    lengths = [len(values) for _, values in runs]
    labels = np.repeat([label for label, _ in runs], lengths)
    return np.vstack([values for _, values in runs]), labels, np.repeat(np.arange(len(runs)), lengths)


def recording(labels=("normal", "leak", "wear", "chatter"), rows=300, seed=0):
    return stack([(label, run(label, rows, seed)) for label in labels])


def blobs(counts, seed=0, tags=4, gap=2.0):
    """Independent rows of overlapping classes 0, 1, ..."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    return rng.normal(size=(len(y), tags)) + gap * np.eye(tags)[y % tags], y


def rates(model, sets, y):
    """Coverage, and how often the set is the true class alone."""
    covered = (sets & (model.classes_ == y[:, None])).any(axis=1)
    return covered.mean(), (covered & (sets.sum(axis=1) == 1)).mean()
