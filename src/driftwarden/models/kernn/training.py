"""Fits a `TemporalModel`, and calibrates it on stretches that it had not seen.

Neighbours in time are not exchangeable with the rows of a new run, so no row is scored against a model
that knows its surroundings. Metric, kernel and bag are fitted once without each fold, the folds' scores
are pooled, and a new row's score under the model of all rows is ranked among them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from driftwarden.models.features import fit_features
from driftwarden.models.healthy import slow_variance
from driftwarden.models.jit import kernel
from driftwarden.models.kernn.calibration import DISTINCT, HeldOut, calibrate, nearness_to_health
from driftwarden.models.kernn.envelope import Envelope, fill_rows, limited, outline, quantiles, strangeness
from driftwarden.models.kernn.metric import Metric, class_moments, discriminant, embed_rows, standardised
from driftwarden.models.kernn.neighbours import Trial, choose, ratios
from driftwarden.models.kernn.parts import EVERYTHING, Parts
from driftwarden.models.kernn.sampling import fair_cap, spread, thin, time_folds
from driftwarden.models.kernn.shapes import Shapes, learn_shapes, misfit, with_limits
from driftwarden.models.kernn.signatures import (
    Signatures,
    disturbance,
    learn_signatures,
    likeness,
    with_least,
)
from driftwarden.models.kernn.temporal import TemporalModel

Progress = Callable[[float], None]

_K = 5
_BLUR = 4.0  # in spreads of a class: a fault this close to health may owe the gap to its run's noise
_BAG_ROWS, _BAG_ROWS_PER_CLASS = 512, 64
_TRAINING_ROWS, _TRAINING_READINGS = 16_000, 2_000_000
_FEWEST_HEALTHY, _FEWEST_FOR_SHAPE = 20, 100
_WANDER = 3  # the variance between runs, over the slow variance within one


class Run(NamedTuple):
    """Consecutive rows."""

    values: np.ndarray  # rows x tags
    labels: np.ndarray  # each row's class as a number, or -1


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
    shapes: Shapes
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
    several_runs = np.array([np.ptp(run_ids[labels == label]) > 0 for label in range(classes)])
    progress(0.15)

    def learn(train: np.ndarray) -> _Fit:
        own = labels[train]
        moments, well = class_moments(rows[train], own, classes), own == healthy
        wander = _wander(moments.filled[well], run_ids[train][well]) if well.any() else 0.0
        shapes = learn_shapes(moments, own, healthy, 2 * features.tags)
        metric = discriminant(moments, own, healthy, wander) if parts.metric else standardised(moments)
        signatures = learn_signatures(moments, own, healthy, 2 * features.tags)
        kept = spread(own, max(fair_cap(moments.counts, _BAG_ROWS), _BAG_ROWS_PER_CLASS))
        points = embed_rows(moments.filled[kept], metric)
        return _Fit(outline(moments, healthy, wander), signatures, shapes, metric, points, own[kept])

    trials, oddities = [], []
    for train, held in time_folds(labels, run_ids, positions):
        fit = learn(train)
        filled = fill_rows(rows[held], fit.envelope, labels[held])
        trials.append(Trial(fit.points, fit.labels, embed_rows(filled, fit.metric), labels[held]))
        oddities.append(_oddity(filled, fit.envelope, fit.signatures, fit.shapes))
        progress(0.15 + 0.12 * len(trials))
    final = learn(np.ones(len(labels), bool))
    thinned = [trial.thinned(400) for trial in trials]
    recipe = choose(thinned, classes, (parts.k or _K,), parts.gammas, _BLUR, final.metric.radius)
    progress(0.85)

    held_labels = [trial.held_labels for trial in trials]
    folds = [ratios(trial.held_points, recipe.bag(trial.points, trial.labels, classes)) for trial in trials]
    scores = np.vstack([np.empty((0, classes)), *folds])
    most_strange, most_unlike, most_unfit = _reach(oddities, held_labels, several_runs)
    strange, unlike, unfit = np.concatenate([np.empty((3, 0, classes)), *oddities], axis=1)
    envelope, is_healthy = limited(final.envelope, most_strange), np.arange(classes) == healthy
    held_out = HeldOut(np.concatenate([labels[:0], *held_labels]), scores, strange / envelope.limits)
    nearness = nearness_to_health(
        held_out, fill_rows(rows, envelope, labels), labels, several_runs, healthy, features.timeless
    )
    # What a fault near health seems to disturb is mostly the noise of its runs.
    signatures = with_least(final.signatures, most_unlike, is_healthy | (nearness != DISTINCT))
    shapeless = (np.bincount(labels) < _FEWEST_FOR_SHAPE) | (len(features.rates) == 0)
    shapes = with_limits(final.shapes, most_unfit, is_healthy | shapeless)
    excess = np.max([held_out.excess, signatures.least / (1 - unlike), unfit / shapes.limits], axis=0)
    held_out = held_out._replace(excess=excess)
    bag, calibration = recipe.bag(final.points, final.labels, classes), calibrate(held_out, nearness, healthy)
    progress(1.0)
    return TemporalModel(features, envelope, signatures, shapes, final.metric, bag, calibration), held_out


def _wander(rows: np.ndarray, run_ids: np.ndarray) -> np.ndarray:
    """A feature that drifts in healthy rows differs by more between runs than a few runs can show."""
    return _WANDER / len(np.unique(run_ids)) * slow_variance(rows - rows.mean(axis=0))


def _shared_tags(runs: Sequence[Run], classes: int) -> np.ndarray:
    """The tags that most classes have. Whether another is present would pass for evidence of the class."""
    present = np.zeros((classes, runs[0].values.shape[1]), bool)
    for values, labels in runs:
        for label in np.unique(labels[labels >= 0]):
            present[label] |= np.isfinite(values[labels == label]).any(axis=0)
    return 2 * present.sum(axis=0) > classes


@kernel
def _oddity(rows: np.ndarray, envelope: Envelope, signatures: Signatures, shapes: Shapes) -> np.ndarray:
    """Strangeness, unlikeness and misfit, each rows x classes."""
    out = np.empty((3, len(rows), len(envelope.limits)))
    scratch = np.empty((2, len(signatures.centre)), np.float32)
    for row in range(len(rows)):
        size = disturbance(rows[row], signatures, scratch[0])
        for label in range(out.shape[2]):
            out[0, row, label] = strangeness(rows[row], envelope, label)
            out[1, row, label] = 1 - likeness(scratch[0], size, signatures, label)
            out[2, row, label] = misfit(rows[row], shapes, label, scratch[1])
    return out


def _reach(oddities: list[np.ndarray], labels: list[np.ndarray], several_runs: np.ndarray) -> np.ndarray:
    """How far each kind of oddity goes in each class when held out, or NaN.

    Whole runs all count. Of the blocks of a single run the median does: the block with the fault's onset
    is strange only to a model that never saw one. Such a class also gets the room that other classes
    needed between their runs.
    """
    classes = len(several_runs)
    out = np.full((3, classes), np.nan)
    for kind in range(3):
        folds = np.full((len(labels), classes), np.nan)
        for fold, own in enumerate(labels):
            folds[fold] = quantiles(oddities[fold][kind, np.arange(len(own)), own], own, classes, 0.95)
        for label in np.flatnonzero(~np.isnan(folds).all(axis=0)):
            out[kind, label] = (np.nanmax if several_runs[label] else np.nanmedian)(folds[:, label])
        if len(between := out[kind, several_runs & ~np.isnan(out[kind])]):
            out[kind, ~several_runs] = np.maximum(out[kind, ~several_runs], np.median(between))
    return out
