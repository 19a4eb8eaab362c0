"""A copy of the serving trees that learns no more. Its misses show how far the concept has moved."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.forest.layout import NODE, Forest
from driftwarden.models.forest.stream import take
from driftwarden.models.forest.trees import check_trees, find_leaf
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import Array, require, stored

_FIELDS = ["child", "feature", "threshold", "missing_right", "best"]
BRANCH = np.dtype([(name, NODE[name]) for name in _FIELDS])
_PROOF_ROWS, _PROOF_RATE = 32, 0.15  # the rows of a class, and the most misses among them, to be sure of it


@stored()
@dataclass(eq=False)
class Judge:
    """Classes are positions in the classifier's `classes_`."""

    nodes: Annotated[np.ndarray, Array(BRANCH, None)]  # of the trees, end to end
    sizes: Annotated[np.ndarray, Array(np.int32, None)]
    record: Annotated[np.ndarray, Array(np.int64, None, 2)]  # hits and misses, by true class
    sure: list[int]  # the classes that it had seldom missed at the last `settle`, on rows it never learned
    known: set[int] = field(init=False)  # those for which most trees have a leaf
    features: int = field(init=False)  # the fewest that a row must have

    def __post_init__(self) -> None:
        nodes, sizes = self.nodes, self.sizes
        require(len(sizes) and sizes.min() > 0, "a frozen tree is empty")
        self.features = int(nodes["feature"][nodes["child"] != 0].max(initial=-1)) + 1
        check_trees(nodes, sizes, self.features, len(self.record))
        named = np.zeros((len(sizes), len(self.record)), bool)
        leaves = nodes["child"] == 0
        named[np.repeat(np.arange(len(sizes)), sizes)[leaves], nodes["best"][leaves]] = True
        self.known = set(np.flatnonzero(named.mean(axis=0) > 0.5).tolist())

    @classmethod
    def of(cls, forest: Forest) -> "Judge":
        places = forest.seats["tree"]
        sizes = forest.trees["n_nodes"][places]
        trees = [forest.nodes[place, :size] for place, size in zip(places, sizes, strict=True)]
        nodes = np.concatenate(trees)[_FIELDS].astype(BRANCH)
        return cls(nodes, sizes, np.zeros((nodes["best"].max() + 1, 2), np.int64), [])

    def test(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Predicts rows that have at least the forest's features, and records its hits and misses."""
        if rows.shape[1] < self.features:
            raise StateError("the saved state is damaged: a frozen tree has no known feature")
        predicted, votes = np.empty(len(rows), np.int64), np.empty(len(self.record), np.int64)
        row = np.empty(rows.shape[1], np.float32)
        _test(self.nodes, self.sizes, self.record, rows, labels, predicted, row, votes)
        return predicted

    def settle(self) -> None:
        self.sure = [
            label
            for label, (hits, misses) in enumerate(self.record.tolist())
            if hits >= _PROOF_ROWS and misses <= _PROOF_RATE * (hits + misses)
        ]


@kernel(_nrt=False)
def _test(
    nodes: np.ndarray,
    sizes: np.ndarray,
    record: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    predicted: np.ndarray,
    row: np.ndarray,
    votes: np.ndarray,
) -> None:
    for index in range(len(rows)):
        take(row, rows[index])
        for label in range(len(votes)):
            votes[label] = 0
        root, best = 0, 0
        for size in sizes:
            label = nodes[root + find_leaf(nodes[root:], row)]["best"]
            votes[label] += 1
            if votes[label] > votes[best]:
                best = label
            root += size
        predicted[index] = best
        if labels[index] < len(record):
            record[labels[index], int(best != labels[index])] += 1
