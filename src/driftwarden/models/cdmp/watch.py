"""The loop over rows: each one's expected values and score, and when an episode starts or ends.

The loop stops at each row that needs more than that, and says why. Describing an episode is rare, and is
left to Python.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.evidence import (
    STEP,
    Evidence,
    Limits,
    Scales,
    discount,
    follow_suspects,
    set_limits,
    weigh,
)
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, Expectation, expect, measure_excess
from driftwarden.models.cdmp.history import CELL_ENERGY, CELL_LEVEL, NO_TIME, History
from driftwarden.models.cdmp.inputs import Intake, Layout, take_in
from driftwarden.models.cdmp.mixture import Regions
from driftwarden.models.cdmp.rare_conditions import RareConditions, discount_rare
from driftwarden.models.cdmp.seasons import Seasons, gather, nearest_learned
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import FRESH, MISSING

NOTHING, LEFT, RETURNED, DUE, NEWS, GATHERED = range(6)  # why the loop stopped
_LEAST_PATIENCE, _MOST_PATIENCE = 2, 32  # rows outside that raise an episode: far outside, and barely
_EASING = 0.9  # of the pressure is left after a row inside, as a swinging fault passes through normal
_CALM = 12  # rows inside that clear an established episode
ESTABLISHED = 32  # rows outside
_DOUBTFUL_CALM, _LONGEST_CALM = 96, 256  # for a brief episode, and for one that comes and goes
_HOVERING = 1 / 12  # what a row counts towards a clear if it is inside, but a suspect has not faded
_SETTLED = 0.75  # of the joint limit: a plant that still rings passes the drift from tag to tag
_F = np.float32


class Tuning(NamedTuple):
    """What the user's controls and the accepted concept make of each symptom, in the units of the inputs."""

    offsets: np.ndarray
    gains: np.ndarray
    noise: np.ndarray
    ease: np.ndarray  # multiplies the limits
    smallest: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


class Loop(NamedTuple):
    layout: Layout
    regions: Regions
    limits: Limits
    rare: RareConditions
    gap: int
    longest_calm: float
    intake: Intake
    evidence: Evidence
    history: History
    grains: np.ndarray  # for each tag, a rounding that is coarser than in the healthy rows, or 0
    seasons: Seasons
    tuning: Tuning
    room: Expectation
    scales: Scales
    row: np.ndarray  # the layout's tags


@kernel(_nrt=False)
def watch(
    loop: Loop,
    rows: np.ndarray,
    times: np.ndarray,
    active: np.ndarray,
    scores: np.ndarray,
    expected: np.ndarray,
    start: int,
    is_open: bool,
) -> tuple[int, int]:
    """Reads rows from `start` on. Returns where to go on from, and why it stopped."""
    layout, evidence, scales, room, course = (
        loop.layout,
        loop.evidence,
        loop.scales,
        loop.room,
        loop.history.course[0],
    )
    seasons = loop.seasons
    for i in range(start, len(rows)):
        time = times[i] if len(times) else NO_TIME
        follows = course.row > 0 and (
            time == NO_TIME or course.time == NO_TIME or time - course.time <= loop.gap
        )
        for t in range(len(loop.row)):
            loop.row[t] = rows[i, layout.sources[t].column]
        take_in(layout, loop.intake, loop.row, follows, evidence.suspects)
        _present(layout, loop.intake, loop.tuning, loop.grains, evidence.suspects, room)
        measure_excess(loop.regions, room)
        place = nearest_learned(seasons, room) if room.doubt[0] else -1
        if place >= 0:
            _expect_learned(loop, seasons.offsets[place], seasons.noise[place])
        else:
            expect(loop.regions, room)
        _load(layout, loop.intake, loop.tuning.noise, room.results, scales)
        _allow(loop)
        discount(loop.limits, scales, room.results)
        if layout.conditions:
            discount_rare(loop.rare, room.inputs[len(layout.averages) :], scales.signals)
        joint = weigh(loop.limits, evidence, scales)
        _remember(loop.history, loop.intake.inputs, scales, time)
        follow_suspects(loop.limits, evidence, scales)
        course.score = scores[i] = max(joint, _conclude(layout, loop.intake, loop.tuning, evidence.scores))
        _write_expected(layout, loop.row, loop.tuning, room.results[EXPECTED], expected[i])
        if is_open:
            _notice_turns(loop.limits, evidence, scales, loop.history)
        why = _decide(course, evidence, loop.history.bars, joint, loop.longest_calm, is_open)
        if layout.conditions and gather(seasons, room, course, place, is_open) and why == NOTHING:
            why = GATHERED
        active[i] = is_open
        if why != NOTHING:
            return i + 1, why
    return len(rows), NOTHING


@kernel(_nrt=False, forceinline=True)
def _present(
    layout: Layout,
    intake: Intake,
    tuning: Tuning,
    grains: np.ndarray,
    suspects: np.ndarray,
    room: Expectation,
) -> None:
    """Gives the regions their inputs. A suspect or a coarsely rounded tag says nothing of the others."""
    given = len(layout.averages) + layout.conditions
    for i in range(given):
        room.inputs[i], room.unknown[i] = intake.inputs[i], np.isnan(intake.inputs[i])
    read, inputs, unknown = intake.inputs[given:], room.inputs[given:], room.unknown[given:]
    for j in range(len(inputs)):
        inputs[j] = (read[j] - tuning.offsets[j]) / tuning.gains[j]
    for j in range(len(inputs)):
        unknown[j] = suspects[j] | np.isnan(inputs[j])
    for t in range(len(grains)):
        if grains[t]:
            room.unknown[len(layout.averages) + t] = 1


@kernel(_nrt=False)
def _expect_learned(loop: Loop, offsets: np.ndarray, noise: np.ndarray) -> None:
    """A tag at rest reads the same in every season. The inputs are left as they were."""
    room, first = loop.room, loop.layout.conditions
    inputs, sources, shifts = (
        room.inputs[len(room.excess) :],
        loop.layout.sources[first:],
        loop.scales.signals[LEVEL],
    )
    for j in range(len(inputs)):
        shifts[j] = 0 if loop.row[first + j] == sources[j].rest else offsets[j]
        inputs[j] -= shifts[j]
    expect(loop.regions, room)
    for j in range(len(inputs)):
        inputs[j] += shifts[j]
        room.results[EXPECTED, j] += shifts[j]
        room.results[LEVEL, j] /= noise[j]
        room.results[FIT, j] /= noise[j]


@kernel(_nrt=False, forceinline=True)
def _allow(loop: Loop) -> None:
    """Sets the limits of symptoms that have a smallest change. A rounding is one, while it lasts."""
    grains, tuning, layout = loop.grains, loop.tuning, loop.layout
    for t in range(len(grains)):
        j = t - layout.conditions
        if grains[t] or (j >= 0 and tuning.smallest[j]):
            steps = loop.intake.readings[t].value / grains[t]
            grains[t] = 0 if abs(steps - np.rint(steps)) > 0.01 else grains[t]
            if j >= 0:
                smallest = max(tuning.smallest[j], grains[t] / layout.tags[t].scale)
                set_limits(loop.limits, loop.scales, loop.room.results, j, tuning.ease[j], smallest)


@kernel(_nrt=False, forceinline=True)
def _load(layout: Layout, intake: Intake, noise: np.ndarray, results: np.ndarray, scales: Scales) -> None:
    """Puts the deviations on the scales. A missing tag's views pause, and a frozen one's fade.

    A reading that is only held has no step.
    """
    readings, tags = intake.readings[layout.conditions :], layout.tags[layout.conditions :]
    for j in range(len(readings)):
        kind = readings[j].kind
        scales.paces[0, j], scales.fresh[j] = _F(kind != MISSING), _F(kind == FRESH)
        scales.paces[1, j] = _F(kind == FRESH or (kind != MISSING and readings[j].repeats > tags[j].hold))
    for signal in (LEVEL, FIT):
        signals, deviations = scales.signals[signal], results[signal]
        for j in range(len(signals)):
            signals[j] = deviations[j] / noise[j] if deviations[j] == deviations[j] else _F(0)


@kernel(_nrt=False, forceinline=True)
def _remember(history: History, inputs: np.ndarray, scales: Scales, time: int) -> None:
    course = history.course[0]
    slot, place = course.row % len(history.times), course.row // course.cell % len(history.cells)
    history.times[slot] = time
    for i in range(len(inputs)):
        history.inputs[slot, i] = inputs[i]
    kept, share = _F(course.row % course.cell != 0), _F(1 / course.cell)
    if not kept:
        history.cell_times[place] = time
    means, values = history.cells[place, CELL_LEVEL], scales.signals[LEVEL]
    for j in range(len(means)):
        means[j] = kept * means[j] + share * values[j]
    means, values = history.cells[place, CELL_ENERGY], scales.signals[STEP]
    for j in range(len(means)):
        means[j] = kept * means[j] + share * values[j] * values[j]
    course.row, course.time = course.row + 1, time


@kernel(_nrt=False, forceinline=True)
def _conclude(layout: Layout, intake: Intake, tuning: Tuning, scores: np.ndarray) -> np.float32:
    """Applies the hard limits, and gives the highest score."""
    inputs, highest = intake.inputs[len(layout.averages) + layout.conditions :], _F(0)
    for j in range(len(scores)):
        value = inputs[j]
        if value < tuning.lows[j] or value > tuning.highs[j]:
            scores[j] = max(scores[j], 1.5 + max(tuning.lows[j] - value, value - tuning.highs[j]))
        highest = max(highest, scores[j])
    return highest


@kernel(_nrt=False, forceinline=True)
def _write_expected(
    layout: Layout, row: np.ndarray, tuning: Tuning, levels: np.ndarray, out: np.ndarray
) -> None:
    for column in range(len(out) if len(out) > len(row) else 0):
        out[column] = np.nan
    for t in range(len(row)):
        j, tag, source = t - layout.conditions, layout.tags[t], layout.sources[t]
        value = (
            row[t] if j < 0 else tag.centre + tag.scale * (tuning.offsets[j] + tuning.gains[j] * levels[j])
        )
        if source.turn and j >= 0:
            least = -180 if source.low < 0 else 0
            value = least + (value - least) % source.turn
        out[source.column] = value


@kernel(_nrt=False, forceinline=True)
def _decide(
    course: np.record, evidence: Evidence, bars: np.ndarray, joint: float, longest: float, is_open: bool
) -> int:
    why = DUE if 0 <= course.due <= course.row else NOTHING
    if course.score <= 1:
        course.outside, course.pressure = 0, course.pressure * _EASING
        if not is_open:
            return why
        course.calm += 1 if joint < _SETTLED and not evidence.suspects.any() else _HOVERING
        least = _CALM if course.weight >= ESTABLISHED else min(_DOUBTFUL_CALM, longest)
        return RETURNED if course.calm >= max(course.calm_needed, least) else why
    course.outside += 1
    course.pressure += min(max(course.score - 1, 1 / _MOST_PATIENCE), 1 / _LEAST_PATIENCE)
    if not is_open:
        return LEFT if course.pressure >= 1 else why
    # A drift that comes and goes must stay away for longer than it has before.
    unbroken = course.outside > longest / 2
    course.calm_needed = min(max(course.calm_needed - unbroken, 2 * course.calm), longest)
    course.weight, course.calm, course.last_outside = course.weight + 1, 0, course.row
    if why == NOTHING and course.row >= course.news_from and course.outside > 1:
        for j in range(len(bars)):
            if evidence.scores[j] > bars[j] and evidence.suspects[j]:
                return NEWS
    return why


@kernel(_nrt=False)
def _notice_turns(limits: Limits, evidence: Evidence, scales: Scales, history: History) -> None:
    """A tag that is now wrong the other way is as good as untold."""
    for j in range(len(history.ways)):
        for v in range(len(limits.views) if history.ways[j] else 0):
            steady = limits.views[v].signal == FIT and limits.views[v].rate < 1 / 4
            if steady and -history.ways[j] * evidence.averages[v, j] > scales.limits[v, j]:
                history.bars[j], history.ways[j] = 1, 0


def longest_calm(budget_rows: float) -> float:
    """The most rows that a clear waits. Waiting is time in alert, so it is a small part of the budget."""
    return float(np.clip(budget_rows / 30, 2 * _CALM, _LONGEST_CALM))


def open_course(course: np.record, longest: float) -> None:
    """An episode soon after a brief one, or a third in a row, is the same drift coming and going."""
    absence = course["row"] - course["last_outside"]
    course["repeats"] = course["repeats"] + 1 if absence <= 2 * longest else 0
    again = absence <= 4 * _CALM or course["repeats"] >= (2 if course["weight"] >= ESTABLISHED else 1)
    course["calm_needed"] = min(max(course["calm_needed"], 2 * absence), longest) if again else 0
    course["weight"], course["calm"], course["last_outside"] = 1, 0, course["row"]
