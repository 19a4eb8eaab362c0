"""Learns an asset's baseline: its modes, how long a move between them takes, and a map of it for reports."""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.accepted import Accepted, band, joined, learn
from driftwarden.models.cdmp.evidence import LEVEL
from driftwarden.models.cdmp.modes import TRANSIT, find_modes
from driftwarden.models.cdmp.watch import History, new_history, watch
from driftwarden.models.healthy import without_glitches
from driftwarden.models.residuals import HUGE
from driftwarden.schemas.state import checked

_QUICKEST_TRANSIT = 8  # rows that any change of mode needs, while the new mode's views settle
_OVERSHOOT = 0.15  # of the range of the baseline's moves
_MAP_POINTS = 256


class Chart(NamedTuple):
    """The baseline in the plane of its two principal components."""

    centre: np.ndarray
    axes: np.ndarray  # tags x 2, in the plant's units
    points: np.ndarray
    regions: np.ndarray

    def project(self, rows: np.ndarray) -> np.ndarray:
        offsets = rows - self.centre
        return np.where(np.isfinite(offsets), offsets, 0) @ self.axes


def restore_chart(saved: list[np.ndarray], n_tags: int) -> Chart:
    points = checked(saved[2], np.float32, None, 2)
    centre, axes = checked(saved[0], float, n_tags), checked(saved[1], float, n_tags, 2)
    return Chart(centre, axes, points, checked(saved[3], np.int8, len(points)))


def learn_baseline(
    rows: np.ndarray, times: np.ndarray, gap: int, budget_rows: float, fuzzy: bool
) -> tuple[Accepted, History, Chart]:
    """`times` may be empty."""
    follows = np.r_[False, np.diff(times) <= gap] if len(times) else np.arange(len(rows)) > 0
    clean = without_glitches(rows)
    modes = find_modes(clean, fuzzy)
    extent = np.nan_to_num(np.fmax.reduce(clean) - np.fmin.reduce(clean))
    concepts = []
    for mode in range(modes.max() + 1):
        own = modes == mode
        unbroken = follows & np.r_[False, own[:-1]]
        concepts.append(learn(rows[own], unbroken[own], budget_rows, extent / 500, fuzzy))
    accepted = joined(concepts)
    history = new_history(rows.shape[1])
    history.course["gap"] = gap
    history.tracks["origin"] = np.nan_to_num(accepted.tags["centre"][0])
    transit = _longest_transit(joined(concepts), rows, times, gap) if len(concepts) > 1 else 0
    history.course["transit"] = transit + transit // 2
    history.tracks["passed"] = _passed(rows, modes) if len(concepts) > 1 else np.nan
    allow_transits(accepted, history)
    return accepted, history, _chart(clean, modes)


def allow_transits(accepted: Accepted, history: History) -> None:
    """Marks the values that a move between the accepted concepts can pass through."""
    watches = accepted.watches
    reach = np.maximum(watches["far"], watches["limits"][..., LEVEL])
    (low, high), tracks = band(accepted, reach), history.tracks
    tracks["low"], tracks["high"] = (
        np.fmin(low, tracks["passed"][:, 0]),
        np.fmax(high, tracks["passed"][:, 1]),
    )
    if len(watches) > 1:
        history.course["transit"] = max(history.course["transit"][0], _QUICKEST_TRANSIT)


def _passed(rows: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Tags x 2: the range of the baseline's moves between modes, with room for a larger overshoot."""
    moved = np.convolve(np.diff(modes, prepend=modes[0]) != 0, np.ones(_QUICKEST_TRANSIT))[: len(modes)]
    moving = rows[(moved > 0) | (modes == TRANSIT)]
    moving = np.where(np.abs(moving) < HUGE, moving, np.nan)
    low, high = np.fmin.reduce(moving), np.fmax.reduce(moving)
    return np.c_[low - _OVERSHOOT * (high - low), high + _OVERSHOOT * (high - low)]


def _longest_transit(accepted: Accepted, rows: np.ndarray, times: np.ndarray, gap: int) -> int:
    """The most consecutive rows of the baseline itself that no mode holds."""
    history = new_history(rows.shape[1])
    history.course["gap"], history.course["transit"] = gap, len(rows)
    history.tracks["low"], history.tracks["high"] = -np.inf, np.inf
    watch((*accepted, *history), rows, times, np.empty(len(rows), bool), 0)
    return int(history.course["longest_outside"][0]) + _QUICKEST_TRANSIT // 2


def _chart(clean: np.ndarray, modes: np.ndarray) -> Chart:
    every = -(-len(clean) // _MAP_POINTS)
    sample = clean[::every]
    counts = np.maximum(np.isfinite(sample).sum(axis=0), 1)
    centre = np.nansum(sample, axis=0) / counts
    offsets = np.nan_to_num(sample - centre)
    scale = np.sqrt((offsets**2).sum(axis=0) / counts)
    scale[scale <= 1e-12 * np.abs(centre)] = np.inf
    components = np.linalg.svd(offsets / scale, full_matrices=False)[2][:2].T
    axes = np.pad(components, ((0, 0), (0, 2 - components.shape[1]))) / scale[:, None]
    return Chart(centre, axes, (offsets @ axes).astype(np.float32), modes[::every].astype(np.int8))
