"""What networks and sensors do to a clean stream: gaps, frozen tags, and late and repeated messages."""

import heapq
from collections.abc import Iterator

import numpy as np

from driftwarden.schemas.records import Samples, Waveform
from driftwarden.simulators.scenario import Dirt

Timed = tuple[int, Samples | Waveform]
"""A message and the time at which it arrives."""


def soiled(messages: Iterator[Timed], dirt: Dirt, step: int, rng: np.random.Generator) -> Iterator[Timed]:
    """Takes the one-row messages of one source, `step` apart, and gives them in order of arrival."""
    waiting: list[tuple[int, int, Samples | Waveform]] = []
    gap_left = frozen_left = tag = 0
    held = 0.0
    for number, (time, message) in enumerate(messages):
        gap, freeze, late, repeat, choice = rng.random(5).tolist()
        if not gap_left and _begins(gap, dirt.gaps, dirt.gap_rows):
            gap_left = dirt.gap_rows
        if not frozen_left and _begins(freeze, dirt.frozen, dirt.frozen_rows):
            frozen_left = dirt.frozen_rows
            tag = int(choice * len(message.tags)) if isinstance(message, Samples) else 0
            held = message.values[0, tag] if isinstance(message, Samples) else message.samples[0]
        if frozen_left:
            frozen_left -= 1
            (message.values[:, tag] if isinstance(message, Samples) else message.samples).fill(held)
        if gap_left:
            gap_left -= 1
        else:
            delay = (1 + int(choice * dirt.late_rows)) * step + 1
            heapq.heappush(waiting, (time + delay * (late < dirt.late), 2 * number, message))
            if repeat < dirt.repeated:
                heapq.heappush(waiting, (time + delay, 2 * number + 1, message))
        while waiting and waiting[0][0] <= time:
            arrival, _, due = heapq.heappop(waiting)
            yield arrival, due
    for arrival, _, due in sorted(waiting):
        yield arrival, due


def _begins(draw: float, share: float, rows: int) -> bool:
    """Whether a spell of `rows` starts, so that such spells fill `share` of all rows."""
    return draw * (share + rows * (1 - share)) < share
