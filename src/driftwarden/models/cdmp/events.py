"""What the detector reports."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from driftwarden.schemas.outputs import DriftType, Step
from driftwarden.schemas.stored import stored


@stored()
@dataclass(frozen=True, slots=True)
class InvolvedTag:
    """In the plant's units. `baseline` is what it should read, given the conditions and the sound tags."""

    name: str | int
    baseline: float
    value: float
    direction: Literal["up", "down", "unsteady"]
    limit: float | None = None  # the hard limit that it has passed
    is_rival: bool = False  # either this tag is wrong or the one before it, and the rows cannot tell which


@stored()
@dataclass(frozen=True, slots=True)
class DriftEvent:
    """Rows count from the first one after `fit`. Times are microseconds, or None for rows without times."""

    state: Step
    row: int
    time: int | None
    onset_row: int
    onset_time: int | None
    drift_type: DriftType | None  # None until enough of the drift has been seen
    concept: int | None  # the same number when a concept recurs
    tags: tuple[InvolvedTag, ...]  # the most involved first
    last_seen_row: int | None = None  # of a recurrent drift's concept
    last_seen_time: int | None = None
    reason: str | None = None  # "returned" or "accepted" for a clear; "accept undone" for a raise
    score: float = 1.0  # the highest of its tags'


class Detection(NamedTuple):
    active: np.ndarray  # per row: an episode is open
    events: list[DriftEvent]
    score: np.ndarray  # per row: the largest deviation over its limit, so 1 is the limit
    expected: np.ndarray  # rows x tags. A condition's is its own value, and an unwatched tag's NaN
