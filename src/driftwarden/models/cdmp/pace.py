"""Tells an abrupt drift from an incremental one, by how soon its energy stopped growing.

Levels are a poor guide: a plant answers a step slowly, and a random disturbance swings either way. The
residuals that showed a drift first are nearest to its cause, and their energy has no sign. On a logarithmic
scale its faint beginning counts as much as its largest swings.
"""

from functools import cache

import numpy as np

from driftwarden.models.cdmp.accepted import model_of
from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.change import recent_rows
from driftwarden.models.cdmp.history import History
from driftwarden.models.residuals import FRESH, trace

_CELL = 8  # rows to each value of an energy
_MOST_CELLS = 100
_BEFORE, _AFTER = 4, 6  # cells around the raise that show which tags came first
_WIDTHS = np.array([1, 16, 32, 48, 64, 80, 100, 130, 170, 220, 300, 450, 900])  # rows that a rise may take
_ABRUPT = 100  # rows, the plant's answer included
_HEIGHTS = np.geomspace(1, 1e8, 54)
_FLOOR = 0.3  # under the logarithm, so that a chance lull is no fall
_RISEN = 0.7  # a smaller rise in log energy does not show a drift


def abruptness(baseline: Baseline, history: History, earliest: int, raised: int, end: int) -> float | None:
    """The log of how much better a quick rise fits than a slow one. None if the residuals cannot tell."""
    energies = _energies(baseline, history, earliest, end)
    cell = len(energies) - 1 - (end - 1 - raised) // _CELL
    if cell < 1:
        return None
    healthy = slice((cell + 1) // 2)
    usual = energies[healthy].mean(axis=0).clip(0.5) if cell >= 2 * _BEFORE else 1
    logs = np.log(energies / usual + _FLOOR)
    risen = logs[max(cell - _BEFORE, 0) : cell + _AFTER].mean(axis=0)
    if risen.max() < _RISEN:
        return None
    path = np.average(logs, axis=1, weights=risen * (risen >= risen.max() / 2))
    errors = _errors(path - np.median(path[healthy]), cell) + 1e-6
    return float(np.log(errors[_WIDTHS > _ABRUPT].min() / errors[_WIDTHS <= _ABRUPT].min()))


def _energies(baseline: Baseline, history: History, earliest: int, end: int) -> np.ndarray:
    """Cells x tags: the residuals' mean squares. The last cell ends at `end`."""
    course = history.course[0]
    start = max(earliest, int(course["mode_since"]), end - _MOST_CELLS * _CELL)
    start = min(start + (end - start) % _CELL, end - _CELL)
    ring = max(start, int(course["row"]) - len(history.rows), 0)
    model = model_of(baseline.accepted, course["mode"])
    tags = model.tags.copy()
    tags["span"] = np.inf  # residuals that count for less as levels move would hide the growth
    kinds, _, residuals = trace(model._replace(tags=tags), *recent_rows(history, baseline.gap, ring, end))
    fresh = kinds == FRESH
    block = int(course["block"])
    older = history.blocks[np.arange(start, ring) // block % len(history.blocks), 2]  # a held reading is 0
    recent = _carried(np.where(fresh, residuals, np.nan)) ** 2
    squares = np.r_[older / fresh.mean(axis=0).clip(1 / block), recent]
    return squares.reshape(-1, _CELL, len(tags)).mean(axis=1, dtype=float)


def _carried(values: np.ndarray) -> np.ndarray:
    """Each missing value replaced by the last known one: a valve that has hit its stop is no better."""
    rows = np.where(np.isfinite(values), np.arange(len(values))[:, None], 0)
    return np.nan_to_num(np.take_along_axis(values, np.maximum.accumulate(rows), axis=0))


def _errors(path: np.ndarray, latest: int) -> np.ndarray:
    """For each width, the least sum of squares left by a rise that starts no later than a cell."""
    rises, sums = _rises()
    count, onsets = len(path), np.arange(latest + 1)
    shifted = np.r_[path, np.zeros(count)][np.arange(count)[:, None] + onsets]
    errors = path @ path - 2 * rises[:, :count] @ shifted + sums[:, count - 1 - onsets]
    return errors.reshape(len(_WIDTHS), -1).min(axis=1)


@cache
def _rises() -> tuple[np.ndarray, np.ndarray]:
    """The log energy as a cause grows steadily to each height over each width, and its summed squares."""
    grown = ((np.arange(_MOST_CELLS) + 0.5) * _CELL / _WIDTHS[:, None, None]).clip(0, 1)
    rises = np.log1p(_HEIGHTS[:, None] * grown**2).reshape(-1, _MOST_CELLS)
    return rises, (rises**2).cumsum(axis=1)
