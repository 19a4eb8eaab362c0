"""Behaviour that a user has accepted: the baseline's own, with some tags shifted, scaled or noisier.

So it holds at every load and in all weather, and not only where it was seen.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.evidence import FADED
from driftwarden.models.cdmp.expectation import EXPECTED, FIT, LEVEL, UNIT
from driftwarden.models.cdmp.tracing import Traced, mean_of, trace
from driftwarden.models.cdmp.watch import Loop
from driftwarden.schemas.stored import Array, require, stored

_CLEARLY = 20.0  # in twice the log likelihood


@stored()
class Accepted(NamedTuple):
    """Each symptom reads `offset + gain * healthy`, and its deviations are `noise` times as large."""

    offsets: Annotated[np.ndarray, Array(np.float32, None)]
    gains: Annotated[np.ndarray, Array(np.float32, "offsets")]
    noise: Annotated[np.ndarray, Array(np.float32, "offsets")]
    event: DriftEvent | None  # the clear of its episode

    def check(self) -> None:
        require((self.gains > 0).all() and (self.noise > 0).all(), "an accepted drift has no scale")


def unchanged(symptoms: int) -> Accepted:
    return Accepted(
        np.zeros(symptoms, np.float32), np.ones(symptoms, np.float32), np.ones(symptoms, np.float32), None
    )


def look_back(
    loop: Loop, concept: Accepted, inputs: np.ndarray, suspects: np.ndarray | None = None
) -> Traced:
    """Recent inputs as they are under a concept."""
    given, inputs = loop.layout.given, inputs.copy()
    inputs[:, given:] = (inputs[:, given:] - concept.offsets) / concept.gains
    unknown = np.r_[np.zeros(len(loop.layout.averages), bool), loop.grains > 0]
    if suspects is not None:
        unknown[given:] |= suspects > 0
    return trace(loop.regions, loop.room.turns, inputs, unknown)


def best_concept(loop: Loop, concepts: list[Accepted], present: int, inputs: np.ndarray) -> int:
    """The present one, unless another fits the rows clearly better."""
    misfits = []
    for concept in concepts:
        deviations = look_back(loop, concept, inputs).results[:, [LEVEL, FIT]] / concept.noise
        misfits.append(np.nansum(9 * np.log1p(deviations**2 / 8) + 2 * np.log(concept.noise)))
    return int(np.argmin(misfits)) if min(misfits) < misfits[present] - _CLEARLY else present


def learn_concept(loop: Loop, present: Accepted, inputs: np.ndarray) -> Accepted:
    """Moves the suspects to where they are. If that leaves a shift, as of many tags a little, moves all."""
    wrong = (loop.evidence.suspects > 0) | (loop.history.bars > 1)
    concept = _moved(loop, present, inputs, wrong)
    fits = mean_of(look_back(loop, concept, inputs).results[:, FIT]) / concept.noise
    if (np.abs(fits) > loop.limits.slowest(FIT)).any() or np.mean(fits**2) > FADED**2:
        concept = _moved(loop, concept, inputs, np.ones_like(wrong))
    results, limits = look_back(loop, concept, inputs).results, loop.limits
    steps = (results[1:, FIT] - limits.memory * results[:-1, FIT]) * limits.whitening
    sizes = np.sqrt(
        np.max([mean_of((own - mean_of(own)) ** 2) for own in (results[:, LEVEL], results[:, FIT], steps)], 0)
    )
    return concept._replace(noise=np.where(sizes > 1.25, 1.1 * sizes, 1).astype(np.float32))


def _moved(loop: Loop, concept: Accepted, inputs: np.ndarray, wrong: np.ndarray) -> Accepted:
    """A gain is fitted only where the expected value varied far more than the tag's noise."""
    results, values = look_back(loop, concept, inputs, wrong).results, inputs[:, loop.layout.given :]
    expected = np.where(np.isnan(values), np.nan, results[:, EXPECTED])
    varied = expected - mean_of(expected)
    variance = mean_of(varied**2)
    slopes = (mean_of(varied * values) / (variance + 1e-12)).clip(0.1, 10)
    gains = np.where(wrong & (variance > 25 * mean_of(results[:, UNIT + FIT] ** 2)), slopes, concept.gains)
    offsets = np.where(
        wrong & np.isfinite(values).any(axis=0), mean_of(values - gains * expected), concept.offsets
    )
    return concept._replace(offsets=offsets.astype(np.float32), gains=gains.astype(np.float32))
