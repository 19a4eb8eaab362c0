"""What the detector fitted. Nothing writes to it, so any number of streams can share one."""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.evidence import Limits
from driftwarden.models.cdmp.inputs import Layout
from driftwarden.models.cdmp.mixture import Regions
from driftwarden.models.cdmp.rare_conditions import RareConditions
from driftwarden.schemas.stored import Array, require, stored

Name = str | int


@stored()
class Options(Struct, frozen=True):
    """`CDMPDetector` says what each does."""

    false_alarm_every: int
    false_alarm_rows: int
    fuzzy: bool
    conditions: tuple[Name, ...]


@stored()
class Chart(NamedTuple):
    """The healthy rows in the plane of their two principal components."""

    centre: Annotated[np.ndarray, Array(float, None)]
    axes: Annotated[np.ndarray, Array(float, "centre", 2)]  # in the plant's units
    points: Annotated[np.ndarray, Array(np.float32, None, 2)]
    regions: Annotated[np.ndarray, Array(np.int8, "points")]

    def project(self, rows: np.ndarray) -> np.ndarray:
        offsets = rows - self.centre
        return np.where(np.isfinite(offsets), offsets, 0) @ self.axes


@stored()
class Baseline(Struct, frozen=True):
    regions: Regions
    limits: Limits
    rare: RareConditions
    layout: Layout
    tags: tuple[Name, ...]
    span_rows: int  # rows in the time that the healthy ones span
    budget_rows: float  # to one false alarm
    gap: int  # a longer step in time breaks the sequence
    options: Options
    chart: Chart
    notes: tuple[str, ...]

    def check(self) -> None:
        layout, columns = self.layout, self.layout.sources["column"]
        symptoms = len(layout.tags) - layout.conditions
        require(self.regions.slopes.shape[1:] == (layout.given, symptoms), "the regions do not fit the tags")
        require(len(self.limits.reliance) == symptoms, "the limits do not fit the tags")
        require(self.rare.slopes.shape[1:] == (layout.conditions, symptoms), "the rare conditions do not fit")
        known = ((columns >= 0) & (columns < len(self.tags))).all() and len(self.chart.centre) == len(
            self.tags
        )
        require(known, "the baseline does not fit its tags")

    @property
    def symptoms(self) -> list[Name]:
        return [self.tags[column] for column in self.layout.sources["column"][self.layout.symptoms]]
