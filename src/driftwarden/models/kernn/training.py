"""Fits a `TemporalModel`, and calibrates it on stretches that it had not seen.

Neighbours in time are not exchangeable with the rows of a new run, so no row is scored against a model
that knows its surroundings. Metric, kernel and bag are fitted once without each fold, the folds' scores
are pooled, and a new row's score under the model of all rows is ranked among them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from driftwarden.models.features import fit_features
from driftwarden.models.jit import kernel
from driftwarden.models.kernn.envelope import (
    Envelope,
    fill_rows,
    limited,
    outline,
    own_strangeness,
)
from driftwarden.models.kernn.metric import (
    Metric,
    class_moments,
    discriminant,
    embed_rows,
    standardised,
)
from driftwarden.models.kernn.neighbours import Trial, choose, ratios
from driftwarden.models.kernn.parts import EVERYTHING, Parts
from driftwarden.models.kernn.sampling import fair_cap, spread, thin, time_folds
from driftwarden.models.kernn.temporal import Calibration, TemporalModel, p_value

Progress = Callable[[float], None]

_K = 5
_BAG_ROWS, _BAG_ROWS_PER_CLASS = 512, 64
_TRAINING_ROWS, _TRAINING_READINGS = 16_000, 2_000_000
_FEWEST_HEALTHY = 20


class Run(NamedTuple):
    """Consecutive rows."""

    values: np.ndarray  # rows x tags
    labels: np.ndarray  # each row's class as a number, or -1


class HeldOut(NamedTuple):
    """How the training rows fared while they were held out."""

    labels: np.ndarray
    scores: np.ndarray  # under each class; infinite outside its envelope


def calibrate(scores: np.ndarray, labels: np.ndarray, classes: int) -> Calibration:
    """In the pooled list every class weighs the same, unless it has few rows."""
    weights = 1 / np.maximum(np.bincount(labels, minlength=classes), 100)
    lists, tails = [], []
    for label in range(classes + 1):
        rows = np.flatnonzero((labels == label) | (label == classes))
        rows = rows[np.argsort(scores[rows], kind="stable")]
        mass = np.append(weights[labels[rows]], weights.max())  # the new row counts too
        lists.append(np.append(scores[rows], np.inf))
        tails.append(np.cumsum(mass[::-1])[::-1] / mass.sum())
    starts = np.cumsum([0, *map(len, lists)], dtype=np.int64)
    return Calibration(
        np.concatenate(lists, dtype=np.float32), np.concatenate(tails, dtype=np.float32), starts
    )


def _usual_stretch(runs: Sequence[Run], classes: int) -> float:
    """The median over the classes of their longest stretch."""
    longest = np.zeros(classes, np.int64)
    for run in runs:
        labels = run.labels[run.labels >= 0]
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        np.maximum.at(longest, labels[starts], np.diff(starts, append=len(labels)))
    return float(np.median(longest))


def fit_temporal(
    runs: Sequence[Run],
    classes: int,
    healthy: int | None,
    parts: Parts = EVERYTHING,
    progress: Progress = lambda share: None,
) -> tuple[TemporalModel, HeldOut]:
    """Every class must have a row."""
    labels = np.concatenate([run.labels for run in runs])
    positions = np.sort(thin(labels, min(_TRAINING_ROWS, _TRAINING_READINGS // runs[0].values.shape[1])))
    reference = np.flatnonzero(labels == healthy)
    if len(reference) < _FEWEST_HEALTHY:
        reference, healthy = np.flatnonzero(labels >= 0), None
    stretch = _usual_stretch(runs, classes) if parts.time_features else 0
    features, rows = fit_features([run.values for run in runs], reference, stretch, positions)
    order = np.argsort(labels[positions], kind="stable")
    rows, positions = rows[order], positions[order]
    labels = labels[positions]
    run_ids = np.searchsorted(np.cumsum([len(run.labels) for run in runs]), positions, side="right")
    progress(0.15)

    def learn(train: np.ndarray) -> tuple[Envelope, Metric, np.ndarray, np.ndarray]:
        moments = class_moments(rows[train], labels[train], classes)
        metric = discriminant(moments, labels[train], healthy) if parts.metric else standardised(moments)
        kept = spread(labels[train], max(fair_cap(moments.counts, _BAG_ROWS), _BAG_ROWS_PER_CLASS))
        return outline(moments), metric, embed_rows(moments.filled[kept], metric), labels[train][kept]

    trials, strange = [], [np.empty((0, classes))]
    for train, held in time_folds(labels, run_ids, positions):
        envelope, metric, points, point_labels = learn(train)
        held_rows = fill_rows(rows[held], envelope, labels[held])
        trials.append(Trial(points, point_labels, embed_rows(held_rows, metric), labels[held]))
        each = [
            own_strangeness(held_rows, envelope, np.full(len(held_rows), label)) for label in range(classes)
        ]
        strange.append(np.column_stack(each))
        progress(0.15 + 0.12 * len(trials))
    recipe = choose([trial.thinned(400) for trial in trials], classes, (parts.k or _K,), parts.kernel)
    progress(0.85)

    envelope, metric, points, point_labels = learn(np.ones(len(labels), bool))
    held_labels = np.concatenate([labels[:0], *(trial.held_labels for trial in trials)])
    own, seen = (np.arange(len(held_labels)), held_labels), np.vstack(strange)
    envelope = limited(envelope, seen[own], held_labels)
    folds = [ratios(t.held_points, recipe.bag(t.points, t.labels, classes)) for t in trials]
    scores = np.where(seen <= envelope.limits, np.vstack([seen[:0], *folds]), np.inf)
    bag, calibration = recipe.bag(points, point_labels, classes), calibrate(scores[own], held_labels, classes)
    progress(1.0)
    return TemporalModel(features, envelope, metric, bag, calibration), HeldOut(held_labels, scores)


def held_out_p_values(held_out: HeldOut, model: TemporalModel, per_class: bool) -> np.ndarray:
    out = np.zeros(held_out.scores.shape)
    _rank_rows(held_out.scores, model.calibration, per_class, out)
    return out


@kernel
def _rank_rows(scores: np.ndarray, calibration: Calibration, per_class: bool, out: np.ndarray) -> None:
    for row in range(len(scores)):
        for label in range(scores.shape[1]):
            if scores[row, label] < np.inf:
                out[row, label] = p_value(scores[row, label], label, calibration, per_class)
