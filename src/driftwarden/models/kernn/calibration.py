"""From scores to p-values, by their rank among the scores of rows that were held out from training.

Several steps here raise a p-value above that rank, which cannot make it invalid. Only a row that is
unfamiliar to a class gets less.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.envelope import quantiles
from driftwarden.models.kernn.sampling import divides
from driftwarden.schemas.stored import Array, require, stored

DISTINCT, SUBTLE, UNPROVEN = 0, 1, 2
"""How near a fault is to health. A subtle one mostly looks healthy. With one run of either, the little that
tells them apart may be the runs' noise, and is unproven."""

AT_THE_LIMIT = 0.05
"""No p-value is larger for a row that is unfamiliar to every class."""

_SCORE_SHARE = 0.8  # of the level; the rest is for rows that are unfamiliar to their own class
_SECOND = 0.99  # keeps a class in the set, but not at its head
_FULL_WEIGHT = 100  # rows
_NEAR = 2.5  # a score
_PLAIN = 10  # robust standard deviations of healthy rows
_PLAIN_LEVEL = 2.5  # the same where there are only levels, whose compression makes this of about 5


class HeldOut(NamedTuple):
    """How the training rows fared while they were held out."""

    labels: np.ndarray
    scores: np.ndarray  # rows x classes
    excess: np.ndarray  # rows x classes: how unfamiliar, as a multiple of the class's tightest limit


@stored()
class Calibration(NamedTuple):
    """The held-out scores in ascending order: each class's in turn, and then all of them."""

    scores: Annotated[np.ndarray, Array(np.float32, None)]
    # The p-value of a score above the one before, up to this one.
    tails: Annotated[np.ndarray, Array(np.float32, "scores")]
    # Where each list starts and the last one ends. Each ends with infinity.
    starts: Annotated[np.ndarray, Array(np.int64, None)]
    nearness: Annotated[np.ndarray, Array(np.int8, None)]  # for each class
    healthy: int  # that class, or -1

    def check(self) -> None:
        classes = len(self.nearness)
        require(len(self.starts) == classes + 2 and -1 <= self.healthy < classes, "a class is out of range")
        require(divides(self.starts, len(self.scores)), "the classes do not divide the held-out scores")


def nearness_to_health(
    held_out: HeldOut,
    rows: np.ndarray,
    labels: np.ndarray,
    several_runs: np.ndarray,
    healthy: int | None,
    timeless: bool,
) -> np.ndarray:
    """`rows` are the features of all training rows.

    Healthy rows that were recorded while a fault died away look like that fault. It is distinct all the
    same if some feature is plainly far from its healthy median.
    """
    nearness = np.full(len(several_runs), DISTINCT, np.int8)
    if healthy is not None:
        looks_well = (held_out.excess[:, healthy] <= 1) & (held_out.scores[:, healthy] < _NEAR)
        plain = _PLAIN_LEVEL if timeless else _PLAIN
        centre = np.median(rows[labels == healthy], axis=0)
        spread = 1.48 * np.median(np.abs(rows[labels == healthy] - centre), axis=0) + 0.02
        for label in np.flatnonzero(quantiles(1.0 * looks_well, held_out.labels, len(nearness), 0.5) == 1):
            if (np.abs(np.median(rows[labels == label], axis=0) - centre) / spread).max() < plain:
                nearness[label] = SUBTLE if several_runs[label] and several_runs[healthy] else UNPROVEN
    return nearness


def calibrate(held_out: HeldOut, nearness: np.ndarray, healthy: int | None) -> Calibration:
    """In the pooled list every class weighs the same, unless it has few rows."""
    labels, classes = held_out.labels, len(nearness)
    scores = held_out.scores[np.arange(len(labels)), labels]
    weights = 1 / np.maximum(np.bincount(labels, minlength=classes), _FULL_WEIGHT)
    lists, tails = [], []
    for label in range(classes + 1):
        rows = np.flatnonzero((labels == label) | (label == classes))
        rows = rows[np.argsort(scores[rows], kind="stable")]
        mass, new_row = weights[labels[rows]], weights[label] if label < classes else weights.max()
        as_bad = np.append(np.cumsum(mass[::-1])[::-1], 0) / _SCORE_SHARE
        lists.append(np.append(scores[rows], np.inf))
        tails.append(np.minimum((as_bad + new_row) / (mass.sum() + new_row), 1))
    return Calibration(
        scores=np.concatenate(lists, dtype=np.float32),
        tails=np.concatenate(tails, dtype=np.float32),
        starts=np.cumsum([0, *map(len, lists)], dtype=np.int64),
        nearness=nearness,
        healthy=-1 if healthy is None else healthy,
    )


@kernel(_nrt=False)
def rank(
    scores: np.ndarray, excess: np.ndarray, calibration: Calibration, per_class: bool, out: np.ndarray
) -> None:
    """Writes one row's p-values to `out`.

    A class that is clearly the nearest never gets a small p-value: classes that lie far apart would lose a
    fixed share of their rows for no other reason than the level, and many more on the slightest shift.
    And wherever an unproven fault is plausible, so is health.
    """
    held_out, tails, starts = calibration.scores, calibration.tails, calibration.starts
    nearness, healthy = calibration.nearness, calibration.healthy
    for label in range(len(out)):
        score, which = scores[label], label if per_class else len(out)
        low, length = starts[which], starts[which + 1] - starts[which]
        while length > 1:
            half = length // 2
            low += half * (held_out[low + half - 1] < score)
            length -= half
        out[label] = max(np.float64(tails[low]), max(1 - score, 0) ** 2)
    _limit(scores, excess, out)
    for label in range(len(out)):
        if healthy >= 0 and nearness[label] == UNPROVEN:
            out[healthy] = max(out[healthy], out[label])
    for label in range(len(out)):
        out[label] = np.rint(1e6 * out[label]) / 1e6


@kernel(_nrt=False)
def _limit(scores: np.ndarray, excess: np.ndarray, p: np.ndarray) -> None:
    """Lowers the p-values of the classes to which a row is unfamiliar.

    They fall by degrees, so that a higher confidence reaches further. But such a class is not left alone in
    a set, and neither is another for the removal of a likelier one.
    """
    familiar, best = 0.0, 0
    for label in range(len(p)):
        familiar = max(familiar, p[label] if excess[label] <= 1 else 0.0)
    for label in range(len(p)):
        if excess[label] > 1:
            floor = _SECOND * familiar if p[label] >= familiar else 0.0
            p[label] = max(min(p[label], AT_THE_LIMIT / excess[label] ** 4), floor)
        best = label if p[label] > p[best] else best
    if excess[best] > 1:
        rival = int(best == 0)
        for label in range(len(p)):
            rival = label if label != best and scores[label] < scores[rival] else rival
        p[rival] = p[best]


def held_out_p_values(held_out: HeldOut, calibration: Calibration, per_class: bool) -> np.ndarray:
    out = np.empty_like(held_out.scores)
    for scores, excess, row in zip(held_out.scores, held_out.excess, out, strict=True):
        rank(scores, excess, calibration, per_class, row)
    return out
