"""The synthetic streams of the concept drift literature. Each starts in concept 0."""

from functools import lru_cache

import numpy as np

from driftwarden.simulators.scenario import Hyperplane, Machine, RandomTree, Sea
from driftwarden.simulators.timeline import Stretch

_SEA_THRESHOLDS = (8.0, 9.0, 7.0, 9.5)
_MIXTURES = ((1.0, 2.0), (2.0, 3.0), (2.0, 5.0))  # the first Gaussian's deviation, and the second's mean
_TREE_DEPTH = 5


def classic_source(machine: Machine, seed: list[int]) -> "_Classes | _Mixture":
    if isinstance(machine, Sea):
        return _Sea(seed, 3, 2, machine.noise)
    if isinstance(machine, Hyperplane):
        return _Hyperplane(seed, machine.features, 2, machine.noise)
    if isinstance(machine, RandomTree):
        return _RandomTree(seed, machine.features, machine.classes, machine.noise)
    return _Mixture(seed)


class _Classes:
    """Uniform features, and a class that a share `noise` of the rows has wrong."""

    top = 1.0

    def __init__(self, seed: list[int], features: int, classes: int, noise: float) -> None:
        self.tags = tuple(f"x{number + 1}" for number in range(features))
        self._seed, self._classes, self._noise = tuple(seed), classes, noise
        self._names = np.array([f"class_{number}" for number in range(classes)], object)
        self._rng = np.random.default_rng(seed)

    def advance(self, stretch: Stretch) -> tuple[np.ndarray, list[str] | None]:
        count = len(stretch.rows)
        values = (self.top * self._rng.random((count, len(self.tags)))).round(6)
        wrong = (self._rng.random(count) < self._noise) * self._rng.integers(1, self._classes, count)
        classes = (self._classify(values, stretch) + wrong) % self._classes
        return values, self._names[classes].tolist()

    def _classify(self, values: np.ndarray, stretch: Stretch) -> np.ndarray:
        raise NotImplementedError


class _Sea(_Classes):
    """Street and Kim (2001): whether the first two features sum to at most a threshold."""

    top = 10.0

    def _classify(self, values: np.ndarray, stretch: Stretch) -> np.ndarray:
        threshold = stretch.blend(_SEA_THRESHOLDS[0], lambda drift: _SEA_THRESHOLDS[(drift.concept or 0) % 4])
        return values[:, 0] + values[:, 1] <= threshold


class _Hyperplane(_Classes):
    """Hulten, Spencer and Domingos (2001): the side of a plane through the cube's centre."""

    def _classify(self, values: np.ndarray, stretch: Stretch) -> np.ndarray:
        def weights(concept: int) -> np.ndarray:
            return _plane(self._seed, concept, len(self.tags))

        return ((values - 0.5) * stretch.blend(weights(0), lambda drift: weights(drift.concept or 0))).sum(
            1
        ) > 0


class _RandomTree(_Classes):
    """Domingos and Hulten (2000): the leaf of a random decision tree. Between two trees, rows mix."""

    def _classify(self, values: np.ndarray, stretch: Stretch) -> np.ndarray:
        rows = np.arange(len(values))
        concepts, draws = np.zeros(len(rows), int), self._rng.random(len(rows))
        for drift, strength in stretch.drifts:
            concepts[draws < strength] = drift.concept
        classes = np.empty(len(rows), int)
        for concept in np.unique(concepts).tolist():
            features, thresholds, leaves = _tree(self._seed, concept, len(self.tags), self._classes)
            own = rows[concepts == concept]
            nodes = np.ones(len(own), int)
            for _ in range(_TREE_DEPTH):
                nodes = 2 * nodes + (values[own, features[nodes]] > thresholds[nodes])
            classes[own] = leaves[nodes - len(leaves)]
        return classes


@lru_cache(maxsize=256)
def _plane(seed: tuple[int, ...], concept: int, features: int) -> np.ndarray:
    return np.random.default_rng([*seed, 1, concept]).uniform(-1, 1, features)


@lru_cache(maxsize=256)
def _tree(seed: tuple[int, ...], concept: int, features: int, classes: int) -> tuple[np.ndarray, ...]:
    """A full tree in which node n has the children 2n and 2n + 1. Each split falls inside its node's box."""
    rng, leaves = np.random.default_rng([*seed, 1, concept]), 1 << _TREE_DEPTH
    tested, thresholds = rng.integers(features, size=leaves), np.zeros(leaves)
    low, high = np.zeros((2 * leaves, features)), np.ones((2 * leaves, features))
    for node in range(1, leaves):
        feature, children = tested[node], [2 * node, 2 * node + 1]
        thresholds[node] = rng.uniform(low[node, feature], high[node, feature])
        low[children], high[children] = low[node], high[node]
        high[children[0], feature] = low[children[1], feature] = thresholds[node]
    return tested, thresholds, rng.permutation(leaves) % classes


class _Mixture:
    tags: tuple[str, ...] = ("x",)

    def __init__(self, seed: list[int]) -> None:
        self._rng = np.random.default_rng(seed)

    def advance(self, stretch: Stretch) -> tuple[np.ndarray, list[str] | None]:
        deviation, mean = stretch.blend(_MIXTURES[0], lambda drift: _MIXTURES[(drift.concept or 0) % 3]).T
        draws = self._rng.standard_normal(len(mean))
        values = np.where(self._rng.random(len(mean)) < 0.5, deviation * draws, mean + 0.5 * draws)
        return values.round(6)[:, None], None
