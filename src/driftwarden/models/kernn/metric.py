"""The base metric: a learned map from features to a few coordinates in which classes lie apart."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.sampling import thin
from driftwarden.schemas.stored import Array, require, stored

MAX_DIMENSIONS = 24
_MAX_FEATURES = 640
_RIDGE = 1.0
_RADIUS = 5.0


@stored()
class Metric(NamedTuple):
    projection: Annotated[np.ndarray, Array(np.float32, "dimensions", None)]  # from features
    origin: Annotated[np.ndarray, Array(np.float32, "dimensions")]
    radius: float  # distance from the origin grows as its logarithm beyond this; infinite for a linear map

    def check(self) -> None:
        require(len(self.origin), "the metric has no dimensions")


class Moments(NamedTuple):
    """Of each class and feature. A class without values of a feature is taken to be typical in it."""

    counts: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    absent: np.ndarray
    typical: np.ndarray  # each feature's variance within a typical class; positive
    filled: np.ndarray  # the rows, with their class's mean for each missing value


def class_moments(features: np.ndarray, labels: np.ndarray, classes: int) -> Moments:
    means, variances = np.full((2, classes, features.shape[1]), np.nan)
    for label in np.unique(labels):
        block = features[labels == label]
        known = ~np.isnan(block)
        found = known.sum(axis=0)
        sums = np.where(known, block, 0).sum(axis=0, dtype=np.float64)
        np.divide(sums, found, out=means[label], where=found > 0)
        squares = np.where(known, block - means[label].astype(np.float32), 0) ** 2
        np.divide(squares.sum(axis=0, dtype=np.float64), found, out=variances[label], where=found > 1)
    absent = np.isnan(means)
    means = np.where(absent, _median(means), means)
    # The floors let a feature that is constant within classes separate them, with a bounded weight.
    typical = (
        _median(variances) + 1e-3 * np.nan_to_num(variances).mean(axis=0) + 1e-4 * means.var(axis=0) + 1e-6
    )
    variances = np.where(np.isnan(variances), typical, variances)
    missing = np.isnan(features)
    filled = np.where(missing, means.astype(np.float32)[labels], features) if missing.any() else features
    return Moments(np.bincount(labels, minlength=classes), means, variances, absent, typical, filled)


def _median(table: np.ndarray) -> np.ndarray:
    """Of each column's numbers, or 0."""
    return np.nanmedian(np.where(np.isnan(table).all(axis=0), 0, table), axis=0)


def standardised(moments: Moments) -> Metric:
    """Nothing learned: each feature at unit variance."""
    projection = np.diag(1 / (moments.filled.std(axis=0) + np.float32(1e-6)))
    return Metric(projection, projection @ moments.filled.mean(axis=0), np.inf)


def discriminant(
    moments: Moments, labels: np.ndarray, healthy: int | None = None, wander: np.ndarray | float = 0.0
) -> Metric:
    """Regularised linear discriminants, with unit spread within a class.

    Around the class `healthy`, if given, distance is compressed, so that a fault's direction counts
    for more than its size. `wander` is each feature's variance between runs, which one run cannot show.
    """
    present = np.flatnonzero(moments.counts)
    used = _screen(moments, present)
    means = moments.means[:, used]
    # Classes count alike, except that wild ones are turned down: they would drown the subtle ones.
    wildness = np.maximum((moments.variances[:, used] / moments.typical[used]).mean(axis=1), 0.5)
    weights = (1 / (wildness * np.maximum(moments.counts, 100)))[labels]
    deviations = moments.filled[:, used] - means.astype(np.float32)[labels]
    deviations *= np.sqrt(weights / weights.sum()).astype(np.float32)[:, None]
    within = (deviations.T @ deviations).astype(np.float64) + np.diag((0.01 * moments.typical + wander)[used])
    scale = np.sqrt(np.diag(within))
    within /= np.outer(scale, scale)
    directions = _directions(within, (means[present] - means[present].mean(axis=0)) / scale)
    projection = np.zeros((directions.shape[1], len(moments.typical)), np.float32)
    projection[:, used] = directions.T / scale
    centre = moments.means[present].mean(axis=0) if healthy is None else moments.means[healthy]
    radius = np.inf if healthy is None else _RADIUS
    return Metric(projection, (projection @ centre).astype(np.float32), radius)


def _screen(moments: Moments, present: np.ndarray) -> np.ndarray:
    """The features worth the cubic cost: each class's most distinctive ones."""
    means = moments.means[present]
    contrast = (means - np.median(means, axis=0)) ** 2 / (moments.variances[present] + moments.typical)
    merit = (contrast / (contrast.max(axis=1, keepdims=True) + 1e-12)).max(axis=0)
    return np.sort(np.argsort(-merit, kind="stable")[:_MAX_FEATURES])


def _directions(within: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Features x dimensions. The ridge is reweighted to drop features that no close pair of classes needs."""
    ridge = np.full(len(within), _RIDGE)
    for _ in range(3):
        solved = np.linalg.solve(within + np.diag(ridge), means.T)
        gram = means @ solved
        separation = np.diag(gram)[:, None] + np.diag(gram) - 2 * gram
        laplacian = -1 / (separation + 1e-3) ** 2
        np.fill_diagonal(laplacian, 0)
        np.fill_diagonal(laplacian, -laplacian.sum(axis=1))
        use = np.sqrt(np.maximum(((solved @ laplacian) * solved).sum(axis=1), 0)) + 1e-30
        ridge = _RIDGE * use.mean() / (use + 1e-3 * use.mean())
    spreads, axes = np.linalg.eigh(solved.T @ within @ solved)
    real = spreads > 1e-9 * spreads[-1] + 1e-20
    if not real.any():
        return np.zeros((len(within), 1))
    whitened = solved @ (axes[:, real] / np.sqrt(spreads[real]))
    return whitened @ np.linalg.svd(means @ whitened, full_matrices=False)[2][:MAX_DIMENSIONS].T


def neighbourhood(moments: Moments, labels: np.ndarray, rng: np.random.Generator) -> Metric:
    """A weight for each feature and discriminant, by neighbourhood components analysis.

    Unlike discriminants alone, this finds classes that differ in spread or have several modes. It
    takes rows to be independent.
    """
    used = _screen(moments, np.flatnonzero(moments.counts))
    single = np.zeros((len(used), len(moments.typical)), np.float32)
    single[np.arange(len(used)), used] = 1
    candidates = np.vstack([single, discriminant(moments, labels).projection])
    sample = thin(labels, 2048)
    points = moments.filled[sample] @ candidates.T
    centre, scale = points.mean(axis=0), points.std(axis=0) + np.float32(1e-6)
    weights = _component_weights((points - centre) / scale, labels[sample], rng)
    kept = np.argsort(-weights, kind="stable")[:MAX_DIMENSIONS]
    kept = kept[weights[kept] >= 0.12 * weights.max()]
    factors = (weights / scale)[kept].astype(np.float32)
    return Metric(candidates[kept] * factors[:, None], centre[kept] * factors, np.inf)


def _component_weights(points: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Adam on the logarithms of the weights, for the chance that a soft neighbour has the same class."""
    steps, batch = 120, min(128, len(points))
    logs = np.full(points.shape[1], 0.5 * np.log(8 / points.shape[1]))
    momentum, energy = np.zeros_like(logs), np.zeros_like(logs)
    for step in range(1, steps + 1):
        rows = rng.choice(len(points), batch, replace=False)
        scaled = points * np.exp(logs).astype(np.float32)
        squares, queries = scaled**2, scaled[rows]
        closeness = 2 * queries @ scaled.T - squares.sum(axis=1)
        closeness[np.arange(batch), rows] = -1e30
        chance = np.exp(np.maximum(closeness - closeness.max(axis=1, keepdims=True), -30))
        chance /= chance.sum(axis=1, keepdims=True)
        same = chance * (labels[rows, None] == labels)
        right = same.sum(axis=1, keepdims=True)
        pull = (right * chance - same) / (right + np.float32(0.1))
        gradient = (pull.sum(axis=0) @ squares - 2 * (queries * (pull @ scaled)).sum(axis=0)) / batch
        gradient -= np.exp(logs) / len(points)  # a feature has to earn its weight
        momentum += 0.2 * (gradient - momentum)
        energy += (gradient**2 - energy) / min(step, 20)
        logs += 0.15 * (1 - step / (steps + 1)) * momentum / (np.sqrt(energy) + 1e-12)
    return np.exp(logs)


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def embed(row: np.ndarray, metric: Metric, point: np.ndarray) -> None:
    """Writes the coordinates of a row without missing values to `point`."""
    projection, origin, radius = metric.projection, metric.origin, metric.radius
    squared = 0.0
    for axis in range(len(point)):
        total = np.float32(0)
        for feature in range(len(row)):
            total += projection[axis, feature] * row[feature]
        point[axis] = total - origin[axis]
        squared += point[axis] ** 2
    reach = np.sqrt(squared) / radius
    if reach > 0:
        shrink = np.arcsinh(reach) / reach
        for axis in range(len(point)):
            point[axis] *= shrink


@kernel
def embed_rows(rows: np.ndarray, metric: Metric) -> np.ndarray:
    points = np.empty((len(rows), len(metric.origin)), np.float32)
    for row in range(len(rows)):
        embed(rows[row], metric, points[row])
    return points
