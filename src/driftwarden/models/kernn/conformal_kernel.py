"""The paper's kernel `k(x, z) = q(x) q(z) exp(-gamma0 |x - z|^2)` and its optimisation (section 2.2).

`q(x) = w0 + sum_j w_j exp(-gamma1 |x - a_j|^2)`, over a few anchors `a_j`, stretches the space where
that raises the separability `J` of the worst pair of classes.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.sampling import spread, thin
from driftwarden.schemas.stored import Array, require, stored

_ANCHORS = 32
_SAMPLE = 600
_PAIRS = 96
_STEPS = 100
_RATE = 0.02
_DAMPING = 0.01
_LEAST_FACTOR = 0.05


@stored()
class Kernel(NamedTuple):
    anchors: Annotated[np.ndarray, Array(np.float32, None, None)]  # dimensions x anchors
    weights: Annotated[np.ndarray, Array(np.float32, None)]  # w0, and then one for each anchor
    gamma0: float
    gamma1: float

    def check(self) -> None:
        require(len(self.weights) == self.anchors.shape[1] + 1, "the kernel's weights do not fit its anchors")


def gaussian(dimensions: int, gamma0: float) -> Kernel:
    """The base kernel: `q` is 1."""
    return Kernel(np.empty((dimensions, 0), np.float32), np.ones(1, np.float32), gamma0, 0.0)


def class_width(points: np.ndarray, labels: np.ndarray) -> float:
    """The mean squared distance between two rows of a typical class, which gives the gammas their scale."""
    widths = [2 * points[labels == label].var(axis=0).sum() for label in np.unique(labels)]
    return float(np.median(widths) + 1e-3 * points.var(axis=0).sum() + 1e-9)


def optimise(points: np.ndarray, labels: np.ndarray, gamma0: float, gamma1: float) -> Kernel:
    """Gradient ascent on `J`, each step for the pair of classes whose `J` is lowest."""
    sample = thin(labels, _SAMPLE)
    points, labels = points[sample], labels[sample]
    anchors = points[spread(np.zeros_like(labels), _ANCHORS)]
    basis = np.column_stack([np.ones(len(points)), np.exp(-gamma1 * _squared_distances(points, anchors))])
    between, within = _scatter(np.exp(-gamma0 * _squared_distances(points, points)), basis, labels)
    weights = best = np.eye(basis.shape[1])[0]
    if len(between):
        worst_pairs = np.argsort(between[:, 0, 0] / within[:, 0, 0], kind="stable")[:_PAIRS]
        between, within, best_j = between[worst_pairs], within[worst_pairs], -np.inf
        # Steps and weights are measured by their effect on q. Anchors overlap, so plain steps would crawl.
        gram = basis.T @ basis / len(basis)
        inverse = np.linalg.inv(gram + _DAMPING * np.eye(len(gram)))
        for step in range(_STEPS):
            apart, together = between @ weights, within @ weights
            j = (apart @ weights) / (together @ weights)
            pair = j.argmin()
            if j[pair] > best_j and (basis @ weights).min() > _LEAST_FACTOR:
                best, best_j = weights, j[pair]
            gradient = apart[pair] - j[pair] * together[pair]
            direction = inverse @ gradient
            length = np.sqrt(gradient @ direction + 1e-60)
            weights = weights + _RATE * (1 - step / _STEPS) * direction / length
            weights /= np.sqrt(weights @ gram @ weights)
    return Kernel(np.ascontiguousarray(anchors.T), best.astype(np.float32), gamma0, gamma1)


def separability(points: np.ndarray, labels: np.ndarray, shape: Kernel) -> np.ndarray:
    """`J` of each pair of classes (eq. 11)."""
    base = np.exp(-shape.gamma0 * _squared_distances(points, points))
    between, within = _scatter(base, factors(points, shape)[:, None].astype(np.float64), labels)
    return (between / within).ravel()


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first.astype(np.float64), second.astype(np.float64)
    return np.maximum((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T, 0)


def _scatter(base: np.ndarray, basis: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The paper's `M0` and `N0` for each pair of classes, so that `J = w'M0w / w'N0w` (eqs. 11-13)."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    sizes = np.array([len(rows) for rows in members])[:, None, None]
    halves = np.array([basis[rows].T @ base[rows] for rows in members])
    blocks = np.array([halves[:, :, rows] @ basis[rows] for rows in members])
    own = np.einsum("aaij->aij", blocks)
    scatter = np.array([basis[rows].T @ basis[rows] for rows in members]) - own / sizes
    a, b = np.triu_indices(len(members), 1)
    joint = (own[a] + own[b] + blocks[a, b] + blocks[b, a]) / (sizes[a] + sizes[b])
    between = own[a] / sizes[a] + own[b] / sizes[b] - joint
    return between, scatter[a] + scatter[b] + 1e-9 * np.eye(basis.shape[1])


@kernel(fastmath={"contract"}, _nrt=False)
def gaps(point: np.ndarray, others: np.ndarray, gamma: float, out: np.ndarray) -> None:
    """Writes `1 - exp(-gamma |point - other|^2)` for each column of `others` to `out`.

    The exponential is a series for a 32nd of the argument, doubled five times: this vectorises, and
    keeps float32's precision near zero.
    """
    count = others.shape[1]
    for other in range(count):
        out[other] = 0
    whole = len(point) // 4 * 4
    for axis in range(0, whole, 4):  # four axes at a time save three trips through `out`
        p0, p1, p2, p3 = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
        o0, o1, o2, o3 = others[axis], others[axis + 1], others[axis + 2], others[axis + 3]
        for other in range(count):
            d0, d1, d2, d3 = o0[other] - p0, o1[other] - p1, o2[other] - p2, o3[other] - p3
            out[other] += (d0 * d0 + d1 * d1) + (d2 * d2 + d3 * d3)
    for axis in range(whole, len(point)):
        here = point[axis]
        for other in range(count):
            step = others[axis, other] - here
            out[other] += step * step
    rate, one, two = np.float32(gamma / 32), np.float32(1), np.float32(2)
    for other in range(count):
        t = min(out[other] * rate, np.float32(0.6))
        gap = t * (one - t * (one / two - t * (np.float32(1 / 6) - t * np.float32(1 / 24))))
        for _ in range(5):
            gap *= two - gap
        out[other] = gap


@kernel(_nrt=False)
def factor(point: np.ndarray, shape: Kernel, scratch: np.ndarray) -> np.float32:
    """`q` at a point. `scratch` has room for the anchors."""
    gaps(point, shape.anchors, shape.gamma1, scratch)
    total = shape.weights[0]
    for anchor in range(len(shape.weights) - 1):
        total += shape.weights[anchor + 1] * (np.float32(1) - scratch[anchor])
    return max(total, np.float32(_LEAST_FACTOR))


@kernel
def factors(points: np.ndarray, shape: Kernel) -> np.ndarray:
    out, scratch = np.empty(len(points), np.float32), np.empty(len(shape.weights), np.float32)
    for row in range(len(points)):
        out[row] = factor(points[row], shape, scratch)
    return out
