"""When a drift began and how fast it came, from how soon its energy stopped growing.

Levels alone are a poor guide: a plant answers a step slowly, and a random disturbance swings either way. The
signals that showed a drift first are nearest to its cause, and their energy has no sign. On a logarithmic
scale its faint beginning counts as much as its largest swings. That path is set against causes that grow
steadily, from every onset, over a short or a long time, and to every height.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.history import CELL_ENERGY, CELL_LEVEL
from driftwarden.models.cdmp.mixture import Regions, group_inputs
from driftwarden.models.cdmp.watch import Loop

_BEFORE, _AFTER = 4, 6  # cells around the raise that show which signals came first
_MEMORY = 0.3  # of a cell's misfit in the next one's. It is taken out, as slow wander hides a faint beginning
_SAY = (1, 0.6, 0.6)  # of the misfit, of STEP for a quick disturbance, and of LEVEL for tags that move as one
_FLOOR = 0.3  # under the logarithm, so that a chance lull is no fall
_QUICK, _SLOW = (1, 24, 40, 56), (100, 150, 220, 300, 450)  # rows that a rise takes, with the plant's answer
_HEIGHTS = np.geomspace(1, 1e8, 32)
_FREEDOM = 48  # independent values in a path, as the cells of a random disturbance swing together
_EARLIEST = 40  # cells before the raise, which bounds the cost


class Rise(NamedTuple):
    onset: int
    abruptness: float  # the log odds of a quick rise against a slow one


def fit_rise(loop: Loop, earliest: int, raised: int, end: int) -> Rise:
    """Of a drift that was raised at one row, began after another, and is seen up to a third."""
    history = loop.history
    first, cells = history.cells_between(earliest, end)
    cell = min((raised - first) // history.cell, len(cells) - 1)
    if cell < 1:
        return Rise(min(first, raised), 1.0)
    onsets = np.arange(max(cell - _EARLIEST, 0), cell + 1)
    errors = _errors(_path(loop.regions, cells, cell), onsets, history.cell) + 1e-3
    chances = ((errors.min() / errors) ** (_FREEDOM / 2)).sum(axis=1) + 1e-300
    quick, slow = (part.mean(axis=0) for part in np.split(chances, [len(_QUICK)]))
    abruptness = float(np.log(quick.sum() / slow.sum()))
    return Rise(first + history.cell * int(onsets[(quick if abruptness > 0 else slow).argmax()]), abruptness)


def sharpened(deviations: np.ndarray) -> int | None:
    """Of rows x signals, the first row of a step in their size, if there is a clear one."""
    sizes = np.log1p((_backfilled(deviations) ** 2).mean(axis=1))
    before = np.arange(1, len(sizes))
    gains = -np.cumsum(sizes - sizes.mean())[:-1] / np.sqrt(before * (len(sizes) - before) / len(sizes))
    return int(gains.argmax()) + 1 if len(gains) and gains.max() > 2 else None


def misfits(regions: Regions, levels: np.ndarray) -> np.ndarray:
    """Rows of LEVEL, each less what the others imply in the commonest region.

    Unlike FIT, these neither saturate nor change their meaning as tags become suspects.
    """
    region, (given, symptoms) = regions.shares.argmax(), regions.slopes.shape[1:]
    offsets, parts = levels * regions.scatter[region], []
    for whole, inputs in zip(regions.precisions[region], group_inputs(given, symptoms), strict=True):
        precision = whole[given : len(inputs), given : len(inputs)]
        parts.append(offsets[:, inputs[given:] - given] @ precision / np.sqrt(precision.diagonal()))
    return np.hstack(parts)


def _backfilled(values: np.ndarray) -> np.ndarray:
    """Each missing value replaced by the next known one, which is what a doubted step turned out to be."""
    rows = np.where(np.isfinite(values), np.arange(len(values))[:, None], len(values) - 1)
    return np.nan_to_num(np.take_along_axis(values, np.minimum.accumulate(rows[::-1])[::-1], axis=0))


def _path(regions: Regions, cells: np.ndarray, raised: int) -> np.ndarray:
    """Each cell's log energy above the healthy, in the signals that had risen when the drift was raised."""
    levels = cells[:, CELL_LEVEL].astype(float)
    news = misfits(regions, levels - _MEMORY * np.r_[levels[:1], levels[:-1]])
    energies, healthy = (
        np.stack([news**2, cells[:, CELL_ENERGY], levels**2], axis=1),
        slice((raised + 1) // 2),
    )
    usual = energies[healthy].mean(axis=0).clip(1) if raised >= 2 * _BEFORE else 1
    logs = np.log(energies / usual + _FLOOR)
    risen = logs[max(raised - _BEFORE, 0) : raised + _AFTER].mean(axis=0) * np.array(_SAY)[:, None]
    path = np.average(logs.reshape(len(cells), -1), axis=1, weights=risen.ravel().clip(1e-3) ** 2)
    # Once a valve is at its stop the plant runs away, which is no growth of the cause.
    stops = np.flatnonzero(
        ((np.diff(levels[raised:], axis=0) == 0) & (abs(levels[raised + 1 :]) > 3)).any(axis=1)
    )
    if len(stops):
        path[raised + stops[0] :] = path[raised + stops[0]]
    return path - np.median(path[healthy])


def _errors(path: np.ndarray, onsets: np.ndarray, cell: int) -> np.ndarray:
    """Widths x heights x onsets: the sum of squares that each rise leaves."""
    count = len(path)
    rises, sums = _rises(cell, 1 << count.bit_length())
    shifted = np.r_[path, np.zeros(count)][np.arange(count)[:, None] + onsets]
    errors = path @ path - 2 * rises[:, :count] @ shifted + sums[:, count - 1 - onsets]
    return errors.reshape(len(_QUICK + _SLOW), -1, len(onsets))


@cache
def _rises(cell: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The log energy as a cause grows steadily to each height over each width, and its summed squares."""
    grown = ((np.arange(count) + 0.5) * cell / np.array(_QUICK + _SLOW)[:, None, None]).clip(0, 1)
    rises = np.log1p(_HEIGHTS[:, None] * grown**2).reshape(-1, count)
    return rises, (rises**2).cumsum(axis=1)
