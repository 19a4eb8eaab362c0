"""Samples that come faster than their stamps can tell, as from a gateway that writes whole seconds.

They are spread evenly over their stamp's step, in order of arrival.
"""

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import SECOND

# A stamp, and how many updates have had it. A tag has two: its newest, and the latest of a backlog.
SEEN = np.dtype([("stamp", "i8"), ("updates", "i8")])


def samples_per_stamp(first: Samples) -> int:
    """More than 1 if the busiest tag of a long block usually has different values under one stamp."""
    assert first.columns is not None
    if not len(first.times) or (first.times % SECOND).any():
        return 1
    busiest = first.columns == np.bincount(first.columns).argmax()
    _, starts, counts = np.unique(first.times[busiest], return_index=True, return_counts=True)
    values = first.values[:, 0]
    cells = list(zip(first.times.tolist(), first.columns.tolist(), strict=True))
    differing = len(set(zip(cells, values.tolist(), strict=True))) > 1.25 * len(set(cells))
    return int(np.ceil(np.median(counts))) if differing and len(starts) > 2 else 1


@kernel
def spread(
    seen: np.ndarray,
    per_stamp: int,
    period: int,
    times: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    tag_of: np.ndarray,
) -> np.ndarray:
    """The updates' own times. Those beyond `per_stamp` are a microsecond apart. Tags are as in `gather`."""
    own = times.copy()
    for row in range(len(times)):
        start, turn = first[row] if len(first) else 0, 0
        for column in range(values.shape[1]):
            tag = tag_of[start + column]
            if tag >= 0 and not np.isnan(values[row, column]):
                last = seen[tag, 1 if times[row] < seen[tag, 0].stamp else 0]
                if last.stamp != times[row]:
                    last.stamp, last.updates = times[row], 0
                turn = max(turn, last.updates)
                last.updates += 1
        own[row] += min(turn, per_stamp - 1) * period + max(turn - per_stamp + 1, 0)
    return own
