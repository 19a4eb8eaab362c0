"""Gives a drift its type and its concept."""

from dataclasses import replace

import numpy as np

from driftwarden.models.cdmp.concepts import ConceptPool, likeness
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.expectation import LEVEL
from driftwarden.models.cdmp.history import CELL_ENERGY, CELL_LEVEL
from driftwarden.models.cdmp.onset import fit_rise, misfits
from driftwarden.models.cdmp.tracing import mean_of
from driftwarden.models.cdmp.watch import Loop
from driftwarden.schemas.outputs import DriftType

_SIGNATURE_ROWS = 256  # enough for a random disturbance to swing both ways
_REACH = 3  # bounds a misfit by its tag's own level, or faults in closely related tags would look alike
_SETTLING_ROWS = 128  # in which a plant's answer spreads from tag to tag, and is still one concept
_DOUBT = 0.7  # log odds that the other type needs to replace the one given, or a type would flicker
_UNLIKE = 0.6  # below what recognises a concept, so that a drift does not move on to itself


def typed(
    loop: Loop, pool: ConceptPool, event: DriftEvent, earliest: int, raised: int, end: int
) -> DriftEvent:
    history = loop.history
    rise = fit_rise(loop, earliest, raised, end)
    if rise.onset < event.onset_row - 2 * history.cell:
        event = replace(event, onset_row=rise.onset, onset_time=history.time_of(rise.onset))
    abruptness = rise.abruptness + {"abrupt": _DOUBT, "incremental": -_DOUBT}.get(event.drift_type or "", 0)
    return _named(pool, event, signature(loop, (raised // history.cell - 1) * history.cell, end), abruptness)


def moved_on(loop: Loop, pool: ConceptPool, event: DriftEvent, raised: int, onset: int) -> DriftEvent | None:
    """A step that leaves the drift unlike what it was begins another concept."""
    history = loop.history
    if event.concept is None or onset - raised < _SETTLING_ROWS:
        return None
    before, now = signature(loop, raised, onset - history.cell), signature(loop, onset, history.row)
    if likeness(now, before) > _UNLIKE:
        return None
    return _named(pool, replace(event, drift_type=None, concept=None), now, abruptness=1)


def signature(loop: Loop, start: int, end: int) -> np.ndarray:
    """2 x symptoms: the shift in the misfit and its extra spread, in standard deviations."""
    history = loop.history
    cells = history.cells_between(max(start, end - _SIGNATURE_ROWS), end)[1]
    # A step that has only just come fills no cell.
    levels = cells[:, CELL_LEVEL] if len(cells) else loop.scales.signals[[LEVEL]]
    own = misfits(loop.regions, levels.astype(float)).clip(-_REACH * abs(levels), _REACH * abs(levels))
    spread = np.sqrt(mean_of(cells[:, CELL_ENERGY]) + own.var(axis=0)) - 1
    return np.array([own.mean(axis=0), spread.clip(0)])


def _named(pool: ConceptPool, event: DriftEvent, signature: np.ndarray, abruptness: float) -> DriftEvent:
    """The event with its concept, from the pool or new to it."""
    own = None if event.drift_type == "recurrent" else event.concept
    known = pool.recognise(signature, abruptness, other_than=own)
    if known is None:
        concept = own or pool.add(signature)
        pool.follow(concept, signature, abruptness)
        kind: DriftType = "abrupt" if abruptness > 0 else "incremental"
        return replace(event, drift_type=kind, concept=concept, last_seen_row=None, last_seen_time=None)
    if known == event.concept:
        return event
    if own is not None:
        pool.discard(own)
    row, time = pool.last_seen(known)
    return replace(event, drift_type="recurrent", concept=known, last_seen_row=row, last_seen_time=time)
