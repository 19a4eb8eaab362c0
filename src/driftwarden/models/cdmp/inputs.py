"""From a row to the inputs of the regions: recent averages of the conditions, the conditions, the symptoms.

A symptom is any watched tag that is no condition. Inputs are in standard deviations of the healthy rows, and
NaN where a tag says nothing: it is missing, a lone spike, or frozen at a value where machines do not rest.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.healthy import describe, related_order
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FROZEN, HELD, READING, TAG, group_shape, read, smooth
from driftwarden.schemas.stored import Array, require, stored

_LAGS = (4, 32)  # rows: a bearing follows its load late
_RESTING = 0.01  # of the healthy rows, for a value to be one at which the machine rests
_OUTSIDE = 1.3  # times the healthy range: a value that stands still beyond it is at an end stop, not frozen
_ZERO_SCALE = 1e-4  # of a tag that was always 0
_LARGEST = 1e9  # keeps float32 sums of squares finite

SOURCE = np.dtype(
    [
        ("column", "i8"),  # in the caller's rows
        ("low", "f8"),  # the healthy range
        ("high", "f8"),
        ("rest", "f8"),  # the value that it holds most, as a flow holds 0 in a stop; NaN for none
        ("quantum", "f8"),  # its smallest change
        ("turn", "f8"),  # 360 for an angle, and otherwise 0
    ]
)
AVERAGE = np.dtype([("tag", "i4"), ("rate", "f4")])


@stored()
class Layout(NamedTuple):
    """The watched tags, conditions first."""

    tags: Annotated[np.ndarray, Array(TAG, None)]
    sources: Annotated[np.ndarray, Array(SOURCE, "tags")]
    averages: Annotated[np.ndarray, Array(AVERAGE, None)]
    conditions: int

    def check(self) -> None:
        averaged = self.averages["tag"]
        require(0 <= self.conditions <= len(self.tags), "there are more conditions than tags")
        require(((averaged >= 0) & (averaged < self.conditions)).all(), "an average is of no condition")

    @property
    def given(self) -> int:
        """The number of inputs before the symptoms."""
        return len(self.averages) + self.conditions

    @property
    def symptoms(self) -> slice:
        """Of `tags` and `sources`."""
        return slice(self.conditions, None)

    @property
    def tag_of(self) -> np.ndarray:
        """For each input."""
        return np.r_[self.averages["tag"], np.arange(len(self.tags))]

    @property
    def turns(self) -> np.ndarray:
        """For each input, a full turn if it is an angle, and otherwise 0."""
        return (self.sources["turn"] / self.tags["scale"])[self.tag_of].astype(np.float32)


@stored()
class Intake(NamedTuple):
    """What a stream remembers of its last rows."""

    readings: Annotated[np.ndarray, Array(READING, None)]
    inputs: Annotated[np.ndarray, Array(np.float32, None)]


def new_intake(layout: Layout) -> Intake:
    intake = Intake(np.zeros(len(layout.tags), READING), np.full(len(layout.tag_of), np.nan, np.float32))
    intake.readings["value"] = np.nan
    return intake


def fit_layout(clean: np.ndarray, is_condition: np.ndarray) -> Layout:
    """Leaves out the tags that have too few values."""
    tags, varies = describe(clean, 0.0)
    tags["scale"][~varies & (tags["centre"] == 0)] = _ZERO_SCALE
    tags["gain"] = varies
    sources = np.zeros(len(tags), SOURCE)
    sources["column"], sources["rest"] = np.arange(len(tags)), np.nan
    sources["low"], sources["high"] = np.fmin.reduce(clean), np.fmax.reduce(clean)
    changes = np.abs(np.diff(clean, axis=0))
    sources["quantum"] = np.nan_to_num(np.where(changes > 0, changes, np.inf).min(axis=0), posinf=0)
    sources["turn"] = 360 * _are_angles(sources, changes)
    for j in np.flatnonzero((changes == 0).mean(axis=0) >= _RESTING):
        values, counts = np.unique(clean[1:, j][changes[:, j] == 0], return_counts=True)
        if counts.max() >= max(_RESTING * len(clean), counts.sum() / 4):
            sources["rest"][j], tags["hold"][j] = values[counts.argmax()], max(tags["hold"][j], 1)

    watched = np.isfinite(tags["centre"])
    conditions, symptoms = np.flatnonzero(watched & is_condition), np.flatnonzero(watched & ~is_condition)
    if len(symptoms) and group_shape(len(symptoms))[0] > 1:
        levels = np.nan_to_num((clean - tags["centre"]) / tags["scale"])
        symptoms = symptoms[related_order(levels[:, symptoms])]
    lagging = np.flatnonzero(sources["turn"][conditions] == 0)
    averages = np.array([(tag, 1 / rows) for rows in _LAGS for tag in lagging], AVERAGE)
    order = np.r_[conditions, symptoms]
    return Layout(tags[order], sources[order], averages, len(conditions))


def _are_angles(sources: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """An angle fills 0 to 360 or -180 to 180, and has jumped from one end to the other."""
    low, high = sources["low"], sources["high"]
    circle = ((low >= 0) & (high <= 360)) | ((low >= -180) & (high <= 180))
    return circle & (high - low > 350) & (changes > 330).any(axis=0)


@kernel(_nrt=False, forceinline=True)
def take_in(layout: Layout, intake: Intake, row: np.ndarray, follows: bool, shown: np.ndarray) -> None:
    """`row` has the layout's tags. A symptom that is `shown` to be wrong stays so when it stands still."""
    readings, inputs, first = intake.readings, intake.inputs, len(layout.averages)
    read(layout.tags, readings, row)
    for j in range(len(readings)):
        reading, source = readings[j], layout.sources[j]
        if reading.kind == FROZEN and (
            j < layout.conditions
            or shown[j - layout.conditions]
            or reading.value == source.rest
            or abs(2 * reading.value - source.low - source.high) > _OUTSIDE * (source.high - source.low)
        ):
            reading.kind = HELD
        level = (row[j] - layout.tags[j].centre) / layout.tags[j].scale
        inputs[first + j] = min(max(level, -_LARGEST), _LARGEST) if reading.kind >= HELD else np.nan
    for i in range(first):
        level, average = inputs[first + layout.averages[i].tag], inputs[i]
        inputs[i] = (
            smooth(average, level, layout.averages[i].rate) if follows and average == average else level
        )
