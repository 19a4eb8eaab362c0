"""A copy of the serving trees that learns no more. Its misses show how far the concept has moved."""

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.forest.layout import NODE, Forest, lean_kernel
from driftwarden.models.forest.storage import check_trees
from driftwarden.models.forest.stream import take
from driftwarden.models.forest.trees import find_leaf
from driftwarden.schemas.state import State, checked

_FIELDS = ["child", "feature", "threshold", "missing_right", "best"]
BRANCH = np.dtype([(name, NODE[name]) for name in _FIELDS])
_PROOF_ROWS, _PROOF_RATE = 32, 0.15  # the rows of a class, and the most misses among them, to be sure of it


class Judge:
    """Classes are positions in the classifier's `classes_`."""

    def __init__(self, nodes: np.ndarray, sizes: np.ndarray) -> None:
        self._nodes, self._sizes = nodes, sizes
        classes = nodes["best"].max() + 1
        self._record = np.zeros((classes, 2), np.int64)  # hits and misses, by true class
        named = np.zeros((len(sizes), classes), bool)
        leaves = nodes["child"] == 0
        named[np.repeat(np.arange(len(sizes)), sizes)[leaves], nodes["best"][leaves]] = True
        self.known = set(np.flatnonzero(named.mean(axis=0) > 0.5).tolist())
        """The classes for which most trees have a leaf."""
        self.sure: set[int] = set()
        """Those that it had seldom missed at the last `settle`, on rows that it never learned."""

    @classmethod
    def of(cls, forest: Forest) -> "Judge":
        places = forest.seats["tree"]
        sizes = forest.trees["n_nodes"][places]
        nodes = [forest.nodes[place, :size] for place, size in zip(places, sizes, strict=True)]
        return cls(np.concatenate(nodes)[_FIELDS].astype(BRANCH), sizes)

    def test(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Predicts rows that have at least the forest's features, and records its hits and misses."""
        predicted, votes = np.empty(len(rows), np.int64), np.empty(len(self._record), np.int64)
        row = np.empty(rows.shape[1], np.float32)
        _test(self._nodes, self._sizes, self._record, rows, labels, predicted, row, votes)
        return predicted

    def settle(self) -> None:
        self.sure = {
            label
            for label, (hits, misses) in enumerate(self._record.tolist())
            if hits >= _PROOF_ROWS and misses <= _PROOF_RATE * (hits + misses)
        }

    def state(self) -> State:
        return {
            "nodes": self._nodes,
            "sizes": self._sizes,
            "record": self._record.copy(),
            "sure": sorted(self.sure),
        }

    @classmethod
    def from_state(cls, state: State, features: int, classes: int) -> "Judge":
        nodes, sizes = checked(state["nodes"], BRANCH, None), checked(state["sizes"], np.int32, None)
        if not len(sizes) or sizes.min() < 1:
            raise StateError("the saved state is damaged: a frozen tree is empty")
        check_trees(nodes, sizes, features, classes)
        judge = cls(nodes, sizes)
        judge._record[:] = checked(state["record"], np.int64, *judge._record.shape)
        judge.sure = set(state["sure"])
        return judge


@lean_kernel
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
