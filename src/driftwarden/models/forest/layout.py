"""The arrays that hold a forest. Their shapes are its memory bound: kernels allocate nothing."""

from typing import NamedTuple

import numpy as np

SAMPLE = 256  # the most rows that one split search looks at
BINS = 16
VOICES = 3  # the leaves' lasting shares, their recent shares, and the linear model
NO_ROW = -(1 << 60)  # in place of a row number: further back than any window reaches

LEVELS = 25  # bucket sizes in ADWIN's histogram
MARKS = 16  # kept for each size: a power of two

ADWIN = np.dtype([("width", "i4"), ("misses", "i4")])

NODE = np.dtype(
    [
        ("child", "i4"),  # the left one, with the right one next to it; 0 in a leaf
        ("feature", "i4"),
        ("threshold", "f4"),  # greater values go right
        ("missing_right", "i2"),
        ("best", "i2"),  # the class with the greatest lasting share
        ("weight", "f4"),  # of the rows behind the lasting shares
        ("patience", "i2"),  # misses from one split search to the next
        ("misses", "i2"),
        ("newest", "i8"),  # the last row that reached this leaf
    ]
)

TREE = np.dtype(
    [
        ("n_nodes", "i4"),  # 0: this place is free
        ("serving", "i4"),
        ("rows", "i8"),  # learned
        ("retired", "i8"),  # the row at which it joined the pool
        ("hits", "u8"),  # a bit for each recent row, with the newest lowest
        ("accuracy", "f8"),  # over its last few hundred rows in service
        ("usual", "f8"),  # the accuracy when it last showed no sign of drift
        ("radius", "f8"),  # of its region
        ("share", "f8"),  # of the rows that its region held
        ("timeliness", "f8"),
    ]
)

SEAT = np.dtype(
    [
        ("tree", "i8"),
        ("evidence", "f8"),  # of a rise in the tree's misses, at ADWIN's last test
        ("since", "i8"),  # rows since that rise began
        ("warned", "i8"),  # whether a warning stands
        ("began", "i8"),  # the first row of a tree that is still on trial, or NO_ROW
        ("adwin", ADWIN),
    ]
)

HEAD = np.dtype(
    [
        ("rows", "i8"),
        ("classes", "i8"),
        ("random", "u8"),
        ("scored", "i8"),  # the row count at which the pool's hits were last taken
        ("regions_due", "i8"),  # the row count from which a warning rebuilds the regions
        ("warnings", "i8"),
        ("drifts", "i8"),
        ("recalls", "i8"),
        ("accuracy", "f8"),
        ("trust", "f8", (VOICES,)),
        ("linear", "f8"),  # 0 silences the linear model
    ]
)

CENTRE, VARIANCE, SCALE, COUNT = range(4)  # the rows of `Forest.moments`


class Forest(NamedTuple):
    head: np.ndarray  # one HEAD
    seats: np.ndarray  # a SEAT for each serving tree
    marks: np.ndarray  # seats x levels x marks: ADWIN's running counts of misses
    trees: np.ndarray  # a TREE for each place, serving or pooled
    nodes: np.ndarray  # places x max_nodes
    shares: np.ndarray  # places x max_nodes x (lasting, recent) x classes
    homes: np.ndarray  # places x features: the centre of each tree's region
    values: np.ndarray  # window x features: the latest rows, in a ring
    labels: np.ndarray  # window; -1 for a row that was found to be noise
    links: np.ndarray  # seats x window: how many rows back the same leaf's previous row is, or 0
    moments: np.ndarray  # 4 x features
    slopes: np.ndarray  # classes x (features + 1): the linear model
    # Work space, which holds nothing from one row to the next.
    row: np.ndarray  # features
    leaves: np.ndarray  # seats
    votes: np.ndarray  # (VOICES, their logarithms, the blend) x classes
    reals: np.ndarray  # 4 x max(SAMPLE, features + 1)
    integers: np.ndarray  # 5 x max(SAMPLE, features, classes)
    counts: np.ndarray  # (classes, all) x (BINS, missing)


def allocate(seats: int, pool: int, max_nodes: int, window: int, features: int, classes: int) -> Forest:
    places = seats + pool
    return Forest(
        head=np.zeros(1, HEAD),
        seats=np.zeros(seats, SEAT),
        marks=np.zeros((seats, LEVELS, MARKS), np.int32),
        trees=np.zeros(places, TREE),
        nodes=np.zeros((places, max_nodes), NODE),
        shares=np.zeros((places, max_nodes, 2, classes), np.float32),
        homes=np.zeros((places, features), np.float32),
        values=np.zeros((window, features), np.float32),
        labels=np.zeros(window, np.int16),
        links=np.zeros((seats, window), np.uint16),
        moments=np.zeros((4, features)),
        slopes=np.zeros((classes, features + 1), np.float32),
        row=np.zeros(features, np.float32),
        leaves=np.zeros(seats, np.int32),
        votes=np.zeros((2 * VOICES + 1, classes), np.float32),
        reals=np.zeros((4, max(SAMPLE, features + 1, seats)), np.float32),
        integers=np.zeros((5, max(SAMPLE, features, classes, seats)), np.int32),
        counts=np.zeros((classes + 1, BINS + 1), np.int32),
    )


def nodes_in_use(forest: Forest) -> np.ndarray:
    """Places x max_nodes."""
    return np.arange(forest.nodes.shape[1]) < forest.trees["n_nodes"][:, None]
