"""The rows that wait for more updates, and the clock of the live rows. `ordering` works on them."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.schemas.times import NEVER
from driftwarden.stages.assembly import silences

CLOCK = np.dtype(
    [
        ("period", "i8"),
        ("on_grid", "i8"),  # the period is configured, and times snap to it
        ("lateness", "i8"),  # in rows, as are the next two
        ("delay", "i8"),  # more lateness, learned from the slowest source
        ("most_delay", "i8"),
        ("delay_row", "i8"),  # at which the delay was last needed
        *silences.FIELDS,
        ("rows", "i8"),
        ("last", "i8"),  # the time of the last row let go
        ("resumed", "i8"),  # that of the first after the latest pause
        ("due", "i8"),  # rows up to this time wait no longer
        ("waiting", "i8"),
        ("ahead", "i8"),  # of the waiting rows, those that are overtaken
        ("rewound", "i8"),
        ("late_run", "i8"),  # values from before the clock since a row was last begun
        ("late", "i8"),  # this and the next two count dropped updates
        ("repeated", "i8"),
        ("wild", "i8"),
    ]
)
SLOT = np.dtype([("time", "i8"), ("place", "i8"), ("filled", "i8"), ("overtaken", "i8"), ("label", "i8")])
CELL = np.dtype([("value", "f8"), ("time", "i8")])  # NaN is an empty cell


@stored(migrations.buffer_from_1)
class Buffer(NamedTuple):
    clock: Annotated[np.ndarray, Array(CLOCK, 1)]
    pauses: Annotated[np.ndarray, Array(silences.PAUSE, None)]  # a ring
    slots: Annotated[np.ndarray, Array(SLOT, None)]  # in time order; `place` is the slot's row of `cells`
    cells: Annotated[np.ndarray, Array(CELL, "slots", None)]

    def check(self) -> None:
        slots, clock = len(self.slots), self.clock[0]
        places_whole = sorted(self.slots["place"].tolist()) == list(range(slots))
        counts_fit = 0 <= clock["ahead"] <= clock["waiting"] < slots and clock["delay"] >= 0
        require(places_whole and counts_fit, "the waiting rows do not add up")
        require(len(self.pauses), "there is no room for pauses")

    def enlarged(self, slots: int, tags: int) -> "Buffer":
        had_slots, had_tags = self.cells.shape
        if slots <= had_slots and tags == had_tags:
            return self
        more = np.zeros(max(slots - had_slots, 0), SLOT)
        more["place"] = np.arange(had_slots, slots)
        cells = np.full((had_slots + len(more), tags), np.array((np.nan, NEVER), CELL))
        cells[:had_slots, :had_tags] = self.cells
        return self._replace(slots=np.hstack([self.slots, more]), cells=cells)


def new_buffer() -> Buffer:
    clock = np.zeros(1, CLOCK)
    clock["last"] = clock["resumed"] = clock["due"] = NEVER
    pauses = np.zeros(silences.REMEMBERED, silences.PAUSE)
    return Buffer(clock, pauses, np.zeros(1, SLOT), np.zeros((1, 0), CELL))
