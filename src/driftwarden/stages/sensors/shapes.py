"""Tags whose course over a stretch of rows makes them unfit to learn from."""

import numpy as np

from driftwarden.stages.sensors.markers import RISES_PER_RESET

_CLEAR_RISES = 8  # fewer count only if they are equal
_CHANGES_FOR_RANGE = 20


def counters(values: np.ndarray) -> np.ndarray:
    """Which columns only count up, but for resets, as running hours and totalisers do."""
    steps = np.diff(values, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    found = (rises >= 2) & (falls * RISES_PER_RESET <= rises)
    for column in np.flatnonzero(found):
        own = steps[:, column]
        up, down = own[own > 0], -own[own < 0]
        regular = len(up) >= _CLEAR_RISES or np.allclose(up, up[0])
        found[column] = regular and (down > 10 * np.median(up)).all()
    return found


def lasting_change(values: np.ndarray) -> tuple[int, int] | None:
    """The column that ends farthest outside its first range, and the row in which it left for good."""
    edge = max(len(values) // 5, 1)
    low, high = np.fmin.reduce(values[:edge]), np.fmax.reduce(values[:edge])
    with np.errstate(all="ignore"):
        outside = np.maximum(values[-edge:] - high, low - values[-edge:])
        distance = np.nan_to_num(np.fmin.reduce(outside) / (high - low), posinf=0)
    distance *= (np.abs(np.diff(values[:edge], axis=0)) > 0).sum(axis=0) >= _CHANGES_FOR_RANGE
    column = int(distance.argmax())
    if distance[column] < 2:
        return None
    inside = (low[column] <= values[:, column]) & (values[:, column] <= high[column])
    return column, int(np.flatnonzero(inside)[-1]) + 1
