"""The loop over rows: which accepted concept's regions hold each row, and when an episode starts or ends.

The loop stops at each row that needs more than that, and says why. Describing an episode is rare, and is
left to Python.
"""

from collections.abc import Callable
from functools import partial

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
from driftwarden.models.cdmp.history import NO_TIME, History
from driftwarden.models.cdmp.regions import OUTSIDE, RegionSet, distance, locate
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, MISSING, HealthyModel, Memory, disregard, predict, read

NOTHING, LEFT, RETURNED, DUE = range(4)  # why the loop stopped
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


def watcher(
    accepted: Accepted, history: History, corridor: np.ndarray, transit: int, gap: int
) -> Callable[[np.ndarray, np.ndarray, int, bool], tuple[int, int]]:
    """`_watch` for one stream. Plain tuples are the quickest to pass."""
    work = np.zeros(AXES + accepted.members.shape[1], np.float32)
    return partial(_watch, tuple(accepted), tuple(history), work, corridor, transit, gap)


@kernel(_nrt=False)
def _watch(
    fitted: tuple,
    seen: tuple,
    work: np.ndarray,
    corridor: np.ndarray,
    transit: int,
    gap: int,
    rows: np.ndarray,
    times: np.ndarray,
    start: int,
    is_open: bool,
) -> tuple[int, int]:
    """Reads rows from `start` on, in an episode or not. Returns where to go on from, and why it stopped."""
    accepted, history = Accepted(*fitted), History(*seen)
    course, point, squares = history.course[0], work[:AXES], work[AXES:]
    for i in range(start, len(rows)):
        row, time = rows[i], times[i] if len(times) else NO_TIME
        follows = course.row > 0 and (time == NO_TIME or course.time == NO_TIME or time - course.time <= gap)
        for concept in range(len(accepted.tags)):
            _stand(accepted, history, concept, row, follows, is_open, point, squares)
        _choose_mode(history.gauge, course)
        readings, evidence = history.readings[course.mode], _evidence(accepted, history, course.mode)
        _remember(history, readings, row, time)
        if evidence.gauge[0].inside:
            why = _inside(course, evidence, history.tracks, readings, is_open)
        else:
            moving = not is_open and course.outside < transit and _within(corridor, readings)
            why = _outside(course, evidence.gauge[0].beyond, is_open, moving)
        if why == NOTHING and course.row == course.due:
            why = DUE
        if why != NOTHING:
            return i + 1, why
    return len(rows), NOTHING


@kernel(inline="always")
def _evidence(accepted: Accepted, history: History, c: int) -> Evidence:
    return Evidence(accepted.limits[c], accepted.border[c], history.averages[c], history.gauge[c])


@kernel(inline="always")
def _stand(
    stack: Accepted,
    history: History,
    c: int,
    row: np.ndarray,
    follows: bool,
    is_open: bool,
    point: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Finds whether one concept holds the row. One whose levels are far off sleeps, and costs little."""
    model = HealthyModel(stack.tags[c], stack.weights[c])
    memory = Memory(history.readings[c], history.inputs[c])
    evidence, gauge = _evidence(stack, history, c), history.gauge[c, 0]
    read(model, memory, row)
    weigh_levels(evidence, memory.readings, is_open)
    if c != history.course[0].mode and gauge.shares[LEVEL] > 1:
        forget_slow_views(evidence)
        gauge.awake = gauge.inside = 0
        return
    gauge.awake = min(gauge.awake + 1, _SETTLING)
    predict(model, memory, follows and gauge.awake == _SETTLING)
    if not weigh_residuals(evidence, memory.readings):
        disregard(memory)
    # The first member is the origin, whose reach holds nearly all healthy rows without a search.
    if place(stack.border[c, 0], gauge, point) < _NEAR and stack.members[c, 0].region != OUTSIDE:
        gauge.inside, gauge.beyond = 1, 0
        return
    space = RegionSet(stack.head[c], stack.regions[c], stack.members[c], stack.points[c], squares)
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
    number, share = course.row // course.block, 1 / course.block
    slot, block = course.row % len(history.rows), number % len(history.blocks)
    history.times[slot] = time
    kept = np.float32(course.row != number * course.block)
    if not kept:
        history.block_times[block] = time
    for j in range(len(row)):
        history.rows[slot, j] = row[j] - history.tracks[j].origin
        level, residual = readings[j].trusted, np.float32(0)
        if readings[j].kind == FRESH and not np.isnan(readings[j].residual):
            residual = readings[j].residual
        history.blocks[block, 0, j] = kept * history.blocks[block, 0, j] + level * share
        history.blocks[block, 1, j] = kept * history.blocks[block, 1, j] + residual * share
        history.blocks[block, 2, j] = kept * history.blocks[block, 2, j] + residual * residual * share
    course.row, course.time = course.row + 1, time


@kernel(_nrt=False)
def _outside(course: np.record, beyond: float, is_open: bool, moving: bool) -> int:
    """A row that no concept holds. While the machine may be `moving` between them, it raises nothing."""
    course.outside += 1
    course.longest_outside = max(course.longest_outside, course.outside)
    course.pressure += min(max(_URGENCY * beyond, 1 / _MOST_PATIENCE), 1 / _LEAST_PATIENCE)
    if not is_open:
        if moving or not course.pressure >= 1:
            return NOTHING
        _open(course)
    # A drift that comes and goes must stay away for longer than it has before.
    unbroken = course.outside > _LONGEST_CALM // 2
    course.calm_needed = min(max(course.calm_needed - unbroken, 2 * course.calm), _LONGEST_CALM)
    course.weight, course.calm, course.last_outside = course.weight + 1, 0, course.row
    return NOTHING if is_open else LEFT


@kernel(_nrt=False)
def _inside(
    course: np.record, evidence: Evidence, tracks: np.ndarray, readings: np.ndarray, is_open: bool
) -> int:
    course.outside, course.pressure = 0, 0
    if is_open and not is_blind(tracks, readings):
        course.calm += 1 if _has_faded(evidence, tracks) else _HOVERING
        needed = max(course.calm_needed, _CALM if course.weight >= ESTABLISHED else _DOUBTFUL_CALM)
        if course.calm >= needed and course.row - course.mode_since >= min(course.row, 2 * _CALM):
            return RETURNED
    return NOTHING


@kernel(_nrt=False)
def _open(course: np.record) -> None:
    """An episode soon after a brief one, or a third in a row, is the same drift coming and going."""
    absence = course.row - course.last_outside
    course.repeats = course.repeats + 1 if absence <= 2 * _LONGEST_CALM else 0
    if absence <= 4 * _CALM or course.repeats >= (2 if course.weight >= ESTABLISHED else 1):
        course.calm = absence
    else:
        course.calm = course.calm_needed = 0
    course.weight = 0


@kernel(_nrt=False)
def _has_faded(evidence: Evidence, tracks: np.ndarray) -> bool:
    """Whether what showed the episode is well within its limits, and not just inside the border."""
    gauge, border = evidence.gauge[0], evidence.border[0]
    for axis in (SLOW_LEVEL, JOINT):  # a plant that still rings passes the drift from tag to tag
        if gauge.shares[axis] > border.floor[axis] + _SETTLED * border.margin[axis]:
            return False
    for j in range(len(tracks)):
        views, limits = evidence.averages[j].views, evidence.limits[j].limits
        for kind, view in enumerate(SIGNATURE_VIEWS):
            share = views[view] / limits[view]
            if view == SLOW_SPREAD:
                share = max(views[SPREAD] / limits[view], 0)  # the quicker view tells sooner
            if tracks[j].involved[kind] and abs(share) > _FADED:
                return False
    return True


@kernel(_nrt=False)
def _within(corridor: np.ndarray, readings: np.ndarray) -> bool:
    for j in range(len(readings)):
        if readings[j].kind != MISSING and not corridor[j, 0] <= readings[j].value <= corridor[j, 1]:
            return False
    return True


@kernel(_nrt=False)
def is_blind(tracks: np.ndarray, readings: np.ndarray) -> bool:
    """Whether a tag that shows the open episode is missing."""
    for j in range(len(tracks)):
        involved = tracks[j].involved
        if readings[j].kind == MISSING and (involved[0] or involved[1] or involved[2]):
            return True
    return False
