"""The assembler's kernels: they gather updates into live rows, and let those go in time order.

A row waits in a slot until it has every tag and follows the last row closely, or until enough later rows
wait behind it. An update whose row has gone is set aside, with what the ledger says of it.

A row far ahead of those that follow it is overtaken, and waits apart. If more rows go on from it, they
are the live ones beside a backlog. If not, its time was wild, and it has not moved the clock.
"""

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.schemas.times import NEVER
from driftwarden.stages.assembly.ledger import advance, fill, mark
from driftwarden.stages.assembly.silences import SILENT_PERIODS, judge_gap

OVERTAKEN = 3  # rows far behind a waiting row that put its time in doubt
MOST_AHEAD = 6  # overtaken rows
_SHORTEST_RUN = 16  # values

ROW = np.dtype(
    [
        ("time", "i8"),
        ("label", "i8"),
        ("gap", "i8"),  # 0, or the silence limit that the gap before the row passed, or -1 for another break
    ]
)
# The time has been used; it lies in a hole; its tag is in order, but behind the others.
USED, UNUSED, DELAYED = range(3)
ASIDE = np.dtype([("time", "i8"), ("tag", "i8"), ("value", "f8"), ("label", "i8"), ("verdict", "i8")])


@kernel(inline="always")
def slots_needed(clock: np.record) -> int:
    return clock.lateness + clock.delay + MOST_AHEAD + 2


@kernel(_nrt=False)
def gather(
    clocks: np.ndarray,
    pauses: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    tracks: np.ndarray,
    holes: np.ndarray,
    marks: np.ndarray,
    times: np.ndarray,
    values: np.ndarray,
    first: np.ndarray,
    tag_of: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    aside: np.ndarray,
) -> tuple[int, int, int, int, bool]:
    """Gives the updates taken, the rows made, their gaps, the values set aside, and `has_doubled`.

    It stops for lack of room, at the first live update after some were set aside, and where a run from
    before the clock has doubled: what is decided only there does not depend on how blocks are cut.
    Value `[i, j]` is of the tag `tag_of[first[i] + j]`, or unwanted where that is -1. An empty `first`
    stands for zeros, and an empty `labels` for no labels. With no updates, lets go as many rows as fit.
    """
    clock = clocks[0]
    made = taken = put = 0
    has_doubled = False
    while taken < len(times) and not has_doubled and made + len(slots) <= len(rows):
        time, own = times[taken], tag_of[first[taken] if len(first) else 0 :]
        label = labels[taken] if len(labels) else -1
        if _row_time(clock, time) <= clock.last:
            if put + values.shape[1] > len(aside):
                break
            before = clock.late_run
            put += _take_behind(clock, tracks, holes, time, values[taken], own, label, aside[put:])
            has_doubled = clock.late_run >= _SHORTEST_RUN and clock.late_run ^ before > before
        elif put or slots_needed(clock) > len(slots):
            break
        else:
            _take(clock, slots, cells, tracks, time, values[taken], own, label)
        taken += 1
        while clock.waiting and _is_ready(clock, slots[0], len(tracks)):
            _release(clock, pauses, slots, cells, tracks, holes, marks, rows[made], out[made])
            made += 1
    while len(times) == 0 and clock.waiting and made < len(rows):
        _release(clock, pauses, slots, cells, tracks, holes, marks, rows[made], out[made])
        made += 1
    gaps = 0
    for row in range(made):
        gaps += rows[row].gap != 0
    return taken, made, gaps, put, has_doubled


@kernel(inline="always")
def _row_time(clock: np.record, time: int) -> int:
    return (time + clock.period // 2) // clock.period * clock.period if clock.on_grid else time


@kernel(inline="always")
def _is_ready(clock: np.record, slot: np.record, tags: int) -> bool:
    is_next = slot.filled == tags and slot.time - clock.last <= clock.period * 3 // 2
    return is_next or slot.time <= clock.due or clock.waiting - clock.ahead > clock.lateness + clock.delay


@kernel(inline="always")
def _take(
    clock: np.record,
    slots: np.ndarray,
    cells: np.ndarray,
    tracks: np.ndarray,
    time: int,
    values: np.ndarray,
    tag_of: np.ndarray,
    label: int,
) -> None:
    index = _slot_for(clock, slots, cells, time, values, tag_of)
    if index >= 0 and 3 * (clock.waiting - index) > clock.delay:
        clock.delay_row = clock.rows
    for column in range(len(values)):
        tag, value = tag_of[column], values[column]
        if tag < 0 or np.isnan(value):
            continue
        if time <= tracks[tag].time:
            _take_again(clock, tracks[tag], time, value)
            continue
        if index < 0:
            index = _open(clock, slots, cells, _row_time(clock, time))
        cell = cells[slots[index].place, tag]
        if np.isnan(cell.value):
            slots[index].filled += 1
        else:
            clock.repeated += 1
            if time < cell.time or (time == cell.time and np.isinf(value) == np.isinf(cell.value)):
                continue
        cell.value, cell.time = value, time
    if index >= 0 and label >= 0:
        slots[index].label = label


@kernel(_nrt=False)
def _take_again(clock: np.record, track: np.record, time: int, value: float) -> None:
    """A change of quality may come with the time of the last value."""
    if time == track.time and np.isinf(value) != np.isinf(track.value):
        track.value = track.carried = value
    else:
        clock.repeated += 1


@kernel(_nrt=False)
def _take_behind(
    clock: np.record,
    tracks: np.ndarray,
    holes: np.ndarray,
    time: int,
    values: np.ndarray,
    tag_of: np.ndarray,
    label: int,
    aside: np.ndarray,
) -> int:
    """A tag's newest value is carried to the next row, as a tag sent on change needs it."""
    put = 0
    for column in range(len(values)):
        tag, value = tag_of[column], values[column]
        if tag < 0 or np.isnan(value):
            continue
        track, kept = tracks[tag], aside[put]
        clock.late_run += 1
        if time == track.time:
            _take_again(clock, track, time, value)
        elif time < track.time:
            is_new = fill(holes[tag], time, track.time, clock.period)
            kept.time, kept.tag, kept.value, kept.label = time, tag, value, label
            kept.verdict = UNUSED if is_new else USED
            clock.repeated += not is_new
            put += 1
        else:
            if _row_time(clock, time) == _row_time(clock, track.time):  # the grid thins it out
                clock.repeated += 1
            else:
                _learn_delay(clock, time)
                kept.time, kept.tag, kept.value, kept.label = track.time, tag, track.carried, -1
                kept.verdict = DELAYED
                put, track.owed = put + track.owed, 1
            track.carried = value
            advance(tracks, holes, tag, time, value, clock.period)
    return put


@kernel(_nrt=False)
def _learn_delay(clock: np.record, time: int) -> None:
    """Half as long again as this update took. One from before a pause is part of a backlog."""
    rows = (clock.last - time) // clock.period + clock.waiting + 1
    if time >= clock.resumed and rows <= clock.most_delay:
        clock.delay, clock.delay_row = max(clock.delay, min(rows * 3 // 2, clock.most_delay)), clock.rows


@kernel(inline="always")
def _slot_for(
    clock: np.record, slots: np.ndarray, cells: np.ndarray, time: int, values: np.ndarray, tag_of: np.ndarray
) -> int:
    """The waiting row of this time, or the first near it that has no other update of these tags, or -1."""
    near, row_time = -1, _row_time(clock, time)
    for index in range(clock.waiting - 1, -1, -1):
        offset = row_time - slots[index].time
        if offset == 0:
            return index
        if offset >= clock.period:
            break
        if offset > -clock.period and -clock.period < 4 * offset < 3 * clock.period:
            free = True
            for column in range(len(values)):
                if tag_of[column] >= 0 and not np.isnan(values[column]):
                    cell = cells[slots[index].place, tag_of[column]]
                    free = free and (np.isnan(cell.value) or cell.time == time)
            near = index if free else near
    return near


@kernel(_nrt=False)
def _open(clock: np.record, slots: np.ndarray, cells: np.ndarray, time: int) -> int:
    clock.late_run = 0
    far = 2 * max(SILENT_PERIODS, clock.lateness + clock.delay) * clock.period
    for index in range(clock.waiting - 1, -1, -1):
        if slots[index].time - time <= far:
            break
        slots[index].overtaken += 1
        clock.ahead += slots[index].overtaken == OVERTAKEN
    while clock.ahead > MOST_AHEAD:
        drop_wild(clock, slots, cells)
    index = clock.waiting
    place = slots[index].place
    while index > 0 and slots[index - 1].time > time:
        slots[index] = slots[index - 1]
        index -= 1
    slot = slots[index]
    slot.time, slot.place, slot.filled, slot.overtaken, slot.label = time, place, 0, 0, -1
    clock.waiting += 1
    if index >= 2 and slots[index - 2].overtaken >= OVERTAKEN:
        before = slots[index - 1].time
        if max(time - before, before - slots[index - 2].time) <= clock.silence:
            clock.due = before
    return index


@kernel(_nrt=False)
def drop_wild(clock: np.record, slots: np.ndarray, cells: np.ndarray) -> None:
    """The row that has been overtaken most often, and of equals the last."""
    worst = 0
    for index in range(clock.waiting):
        worst = index if slots[index].overtaken >= slots[worst].overtaken else worst
    clock.wild += slots[worst].filled
    _close(clock, slots, cells, worst)


@kernel(inline="always")
def _close(clock: np.record, slots: np.ndarray, cells: np.ndarray, closed: int) -> None:
    place = slots[closed].place
    for tag in range(cells.shape[1]):
        cells[place, tag].value = np.nan
    clock.ahead -= slots[closed].overtaken >= OVERTAKEN
    clock.waiting -= 1
    for index in range(closed, clock.waiting):
        slots[index] = slots[index + 1]
    slots[clock.waiting].place = place


@kernel(_nrt=False)
def _release(
    clock: np.record,
    pauses: np.ndarray,
    slots: np.ndarray,
    cells: np.ndarray,
    tracks: np.ndarray,
    holes: np.ndarray,
    marks: np.ndarray,
    row: np.record,
    out: np.ndarray,
) -> None:
    own = cells[slots[0].place]
    mark(marks, tracks, own, clock.rows)
    for tag in range(len(tracks)):
        cell, track = own[tag], tracks[tag]
        if np.isnan(cell.value):
            out[tag] = track.carried
        else:
            out[tag] = cell.value
            clock.late += track.owed
            advance(tracks, holes, tag, cell.time, cell.value, clock.period)
        track.carried, track.owed = np.nan, 0
    row.time, row.label = slots[0].time, slots[0].label
    row.gap = -clock.rewound
    if clock.last != NEVER and not clock.rewound:
        row.gap = judge_gap(clock, pauses, row.time - clock.last)
    if row.gap:
        clock.resumed = row.time
    if clock.rows - clock.delay_row > 3 * clock.delay + 10 * SILENT_PERIODS:
        clock.delay = 0
    clock.last, clock.rewound = row.time, 0
    clock.rows += 1
    _close(clock, slots, cells, 0)
