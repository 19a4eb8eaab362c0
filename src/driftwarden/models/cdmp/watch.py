"""The loop over rows: which accepted concept's regions hold each row, and when an episode starts or ends.

The loop stops at each row that needs more than that, and says why. Describing an episode is rare, and is
left to Python.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.evidence import (
    AXES,
    LEVEL,
    Evidence,
    forget_residuals,
    place,
    weigh_levels,
    weigh_residuals,
)
from driftwarden.models.cdmp.regions import OUTSIDE, RegionSet, locate
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, MISSING, HealthyModel, Memory, predict, read

NOTHING, LEFT, RETURNED, DUE = range(4)  # why the loop stopped
OUT, NEAR_BORDER, WELL_INSIDE = range(3)  # a row's standing with one concept
RECENT = 384  # rows kept
BLOCK, BLOCKS = 32, 64  # older rows are kept as means of blocks
NO_TIME = np.iinfo(np.int64).min
PERSISTENCE = 3  # rows outside that raise an episode
CALM = 12  # the fewest rows well inside that clear one
_LONGEST_CALM = 256
_HYSTERESIS = 1.2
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
        ("longest_outside", "i8"),
        ("last_outside", "i8"),
        ("calm", "i8"),  # consecutive rows well inside
        ("calm_needed", "i8"),
        ("due", "i8"),  # the loop stops once this many rows are seen
    ]
)
TRACK = np.dtype(
    [
        ("origin", "f8"),  # recent rows are kept relative to it, to fit float32
        ("low", "f8"),  # a value beyond these is not on the way between modes
        ("high", "f8"),
        ("involved", "i8"),  # the open episode cannot clear while this tag is missing
    ]
)


class History(NamedTuple):
    course: np.ndarray  # one COURSE
    tracks: np.ndarray  # a TRACK for each tag
    rows: np.ndarray  # a ring of RECENT rows
    times: np.ndarray  # theirs, then that of each block's first row
    blocks: np.ndarray  # a ring of BLOCKS x (level, residual, its square less one) x tags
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
    history.course["last_outside"], history.course["calm_needed"] = -(1 << 40), CALM
    history.course["due"] = -1
    return history


@kernel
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
        why = _decide(course, accepted.gauge[course.mode, 0].standing, history.tracks, readings)
        active[i] = course.open
        if why != NOTHING:
            return i + 1, why
    return len(rows), NOTHING


@kernel(inline="always")
def _stand(
    all: Accepted, c: int, course: np.record, row: np.ndarray, follows: bool, point: np.ndarray
) -> None:
    """Finds the row's standing with one concept. A concept whose levels are far off sleeps, and costs little."""
    model, memory = HealthyModel(all.tags[c], all.weights[c]), Memory(all.readings[c], all.inputs[c])
    evidence, gauge = Evidence(all.watches[c], all.gauge[c]), all.gauge[c, 0]
    read(model, memory, row)
    weigh_levels(evidence, memory.readings, course.open != 0)
    if c != course.mode and gauge.shares[LEVEL] > 1:
        if gauge.awake:
            forget_residuals(evidence)
        gauge.awake, gauge.standing = 0, OUT
        return
    gauge.awake = min(gauge.awake + 1, _SETTLING)
    predict(model, memory, follows and gauge.awake == _SETTLING)
    weigh_residuals(evidence, memory.readings)
    space = RegionSet(all.head[c], all.regions[c], all.members[c], all.points[c], all.squares[c])
    gauge.standing = WELL_INSIDE
    for stretch in (_HYSTERESIS, 1.0):
        place(gauge, stretch, point)
        if locate(space, point) != OUTSIDE:
            break
        gauge.standing -= 1


@kernel
def _choose_mode(gauges: np.ndarray, course: np.record) -> None:
    """Stays in a mode until another holds the row better or, when none holds it, has much nearer levels."""
    for concept in range(len(gauges)):
        present, other = gauges[course.mode, 0], gauges[concept, 0]
        lost = present.standing == OUT
        if other.standing > present.standing if lost or course.open else False:
            course.mode, course.mode_since = concept, course.row
        elif lost and other.misfit < present.misfit / 2 - 1:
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


@kernel
def _decide(course: np.record, standing: int, tracks: np.ndarray, readings: np.ndarray) -> int:
    if standing == OUT:
        course.outside, course.calm = course.outside + 1, 0
        course.longest_outside = max(course.longest_outside, course.outside)
        if course.open or course.outside >= _patience(course, tracks, readings):
            # A drift that comes and goes must stay away for longer than it has before.
            absence = course.row - course.last_outside
            if absence <= 2 * _LONGEST_CALM:
                course.calm_needed = min(max(course.calm_needed, 2 * absence), _LONGEST_CALM)
            elif not course.open:
                course.calm_needed = CALM
            course.last_outside = course.row
            if not course.open:
                course.open = 1
                return LEFT
    else:
        course.outside = 0
        if course.open and standing == WELL_INSIDE and not is_blind(tracks, readings):
            course.calm += 1
            if course.calm >= course.calm_needed and course.row - course.mode_since >= min(
                course.row, 2 * CALM
            ):
                course.open = 0
                return RETURNED
    return DUE if course.row == course.due else NOTHING


@kernel
def _patience(course: np.record, tracks: np.ndarray, readings: np.ndarray) -> int:
    for j in range(len(tracks)):
        if readings[j].kind != MISSING and not tracks[j].low <= readings[j].value <= tracks[j].high:
            return PERSISTENCE
    return PERSISTENCE + course.transit


@kernel
def is_blind(tracks: np.ndarray, readings: np.ndarray) -> bool:
    """Whether a tag that shows the open episode is missing."""
    for j in range(len(tracks)):
        if tracks[j].involved and readings[j].kind == MISSING:
            return True
    return False
