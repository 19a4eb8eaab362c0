"""An asset's first updates, held until they show its tags and its period."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import DAY, SECOND
from driftwarden.stages.assembly import updates

_TIMES = 12  # distinct times of one tag that end the warm-up
_MOST_VALUES = 200_000
_MOST_NAMES = 10_000


class WarmUp:
    def __init__(self, parts: list[Samples]) -> None:
        """It adds to `parts`, the updates held so far."""
        self.parts = parts
        self._last: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._values = 0
        for part in parts:
            for row in range(len(part.times)):
                self._count(part, row)

    @property
    def has_gone_on(self) -> bool:
        return self._counts.total() > len(self._counts)

    def add(self, samples: Samples) -> Samples | None:
        """Gives None while more is needed, and then the updates that it did not take."""
        rows = len(samples.times)
        for row in range(rows):
            if self._count(samples, row):
                self.parts.append(updates.take(samples, slice(row + 1)))
                return updates.take(samples, slice(row + 1, rows))
        own = updates.take(samples, np.arange(rows))  # a copy, which lets its batch go
        self.parts.append(replace(own, origin=None))
        return None

    def _count(self, samples: Samples, row: int) -> bool:
        time, last = int(samples.times[row]), self._last
        first = 0 if samples.columns is None else int(samples.columns[row])
        cells = zip(
            samples.tags[first : first + samples.values.shape[1]], samples.values[row].tolist(), strict=True
        )
        fresh = [tag for tag, value in cells if value == value and last.get(tag) != time]
        last.update(dict.fromkeys(fresh, time))
        self._counts.update(fresh)
        self._values += samples.values.shape[1]
        is_full = self._values >= _MOST_VALUES or len(last) >= _MOST_NAMES
        return is_full or max(map(self._counts.__getitem__, fresh), default=0) >= _TIMES


def pace(samples: Samples) -> tuple[int, int]:
    """The period of the fastest tag, and a long but usual gap between any updates.

    The period is a lower quartile, since a tag sent only on change skips some of its turns.
    """
    assert samples.columns is not None
    order = np.argsort(samples.columns, kind="stable")
    tags, gaps = samples.columns[order], np.diff(samples.times[order])
    own = (np.diff(tags) == 0) & (gaps > 0)
    if not own.any():
        return SECOND, 0
    counts = np.bincount(tags[1:][own])
    gaps = np.sort(gaps[own & (2 * counts.take(tags[1:], mode="clip") >= counts.max())])
    between = np.sort(np.diff(np.unique(samples.times)))
    return int(gaps[len(gaps) // 4]), int(between[max(len(between) - 3, 0)])


def wild_gap(period: int) -> int:
    """A lone first or last row this far from the others has a wrong time."""
    return max(1000 * period, DAY)
