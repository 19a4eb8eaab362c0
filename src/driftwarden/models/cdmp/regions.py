"""The region set of CDMP (Han et al., 2023, section 3.1): a bounded buffer of rows, cut at its density peaks.

`partition` finds the regions, `locate` says which one a row falls in, and `observe` follows a stream,
dropping only the regions that starve. All are kernels, so other kernels can call them. Rows are finite
float32 vectors whose columns have comparable scales. Equation numbers are the paper's.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.peaks import FEWEST, OUTSIDE, REACH, climb, fold, measure, usual_width, weight
from driftwarden.models.jit import kernel
from driftwarden.schemas.stored import require

HEAD = np.dtype(
    [
        ("clock", "i8"),  # rows visited
        ("built", "i8"),  # the clock at the last partition
        ("members", "i8"),
        ("regions", "i8"),
        ("candidates", "i8"),  # rows stored since the last partition that fell in no region
        ("next_id", "i8"),
        ("fuzzy", "i8"),  # 0 counts neighbours within a cut-off, as plain density peaks do
        ("fixed_width", "f8"),  # 0 takes the width from the members
        ("width", "f8"),  # sigma of eq. 6
        ("epsilon", "f8"),  # eq. 16
    ]
)
REGION = np.dtype(
    [
        ("id", "i8"),  # outlives a partition, unlike the region's index
        ("seen", "i8"),  # the clock when a row last fell in it
        ("patience", "f8"),  # tau of eq. 16
        ("share", "f8"),  # phi
        ("peak", "f8"),  # the density of its centre
        ("border", "f8"),  # the highest density where it touches another region
    ]
)
MEMBER = np.dtype([("arrived", "i8"), ("region", "i4"), ("density", "f4")])


class RegionSet(NamedTuple):
    head: np.ndarray  # one HEAD
    regions: np.ndarray  # the first `head.regions` are in use
    members: np.ndarray  # the first `head.members` are in use
    points: np.ndarray  # columns x members, so that distances vectorise with no reordered sums
    squares: np.ndarray  # squared distances from the row last located to each member


def allocate(
    columns: int,
    capacity: int = 128,
    max_regions: int = 16,
    *,
    width: float = 0.0,
    epsilon: float = 1e-4,
    fuzzy: bool = True,
    stack: tuple[int, ...] = (),
) -> RegionSet:
    """An empty set. With `stack=(n,)`, n sets in the same arrays: `pick` gives one of them."""
    head = np.zeros((*stack, 1), HEAD)
    head["fixed_width"], head["epsilon"], head["fuzzy"] = width, epsilon, fuzzy
    return RegionSet(
        head,
        np.zeros((*stack, max_regions), REGION),
        np.zeros((*stack, capacity), MEMBER),
        np.zeros((*stack, columns, capacity), np.float32),
        np.zeros((*stack, capacity), np.float32),
    )


def check(head: np.ndarray, regions: np.ndarray, members: np.ndarray) -> None:
    """For the arrays of a stored set, or of a stack of them: no index points outside its set."""
    count, found, labels = head["members"], head["regions"], members["region"]
    used = np.arange(labels.shape[-1]) < count
    require(
        np.all((count >= 0) & (count <= labels.shape[-1]) & (found >= 0) & (found <= regions.shape[-1]))
        and not np.any(used & ((labels < OUTSIDE) | (labels >= found))),
        "a region set points outside itself",
    )


@kernel(inline="always")
def pick(stack: RegionSet, i: int) -> RegionSet:
    return RegionSet(stack.head[i], stack.regions[i], stack.members[i], stack.points[i], stack.squares[i])


@kernel(_nrt=False)
def locate(space: RegionSet, row: np.ndarray) -> int:
    """The region of the nearest member, or OUTSIDE if the row's density is below one member's at REACH."""
    head, members, squares = space.head[0], space.members, space.squares
    measure(space.points, head.members, row, squares)
    region, nearest = OUTSIDE, np.inf
    for i in range(head.members):
        if members[i].region == OUTSIDE:
            squares[i] = np.inf
        elif squares[i] < nearest:
            region, nearest = members[i].region, squares[i]
    reach = (REACH * head.width) ** 2
    if nearest <= reach:
        return region
    if nearest < 2 * reach and density(space) >= weight(reach, head.width, head.fuzzy) > 0:
        return region
    return OUTSIDE


@kernel(_nrt=False)
def density(space: RegionSet) -> float:
    """The fuzzy density of the row last located. Below its region's `border` it is a drift candidate."""
    head = space.head[0]
    return fold(space.squares, head.members, head.width, head.fuzzy)


@kernel(_nrt=False)
def distance(space: RegionSet) -> float:
    """From the row last located to the nearest member that is not noise."""
    nearest = np.inf
    for i in range(space.head[0].members):
        nearest = min(nearest, space.squares[i])
    return np.sqrt(nearest)


@kernel
def observe(space: RegionSet, row: np.ndarray) -> int:
    """Locates and stores a row, and updates the set when due. Returns the region's id, or OUTSIDE."""
    head = space.head[0]
    region = visit(space, row)
    found = OUTSIDE if region == OUTSIDE else space.regions[region].id
    store(space, row, region)
    waited = head.clock - head.built
    crowded = head.candidates >= max(2 * FEWEST, head.members // 4)
    if drop_starved(space) or crowded or waited >= 8 * len(space.members):
        partition(space)
    return found


@kernel(inline="always")
def visit(space: RegionSet, row: np.ndarray) -> int:
    """Locates a row and counts it for the starvation test."""
    region = locate(space, row)
    space.head[0].clock += 1
    if region != OUTSIDE:
        space.regions[region].seen = space.head[0].clock
    return region


@kernel(_nrt=False)
def store(space: RegionSet, row: np.ndarray, region: int) -> None:
    """Adds a member, in place of the oldest if the buffer is full."""
    head, members = space.head[0], space.members
    slot = head.members
    if slot < len(members):
        head.members += 1
    else:
        slot = 0
        for i in range(len(members)):
            if members[i].arrived < members[slot].arrived:
                slot = i
    members[slot].arrived, members[slot].region, members[slot].density = head.clock, region, 0.0
    head.candidates += region == OUTSIDE
    for column in range(len(row)):
        space.points[column, slot] = row[column]


@kernel(_nrt=False)
def drop_starved(space: RegionSet) -> bool:
    """Drops the members of each region that has gone without a row for too long (eq. 16). Partition next."""
    head, members = space.head[0], space.members
    dropped = False
    for region in range(head.regions):
        if head.clock - space.regions[region].seen >= space.regions[region].patience:
            dropped = True
            for i in range(head.members - 1, -1, -1):
                if members[i].region == region:
                    head.members -= 1
                    members[i] = members[head.members]
                    for column in range(len(space.points)):
                        space.points[column, i] = space.points[column, head.members]
    return dropped


def build(space: RegionSet, rows: np.ndarray) -> np.ndarray:
    """Partitions rows, at most the set's capacity. Returns the region of each, OUTSIDE for noise."""
    space.points[:, : len(rows)] = rows.T
    space.members[: len(rows)] = (0, OUTSIDE, 0)
    space.head["members"] = len(rows)
    partition(space)
    return space.members["region"][: len(rows)].copy()


@kernel
def partition(space: RegionSet) -> None:
    """Finds the regions anew. Noise stays in the buffer as OUTSIDE, as it may be the start of a region."""
    head, members = space.head[0], space.members
    count = head.members
    head.built, head.candidates = head.clock, 0
    squares = np.empty((count, count), np.float32)
    row = np.empty(len(space.points), np.float32)
    for i in range(count):
        for column in range(len(row)):
            row[column] = space.points[column, i]
        measure(space.points, count, row, squares[i])
        squares[i, i] = np.inf
    head.width = head.fixed_width if head.fixed_width > 0 else usual_width(squares)
    for i in range(count):
        members[i].density = fold(squares[i], count, head.width, head.fuzzy)
    labels, centres = climb(squares, members, head.width, len(space.regions))
    _describe(space, squares, labels, centres)


@kernel
def _describe(space: RegionSet, squares: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> None:
    """Writes the new regions. Each inherits the id of its centre's old region, unless a denser one has."""
    head, members, regions = space.head[0], space.members, space.regions
    old_ids = np.zeros(len(regions), np.int64)
    for region in range(head.regions):
        old_ids[region] = regions[region].id
    head.regions = len(centres)
    for index in range(len(centres) - 1, -1, -1):
        new, centre = regions[index], members[centres[index]]
        if centre.region != OUTSIDE and old_ids[centre.region] != OUTSIDE:
            new.id, old_ids[centre.region] = old_ids[centre.region], OUTSIDE
        else:
            new.id = head.next_id
            head.next_id += 1
        new.seen, new.share, new.peak, new.border = 0, 0.0, centre.density, 0.0
    for i in range(len(labels)):
        members[i].region = labels[i]
        if labels[i] != OUTSIDE:
            own = regions[labels[i]]
            own.share += 1 / len(labels)
            own.seen = max(own.seen, members[i].arrived)
            for j in range(len(labels)):
                if squares[i, j] <= 4 * head.width**2 and labels[j] != labels[i] and labels[j] != OUTSIDE:
                    own.border = max(own.border, min(members[i].density, members[j].density))
    for index in range(len(centres)):
        share = min(regions[index].share, 0.5)
        enough = len(labels) >= 10 / share  # eq. 12
        regions[index].patience = np.ceil(np.log(head.epsilon) / np.log(1 - share)) if enough else np.inf
