"""When a drift began and how fast it came, from how soon its energy stopped growing.

Levels alone are a poor guide: a plant answers a step slowly, and a random disturbance swings either way. The
signals that showed a drift first are nearest to its cause, and their energy has no sign. On a logarithmic
scale its faint beginning counts as much as its largest swings.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.history import CELL_ENERGY, History

_BEFORE, _AFTER = 4, 6  # cells around the raise that show which signals came first
_WIDTHS = np.array([1, 16, 32, 48, 64, 80, 100, 130, 170, 220, 300, 450, 900])  # rows that a rise may take
_ABRUPT = 100  # rows, the plant's answer included
_HEIGHTS = np.geomspace(1, 1e8, 54)
_FLOOR = 0.3  # under the logarithm, so that a chance lull is no fall


class Rise(NamedTuple):
    onset: int
    abruptness: float  # the log of how much better a quick rise fits than a slow one


def fit_rise(history: History, earliest: int, raised: int, end: int) -> Rise:
    """Of a drift that was raised at one row, began after another, and is seen up to a third."""
    first, cells = history.cells_between(earliest, end)
    cell = min((raised - first) // history.cell, len(cells) - 1)
    if cell < 1:
        return Rise(min(first, raised), 1.0)
    energies = cells.astype(float) ** 2
    energies[:, CELL_ENERGY] = cells[:, CELL_ENERGY]
    energies = energies.reshape(len(cells), -1)
    healthy = slice((cell + 1) // 2)
    usual = energies[healthy].mean(axis=0).clip(0.5, 2) if cell >= 2 * _BEFORE else 1
    logs = np.log(energies / usual + _FLOOR)
    risen = np.maximum(
        logs[max(cell - _BEFORE, 0) : cell + _AFTER].mean(axis=0), logs[cell:].mean(axis=0) / 2
    )
    path = np.average(
        logs, axis=1, weights=(risen >= min(risen.max() / 2, risen.max())) * (np.abs(risen) + 1e-6)
    )
    errors = _errors(path - min(np.median(path[healthy]), 0.3), cell, history.cell) + 1e-6
    quick = errors[_WIDTHS <= _ABRUPT]
    abruptness = float(np.log(errors[_WIDTHS > _ABRUPT].min() / quick.min()))
    return Rise(
        first + history.cell * int((quick if abruptness > 0 else errors).min(axis=0).argmin()), abruptness
    )


def sharpened(deviations: np.ndarray) -> int | None:
    """Of rows x signals, the first row of a step in their size, if there is a clear one."""
    sizes = np.log1p((_backfilled(deviations) ** 2).mean(axis=1))
    before = np.arange(1, len(sizes))
    gains = -np.cumsum(sizes - sizes.mean())[:-1] / np.sqrt(before * (len(sizes) - before) / len(sizes))
    return int(gains.argmax()) + 1 if len(gains) and gains.max() > 2 else None


def _backfilled(values: np.ndarray) -> np.ndarray:
    """Each missing value replaced by the next known one, which is what a doubted step turned out to be."""
    rows = np.where(np.isfinite(values), np.arange(len(values))[:, None], len(values) - 1)
    return np.nan_to_num(np.take_along_axis(values, np.minimum.accumulate(rows[::-1])[::-1], axis=0))


def _errors(path: np.ndarray, latest: int, cell: int) -> np.ndarray:
    """Widths x onsets: the least sum of squares left by a rise that starts no later than a cell."""
    count, onsets = len(path), np.arange(latest + 1)
    rises, sums = _rises(cell, 1 << count.bit_length())
    shifted = np.r_[path, np.zeros(count)][np.arange(count)[:, None] + onsets]
    errors = path @ path - 2 * rises[:, :count] @ shifted + sums[:, count - 1 - onsets]
    return errors.reshape(len(_WIDTHS), len(_HEIGHTS), -1).min(axis=1)


@cache
def _rises(cell: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The log energy as a cause grows steadily to each height over each width, and its summed squares."""
    grown = ((np.arange(count) + 0.5) * cell / _WIDTHS[:, None, None]).clip(0, 1)
    rises = np.log1p(_HEIGHTS[:, None] * grown**2).reshape(-1, count)
    return rises, (rises**2).cumsum(axis=1)
