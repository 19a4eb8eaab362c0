"""The nonconformity score (eq. 16): the mean kernel distance to the k nearest rows of a class, over
that to the k nearest of all other classes."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.conformal_kernel import (
    Kernel,
    class_width,
    factor,
    factors,
    gaps,
    gaussian,
    optimise,
)
from driftwarden.models.kernn.metric import Metric
from driftwarden.models.kernn.sampling import divides, thin
from driftwarden.schemas.stored import Array, require, stored

_WORTHWHILE = 0.97  # of the first kernel's fuzziness, which another has to beat


@stored()
class Bag(NamedTuple):
    """Labelled rows in the kernel's space, ordered by class."""

    points: Annotated[np.ndarray, Array(np.float32, None, "rows")]  # dimensions x rows
    factors: Annotated[np.ndarray, Array(np.float32, "rows")]  # `q` of each row
    starts: Annotated[np.ndarray, Array(np.int64, None)]  # each class's first row, and then the total
    shape: Kernel
    k: int
    blur: float  # added to both sides of the ratio: distances far below it count for little
    radius: float  # the metric's. The blur shrinks as the metric compresses distances.

    def check(self) -> None:
        require(divides(self.starts, len(self.factors)), "the bag's classes do not divide its rows")
        require(1 <= self.k <= 1000 and len(self.points) == len(self.shape.anchors), "a size is out of range")


class Search(NamedTuple):
    """Room for one search of a bag, and what it found."""

    distances: np.ndarray  # float32, to each row of the bag
    nearest: np.ndarray  # float32, the k least distances to each class, and a spare row
    ratios: np.ndarray  # float64, the score under each class


class Room(NamedTuple):
    """Room for one row on its way to a score."""

    row: np.ndarray
    point: np.ndarray
    found: Search


def make_bag(
    points: np.ndarray, labels: np.ndarray, classes: int, shape: Kernel, k: int, blur: float, radius: float
) -> Bag:
    """The labels must be in order."""
    starts = np.searchsorted(labels, np.arange(classes + 1)).astype(np.int64)
    return Bag(np.ascontiguousarray(points.T), factors(points, shape), starts, shape, k, blur, radius)


def make_search(bag: Bag) -> Search:
    room, classes = max(len(bag.factors), len(bag.shape.weights)), len(bag.starts) - 1
    return Search(np.empty(room, np.float32), np.empty((classes + 1, bag.k), np.float32), np.empty(classes))


def make_room(metric: Metric, bag: Bag) -> Room:
    return Room(np.empty_like(metric.projection[0]), np.empty_like(metric.origin), make_search(bag))


@kernel(fastmath={"contract"}, _nrt=False)
def measure(point: np.ndarray, bag: Bag, out: np.ndarray) -> None:
    """Writes `sqrt(k(x, x) + k(z, z) - 2 k(x, z))` for each row `z` of the bag to `out`."""
    here, there = factor(point, bag.shape, out), bag.factors
    gaps(point, bag.points, bag.shape.gamma0, out)
    for row in range(len(there)):
        step = here - there[row]
        out[row] = np.sqrt(step * step + np.float32(2) * (here * there[row]) * out[row])


@kernel(inline="always")
def _admit(lists: np.ndarray, which: int, distance: float) -> None:
    """Puts a distance into a sorted list in place of its largest, without a branch to mispredict."""
    for place in range(lists.shape[1]):
        held = lists[which, place]
        lists[which, place] = min(held, distance)
        distance = max(held, distance)


@kernel(_nrt=False)
def _mean(lists: np.ndarray, which: int) -> float:
    total, count = 0.0, 0
    for place in range(lists.shape[1]):
        if lists[which, place] < np.inf:
            total += lists[which, place]
            count += 1
    return total / count if count else np.inf


@kernel(_nrt=False)
def _merge(nearest: np.ndarray, without: int) -> float:
    """The mean of the k least distances to all classes but one. They are left in the spare row."""
    spare, k = len(nearest) - 1, nearest.shape[1]
    for place in range(k):
        nearest[spare, place] = np.inf
    for label in range(spare):
        for place in range(k):
            if label == without or nearest[label, place] >= nearest[spare, k - 1]:
                break
            _admit(nearest, spare, nearest[label, place])
    return _mean(nearest, spare)


@kernel(_nrt=False)
def search(point: np.ndarray, bag: Bag, found: Search) -> None:
    distances, nearest, ratios = found.distances, found.nearest, found.ratios
    starts, k = bag.starts, bag.k
    measure(point, bag, distances)
    for label in range(len(ratios)):
        for place in range(k):
            nearest[label, place] = np.inf
        limit = np.float32(np.inf)
        for row in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
            if distances[row] < limit:
                _admit(nearest, label, distances[row])
                limit = nearest[label, k - 1]
    squared = 0.0
    for axis in range(len(point)):
        squared += point[axis] ** 2
    blur = bag.blur / np.cosh(min(np.sqrt(squared) / bag.radius, 20))
    anyone = _merge(nearest, len(ratios))
    reach = nearest[len(ratios), k - 1]
    for label in range(len(ratios)):
        others = _merge(nearest, label) if nearest[label, 0] <= reach else anyone
        ratios[label] = (_mean(nearest, label) + blur) / (others + blur)


@kernel(_nrt=False)
def _search_rows(points: np.ndarray, bag: Bag, found: Search, out: np.ndarray) -> None:
    for row in range(len(points)):
        search(points[row], bag, found)
        for label in range(out.shape[1]):
            out[row, label] = found.ratios[label]


def ratios(points: np.ndarray, bag: Bag) -> np.ndarray:
    """The score of each point under each class."""
    out = np.empty((len(points), len(bag.starts) - 1))
    _search_rows(points, bag, make_search(bag), out)
    return out


class Recipe(NamedTuple):
    """The free parameters. The gammas are relative to the width of a class; `gamma1` 0 leaves `q` at 1."""

    gamma0: float
    gamma1: float
    k: int
    blur: float  # in units of the base metric
    radius: float

    def kernel(self, points: np.ndarray, labels: np.ndarray) -> Kernel:
        width = max(class_width(points, labels), self.blur**2)
        if not self.gamma1:
            return gaussian(points.shape[1], self.gamma0 / width)
        return optimise(points, labels, self.gamma0 / width, self.gamma1 / width)

    def bag(self, points: np.ndarray, labels: np.ndarray, classes: int) -> Bag:
        shape = self.kernel(points, labels)
        blur = self.blur * math.sqrt(2 * shape.gamma0)
        return make_bag(points, labels, classes, shape, self.k, blur, self.radius)


class Trial(NamedTuple):
    """Points for a bag, ordered by class, and points held out from it."""

    points: np.ndarray
    labels: np.ndarray
    held_points: np.ndarray
    held_labels: np.ndarray

    def thinned(self, total: int) -> "Trial":
        kept = thin(self.held_labels, total)
        return self._replace(held_points=self.held_points[kept], held_labels=self.held_labels[kept])


def choose(
    trials: list[Trial],
    classes: int,
    ks: tuple[int, ...],
    gammas: tuple[tuple[float, float], ...],
    blur: float,
    radius: float,
) -> Recipe:
    """The recipe that gives wrong classes the lowest p-values on held-out rows: first k, then the gammas."""

    def fuzziness(recipe: Recipe) -> float:
        scores = np.vstack([ratios(t.held_points, recipe.bag(t.points, t.labels, classes)) for t in trials])
        true = np.concatenate([t.held_labels for t in trials])[:, None] == np.arange(classes)
        return float(1 - np.searchsorted(np.sort(scores[true]), scores[~true]).mean() / len(scores))

    plain = [Recipe(*gammas[0], k, blur, radius) for k in ks]
    if not trials:
        return plain[0]
    best = min(plain, key=fuzziness) if len(plain) > 1 else plain[0]
    recipes = [best._replace(gamma0=gamma0, gamma1=gamma1) for gamma0, gamma1 in gammas]
    return min(recipes, key=lambda recipe: fuzziness(recipe) * (_WORTHWHILE if recipe == best else 1))
