"""A model of healthy running: what each tag should read, given the others now and all tags one row back.

The model is the shrunk precision matrix of two consecutive rows. A tag's residual is its error given the
rest, which has little time dependence left. A missing input takes its most likely value, and that can only
narrow the other residuals. `fit_healthy` makes the model, which is read-only and can be shared; each stream
has a `Memory`, and `step` reads one row into it.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.migrations import named
from driftwarden.schemas.stored import Array, require, stored

MISSING, FROZEN, HELD, FRESH = 0, 1, 2, 3
"""What a reading is. HELD repeats the last one within the tag's usual hold, and FROZEN beyond it."""

GROUP = 64  # most tags that predict each other; more are split, so that cost grows linearly
HUGE = 1e30  # a value of this size counts as missing, like an infinity
_LARGEST = 1e4  # in standard deviations: keeps float32 sums finite
_SPIKE_GAP = 8  # readings after a jump before another is doubted
_TREND_RATE = 1 / 16
_EXTRAPOLATION = 0.4  # errors grow by this share for each standard deviation beyond a span
_SWEEPS = 6

TAG = np.dtype(
    [
        ("centre", "f8"),  # NaN if the tag is not modelled
        ("scale", "f8"),
        ("gain", "f4"),  # gives held-out residuals unit variance; 0 for a constant tag
        ("jump", "f4"),  # a larger change of level is doubted until the next reading
        ("span", "f4"),  # the range of a level that wanders; infinite if it does not
        ("hold", "i4"),  # the usual number of repeats
        ("group", "i4"),
        ("slot", "i4"),
    ]
)
READING = np.dtype(
    [
        ("value", "f8"),  # the last finite one
        ("level", "f4"),  # the value standardised; NaN if MISSING
        ("residual", "f4"),  # NaN if MISSING or FROZEN, and on a stream's first row
        ("trusted", "f4"),  # the last level that was not doubted
        ("trend", "f4"),
        ("kind", "i4"),
        ("repeats", "i4"),
        ("wary", "i4"),  # readings to go before a jump is doubted again
        ("doubted", "i4"),
    ]
)


@stored(named("tags", "weights"))
class HealthyModel(NamedTuple):
    tags: Annotated[np.ndarray, Array(TAG, None)]
    # Per group, the precision matrix of its slots now and one row back.
    weights: Annotated[np.ndarray, Array(np.float32, None, "inputs", "inputs")]

    def check(self) -> None:
        (groups, inputs, _), group, slot = self.weights.shape, self.tags["group"], self.tags["slot"]
        placed = (group >= 0) & (group < groups) & (slot >= 0) & (2 * slot + 1 < inputs)
        require(placed.all(), "a tag has no place in the model of healthy running")


@stored(named("readings", "inputs"))
class Memory(NamedTuple):
    readings: Annotated[np.ndarray, Array(READING, None)]  # for each tag: the results of `step`
    # Per group: the levels now and one row back; which are unknown; weights @ levels.
    inputs: Annotated[np.ndarray, Array(np.float32, None, 3, None)]

    def suits(self, model: HealthyModel) -> bool:
        return len(self.readings) == len(model.tags) and self.inputs.shape[::2] == model.weights.shape[:2]


def group_shape(n_tags: int) -> tuple[int, int]:
    """The number of groups, and of slots in each."""
    groups = -(-n_tags // GROUP)
    return groups, -(-n_tags // groups)


def new_memory(model: HealthyModel) -> Memory:
    groups, size, _ = model.weights.shape
    memory = Memory(np.zeros(len(model.tags), READING), np.zeros((groups, 3, size), np.float32))
    memory.readings["value"] = np.nan
    for back in (0, size // 2):  # spare slots are known, and stay 0
        memory.inputs[model.tags["group"], 1, model.tags["slot"] + back] = 1
    return memory


@kernel(inline="always")
def smooth(average: float, value: float, rate: float) -> float:
    """One step of an exponential average. Its variance is rate / (2 - rate) of white noise's."""
    return average + rate * (value - average)


@kernel(_nrt=False)
def step(model: HealthyModel, memory: Memory, row: np.ndarray, follows: bool) -> None:
    """Reads a row into `memory.readings`. `follows` is False on a stream's first row and after a gap."""
    read(model.tags, memory.readings, row)
    predict(model, memory, follows)


@kernel(_nrt=False)
def read(tags: np.ndarray, readings: np.ndarray, row: np.ndarray) -> None:
    """The first half of `step`: each reading's kind and level. A lone spike counts as MISSING."""
    for j in range(len(row)):
        tag, reading, value = tags[j], readings[j], row[j]
        reading.kind, reading.level, reading.residual = MISSING, np.nan, np.nan
        if not (abs(value) < HUGE and np.isfinite(tag.centre)):
            continue
        level = min(max((value - tag.centre) / tag.scale, -_LARGEST), _LARGEST)
        if value == reading.value:
            reading.repeats = min(reading.repeats + 1, tag.hold + 1)
            kind = HELD if reading.repeats <= tag.hold else FROZEN
            # A jump that is held for too long is believed, unless the tag never holds: then it is dead.
            if kind == FROZEN and (tag.hold or not tag.gain):
                reading.doubted = False
        else:
            kind, reading.value, reading.repeats = FRESH, value, 0
            jumped = abs(level - reading.trusted) > tag.jump
            reading.doubted = jumped and not reading.wary
            reading.wary = _SPIKE_GAP if jumped else max(reading.wary - 1, 0)
        if not reading.doubted:
            reading.kind, reading.level, reading.trusted = kind, level, level
            reading.trend = smooth(reading.trend, level, _TREND_RATE)


@kernel(_nrt=False)
def predict(model: HealthyModel, memory: Memory, follows: bool) -> None:
    """The second half of `step`: the residuals."""
    tags, readings, inputs = model.tags, memory.readings, memory.inputs
    slots, beyond = inputs.shape[2] // 2, 0.0
    for j in range(len(tags)):
        tag, reading = tags[j], readings[j]
        group, now, before = tag.group, tag.slot, tag.slot + slots
        inputs[group, 0, before], inputs[group, 1, before] = inputs[group, 0, now], inputs[group, 1, now]
        inputs[group, 1, now] = reading.kind < HELD
        if reading.kind >= HELD:
            inputs[group, 0, now], beyond = reading.level, max(beyond, abs(reading.trend) - tag.span)
    if not follows:
        return
    for group in range(len(inputs)):
        _explain(model.weights, inputs, group)
    trust = 1 / (1 + _EXTRAPOLATION * beyond)
    for j in range(len(tags)):
        if readings[j].kind >= HELD:
            readings[j].residual = inputs[tags[j].group, 2, tags[j].slot] * tags[j].gain * trust


@kernel(_nrt=False, fastmath={"reassoc", "contract"})
def multiply(weights: np.ndarray, levels: np.ndarray, sums: np.ndarray, count: int) -> None:
    """The first `count` of weights @ levels. Four at a time share the loads; the last four may overlap."""
    for start in range(0, count, 4):
        a = b = c = d = np.float32(0)
        i, j, k, m = start, min(start + 1, count - 1), min(start + 2, count - 1), min(start + 3, count - 1)
        for column in range(len(levels)):
            level = levels[column]
            a, b = a + weights[i, column] * level, b + weights[j, column] * level
            c, d = c + weights[k, column] * level, d + weights[m, column] * level
        sums[i], sums[j], sums[k], sums[m] = a, b, c, d


@kernel(inline="always")
def _explain(weights: np.ndarray, inputs: np.ndarray, group: int) -> None:
    """Multiplies the levels by the weights, and moves unknown levels to their conditional means.

    That is Gauss-Seidel from the last row's values. What it leaves unsolved is what matters least.
    """
    size, unknown = inputs.shape[2], False
    for k in range(size):
        unknown |= inputs[group, 1, k] != 0
    multiply(weights[group], inputs[group, 0], inputs[group, 2], size if unknown else size // 2)
    for _ in range(_SWEEPS * unknown):
        moved = False
        for k in range(size):
            if inputs[group, 1, k] and abs(inputs[group, 2, k]) > 0.01:
                change, moved = -inputs[group, 2, k] / weights[group, k, k], True
                inputs[group, 0, k] += change
                for i in range(size):
                    inputs[group, 2, i] += change * weights[group, k, i]
        if not moved:
            break


class Trace(NamedTuple):
    """The readings of many rows, each rows x tags."""

    kinds: np.ndarray
    levels: np.ndarray
    residuals: np.ndarray


def trace(model: HealthyModel, rows: np.ndarray, follows: np.ndarray) -> Trace:
    """Runs `step` over rows, from a new memory."""
    out = Trace(*(np.empty(rows.shape, dtype) for dtype in (np.int8, np.float32, np.float32)))
    _trace(model, new_memory(model), np.array(rows, np.float64, order="C"), np.array(follows), out)
    return out


@kernel(_nrt=False)
def _trace(model: HealthyModel, memory: Memory, rows: np.ndarray, follows: np.ndarray, out: Trace) -> None:
    for i in range(len(rows)):
        step(model, memory, rows[i], follows[i] and i > 0)
        for j in range(rows.shape[1]):
            reading = memory.readings[j]
            out.kinds[i, j], out.levels[i, j] = reading.kind, reading.level
            out.residuals[i, j] = reading.residual
