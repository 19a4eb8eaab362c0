"""A copy of the serving trees that learns no more. Its misses show how far the concept has moved."""

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.cdmp.forest.layout import NODE, Forest, lean_kernel
from driftwarden.models.cdmp.forest.storage import check_trees
from driftwarden.models.cdmp.forest.stream import take
from driftwarden.models.cdmp.forest.trees import find_leaf
from driftwarden.schemas.state import State, checked

_FIELDS = ["child", "feature", "threshold", "missing_right", "best"]
BRANCH = np.dtype([(name, NODE[name]) for name in _FIELDS])


class FrozenForest:
    def __init__(self, nodes: np.ndarray, sizes: np.ndarray) -> None:
        self._nodes, self._sizes = nodes, sizes
        self._votes = np.zeros(nodes["best"].max() + 1, np.int64)
        named = np.zeros((len(sizes), len(self._votes)), bool)
        leaves = nodes["child"] == 0
        named[np.repeat(np.arange(len(sizes)), sizes)[leaves], nodes["best"][leaves]] = True
        self.known = frozenset(np.flatnonzero(named.mean(axis=0) > 0.5).tolist())
        """The classes for which most trees have a leaf."""

    @classmethod
    def of(cls, forest: Forest) -> "FrozenForest":
        places = forest.seats["tree"]
        sizes = forest.trees["n_nodes"][places]
        nodes = [forest.nodes[place, :size] for place, size in zip(places, sizes, strict=True)]
        return cls(np.concatenate(nodes)[_FIELDS].astype(BRANCH), sizes)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Class numbers by majority, for float64 rows with at least the features that the forest had."""
        predicted = np.empty(len(rows), np.int64)
        _majority(self._nodes, self._sizes, rows, np.empty(rows.shape[1], np.float32), self._votes, predicted)
        return predicted

    def state(self) -> State:
        return {"nodes": self._nodes, "sizes": self._sizes}

    @classmethod
    def from_state(cls, state: State, features: int, classes: int) -> "FrozenForest":
        nodes, sizes = checked(state["nodes"], BRANCH, None), checked(state["sizes"], np.int32, None)
        if not len(sizes) or sizes.min() < 1:
            raise StateError("the saved state is damaged: a frozen tree is empty")
        check_trees(nodes, sizes, features, classes)
        return cls(nodes, sizes)


@lean_kernel
def _majority(
    nodes: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    row: np.ndarray,
    votes: np.ndarray,
    out: np.ndarray,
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
        out[index] = best
