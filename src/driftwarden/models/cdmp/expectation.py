"""What the regions of operation expect each symptom to read.

A region is a mean and a covariance of the inputs. It gives a symptom two deviations: its LEVEL from what the
conditions alone imply, and its FIT from what all other inputs imply. For each symptom the regions are
weighed by how well they hold the other inputs, so a faulty tag cannot choose the region that excuses it.
Their distributions are then mixed into a normal score: a state that is rare scores 2 or 3, and cannot set
the limits. Far from a region, its deviations count for less, as under Student's t.

A condition beyond its healthy range is brought back into it while the regions are weighed, and each follows
it from there along its own slopes. So a curve in the load that was learned in January still holds in July.
"""

from typing import Any, NamedTuple

import numpy as np

from driftwarden.models.cdmp.mixture import Regions
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import multiply

LEVEL, FIT = 0, 1
TAILS = 8.0  # degrees of freedom
_NEGLIGIBLE = 9.0  # a region whose log weight is this far behind has no say
_LOGISTIC = 1.7  # makes the logistic distribution nearly the normal one
_F = np.float32
_DOUBT = _F(0.1)  # more variance for each squared deviation by which the conditions are new
_NOTICEABLY = 1.1  # more variance than with all inputs known


class Expectation(NamedTuple):
    """The room that `expect` works in, and its results. None of it outlasts a row but as a cache."""

    turns: np.ndarray  # as in `Layout`
    inputs: np.ndarray  # to be filled in, with `unknown`
    unknown: np.ndarray  # the inputs that say nothing of the others
    excess: np.ndarray  # and with `measure_excess`
    doubt: np.ndarray  # one squared distance, of the excess from any that is known
    swept_for: np.ndarray
    swept: np.ndarray  # the precisions without the unknown inputs
    offsets: np.ndarray  # regions x inputs: from the means
    pulls: np.ndarray  # the same times the precision
    diagonals: np.ndarray
    standings: np.ndarray  # a STANDING for each region
    gathered: np.ndarray
    regional: np.ndarray  # one region's results, as below
    sums: np.ndarray  # a SUM for each symptom
    results: np.ndarray  # RESULTS x symptoms


# After LEVEL and FIT: their units, the expected value, and the share of LEVEL that unknowns leave in FIT.
UNIT, EXPECTED, LOST, RESULTS = 2, 4, 5, 6
STANDING = np.dtype(
    [("height", "f4"), ("distance", "f4"), ("novelty", "f4"), ("spared", "f4"), ("best_case", "f4")]
)
SUM = np.dtype([("top", "f8"), ("weight", "f8"), ("below", "f8", 2), ("above", "f8", 2), ("rest", "f8", 4)])


def new_expectation(regions: Regions, turns: np.ndarray) -> Expectation:
    (count, inputs), symptoms = regions.means.shape, regions.scatter.shape[1]
    return Expectation(
        turns=turns,
        inputs=np.zeros(inputs, _F),
        unknown=np.zeros(inputs, np.uint8),
        excess=np.zeros(inputs - symptoms, _F),
        doubt=np.zeros(1, _F),
        swept_for=np.full(inputs, 2, np.uint8),
        swept=np.empty_like(regions.precisions),
        offsets=np.zeros((count, inputs), _F),
        pulls=np.zeros((count, inputs), _F),
        diagonals=np.zeros((count, inputs), _F),
        standings=np.zeros(count, STANDING),
        gathered=np.zeros((2, regions.precisions.shape[-1]), _F),
        regional=np.zeros((RESULTS, symptoms), _F),
        sums=np.zeros(symptoms, SUM),
        results=np.zeros((RESULTS, symptoms), _F),
    )


@kernel(forceinline=True)
def widening(doubt: Any) -> Any:
    """Of the deviations' units, for one doubt or an array of them."""
    return np.sqrt(_F(1) + _DOUBT * doubt)


@kernel(_nrt=False, forceinline=True)
def measure_excess(regions: Regions, room: Expectation) -> None:
    """How far each condition is beyond its healthy range."""
    room.doubt[0] = 0
    for a in range(len(room.excess)):
        value = room.inputs[a]
        excess = (
            _F(0) if room.unknown[a] else value - min(max(value, regions.bounds[0, a]), regions.bounds[1, a])
        )
        room.excess[a] = excess
        room.doubt[0] += excess * excess


@kernel(_nrt=False, forceinline=True)
def expect(regions: Regions, room: Expectation) -> int:
    """Fills `room.results`, and gives the region that holds the row best. No value gives NaN deviations."""
    unknown, changed = 0, 0
    for i in range(len(room.inputs)):
        unknown += room.unknown[i]
        changed += room.unknown[i] != room.swept_for[i]
    if changed:
        _sweep(regions, room, unknown > 0)
    known = len(room.inputs) - unknown + (regions.precisions.shape[1] - 1) * regions.given.shape[1]
    for k in range(len(regions.shares)):
        _measure(regions, room, room.swept[k] if unknown else regions.precisions[k], k)
    if len(regions.shares) > 1:
        return _mix(regions, room, known)
    _apply(regions, room, 0, known, room.results)
    return 0


@kernel(_nrt=False)
def _sweep(regions: Regions, room: Expectation, needed: bool) -> None:
    """The sweep operator. It leaves the known inputs' precision, and the others' regression on them."""
    given, size, inputs = regions.given.shape[1], regions.precisions.shape[2], len(room.inputs)
    for i in range(inputs):
        room.swept_for[i] = room.unknown[i]
    for k in range(len(regions.shares)):
        height = np.log(regions.shares[k]) + regions.heights[k]
        for group in range(regions.precisions.shape[1]):
            matrix, shift = regions.precisions[k, group], group * (size - given)
            used = min(size, inputs - shift)
            if needed:
                for a in range(used):
                    for b in range(used):
                        room.swept[k, group, a, b] = matrix[a, b]
                matrix = room.swept[k, group]
                for a in range(used):
                    if room.unknown[a if a < given else a + shift]:
                        height -= np.log(_pivot(matrix, a, used)) / 2
            for a in range(used):
                room.diagonals[k, a if a < given else a + shift] = max(abs(matrix[a, a]), 1e-12)
        room.standings[k].height = height


@kernel(inline="always")
def _pivot(matrix: np.ndarray, p: int, size: int) -> np.float32:
    pivot = max(matrix[p, p], _F(1e-6))
    for a in range(size):
        if a != p:
            factor = matrix[a, p] / pivot
            for b in range(size):
                matrix[a, b] -= factor * matrix[p, b]
            matrix[a, p] = factor
    for b in range(size):
        matrix[p, b] /= pivot
    matrix[p, p] = -1 / pivot
    return pivot


@kernel(_nrt=False, forceinline=True)
def _measure(regions: Regions, room: Expectation, precisions: np.ndarray, k: int) -> None:
    """A region's distance from the known inputs, and from the conditions alone."""
    offsets, pulls, given, size = room.offsets[k], room.pulls[k], regions.given.shape[1], precisions.shape[1]
    known, pulled, inputs = room.gathered[0], room.gathered[1], len(room.inputs)
    for i in range(inputs):
        offset, turn = room.inputs[i] - regions.means[k, i], room.turns[i]
        offsets[i] = offset - turn * np.rint(offset / turn) if turn else offset
    spared = _bring_back(regions, room, k) if given else _F(0)
    distance = _F(0)
    for a in range(given):
        known[a] = _F(0) if room.unknown[a] else offsets[a]
    for group in range(len(precisions)):
        shift = group * (size - given)
        used = min(size, inputs - shift)
        own, unknown = offsets[given + shift : used + shift], room.unknown[given + shift : used + shift]
        slots, pulling = known[given:], pulls[given + shift :]
        for j in range(len(own)):
            slots[j] = _F(0) if unknown[j] else own[j]
        for a in range(used, size):
            known[a] = 0
        multiply(precisions[group], known, pulled, used)
        distance += _dot(known, pulled, used)
        for j, pull in enumerate(pulled[given:used]):
            pulling[j] = pull
    for a in range(given):
        offsets[a] = -pulled[a] if room.unknown[a] else offsets[a]
    standing = room.standings[k]
    standing.distance, standing.spared = max(distance, _F(0)), spared
    standing.novelty = _novelty(regions.given[k], offsets) + spared


@kernel(_nrt=False)
def _bring_back(regions: Regions, room: Expectation, k: int) -> np.float32:
    """Moves new conditions to their edge, and as far again towards the region, with the symptoms.

    So they say little of which region holds the row. Gives the distance that the second move spared, as
    the region's slopes are no surer for it.
    """
    offsets, given = room.offsets[k], len(room.excess)
    if not np.any(room.excess):
        return _F(0)
    for a in range(given):
        offsets[a] = _F(0) if room.unknown[a] else offsets[a] - room.excess[a]
    at_edge = _novelty(regions.given[k], offsets)
    for a in range(given):
        further = min(max(offsets[a], -abs(room.excess[a])), abs(room.excess[a]))
        offsets[a] -= further
        for j in range(len(offsets) - given):
            offsets[given + j] -= (room.excess[a] + further) * regions.slopes[k, a, j]
    return max(at_edge - _novelty(regions.given[k], offsets), _F(0))


@kernel(_nrt=False, forceinline=True)
def _novelty(precision: np.ndarray, offsets: np.ndarray) -> np.float32:
    total = _F(0)
    for a in range(len(precision)):
        total += offsets[a] * _dot(precision[a], offsets, len(precision))
    return total


@kernel(_nrt=False, forceinline=True, fastmath={"reassoc", "contract"})
def _dot(first: np.ndarray, second: np.ndarray, count: int) -> np.float32:
    total = _F(0)
    for i in range(count):
        total += first[i] * second[i]
    return total


@kernel(_nrt=False, forceinline=True)
def _apply(regions: Regions, room: Expectation, k: int, known: int, out: np.ndarray) -> None:
    """One region's results."""
    given, standing = regions.given.shape[1], room.standings[k]
    offsets, pulls, diagonals = room.offsets[k, given:], room.pulls[k, given:], room.diagonals[k, given:]
    means, unknown, levels = regions.means[k, given:], room.unknown[given:], out[LEVEL]
    wider = widening(room.doubt[0])
    doubt = np.sqrt(max((_F(TAILS) + standing.novelty) / _F(TAILS + given), _F(1))) * wider
    for j in range(len(levels)):
        levels[j] = offsets[j]
    for a in range(given):
        for j in range(len(levels)):
            levels[j] -= room.offsets[k, a] * regions.slopes[k, a, j]
    fits, units, expected, lost = out[FIT], out[UNIT + FIT], out[EXPECTED], out[LOST]
    inputs, scatter, level_units = room.inputs[given:], regions.scatter[k], out[UNIT + LEVEL]
    far, usual = _F(TAILS) + standing.distance + standing.spared, _F(TAILS + known - 1)
    # Each loop writes one array, so that it vectorises.
    for j in range(len(levels)):
        level_units[j] = scatter[j] * doubt
    for j in range(len(levels)):
        fits[j] = offsets[j] + pulls[j] if unknown[j] else pulls[j] / diagonals[j]
    for j in range(len(levels)):
        units[j] = wider * np.sqrt(max((far - fits[j] * pulls[j]) / usual, _F(1)) / diagonals[j])
    for j, turn in enumerate(room.turns[given:]):
        if turn:
            levels[j] -= turn * np.rint(levels[j] / turn)
            fits[j] -= turn * np.rint(fits[j] / turn)
    for j in range(len(levels)):
        levels[j] /= level_units[j]
    for j in range(len(levels)):
        expected[j], lost[j] = inputs[j] - fits[j], 0
    size = regions.precisions.shape[2] - given
    for j in range(
        len(levels) if known < len(room.inputs) + (regions.precisions.shape[1] - 1) * given else 0
    ):
        variance, slot = diagonals[j] if unknown[j] else 1 / diagonals[j], given + j % size
        least = 1 / regions.precisions[k, j // size, slot, slot]
        if variance > _NOTICEABLY * least:
            lost[j] = np.sqrt((variance - least) / max(scatter[j] ** 2, variance))
        if unknown[j]:
            if np.isnan(inputs[j]):
                expected[j] = means[j] - pulls[j]
                for a in range(given):
                    if room.excess[a]:
                        move = room.inputs[a] - regions.means[k, a] - room.offsets[k, a]
                        expected[j] += move * regions.slopes[k, a, j]
            units[j] = wider * np.sqrt(variance * max(far / usual, _F(1)))
    for j in range(len(levels)):
        fits[j] /= units[j]


@kernel(_nrt=False)
def _mix(regions: Regions, room: Expectation, known: int) -> int:
    given, power, best = regions.given.shape[1], (TAILS + known - 1) / 2, 0
    floor = -np.inf
    for k in range(len(regions.shares)):
        standing, most = room.standings[k], _F(0)
        for i in range(given, len(room.inputs)):
            most = max(most, _F(0) if room.unknown[i] else room.pulls[k, i] ** 2 / room.diagonals[k, i])
        standing.best_case = standing.height - power * np.log1p(max(standing.distance - most, 0) / TAILS)
        whole = standing.height - power * np.log1p(standing.distance / TAILS)
        if whole > floor:
            floor, best = whole, k
    for j in range(len(room.sums)):
        total = room.sums[j]
        total.top, total.weight = -np.inf, 0
        total.below[0] = total.below[1] = total.above[0] = total.above[1] = 0
        total.rest[0] = total.rest[1] = total.rest[2] = total.rest[3] = 0
    _add(regions, room, best, known)
    for k in range(len(regions.shares)):
        if k != best and room.standings[k].best_case > floor - _NEGLIGIBLE:
            _add(regions, room, k, known)
    for j in range(len(room.sums)):
        total = room.sums[j]
        for signal in (LEVEL, FIT):
            room.results[signal, j] = np.log(total.below[signal] / total.above[signal]) / _LOGISTIC
        for result in range(UNIT, RESULTS):
            room.results[result, j] = total.rest[result - UNIT] / total.weight
    return best


@kernel(_nrt=False)
def _add(regions: Regions, room: Expectation, k: int, known: int) -> None:
    """Adds a region to each symptom's sums, with its weight given the other inputs."""
    given, standing, power = regions.given.shape[1], room.standings[k], _F((TAILS + known - 1) / 2)
    _apply(regions, room, k, known, room.regional)
    for j in range(len(room.sums)):
        total, i = room.sums[j], given + j
        distance, height = standing.distance, standing.height
        if not room.unknown[i]:
            distance = max(distance - room.pulls[k, i] ** 2 / room.diagonals[k, i], _F(0))
            height -= np.log(room.diagonals[k, i]) / _F(2)
        height -= power * np.log(_F(1) + distance / _F(TAILS))
        if height < total.top - _NEGLIGIBLE:
            continue
        lead = np.exp(-abs(height - total.top))
        kept, weight = (lead, 1.0) if height > total.top else (1.0, lead)
        total.top, total.weight = max(total.top, height), kept * total.weight + weight
        for signal in (LEVEL, FIT):
            odds = np.exp(_LOGISTIC * np.minimum(np.maximum(room.regional[signal, j], -400), 400))
            total.below[signal] = kept * total.below[signal] + weight * odds / (1 + odds)
            total.above[signal] = kept * total.above[signal] + weight / (1 + odds)
        for result in range(UNIT, RESULTS):
            total.rest[result - UNIT] = kept * total.rest[result - UNIT] + weight * room.regional[result, j]
