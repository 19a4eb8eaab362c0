"""A stream's recent past, and the counters that raise and clear its episodes."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.schemas.stored import Array, require, stored

NO_TIME = np.iinfo(np.int64).min
LONG_AGO = -(1 << 40)
CELL_LEVEL, CELL_ENERGY = range(2)
RECENT, CELL, CELLS = 256, 8, 128  # rows, rows, cells

COURSE = np.dtype(
    [
        ("row", "i8"),  # rows seen
        ("time", "i8"),  # of the last one
        ("score", "f8"),  # of the last one
        ("cell", "i8"),  # rows in a cell
        ("outside", "i8"),  # consecutive rows beyond a limit
        ("pressure", "f8"),  # from those rows; 1 raises an episode
        ("last_outside", "i8"),
        ("weight", "i8"),  # rows of this episode outside
        ("repeats", "i8"),  # episodes that each came soon after the one before
        ("calm", "f8"),  # rows inside since the last one outside
        ("calm_needed", "f8"),
        ("due", "i8"),  # the loop stops once this many rows are seen
        ("news_from", "i8"),  # and from this row on if a suspect's score is above its `bars`
        ("novelty", "f8"),  # the recent share of rows in new conditions
        ("novel_rows", "i8"),  # that count towards a new region
    ]
)


@stored()
class History(NamedTuple):
    course: Annotated[np.ndarray, Array(COURSE, 1)]
    inputs: Annotated[np.ndarray, Array(np.float32, None, None)]  # a ring of the last rows
    times: Annotated[np.ndarray, Array(np.int64, "inputs")]
    # A ring of older rows: the means of LEVEL and of STEP's square.
    cells: Annotated[np.ndarray, Array(np.float32, None, 2, "bars")]
    cell_times: Annotated[np.ndarray, Array(np.int64, "cells")]  # of each one's first row
    bars: Annotated[np.ndarray, Array(np.float32, None)]  # for each symptom, the score that would be news
    ways: Annotated[np.ndarray, Array(np.int8, "bars")]  # and 1 or -1 if it was last told as up or down

    def check(self) -> None:
        require(
            len(self.inputs) and len(self.cells) and self.cell > 0 and self.row >= 0,
            "the history has no room",
        )

    @property
    def row(self) -> int:
        return int(self.course["row"][0])

    @property
    def cell(self) -> int:
        return int(self.course["cell"][0])

    def recent(self, start: int, end: int | None = None) -> np.ndarray:
        """The inputs of those rows between two that are still kept."""
        start = max(start, self.row - len(self.inputs), 0)
        return self.inputs[np.arange(start, self.row if end is None else end) % len(self.inputs)]

    def cells_between(self, start: int, end: int) -> tuple[int, np.ndarray]:
        """The kept cells that lie wholly between two rows, after the first one's first row."""
        first = max(-(-start // self.cell), self.row // self.cell - len(self.cells) + 1, 0)
        return first * self.cell, self.cells[np.arange(first, end // self.cell) % len(self.cells)]

    def time_of(self, row: int) -> int | None:
        """Beyond the recent rows, that of its cell."""
        if row >= self.row - len(self.times):
            time = self.times[row % len(self.times)]
        else:
            time = self.cell_times[row // self.cell % len(self.cells)]
        return None if time == NO_TIME else int(time)


def new_history(inputs: int, symptoms: int) -> History:
    history = History(
        course=np.zeros(1, COURSE),
        inputs=np.full((RECENT, inputs), np.nan, np.float32),
        times=np.zeros(RECENT, np.int64),
        cells=np.zeros((CELLS, 2, symptoms), np.float32),
        cell_times=np.zeros(CELLS, np.int64),
        bars=np.ones(symptoms, np.float32),
        ways=np.zeros(symptoms, np.int8),
    )
    history.course["cell"], history.course["last_outside"], history.course["due"] = CELL, LONG_AGO, -1
    return history
