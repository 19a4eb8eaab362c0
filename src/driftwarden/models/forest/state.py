"""What is saved of a classifier: its options, its names, and the part of its forest that is in use."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct

from driftwarden.errors import UserError
from driftwarden.models.forest.adwin import FEWEST_MARKS, widest
from driftwarden.models.forest.homes import ROWS
from driftwarden.models.forest.layout import HEAD, NO_ROW, NODE, SEAT, TREE, Forest, allocate, nodes_in_use
from driftwarden.models.forest.pool import RECENT_ROWS
from driftwarden.models.forest.trees import check_trees
from driftwarden.schemas.migrations import forest as migrations
from driftwarden.schemas.stored import Array, require, stored


@stored(migrations.options_from_1)
class Options(Struct, frozen=True):
    """`CDMPClassifier` says what each does."""

    n_trees: int
    pool_size: int
    max_nodes: int
    window: int
    regions: Literal["fuzzy", "crisp"] | None
    linear: bool

    def check(self) -> None:
        _check_range("n_trees", self.n_trees, 1, 1000)
        _check_range("pool_size", self.pool_size, 0, 5000)
        _check_range("max_nodes", self.max_nodes, 3, 65_535)
        _check_range("window", self.window, ROWS, 65_536)
        if self.window & (self.window - 1):
            raise UserError(f"window must be a power of two, not {self.window}")
        if self.regions not in ("fuzzy", "crisp", None):
            raise UserError(f"regions must be 'fuzzy', 'crisp' or None, not {self.regions!r}")


@stored(migrations.used_part_from_1)
class UsedPart(NamedTuple):
    """A `Forest` without its work space and spare room. The trees' nodes lie end to end.

    They come last, so that a new node does not move the rest within a checkpoint.
    """

    head: Annotated[np.ndarray, Array(HEAD, 1)]
    seats: Annotated[np.ndarray, Array(SEAT, None)]
    marks: Annotated[np.ndarray, Array(np.int32, "seats", None, None)]
    trees: Annotated[np.ndarray, Array(TREE, None)]
    homes: Annotated[np.ndarray, Array(np.float32, "trees", "features")]
    moments: Annotated[np.ndarray, Array(np.float64, 4, "features")]
    values: Annotated[np.ndarray, Array(np.float32, "labels", "features")]
    labels: Annotated[np.ndarray, Array(np.int16, None)]
    links: Annotated[np.ndarray, Array(np.uint16, "seats", "labels")]
    slopes: Annotated[np.ndarray, Array(np.float32, None, None)]
    nodes: Annotated[np.ndarray, Array(NODE, None)]
    shares: Annotated[np.ndarray, Array(np.float32, "nodes", 2, "slopes")]

    def check(self) -> None:
        seats, trees, rows, classes = self.seats, self.trees, self.head["rows"][0], self.head["classes"][0]
        features, (_, levels, marks) = self.values.shape[1], self.marks.shape
        require(self.slopes.shape == (classes, features + 1), "the linear model has the wrong shape")
        require(classes <= rows and (classes > 0 or rows == 0), "the classes do not fit the rows")
        require(np.all(self.labels < classes), "a row has no known class")
        seated = np.array_equal(np.sort(seats["tree"]), np.flatnonzero(trees["serving"]))
        require(seated and trees["n_nodes"][seats["tree"]].all(), "a seat has no tree")
        on_trial = seats["began"][seats["began"] != NO_ROW]
        require(np.all(on_trial >= rows - 2 * RECENT_ROWS), "a tree's trial began too long ago")
        require(0 < levels < 32 and marks >= FEWEST_MARKS and marks.bit_count() == 1, "ADWIN lacks marks")
        widths = seats["adwin"]["width"]
        require(np.all((widths >= 0) & (widths <= min(rows, widest(levels)))), "an ADWIN window is too wide")
        check_trees(self.nodes, trees["n_nodes"], features, max(classes, 1))


@stored()
class ForestState(Struct):
    options: Options
    tags: list[Any]  # text, numbers, or tuples of them, which come back as lists
    classes: list[Any]
    forest: UsedPart

    def check(self) -> None:
        options, used = self.options, self.forest
        require(
            (len(used.seats), len(used.trees)) == (options.n_trees, options.n_trees + options.pool_size)
            and used.trees["n_nodes"].max() <= options.max_nodes
            and len(used.labels) == min(used.head["rows"][0], options.window),
            "the forest does not fit its options",
        )
        named = len(set(map(hashable, self.tags))), len(set(map(hashable, self.classes)))
        sizes = used.values.shape[1], len(used.slopes)
        require(named == sizes == (len(self.tags), len(self.classes)), "the forest does not fit its names")


def used_part(forest: Forest) -> UsedPart:
    """A copy."""
    used, rows, classes = nodes_in_use(forest), forest.head["rows"][0], forest.head["classes"][0]
    return UsedPart(
        head=forest.head.copy(),
        seats=forest.seats.copy(),
        marks=forest.marks.copy(),
        trees=forest.trees.copy(),
        homes=forest.homes.copy(),
        moments=forest.moments.copy(),
        values=forest.values[:rows].copy(),
        labels=forest.labels[:rows].copy(),
        links=forest.links[:, :rows].copy(),
        slopes=forest.slopes[:classes].copy(),
        nodes=forest.nodes[used],
        shares=forest.shares[used, :, :classes],
    )


def with_room(used: UsedPart, options: Options, features: int, classes: int) -> Forest:
    """A forest to carry on with, for at least as many features and classes. New features were missing."""
    forest = allocate(
        options.n_trees, options.pool_size, options.max_nodes, options.window, features, max(classes, 2)
    )._replace(
        head=used.head.copy(), seats=used.seats.copy(), marks=used.marks.copy(), trees=used.trees.copy()
    )
    (rows, width), known, in_use = used.values.shape, len(used.slopes), nodes_in_use(forest)
    forest.homes[:, :width], forest.moments[:, :width] = used.homes, used.moments
    forest.values[:rows, :width], forest.values[:rows, width:] = used.values, np.nan
    forest.labels[:rows], forest.links[:, :rows] = used.labels, used.links
    forest.slopes[:known, : width + 1] = used.slopes
    forest.nodes[in_use], forest.shares[in_use, :, :known] = used.nodes, used.shares
    return forest


def hashable(name: Any) -> Any:
    """A saved tag or class as it was given."""
    return tuple(map(hashable, name)) if isinstance(name, list) else name


def _check_range(name: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, int | np.integer) or not low <= value <= high:
        raise UserError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
