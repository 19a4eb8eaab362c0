"""Fits the model of healthy running (see residuals.py), and gives its residuals on held-out stretches."""

from itertools import pairwise

import numpy as np

from driftwarden.models.residuals import FRESH, HUGE, TAG, HealthyModel, Trace, group_shape, trace

FEWEST_VALUES = 8  # a tag with fewer is not modelled
SLOW_WAVES = 4.8
_WANDERING, _SPAN = 0.2, 2.0  # with this share of slow variance, a tag is known within so many deviations
_FEWEST_CHANGES = 16  # a tag with fewer has a level only: it neither predicts nor is predicted
_FOLDS = 5
_SHRINKAGES = (1.0, 0.6, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_LONGEST_HOLD = 64


def fit_healthy(
    rows: np.ndarray, follows: np.ndarray, constant_scale: np.ndarray | float = 0.0
) -> tuple[HealthyModel, Trace]:
    """The model, and the readings of each row under a model that did not see its stretch.

    `follows[i]` says that row i comes straight after row i - 1. `constant_scale` is the least scale of a
    tag that never changes.
    """
    clean = without_glitches(rows)
    tags, varies = describe(clean, constant_scale)
    levels = filled((clean - tags["centre"]) / tags["scale"] * varies)
    tags["span"] = np.where(slow_variance(levels) > _WANDERING, _SPAN, np.inf)
    varies &= (np.diff(levels, axis=0) != 0).sum(axis=0) >= _FEWEST_CHANGES
    levels *= varies
    groups, slots = group_shape(len(tags))
    order = related_order(levels) if groups > 1 else np.arange(len(tags))
    tags["group"][order], tags["slot"][order] = np.divmod(np.arange(len(tags)), slots)

    edges = np.linspace(0, len(rows), _FOLDS + 1).astype(int)
    weights = np.empty((_FOLDS + 1, groups, 2 * slots, 2 * slots), np.float32)
    for group in range(groups):
        members = order[group * slots : (group + 1) * slots]
        pairs = np.zeros((len(rows), 2 * slots))
        pairs[1:, : len(members)] = levels[1:, members]
        pairs[1:, slots : slots + len(members)] = levels[:-1, members]
        pairs[~follows] = 0
        weights[:, group] = _precisions(pairs, edges, max(follows[1:].mean(), 1 / len(rows)))

    parts = []
    for fold, (start, end) in enumerate(pairwise(edges)):
        tags["gain"] = varies / np.sqrt(weights[fold, tags["group"], tags["slot"], tags["slot"]])
        lead = min(start, 1)
        part = trace(HealthyModel(tags, weights[fold]), rows[start - lead : end], follows[start - lead : end])
        parts.append([array[lead:] for array in part])
    held_out = Trace(*map(np.concatenate, zip(*parts, strict=True)))
    noise = np.maximum(_robust_rms(held_out.residuals, held_out.kinds == FRESH), 0.5)
    tags["gain"] = varies / np.sqrt(weights[-1, tags["group"], tags["slot"], tags["slot"]]) / noise
    held_out.residuals[:] /= noise
    return HealthyModel(tags, weights[-1].copy()), held_out


def without_glitches(rows: np.ndarray) -> np.ndarray:
    """The rows, with NaN for infinities and for rare values far from all others of their tag."""
    rows = np.where(np.abs(rows) < HUGE, rows, np.nan)
    ordered, counts = np.sort(rows, axis=0), np.isfinite(rows).sum(axis=0)

    def ends(skipped: np.ndarray) -> np.ndarray:
        ranks = np.clip([skipped, counts - 1 - skipped], 0, len(rows) - 1)
        return np.take_along_axis(ordered, ranks, axis=0)

    usual = ends(counts // 100 + 1)
    low, high = np.where(usual[0] < usual[1], usual, ends(np.ones_like(counts)))
    return np.where((rows >= 2 * low - high) & (rows <= 2 * high - low), rows, np.nan)


def slow_variance(series: np.ndarray) -> np.ndarray:
    """Per column, the variance in swings too slow for the series to show their size: up to about two cycles.

    For white noise it is SLOW_WAVES / len(series) of the variance.
    """
    halves = np.arange(1, 17)
    waves = np.cos(np.outer(halves, (np.arange(len(series)) + 0.5) * np.pi / len(series)))
    return 2 / (1 + (halves / 4) ** 2) @ (waves.astype(series.dtype) @ series / len(series)) ** 2


def describe(clean: np.ndarray, constant_scale: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's own figures, and whether it varies."""
    tags = np.zeros(clean.shape[1], TAG)
    known = np.isfinite(clean)
    counts = np.maximum(known.sum(axis=0), 1)
    first = clean[known.argmax(axis=0), np.arange(len(tags))]
    offsets = np.where(known, clean - first, 0)
    mean = offsets.sum(axis=0) / counts
    deviation = np.sqrt((((offsets - mean) * known) ** 2).sum(axis=0) / counts)
    centre = np.where(counts >= FEWEST_VALUES, first + mean, np.nan)
    varies = deviation > 1e-13 * np.abs(centre)

    changes = np.abs(np.diff(clean, axis=0))
    changed = changes > 0
    quantum = np.where(changed, changes, np.inf).min(axis=0, initial=np.inf)
    least = np.fmax(np.fmax(2e-4 * np.abs(centre), constant_scale), 1e-12)
    tags["centre"] = centre
    tags["scale"] = np.where(varies, np.maximum(deviation, np.nan_to_num(quantum, posinf=0) / 1.5), least)
    tags["jump"] = np.where(
        varies & changed.any(axis=0), 5 * _robust_rms(changes / tags["scale"], changed), 5
    )
    for j in np.flatnonzero(varies & (changes == 0).any(axis=0)):
        runs = np.diff(np.flatnonzero(np.r_[True, changes[:, j] != 0, True]))
        tags["hold"][j] = min(np.sort(runs)[len(runs) * 19 // 20] - 1, _LONGEST_HOLD)
    return tags, varies


def _robust_rms(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Per column, the root mean square of the used values, each counted up to four times that."""
    used = used & np.isfinite(values)
    squares, counts = np.where(used, values, 0) ** 2, np.maximum(used.sum(axis=0), 1)
    mean = squares.sum(axis=0) / counts
    for _ in range(3):
        mean = np.minimum(squares, 16 * mean).sum(axis=0) / counts
    return np.sqrt(mean)


def filled(levels: np.ndarray) -> np.ndarray:
    for j in np.flatnonzero(np.isnan(levels).any(axis=0)):
        known = np.flatnonzero(np.isfinite(levels[:, j]))
        levels[:, j] = np.interp(np.arange(len(levels)), known, levels[known, j]) if len(known) else 0
    return levels


def related_order(levels: np.ndarray) -> np.ndarray:
    """The tags in the order of a maximum spanning tree of correlations, so that related tags are near."""
    sample = levels[:: -(-len(levels) // 2000)].astype(np.float32)
    related = np.abs(sample.T @ sample)
    order, pull = [0], related[0].copy()
    for _ in range(len(related) - 1):
        pull[order[-1]] = np.nan
        order.append(int(np.nanargmax(pull)))
        pull = np.maximum(pull, related[order[-1]])
    return np.array(order)


def _precisions(pairs: np.ndarray, edges: np.ndarray, paired_share: float) -> np.ndarray:
    """A precision matrix without each fold, then one from all rows.

    Covariances shrink towards tags that depend on their own past only, by what predicts held-out rows best.
    """
    size, slots = pairs.shape[1], pairs.shape[1] // 2
    folds = np.array([pairs[start:end].T @ pairs[start:end] for start, end in pairwise(edges)])
    total = folds.sum(axis=0)
    counts = np.r_[len(pairs) - np.diff(edges), len(pairs)] * paired_share
    covariances = np.concatenate([total - folds, total[None]]) / counts[:, None, None]
    own = covariances[-1] * np.tile(np.eye(slots), (2, 2))
    floor = np.diag(np.where(np.diag(own) > 0, 1e-5 * np.diag(own), 1))
    best, least_loss = np.empty(0), np.inf
    for shrinkage in _SHRINKAGES:
        precisions = np.linalg.inv((1 - shrinkage) * covariances + shrinkage * own + floor)
        now = precisions[:-1, :slots] / precisions[:-1, range(slots), range(slots), None]
        loss = np.log(((now @ folds) * now).sum(axis=(0, 2)) + 1e-12).sum()
        if loss > least_loss - 0.005 * size / 2:
            break
        best, least_loss = precisions, loss
    return best
