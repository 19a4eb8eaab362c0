"""Making a forest, giving it room for more features or classes, and saving the part that is in use."""

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.forest.adwin import WIDEST
from driftwarden.models.forest.layout import NEVER, NODE, Forest, allocate
from driftwarden.models.forest.pool import RECENT_ROWS
from driftwarden.models.forest.trees import plant
from driftwarden.schemas.state import State, checked

_WHOLE = ("head", "seats", "trees", "homes", "moments")  # the arrays that are saved as they are


def new_forest(seats: int, pool: int, max_nodes: int, window: int, seed: int | None) -> Forest:
    forest = allocate(seats, pool, max_nodes, window, features=0, classes=2)
    forest.head["random"] = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    forest.head["trust"] = 0.4
    forest.seats["tree"], forest.seats["began"] = range(seats), NEVER
    forest.trees["serving"][:seats] = True
    for place in range(seats):
        plant(forest, place)
    return forest


def enlarged(old: Forest, features: int, classes: int) -> Forest:
    """The same forest with this many features and classes. New features were missing so far."""
    seats, (places, max_nodes) = len(old.seats), old.nodes.shape
    new = allocate(seats, places - seats, max_nodes, len(old.labels), features, classes)
    new = new._replace(
        **{name: getattr(old, name) for name in ("head", "seats", "trees", "nodes", "labels", "links")}
    )
    used, rows, width = _in_use(old), old.head["rows"][0], len(old.row)
    new.shares[used, :, : len(old.slopes)] = old.shares[used]
    new.values[:rows, :width], new.values[:rows, width:] = old.values[:rows], np.nan
    new.homes[:, :width], new.moments[:, :width] = old.homes, old.moments
    new.slopes[: len(old.slopes), : width + 1] = old.slopes
    return new


def save(forest: Forest) -> State:
    used, rows, classes = _in_use(forest), forest.head["rows"][0], forest.head["classes"][0]
    # What changes in place comes first, so that a new node does not move it within a checkpoint.
    return {name: getattr(forest, name).copy() for name in _WHOLE} | {
        "values": forest.values[:rows].copy(),
        "labels": forest.labels[:rows].copy(),
        "links": forest.links[:, :rows].copy(),
        "slopes": forest.slopes[:classes].copy(),
        "nodes": forest.nodes[used],
        "shares": forest.shares[used, :, :classes],
    }


def load(forest: Forest, state: State, classes: int) -> None:
    """Fills a new forest of the right shape from `save`, checking all that kernels take on trust."""

    def fill(target: np.ndarray, name: str) -> None:
        target[...] = checked(state[name], target.dtype, *target.shape)

    for name in _WHOLE:
        fill(getattr(forest, name), name)
    rows, seats, trees = int(forest.head["rows"][0]), forest.seats, forest.trees
    _require(forest.head["classes"][0] == classes <= rows and (classes > 0 or rows == 0))
    _require(np.array_equal(np.sort(seats["tree"]), np.flatnonzero(trees["serving"])))
    _require((trees["n_nodes"] >= (trees["serving"] != 0)) & (trees["n_nodes"] <= forest.nodes.shape[1]))
    _require((seats["adwin"]["width"] >= 0) & (seats["adwin"]["width"] <= min(rows, WIDEST)))
    _require((seats["began"] == NEVER) | (seats["began"] >= rows - 2 * RECENT_ROWS))
    fill(forest.values[:rows], "values")
    fill(forest.labels[:rows], "labels")
    fill(forest.links[:, :rows], "links")
    fill(forest.slopes[:classes], "slopes")
    _require(forest.labels[:rows] < classes)
    used = _in_use(forest)
    nodes = checked(state["nodes"], NODE, int(used.sum()))
    check_trees(nodes, trees["n_nodes"], len(forest.row), max(classes, 1))
    forest.nodes[used] = nodes
    forest.shares[used, :, :classes] = checked(state["shares"], np.float32, len(nodes), 2, classes)


def check_trees(nodes: np.ndarray, sizes: np.ndarray, features: int, classes: int) -> None:
    """For trees laid end to end: each path leads down to a leaf, by real features, to a real class."""
    _require(np.all(sizes >= 0) and sizes.sum() == len(nodes))
    own = np.arange(len(nodes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    downward = (nodes["child"] > own) & (nodes["child"] < np.repeat(sizes, sizes) - 1)
    _require((nodes["child"] == 0) | (downward & (features > 0)))
    _require((nodes["feature"] >= 0) & (nodes["feature"] < max(features, 1)))
    _require((nodes["best"] >= 0) & (nodes["best"] < classes))


def _in_use(forest: Forest) -> np.ndarray:
    return np.arange(forest.nodes.shape[1]) < forest.trees["n_nodes"][:, None]


def _require(holds: object) -> None:
    if not np.all(np.asarray(holds)):
        raise StateError("the saved state is damaged: the forest points outside itself")
