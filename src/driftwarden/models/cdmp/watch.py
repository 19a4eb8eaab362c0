"""The loop over rows: which accepted concept's regions hold each row, and when an episode starts or ends.

The loop stops at each row that needs more than that, and says why. Describing an episode is rare, and is
left to Python.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.evidence import (
    AXES,
    JOINT,
    LEVEL,
    SIGNATURE_VIEWS,
    SLOW_LEVEL,
    SLOW_SPREAD,
    SPREAD,
    Evidence,
    forget_slow_views,
    place,
    weigh_levels,
    weigh_residuals,
)
from driftwarden.models.cdmp.regions import OUTSIDE, RegionSet, distance, locate
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, MISSING, HealthyModel, Memory, disregard, predict, read

NOTHING, LEFT, RETURNED, DUE = range(4)  # why the loop stopped
RECENT = 384  # rows kept
BLOCK, BLOCKS = 32, 64  # older rows are kept as means of blocks
NO_TIME = np.iinfo(np.int64).min
LONG_AGO = -(1 << 40)
_LEAST_PATIENCE, _MOST_PATIENCE = 2, 32  # rows outside that raise an episode: far outside, and barely
_URGENCY = 0.5  # pressure per row and unit beyond the border
_CALM = 12  # rows inside that clear an established episode
ESTABLISHED = 32  # rows outside
_DOUBTFUL_CALM, _LONGEST_CALM = 96, 256
_FADED = 0.5  # of a limit
_SETTLED = 0.4  # of the way from usual running to the border
_HOVERING = 1 / 12  # what a row counts towards a clear if it is inside, but has not faded
_NEAR = 0.99  # a squared distance that is within a member's reach
_SETTLING = 4  # rows after arriving in a mode before its residuals count

COURSE = np.dtype(
    [
        ("row", "i8"),  # rows seen
        ("time", "i8"),  # of the last one
        ("gap", "i8"),  # a longer step in time breaks the sequence
        ("transit", "i8"),  # rows that a move between modes may take
        ("mode", "i8"),  # the accepted concept that fits best
        ("mode_since", "i8"),
        ("open", "i8"),
        ("outside", "i8"),  # consecutive rows outside every region
        ("pressure", "f8"),  # from those rows; 1 raises an episode
        ("longest_outside", "i8"),
        ("last_outside", "i8"),
        ("weight", "i8"),  # rows of this episode outside
        ("repeats", "i8"),  # episodes that each came soon after the one before
        ("calm", "f8"),  # rows inside since the last one outside
        ("calm_needed", "f8"),
        ("due", "i8"),  # the loop stops once this many rows are seen
    ]
)
TRACK = np.dtype(
    [
        ("origin", "f8"),  # recent rows are kept relative to it, to fit float32
        ("low", "f8"),  # a value beyond these is not on the way between modes
        ("high", "f8"),
        ("passed", "f8", 2),  # the lowest and highest that the baseline's own moves allow, or NaN
        ("involved", "i4", 3),  # which of its SIGNATURE_VIEWS show the open episode
    ]
)


class History(NamedTuple):
    course: np.ndarray  # one COURSE
    tracks: np.ndarray  # a TRACK for each tag
    rows: np.ndarray  # a ring of RECENT rows
    times: np.ndarray  # theirs, then that of each block's first row
    blocks: np.ndarray  # a ring of BLOCKS x (level, residual, its square) x tags
    point: np.ndarray  # the last row in the evidence space


def new_history(n_tags: int) -> History:
    history = History(
        np.zeros(1, COURSE),
        np.zeros(n_tags, TRACK),
        np.zeros((RECENT, n_tags), np.float32),
        np.zeros(RECENT + BLOCKS, np.int64),
        np.zeros((BLOCKS, 3, n_tags), np.float32),
        np.zeros(AXES, np.float32),
    )
    history.course["last_outside"], history.course["due"] = LONG_AGO, -1
    return history


@kernel(_nrt=False)
def watch(
    arrays: tuple, rows: np.ndarray, times: np.ndarray, active: np.ndarray, start: int
) -> tuple[int, int]:
    """Reads rows from `start` on. Returns where to go on from, and why it stopped.

    `arrays` holds those of an Accepted and then a History, as a flat tuple is the quickest to pass.
    """
    accepted, history = Accepted(*arrays[:11]), History(*arrays[11:])
    course = history.course[0]
    for i in range(start, len(rows)):
        row, time = rows[i], times[i] if len(times) else NO_TIME
        follows = course.row > 0 and (
            time == NO_TIME or course.time == NO_TIME or time - course.time <= course.gap
        )
        for concept in range(len(accepted.tags)):
            _stand(accepted, concept, course, row, follows, history.point)
        _choose_mode(accepted.gauge, course)
        readings = accepted.readings[course.mode]
        _remember(history, readings, row, time)
        why = _decide(
            course,
            Evidence(accepted.watches[course.mode], accepted.gauge[course.mode]),
            history.tracks,
            readings,
        )
        active[i] = course.open
        if why != NOTHING:
            return i + 1, why
    return len(rows), NOTHING


@kernel(inline="always")
def _stand(
    stack: Accepted, c: int, course: np.record, row: np.ndarray, follows: bool, point: np.ndarray
) -> None:
    """Finds whether one concept holds the row. One whose levels are far off sleeps, and costs little."""
    model, memory = HealthyModel(stack.tags[c], stack.weights[c]), Memory(stack.readings[c], stack.inputs[c])
    evidence, gauge = Evidence(stack.watches[c], stack.gauge[c]), stack.gauge[c, 0]
    read(model, memory, row)
    weigh_levels(evidence, memory.readings, course.open != 0)
    if c != course.mode and gauge.shares[LEVEL] > 1:
        forget_slow_views(evidence)
        gauge.awake = gauge.inside = 0
        return
    gauge.awake = min(gauge.awake + 1, _SETTLING)
    predict(model, memory, follows and gauge.awake == _SETTLING)
    if not weigh_residuals(evidence, memory.readings):
        disregard(memory)
    # The first member is the origin, whose reach holds nearly all healthy rows without a search.
    if place(gauge, point) < _NEAR and stack.members[c, 0].region != OUTSIDE:
        gauge.inside, gauge.beyond = 1, 0
        return
    space = RegionSet(stack.head[c], stack.regions[c], stack.members[c], stack.points[c], stack.squares[c])
    gauge.inside = locate(space, point) != OUTSIDE
    gauge.beyond = 0 if gauge.inside else distance(space) - 1


@kernel(_nrt=False)
def _choose_mode(gauges: np.ndarray, course: np.record) -> None:
    """Stays in a mode until another holds the row instead or, when none holds it, has much nearer levels."""
    for concept in range(len(gauges)):
        present, other = gauges[course.mode, 0], gauges[concept, 0]
        if not present.inside and (other.inside or other.misfit < present.misfit / 2 - 1):
            course.mode, course.mode_since = concept, course.row


@kernel(inline="always")
def _remember(history: History, readings: np.ndarray, row: np.ndarray, time: int) -> None:
    course = history.course[0]
    slot, block = course.row % RECENT, course.row // BLOCK % BLOCKS
    history.times[slot] = time
    kept = np.float32(course.row % BLOCK != 0)
    if not kept:
        history.times[RECENT + block] = time
    for j in range(len(row)):
        history.rows[slot, j] = row[j] - history.tracks[j].origin
        level, residual = readings[j].trusted, np.float32(0)
        if readings[j].kind == FRESH and not np.isnan(readings[j].residual):
            residual = readings[j].residual
        history.blocks[block, 0, j] = kept * history.blocks[block, 0, j] + level / BLOCK
        history.blocks[block, 1, j] = kept * history.blocks[block, 1, j] + residual / BLOCK
        history.blocks[block, 2, j] = kept * history.blocks[block, 2, j] + residual * residual / BLOCK
    course.row, course.time = course.row + 1, time


@kernel(_nrt=False)
def _decide(course: np.record, evidence: Evidence, tracks: np.ndarray, readings: np.ndarray) -> int:
    why = NOTHING
    if not evidence.gauge[0].inside:
        course.outside += 1
        course.longest_outside = max(course.longest_outside, course.outside)
        course.pressure += min(
            max(_URGENCY * evidence.gauge[0].beyond, 1 / _MOST_PATIENCE), 1 / _LEAST_PATIENCE
        )
        if not course.open and course.pressure >= 1 and not _in_transit(course, tracks, readings):
            _open(course)
            why = LEFT
        if course.open:
            # A drift that comes and goes must stay away for longer than it has before.
            unbroken = course.outside > _LONGEST_CALM // 2
            course.calm_needed = min(max(course.calm_needed - unbroken, 2 * course.calm), _LONGEST_CALM)
            course.weight, course.calm, course.last_outside = course.weight + 1, 0, course.row
    else:
        course.outside, course.pressure = 0, 0
        if course.open and not is_blind(tracks, readings):
            course.calm += 1 if _has_faded(evidence, tracks) else _HOVERING
            needed = max(course.calm_needed, _CALM if course.weight >= ESTABLISHED else _DOUBTFUL_CALM)
            if course.calm >= needed and course.row - course.mode_since >= min(course.row, 2 * _CALM):
                why, course.open = RETURNED, 0
    return DUE if why == NOTHING and course.row == course.due else why


@kernel(_nrt=False)
def _open(course: np.record) -> None:
    """An episode soon after a brief one, or a third in a row, is the same drift coming and going."""
    absence = course.row - course.last_outside
    course.repeats = course.repeats + 1 if absence <= 2 * _LONGEST_CALM else 0
    if absence <= 4 * _CALM or course.repeats >= (2 if course.weight >= ESTABLISHED else 1):
        course.calm = absence
    else:
        course.calm = course.calm_needed = 0
    course.open, course.weight = 1, 0


@kernel(_nrt=False)
def _has_faded(evidence: Evidence, tracks: np.ndarray) -> bool:
    """Whether what showed the episode is well within its limits, and not just inside the border."""
    gauge = evidence.gauge[0]
    for axis in (SLOW_LEVEL, JOINT):  # a plant that still rings passes the drift from tag to tag
        if gauge.shares[axis] > gauge.floor[axis] + _SETTLED * gauge.margin[axis]:
            return False
    for j in range(len(tracks)):
        watch = evidence.watches[j]
        for kind, view in enumerate(SIGNATURE_VIEWS):
            share = watch.views[view] / watch.limits[view]
            if view == SLOW_SPREAD:
                share = max(watch.views[SPREAD] / watch.limits[view], 0)  # the quicker view tells sooner
            if tracks[j].involved[kind] and abs(share) > _FADED:
                return False
    return True


@kernel(_nrt=False)
def _in_transit(course: np.record, tracks: np.ndarray, readings: np.ndarray) -> bool:
    for j in range(len(tracks)):
        if readings[j].kind != MISSING and not tracks[j].low <= readings[j].value <= tracks[j].high:
            return False
    return course.outside <= course.transit


@kernel(_nrt=False)
def is_blind(tracks: np.ndarray, readings: np.ndarray) -> bool:
    """Whether a tag that shows the open episode is missing."""
    for j in range(len(tracks)):
        involved = tracks[j].involved
        if readings[j].kind == MISSING and (involved[0] or involved[1] or involved[2]):
            return True
    return False
