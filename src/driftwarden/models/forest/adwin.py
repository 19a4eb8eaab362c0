"""ADWIN (Bifet and Gavalda, 2007) for a stream of hits and misses.

ADWIN tries the boundaries of an exponential histogram as the place of a change. The window starts
afresh after each change, so where those boundaries lie follows from its width alone. It is enough to
note the running count of misses at the latest multiples of each power of two: `marks`, levels x marks.
"""

import math

import numpy as np

from driftwarden.models.jit import kernel

CLOCK = 32  # rows between tests
_BUCKETS = 5  # of one size, before the oldest two merge
_SHORTEST = 5  # rows on either side of a cut
FEWEST_MARKS = 2 * _BUCKETS + 1  # at each level, as a bucket's end is never more than ten buckets old


@kernel(_nrt=False, inline="always")
def widest(levels: int) -> int:
    return 1 << (levels - 1)


@kernel(_nrt=False)
def restart(window: np.void) -> None:
    window["width"] = 0
    window["misses"] = 0


@kernel(_nrt=False, inline="always")
def observe(window: np.void, marks: np.ndarray, missed: bool) -> None:
    if window["width"] >= widest(len(marks)):
        restart(window)
    window["width"] += 1
    window["misses"] += missed
    steps, level, mask = window["width"], 0, marks.shape[1] - 1
    marks[0, steps & mask] = window["misses"]
    while steps & 1 == 0:
        steps, level = steps >> 1, level + 1
        marks[level, steps & mask] = window["misses"]


@kernel(_nrt=False)
def strongest_cut(window: np.void, marks: np.ndarray) -> tuple[float, int, bool]:
    """The evidence for a change, the rows since it, and whether misses rose.

    ADWIN at confidence `delta` reports a change when the evidence passes `log(1 / delta)`.
    """
    width, misses = int(window["width"]), int(window["misses"])
    if misses == 0 or misses == width:
        return 0.0, 0, False
    variance = misses / width * (1 - misses / width)
    strongest, since, rose = 0.0, 0, False
    buckets, level = width, 0
    while buckets > 0:
        merged = max(0, (buckets - _BUCKETS + 1) // 2)
        for bucket in range(2 * merged + 1, buckets + 1):
            before = bucket << level
            after = width - before
            if min(before, after) < _SHORTEST:
                continue
            early = marks[level, bucket & (marks.shape[1] - 1)]
            rise = (misses - early) / after - early / before
            spread = 1 / (before - _SHORTEST + 1) + 1 / (after - _SHORTEST + 1)
            # The bound |rise| = sqrt(2 * variance * u) + 2 * u / 3, solved for u = spread * evidence.
            root = 0.75 * (math.sqrt(2 * variance + 8 / 3 * abs(rise)) - math.sqrt(2 * variance))
            if root * root > strongest * spread:
                strongest, since, rose = root * root / spread, after, rise > 0
        buckets, level = merged, level + 1
    return strongest - math.log(2 * math.log(width)), since, rose
