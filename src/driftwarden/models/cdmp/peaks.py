"""Density peaks with a fuzzy density (Han et al., 2023, section 3.1.1). Equation numbers are the paper's."""

import numpy as np

from driftwarden.models.jit import kernel

OUTSIDE = -1
REACH = 3.0  # in kernel widths: a row this near a member is inside
_OMEGA = 0.5  # of the Hamacher t-conorm (eq. 7)
_LAMBDA = 1.0  # eq. 10
FEWEST = 5  # members of a region


@kernel(_nrt=False)
def measure(points: np.ndarray, count: int, row: np.ndarray, squares: np.ndarray) -> None:
    for i in range(count):
        squares[i] = 0
    for column in range(len(row)):
        value = np.float32(row[column])
        for i in range(count):
            squares[i] += (points[column, i] - value) * (points[column, i] - value)


@kernel(_nrt=False)
def weight(square: float, width: float, fuzzy: int) -> float:
    """One neighbour's term of G. The Hamacher fold (eqs. 5-7) is 1 - omega / (exp(G) - 1 + omega).

    The fold itself rounds to 1 for most rows. G has the same order and does not saturate.
    """
    if not fuzzy:
        return 1.0 if square <= width * width else 0.0
    similarity = min(np.exp(-square / (2 * width * width)), 0.9)
    return np.log(1 + _OMEGA * similarity / (1 - similarity))


@kernel(_nrt=False)
def fold(squares: np.ndarray, count: int, width: float, fuzzy: int) -> float:
    total = 0.0
    for i in range(count):
        if squares[i] < 2 * (REACH * width) ** 2:
            total += weight(np.float64(squares[i]), width, fuzzy)
    return total


@kernel
def usual_width(squares: np.ndarray) -> float:
    """Half the usual distance to the k-th neighbour, k being 2% of the members. Duplicates do not count."""
    count = len(squares)
    nearest = np.empty(max(FEWEST - 1, count // 50))
    distances = np.zeros(count)
    for i in range(count):
        nearest[:] = np.inf
        for square in squares[i]:
            if 0 < square < nearest[-1]:
                k = len(nearest) - 1
                while k and nearest[k - 1] > square:
                    nearest[k] = nearest[k - 1]
                    k -= 1
                nearest[k] = square
        distances[i] = np.sqrt(nearest[-1])
    usual = np.inf
    for _ in range(3):  # a mean that sheds outliers
        total, used = 0.0, 0
        for distance in distances:
            if distance < 4 * usual:
                total, used = total + distance, used + 1
        usual = total / used if used else 1e-6
    return usual / 2


@kernel
def climb(squares: np.ndarray, members: np.ndarray, width: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each member's region, and each region's centre (eqs. 3 and 8-11)."""
    count = len(squares)
    order, parent, delta = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count)
    mean_density = total = total_square = 0.0
    for i in range(count):
        rank, nearest, own = 0, np.inf, members[i].density
        for j in range(count):
            if members[j].density > own or (members[j].density == own and j < i):
                rank += 1
                if squares[i, j] <= nearest:
                    parent[i], nearest = j, squares[i, j]
        order[rank], delta[i] = i, np.sqrt(nearest)
        mean_density += own / count
        if rank:
            total, total_square = total + delta[i], total_square + nearest
    far = max(_LAMBDA * np.sqrt(max(total_square / count - (total / count) ** 2, 0.0)), 2 * width)
    joins = -2
    labels, followers = np.zeros(count, np.int64), np.zeros(count, np.int64)
    centres = np.zeros(count, np.int64)
    while True:
        found = 0
        followers[:] = 1
        for rank in range(count - 1, -1, -1):
            i = order[rank]
            apart, dense = delta[i] > REACH * width, members[i].density >= mean_density
            labels[i] = joins
            if rank == 0 or (delta[i] >= far and followers[i] >= FEWEST and (dense or apart)):
                labels[i], centres[found] = found, i
                found += 1
            elif apart and not dense and followers[i] < FEWEST:
                labels[i] = OUTSIDE
            else:
                followers[parent[i]] += followers[i]
        if found <= most:
            break
        far *= 1.2
    for member in order:
        if labels[member] == joins:
            labels[member] = labels[parent[member]]
    return labels, centres[:found]


@kernel
def peak_strengths(rows: np.ndarray, fuzzy: bool) -> np.ndarray:
    """Each row's density times its squared distance from any denser row (eqs. 3, 5)."""
    count, points = len(rows), np.ascontiguousarray(rows.T)
    squares, densities, strengths = np.empty((count, count), np.float32), np.zeros(count), np.zeros(count)
    for i in range(count):
        measure(points, count, rows[i], squares[i])
        squares[i, i] = np.inf
    width = usual_width(squares)
    for i in range(count):
        densities[i] = fold(squares[i], count, width, int(fuzzy))
    for i in range(count):
        nearest = np.inf
        for j in range(count):
            if densities[j] > densities[i] or (densities[j] == densities[i] and j < i):
                nearest = min(nearest, squares[i, j])
        strengths[i] = (densities[i] + 1e-9) * nearest
    return strengths
