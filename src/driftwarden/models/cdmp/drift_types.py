"""Gives a drift its type and its concept."""

from dataclasses import replace

import numpy as np

from driftwarden.models.cdmp.concepts import ConceptPool, likeness, unsigned
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.expectation import FIT, LEVEL
from driftwarden.models.cdmp.history import CELL_ENERGY, CELL_FIT, CELL_LEVEL
from driftwarden.models.cdmp.onset import fit_rise
from driftwarden.models.cdmp.watch import Loop
from driftwarden.schemas.outputs import DriftType

_DOUBT = 0.02  # how much better the other type must fit to replace the one given
_SIGNATURE_ROWS = 128


def typed(
    loop: Loop, pool: ConceptPool, event: DriftEvent, earliest: int, raised: int, end: int
) -> DriftEvent:
    rise = fit_rise(loop.history, earliest, raised, end)
    abrupt = rise.abruptness > (_DOUBT if event.drift_type == "incremental" else -_DOUBT)
    if rise.onset < event.onset_row - 2 * loop.history.cell:
        event = replace(event, onset_row=rise.onset, onset_time=loop.history.time_of(rise.onset))
    if event.drift_type == "recurrent":
        assert event.concept is not None
        if abrupt or pool.could_ramp(event.concept):
            return event
        event = replace(event, concept=None)
    return _named(pool, event, signature(loop, max(event.onset_row, earliest), end), abrupt)


def moved_on(loop: Loop, pool: ConceptPool, event: DriftEvent, raised: int, onset: int) -> DriftEvent | None:
    """A step that leaves the drift unlike what it was begins another concept."""
    history = loop.history
    if event.concept is None or onset - raised < _SIGNATURE_ROWS:
        return None
    before, now = signature(loop, raised, onset - history.cell), signature(loop, onset, history.row)
    if (
        likeness(unsigned(now), unsigned(before)) if pool.swings(event.concept) else likeness(now, before)
    ) > 0.6:
        return None
    return _named(pool, replace(event, concept=None), now, abrupt=True)


def _named(pool: ConceptPool, event: DriftEvent, signature: np.ndarray, abrupt: bool) -> DriftEvent:
    """The event with its concept, from the pool or new to it."""
    known = pool.recognise(signature, abrupt, other_than=event.concept)
    if known is not None:
        if event.concept is not None:
            pool.discard(event.concept)
        row, time = pool.last_seen(known)
        return replace(event, drift_type="recurrent", concept=known, last_seen_row=row, last_seen_time=time)
    concept = event.concept or pool.add(signature)
    pool.follow(concept, signature, abrupt)
    kind: DriftType = "abrupt" if abrupt else "incremental"
    return replace(event, drift_type=kind, concept=concept, last_seen_row=None, last_seen_time=None)


def signature(loop: Loop, start: int, end: int) -> np.ndarray:
    """3 x symptoms: the shift in LEVEL, the shift in FIT and the extra spread, each in limits."""
    history, limits = loop.history, loop.limits
    cells = history.cells_between(max(start, end - _SIGNATURE_ROWS), end)[1]
    if not len(cells):
        cells = history.cells[[(end - 1) // history.cell % len(history.cells)]]
    level, fit = (limits.limits[limits.views["signal"] == signal][2] for signal in (LEVEL, FIT))
    means = cells.mean(axis=0)
    spread = np.sqrt(np.maximum(means[CELL_ENERGY] - means[CELL_FIT] ** 2, 1)) - 1
    return np.array([means[CELL_LEVEL] / level, means[CELL_FIT] / fit, spread], float)
