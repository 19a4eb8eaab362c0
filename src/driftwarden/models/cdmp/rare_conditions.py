"""Where the conditions are rare, the regions follow a curve less closely, and deviations count for less.

A region is straight, so the power of a fan at its highest speeds is more than it expects. By how much is
measured on the held-out rows, for each symptom towards each end of each condition.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.expectation import FIT, LEVEL
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, stored

_RARE = 0.03  # of the rows, at each end


@stored()
class RareConditions(NamedTuple):
    # For low and for high values, each negated or not so that more is rarer.
    edges: Annotated[np.ndarray, Array(np.float32, 2, "conditions")]
    reaches: Annotated[np.ndarray, Array(np.float32, 2, "conditions")]  # of the healthy rows, beyond those
    slopes: Annotated[np.ndarray, Array(np.float32, 2, "conditions", None)]  # of each symptom's scatter


def fit_rare(conditions: np.ndarray, deviations: np.ndarray) -> RareConditions:
    """Both are of held-out rows. Discounts the deviations, which are rows x (LEVEL, FIT) x symptoms."""
    sides = np.nan_to_num(np.stack([-conditions, conditions], axis=1))
    edges = np.quantile(sides, 1 - _RARE, axis=0)
    beyond = (sides - edges).clip(0)
    excess = np.nan_to_num(np.abs(deviations).max(axis=1).clip(0, 4) - 1)
    slopes = (np.tensordot(beyond, excess, (0, 0)) / ((beyond**2).sum(axis=0)[..., None] + 1e-3)).clip(0)
    for side, t in np.ndindex(edges.shape):
        deviations /= 1 + beyond[:, side, t, None, None] * slopes[side, t]
    return RareConditions(
        *(np.ascontiguousarray(part, np.float32) for part in (edges, beyond.max(axis=0), slopes))
    )


@kernel(_nrt=False)
def discount_rare(rare: RareConditions, conditions: np.ndarray, signals: np.ndarray) -> None:
    for t in range(rare.edges.shape[1]):
        for side in range(2):
            beyond = (conditions[t] if side else -conditions[t]) - rare.edges[side, t]
            for j in range(signals.shape[1] if beyond > 0 else 0):
                factor = 1 + min(beyond, rare.reaches[side, t]) * rare.slopes[side, t, j]
                signals[LEVEL, j] /= factor
                signals[FIT, j] /= factor
