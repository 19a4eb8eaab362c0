"""The assembler's kernels: they gather updates into rows, and let the rows go in time order.

A row waits in a slot until it has every tag and follows the last row closely, or until `lateness`
later rows wait behind it. One wild timestamp therefore cannot move the clock: it waits, is overtaken
by the real rows, and is dropped.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.schemas.times import NEVER
from driftwarden.stages.assembly import silences
from driftwarden.stages.assembly.silences import SILENT_PERIODS, judge_gap

_OVERTAKEN = 3  # rows far behind a waiting row that show its time to be wild
_REWIND = 20  # rows in a row from inside the last jump that show the jump to be wrong

CLOCK = np.dtype(
    [
        ("period", "i8"),
        ("on_grid", "i8"),  # the period is configured, and times snap to it
        ("lateness", "i8"),  # in rows
        *silences.FIELDS,
        ("rows", "i8"),
        ("last", "i8"),  # the time of the last row let go
        ("waiting", "i8"),
        ("before_jump", "i8"),  # the last row's time before the latest silence
        ("behind", "i8"),
        ("behind_time", "i8"),
        ("rewound", "i8"),
        ("late_run", "i8"),  # late updates since the last one that was used
        ("late", "i8"),  # this and the next two count dropped updates
        ("repeated", "i8"),
        ("wild", "i8"),
    ]
)
SLOT = np.dtype([("time", "i8"), ("place", "i8"), ("filled", "i8"), ("overtaken", "i8"), ("label", "i8")])
CELL = np.dtype([("value", "f8"), ("time", "i8")])  # NaN is an empty cell
ROW = np.dtype(
    [
        ("time", "i8"),
        ("label", "i8"),
        ("gap", "i8"),  # 0, or the silence limit that the gap before the row passed, or -1 for another break
    ]
)


@stored(migrations.buffer_from_1)
class Buffer(NamedTuple):
    clock: Annotated[np.ndarray, Array(CLOCK, 1)]
    pauses: Annotated[np.ndarray, Array(silences.PAUSE, None)]  # a ring
    slots: Annotated[np.ndarray, Array(SLOT, None)]  # in time order; `place` is the slot's row of `cells`
    cells: Annotated[np.ndarray, Array(CELL, "slots", "latest")]
    # For each tag: its newest time let go, and a late value that the next row takes.
    latest: Annotated[np.ndarray, Array(CELL, None)]

    def check(self) -> None:
        slots = len(self.slots)
        places_whole = sorted(self.slots["place"].tolist()) == list(range(slots))
        require(places_whole and 0 <= self.clock["waiting"][0] < slots, "the waiting rows do not add up")
        require(len(self.pauses), "there is no room for pauses")


def allocate(lateness: int = 0, tags: int = 0) -> Buffer:
    buffer = Buffer(
        clock=np.zeros(1, CLOCK),
        pauses=np.zeros(silences.REMEMBERED, silences.PAUSE),
        slots=np.zeros(lateness + 1, SLOT),
        cells=empty_cells(lateness + 1, tags),
        latest=empty_cells(tags),
    )
    buffer.slots["place"] = np.arange(lateness + 1)
    buffer.clock["lateness"] = lateness
    buffer.clock["last"] = buffer.clock["before_jump"] = NEVER
    return buffer


def empty_cells(*shape: int) -> np.ndarray:
    return np.full(shape, np.array((np.nan, NEVER), CELL))


@kernel(_nrt=False)
def gather(
    clocks: np.ndarray,
    pauses: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    latest: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    tag_of: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int, int]:
    """Takes updates until they end or `out` is full. Gives the updates taken, the rows made and their gaps.

    Value `[i, j]` is of the tag `tag_of[first[i] + j]`, or unwanted where that is -1. An empty `first`
    stands for zeros, and an empty `labels` for no labels. With no updates, lets go what may not wait on.
    """
    clock = clocks[0]
    made = taken = 0
    while taken < len(times) and made + len(slots) <= len(rows):
        start = first[taken] if len(first) else 0
        label = labels[taken] if len(labels) else -1
        _take(clock, slots, cells, latest, times[taken], values[taken], tag_of[start:], label)
        taken += 1
        while clock.waiting > clock.lateness or (clock.waiting and _is_ready(clock, slots[0], len(latest))):
            _release(clock, pauses, slots, cells, latest, rows[made], out[made])
            made += 1
    while len(times) == 0 and clock.waiting and made < len(rows):
        _release(clock, pauses, slots, cells, latest, rows[made], out[made])
        made += 1
    gaps = 0
    for row in range(made):
        gaps += rows[row].gap != 0
    return taken, made, gaps


@kernel(_nrt=False)
def _is_ready(clock: np.record, slot: np.record, tags: int) -> bool:
    return slot.filled == tags and slot.time - clock.last <= clock.period * 3 // 2


@kernel(_nrt=False)
def _take(
    clock: np.record,
    slots: np.ndarray,
    cells: np.ndarray,
    latest: np.ndarray,
    time: int,
    values: np.ndarray,
    tag_of: np.ndarray,
    label: int,
) -> None:
    row_time = (time + clock.period // 2) // clock.period * clock.period if clock.on_grid else time
    if row_time <= clock.last and not _rewinds(clock, slots, cells, latest, row_time):
        _take_late(clock, latest, time, values, tag_of)
        return
    index = _slot_for(clock, slots, cells, time, row_time, values, tag_of)
    for column in range(len(values)):
        tag = tag_of[column]
        if tag < 0 or np.isnan(values[column]):
            continue
        if time <= latest[tag].time:
            clock.repeated += 1
            continue
        if index < 0:
            index = _open(clock, slots, cells, row_time)
        cell = cells[slots[index].place, tag]
        if np.isnan(cell.value):
            slots[index].filled += 1
        else:
            clock.repeated += 1
            if time <= cell.time:
                continue
        cell.value, cell.time = values[column], time
    if index >= 0 and label >= 0:
        slots[index].label = label


@kernel(_nrt=False)
def _take_late(
    clock: np.record, latest: np.ndarray, time: int, values: np.ndarray, tag_of: np.ndarray
) -> None:
    """The row is gone. A tag sent only on change still needs the value, so the next row takes it."""
    for column in range(len(values)):
        tag = tag_of[column]
        if tag < 0 or np.isnan(values[column]):
            continue
        if time == latest[tag].time or (clock.on_grid and time > latest[tag].time):
            clock.repeated += 1
        else:
            clock.late += 1
            clock.late_run += 1
        if time > latest[tag].time:
            latest[tag].value, latest[tag].time = values[column], time


@kernel(_nrt=False)
def _slot_for(
    clock: np.record,
    slots: np.ndarray,
    cells: np.ndarray,
    time: int,
    row_time: int,
    values: np.ndarray,
    tag_of: np.ndarray,
) -> int:
    """The waiting row of this time, or one near it that has no other update of these tags, or -1."""
    near = -1
    for index in range(clock.waiting):
        offset = row_time - slots[index].time
        if offset == 0:
            return index
        if -clock.period < 4 * offset < 3 * clock.period:
            free = True
            for column in range(len(values)):
                if tag_of[column] >= 0 and not np.isnan(values[column]):
                    cell = cells[slots[index].place, tag_of[column]]
                    free = free and (np.isnan(cell.value) or cell.time == time)
            if free and near < 0:
                near = index
    return near


@kernel(_nrt=False)
def _open(clock: np.record, slots: np.ndarray, cells: np.ndarray, time: int) -> int:
    clock.behind = clock.late_run = 0
    far = max(2 * SILENT_PERIODS, 2 * clock.lateness) * clock.period
    for index in range(clock.waiting):
        slots[index].overtaken += slots[index].time - time > far
    while clock.waiting and slots[clock.waiting - 1].overtaken >= _OVERTAKEN:
        _drop_newest(clock, slots, cells)
    index = clock.waiting
    place = slots[index].place
    while index > 0 and slots[index - 1].time > time:
        slots[index] = slots[index - 1]
        index -= 1
    slot = slots[index]
    slot.time, slot.place, slot.filled, slot.overtaken, slot.label = time, place, 0, 0, -1
    clock.waiting += 1
    return index


@kernel(_nrt=False)
def _drop_newest(clock: np.record, slots: np.ndarray, cells: np.ndarray) -> None:
    clock.waiting -= 1
    clock.wild += slots[clock.waiting].filled
    for tag in range(cells.shape[1]):
        cells[slots[clock.waiting].place, tag].value = np.nan


@kernel(_nrt=False)
def _rewinds(clock: np.record, slots: np.ndarray, cells: np.ndarray, latest: np.ndarray, time: int) -> bool:
    """Sets the clock back when the stream goes on from before a burst of wild times that moved it."""
    if clock.before_jump == NEVER or not clock.before_jump < time < clock.last - clock.silence:
        return False
    clock.behind += clock.behind == 0 or 2 * (time - clock.behind_time) > clock.period
    clock.behind_time = time
    if clock.behind < _REWIND:
        return False
    while clock.waiting:
        _drop_newest(clock, slots, cells)
    for tag in range(len(latest)):
        latest[tag].time = min(latest[tag].time, time - 1)
    clock.last, clock.before_jump, clock.rewound = time - 1, NEVER, 1
    return True


@kernel(_nrt=False)
def _release(
    clock: np.record,
    pauses: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    latest: np.ndarray,
    row: np.record,
    out: np.ndarray,
) -> None:
    place = slots[0].place
    for tag in range(len(latest)):
        cell = cells[place, tag]
        if np.isnan(cell.value):
            out[tag] = latest[tag].value
        else:
            out[tag], latest[tag].time = cell.value, cell.time
        cell.value = latest[tag].value = np.nan
    row.time, row.label = slots[0].time, slots[0].label
    row.gap = -clock.rewound
    if clock.last != NEVER and not clock.rewound:
        row.gap = judge_gap(clock, pauses, row.time - clock.last)
        if row.gap:
            clock.before_jump = clock.last
    clock.last, clock.rewound = row.time, 0
    clock.rows += 1
    clock.waiting -= 1
    for index in range(clock.waiting):
        slots[index] = slots[index + 1]
    slots[clock.waiting].place = place
