"""Which tags a fault disturbs, in what proportions, whatever its size.

A fault that swings widely has a wide envelope, which other faults fit into. They seldom share its signature.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.metric import Moments
from driftwarden.schemas.stored import Array, stored

PHASES = 8
_LEEWAY = 0.8  # of the likeness that held-out rows reach
_SOME = 1e-6  # keeps a likeness above 0
_DISTINCT = 3  # times the disturbance of healthy rows


@stored()
class Signatures(NamedTuple):
    """Over the last features of a row: the signals' sizes at the slowest rate."""

    centre: Annotated[np.ndarray, Array(np.float32, "features")]  # the healthy mean
    scale: Annotated[np.ndarray, Array(np.float32, "features")]  # the inverse of the healthy spread
    # One for each phase of a class's rows, of unit length.
    patterns: Annotated[np.ndarray, Array(np.float32, "classes", None, "features")]
    least: Annotated[np.ndarray, Array(np.float64, "classes")]  # the least likeness allowed
    faint: float  # a disturbance up to this has no signature to speak of


def learn_signatures(moments: Moments, labels: np.ndarray, healthy: int | None, count: int) -> Signatures:
    """Of the last `count` features, and with no limits yet. Each class's rows are in time order."""
    classes, (centre, scale) = len(moments.counts), np.zeros((2, count), np.float32)
    patterns = np.zeros((classes, PHASES, count), np.float32)
    signatures = Signatures(centre, scale, patterns, np.zeros(classes), np.inf)
    if healthy is None:
        return signatures
    variances = moments.variances[healthy, -count:]
    centre[:] = moments.means[healthy, -count:]
    scale[:] = ((variances + np.median(variances)) / 2 + 1e-4) ** -0.5
    disturbed = _disturbances(moments.filled, signatures)
    for label in np.unique(labels):
        rows = disturbed[labels == label]
        phases = np.array([part.mean(axis=0) for part in np.array_split(rows, min(PHASES, len(rows)))])
        patterns[label, : len(phases)] = phases / (np.linalg.norm(phases, axis=1, keepdims=True) + 1e-9)
    healthy_sizes = np.linalg.norm(disturbed[labels == healthy], axis=1)
    return signatures._replace(faint=_DISTINCT * float(np.quantile(healthy_sizes, 0.75)) + 1)


def with_least(signatures: Signatures, unlikeness: np.ndarray, exempt: np.ndarray) -> Signatures:
    """`unlikeness` is how far below 1 each class's held-out rows went. `exempt` ones have no signature."""
    least = np.where(exempt, 0, _LEEWAY * (1 - np.fmin(unlikeness, 1)))
    return signatures._replace(least=least)


@kernel
def _disturbances(rows: np.ndarray, signatures: Signatures) -> np.ndarray:
    out = np.empty((len(rows), len(signatures.centre)), np.float32)
    for row in range(len(rows)):
        disturbance(rows[row], signatures, out[row])
    return out


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def disturbance(row: np.ndarray, signatures: Signatures, out: np.ndarray) -> float:
    """Writes the signed squares of the standard scores beyond 1, and returns their length."""
    centre, scale = signatures.centre, signatures.scale
    tail, total = row[len(row) - len(out) :], np.float32(0)
    for feature in range(len(out)):
        score = (tail[feature] - centre[feature]) * scale[feature]
        beyond = score - min(max(score, np.float32(-1)), np.float32(1))
        out[feature] = beyond * abs(beyond)
        total += out[feature] * out[feature]
    return np.sqrt(total)


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def likeness(disturbed: np.ndarray, size: float, signatures: Signatures, label: int) -> float:
    """The cosine between a disturbance and the class's nearest pattern, or 1 for a faint one."""
    patterns, best = signatures.patterns, np.float32(_SOME)
    if size <= signatures.faint:
        return 1.0
    for phase in range(patterns.shape[1]):
        product = np.float32(0)
        for feature in range(len(disturbed)):
            product += patterns[label, phase, feature] * disturbed[feature]
        best = max(best, product)
    return float(best) / size
