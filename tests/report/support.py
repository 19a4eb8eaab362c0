import numpy as np

from driftwarden.schemas.records import Rows
from driftwarden.schemas.times import SECOND, to_micros
from tests.outputs import START


def noise(count, asset="pump", tags=("flow", "speed"), first=0, seed=0):
    """Rows a second apart, from the second `first`."""
    times = to_micros(START) + np.arange(first, first + count) * SECOND
    return Rows(asset, tags, times, np.random.default_rng(seed).normal(size=(count, len(tags))))


def part(rows, start, stop):
    return Rows(rows.asset, rows.tags, rows.times[start:stop], rows.values[start:stop])
