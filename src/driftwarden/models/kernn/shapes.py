"""How the features of a class move together.

A fault that swings widely does so along a few axes. Another fault may stay within its range in every
feature, and disturb much the same tags, but it seldom lies along those axes.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.metric import Moments
from driftwarden.models.kernn.sampling import spread
from driftwarden.schemas.stored import Array, stored

AXES = 12
_ROWS = 128  # of each class
_MARGIN = 1.3
_NOISE = 0.3  # of the healthy variance: what any class has off its axes


@stored()
class Shapes(NamedTuple):
    """Over the last features of a row: the signals' sizes at the slowest rate."""

    centres: Annotated[np.ndarray, Array(np.float32, "classes", "features")]
    # The inverse of the spread off the axes.
    scales: Annotated[np.ndarray, Array(np.float32, "classes", "features")]
    # The longer an axis, the more the class moves along it.
    axes: Annotated[np.ndarray, Array(np.float32, "classes", None, "features")]
    limits: Annotated[np.ndarray, Array(np.float64, "classes")]  # the greatest misfit allowed


def learn_shapes(moments: Moments, labels: np.ndarray, healthy: int | None, count: int) -> Shapes:
    """Of the last `count` features, and with no limits yet."""
    noise = (moments.typical if healthy is None else moments.variances[healthy])[-count:]
    centres = moments.means[:, -count:].astype(np.float32)
    variances = _NOISE * (noise + np.median(noise)) / 2 + 1e-4
    scales = np.where(moments.absent[:, -count:], 0, variances**-0.5).astype(np.float32)
    axes, kept = np.zeros((len(centres), AXES, count), np.float32), spread(labels, _ROWS)
    for label in np.unique(labels):
        rows = (moments.filled[kept[labels[kept] == label], -count:] - centres[label]) * scales[label]
        squares, mixtures = np.linalg.eigh(rows.astype(np.float64) @ rows.T)
        squares, mixtures = np.maximum(squares[-AXES:], 1e-6), mixtures[:, -AXES:]
        shrinkage = 1 - (1 + squares / len(rows)) ** -0.5
        axes[label, : len(squares)] = (mixtures * np.sqrt(shrinkage / squares)).T @ rows
    return Shapes(centres, scales, axes, np.full(len(centres), np.inf))


def with_limits(shapes: Shapes, seen: np.ndarray, exempt: np.ndarray) -> Shapes:
    """Sets each class's limit beyond the misfit `seen` in its held-out rows, unless it is `exempt`."""
    return shapes._replace(limits=_MARGIN * np.maximum(np.where(np.isnan(seen) | exempt, np.inf, seen), 1))


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def misfit(row: np.ndarray, shapes: Shapes, label: int, rest: np.ndarray) -> float:
    """About the Mahalanobis distance to a class, per feature that has a value. `rest` is scratch."""
    centres, scales, axes = shapes.centres, shapes.scales, shapes.axes
    tail, zero = row[len(row) - len(rest) :], np.float32(0)
    for feature in range(len(rest)):
        score = (tail[feature] - centres[label, feature]) * scales[label, feature]
        rest[feature] = score if score == score else zero
    for axis in range(axes.shape[1]):
        along = zero
        for feature in range(len(rest)):
            along += axes[label, axis, feature] * rest[feature]
        for feature in range(len(rest)):
            rest[feature] -= along * axes[label, axis, feature]
    total = zero
    for feature in range(len(rest)):
        total += rest[feature] * rest[feature] if tail[feature] == tail[feature] else zero
    return np.sqrt(total / len(rest))
