"""Notices that values have come to be rounded more coarsely than the healthy rows were."""

import numpy as np

from driftwarden.models.cdmp.expectation import FIT, UNIT
from driftwarden.models.cdmp.watch import Loop

_GRAINS = np.array([10.0**power * step for power in range(-9, 7) for step in (1, 2, 5)])[:, None, None]


def coarser_grains(loop: Loop) -> np.ndarray:
    """For each tag, the grid on which its last rows lie, if that is new and coarse enough to matter, or 0."""
    return np.max([_grains(loop, loop.history.recent(loop.history.row - rows)) for rows in (4, 8, 16, 32)], 0)


def _grains(loop: Loop, inputs: np.ndarray) -> np.ndarray:
    """A value that stands on a round number may be a real step, so some tag must move on a grid."""
    layout = loop.layout
    scales, levels = layout.tags["scale"], inputs[:, len(layout.averages) :]
    values = layout.tags["centre"] + scales * levels
    slack = 0.002 * _GRAINS
    on_grid = (np.abs(values - _GRAINS * np.rint(values / _GRAINS)) < slack) | np.isnan(values)
    grains = _GRAINS[:, 0]
    on_grid = (
        on_grid.all(axis=1) & np.isfinite(values).any(axis=0) & (grains >= 4 * layout.sources["quantum"])
    )
    moves = np.fmax.reduce(levels) > np.fmin.reduce(levels)
    believed = (on_grid & moves & (grains <= 2 * scales)).any(axis=1)
    found = (grains * (on_grid & believed[:, None])).max(axis=0)
    noise = scales * np.r_[np.full(layout.conditions, 0.2), loop.room.results[UNIT + FIT]]
    return np.where((found > noise / 2) & (found > loop.grains) & (layout.tags["gain"] > 0), found, 0)
