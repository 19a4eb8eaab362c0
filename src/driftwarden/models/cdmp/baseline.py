"""What the detector fitted. Nothing writes to it, so any number of streams can share one."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from driftwarden.models.cdmp.accepted import Accepted, band
from driftwarden.models.cdmp.evidence import LEVEL
from driftwarden.schemas.stored import Array, require, stored

QUICKEST_TRANSIT = 8  # rows that any change of mode needs, while the new mode's views settle


@stored()
class Options(Struct, frozen=True):
    """`CDMPDetector` says what each does."""

    false_alarm_every: int
    false_alarm_rows: int
    fuzzy: bool


@stored()
class Chart(NamedTuple):
    """The healthy rows in the plane of their two principal components."""

    centre: Annotated[np.ndarray, Array(float, None)]
    axes: Annotated[np.ndarray, Array(float, "centre", 2)]  # in the plant's units
    points: Annotated[np.ndarray, Array(np.float32, None, 2)]
    modes: Annotated[np.ndarray, Array(np.int8, "points")]

    def project(self, rows: np.ndarray) -> np.ndarray:
        offsets = rows - self.centre
        return np.where(np.isfinite(offsets), offsets, 0) @ self.axes


@stored()
class Baseline(Struct, frozen=True):
    accepted: Accepted
    modes: int  # the first so many concepts were fitted, and `accept` added the others
    tags: tuple[str | int, ...]
    # For each tag, the lowest and highest value that the healthy rows' own moves between modes allow, or NaN.
    passed: Annotated[np.ndarray, Array(float, "tags", 2)]
    transit: int  # rows that a move between modes may take
    gap: int  # a longer step in time breaks the sequence
    budget_rows: float  # to one false alarm
    options: Options
    chart: Chart
    notes: tuple[str, ...]

    def check(self) -> None:
        concepts, n_tags = self.accepted.tags.shape
        require(n_tags == len(self.tags) == len(self.chart.centre), "the baseline does not fit its tags")
        require(0 < self.modes <= concepts, "the baseline lacks a mode")

    def with_concepts(self, accepted: Accepted) -> "Baseline":
        transit = max(self.transit, QUICKEST_TRANSIT) if len(accepted.tags) > 1 else self.transit
        return replace(self, accepted=accepted, transit=transit)

    def corridor(self) -> np.ndarray:
        """Tags x 2: the lowest and highest value that a move between the concepts can pass through."""
        limits = self.accepted.limits
        low, high = band(self.accepted, np.maximum(limits["far"], limits["limits"][..., LEVEL]))
        return np.stack([np.fmin(low, self.passed[:, 0]), np.fmax(high, self.passed[:, 1])], axis=1)
