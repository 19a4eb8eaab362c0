"""Small streams, and ways to drive the stages with them."""

from itertools import pairwise

import numpy as np

from driftwarden.pipeline.settings import settings_from
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import SECOND, iso
from driftwarden.stages.assembly import updates

START = 1_735_689_600 * SECOND


def noise(rows, tags=4, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, tags))
    for row in range(1, rows):
        values[row] = 0.5 * values[row - 1] + 0.87 * values[row]
    return values + 10 * np.arange(1, tags + 1)


def at(row):
    return START + row * SECOND


def between(start, end):
    """A range of rows, as the settings write it."""
    return f"{iso(at(start))}..{iso(at(end))}"


def wide(values, rows=None, asset="pump", **fields):
    """One row a second, or at the given row numbers."""
    rows = np.arange(len(values)) if rows is None else np.asarray(rows)
    tags = tuple(f"t{tag}" for tag in range(values.shape[1]))
    return Samples(asset, tags, (START + rows * SECOND).astype(np.int64), np.array(values, float), **fields)


def long(samples):
    rows, tags, values = updates.sent(samples)
    return Samples(samples.asset, samples.tags, samples.times[rows], values[:, None], tags.astype(np.int32))


def pieces(samples, cuts):
    ends = sorted({0, *(cut for cut in cuts if cut < len(samples.times)), len(samples.times)})
    return [updates.take(samples, slice(start, end)) for start, end in pairwise(ends)]


def settings(**tables):
    return settings_from(tables)
