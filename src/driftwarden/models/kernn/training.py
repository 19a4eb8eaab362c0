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
    quantiles,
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
from driftwarden.models.kernn.signatures import Signatures, learn_signatures, likenesses, with_least
from driftwarden.models.kernn.temporal import Calibration, TemporalModel, p_value

Progress = Callable[[float], None]

_K = 5
_BLUR = 4.0  # in spreads of a class: a fault this close to health may owe the gap to its run's noise
_BAG_ROWS, _BAG_ROWS_PER_CLASS = 512, 64
_TRAINING_ROWS, _TRAINING_READINGS = 16_000, 2_000_000
_FEWEST_HEALTHY = 20
_ONE_RUN_MARGIN = 1.1  # blocks of one run are more alike than two runs
_SCORE_SHARE = 0.8  # of the level; the rest is for rows lost to the envelope and the signatures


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
        mass, new_row = weights[labels[rows]], weights[label] if label < classes else weights.max()
        as_bad = np.append(np.cumsum(mass[::-1])[::-1], 0) / _SCORE_SHARE
        lists.append(np.append(scores[rows], np.inf))
        tails.append(np.minimum((as_bad + new_row) / (mass.sum() + new_row), 1))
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


class _Fit(NamedTuple):
    """What is learned from one set of rows, before the kernel."""

    envelope: Envelope
    signatures: Signatures
    metric: Metric
    points: np.ndarray
    labels: np.ndarray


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
    tables = [run.values for run in runs]
    features, rows = fit_features(tables, _shared_tags(runs, classes), reference, stretch, positions)
    order = np.argsort(labels[positions], kind="stable")
    rows, positions = rows[order], positions[order]
    labels = labels[positions]
    run_ids = np.searchsorted(np.cumsum([len(table) for table in tables]), positions, side="right")
    progress(0.15)

    def learn(train: np.ndarray) -> _Fit:
        moments = class_moments(rows[train], labels[train], classes)
        metric = discriminant(moments, labels[train], healthy) if parts.metric else standardised(moments)
        signatures = learn_signatures(moments, labels[train], healthy, 2 * features.tags)
        kept = spread(labels[train], max(fair_cap(moments.counts, _BAG_ROWS), _BAG_ROWS_PER_CLASS))
        points = embed_rows(moments.filled[kept], metric)
        return _Fit(outline(moments, healthy), signatures, metric, points, labels[train][kept])

    trials, oddities = [], []
    for train, held in time_folds(labels, run_ids, positions):
        fit = learn(train)
        filled = fill_rows(rows[held], fit.envelope, labels[held])
        trials.append(Trial(fit.points, fit.labels, embed_rows(filled, fit.metric), labels[held]))
        oddities.append(_oddity(filled, fit))
        progress(0.15 + 0.12 * len(trials))
    final = learn(np.ones(len(labels), bool))
    recipe = choose(
        [trial.thinned(400) for trial in trials],
        classes,
        (parts.k or _K,),
        _BLUR,
        final.metric.radius,
        parts.kernel,
    )
    progress(0.85)

    several_runs = np.array([np.ptp(run_ids[labels == label]) > 0 for label in range(classes)])
    strange, unlike = _reach(oddities, [trial.held_labels for trial in trials], several_runs)
    envelope, signatures = limited(final.envelope, strange), with_least(final.signatures, unlike, healthy)

    held_labels = np.concatenate([labels[:0], *(trial.held_labels for trial in trials)])
    folds = [ratios(trial.held_points, recipe.bag(trial.points, trial.labels, classes)) for trial in trials]
    scores = np.vstack([np.empty((0, classes)), *folds])
    own = scores[np.arange(len(scores)), held_labels]
    calibration = calibrate(
        own * np.where(several_runs, 1, _ONE_RUN_MARGIN)[held_labels], held_labels, classes
    )
    strange, unlike = np.concatenate([np.empty((2, 0, classes)), *oddities], axis=1)
    scores[(strange > envelope.limits) | (1 - unlike < signatures.least)] = np.inf
    bag = recipe.bag(final.points, final.labels, classes)
    progress(1.0)
    model = TemporalModel(features, envelope, signatures, final.metric, bag, calibration)
    return model, HeldOut(held_labels, scores)


def _shared_tags(runs: Sequence[Run], classes: int) -> np.ndarray:
    """The tags that most classes have. Whether another is present would pass for evidence of the class."""
    present = np.zeros((classes, runs[0].values.shape[1]), bool)
    for values, labels in runs:
        for label in np.unique(labels[labels >= 0]):
            present[label] |= np.isfinite(values[labels == label]).any(axis=0)
    return 2 * present.sum(axis=0) > classes


def _oddity(rows: np.ndarray, fit: _Fit) -> np.ndarray:
    """Strangeness and unlikeness, each rows x classes."""
    each = [
        own_strangeness(rows, fit.envelope, np.full(len(rows), label))
        for label in range(len(fit.envelope.limits))
    ]
    return np.array([np.column_stack(each), 1 - likenesses(rows, fit.signatures)])


def _reach(oddities: list[np.ndarray], labels: list[np.ndarray], several_runs: np.ndarray) -> np.ndarray:
    """How strange and how unlike itself each class gets when held out, or NaN.

    Whole runs all count. Of the blocks of a single run the median does: the block with the fault's onset
    is strange only to a model that never saw one. Such a class also gets the room that other classes
    needed between their runs.
    """
    classes = len(several_runs)
    out = np.full((2, classes), np.nan)
    for kind in range(2):
        folds = np.reshape(
            [
                quantiles(odd[kind, np.arange(len(own)), own], own, classes, 0.95)
                for odd, own in zip(oddities, labels, strict=True)
            ],
            (-1, classes),
        )
        for label in np.flatnonzero(~np.isnan(folds).all(axis=0)):
            out[kind, label] = (np.nanmax if several_runs[label] else np.nanmedian)(folds[:, label])
        if len(between := out[kind, several_runs & ~np.isnan(out[kind])]):
            out[kind, ~several_runs] = np.maximum(out[kind, ~several_runs], np.median(between))
    return out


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
