"""Causal time features: what a row and the rows before it say about each tag.

A tag gives two signals, its level and its residual under the model of healthy running. Each signal is a
feature, and so are its smoothed mean and smoothed size at each rate. A stream starts as if it had been
healthy until then, so the start of a faulty run looks like the onset of that fault.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.healthy import FEWEST_VALUES, fit_healthy, without_glitches
from driftwarden.models.jit import kernel
from driftwarden.models.residuals import HealthyModel, Memory, new_memory, smooth, step
from driftwarden.schemas.migrations import kernn as migrations
from driftwarden.schemas.stored import Array, require, stored

RATES = (0.25, 0.06)
_SETTLED = 6  # a rate is used if the labelled stretches last this many of its time constants
_REFERENCE_ROWS, _BLOCK = 8192, 256


@stored(migrations.trail_from_1)
class Trail(NamedTuple):
    """What one stream's past leaves behind."""

    memory: Memory
    averages: Annotated[
        np.ndarray, Array(np.float32, None, None)
    ]  # (a mean and a square for each rate) x signals


@stored()
@dataclass(frozen=True, eq=False)
class TimeFeatures:
    healthy: HealthyModel
    at_rest: Annotated[np.ndarray, Array(np.float32, None, None)]  # the averages of a healthy stream
    rates: Annotated[np.ndarray, Array(np.float32, None)]
    timeless: bool  # only the levels count, so rows may come in any order

    @property
    def tags(self) -> int:
        return len(self.healthy.tags)

    @property
    def width(self) -> int:
        """Feature `i` comes from tag `i % tags`."""
        return 2 * self.tags * (1 + 2 * len(self.rates))

    def new_trail(self) -> Trail:
        return Trail(new_memory(self.healthy), self.at_rest.copy())

    def transform(
        self, values: np.ndarray, trail: Trail, follows: bool, residuals: np.ndarray | None = None
    ) -> np.ndarray:
        """The features of the next rows of a stream; NaN for those of a missing value.

        `values` is C-ordered float64. `residuals` replace the model's own, except where they are NaN.
        """
        if not follows:
            trail.averages[:] = self.at_rest
        out = np.empty((len(values), self.width), np.float32)
        _transform(
            values, follows, self.healthy, self.rates, trail, _NONE if residuals is None else residuals, out
        )
        if self.timeless:
            out[:, self.tags :] = 0
        return out

    def can_follow(self, trail: Trail) -> bool:
        return trail.memory.suits(self.healthy) and trail.averages.shape == self.at_rest.shape

    def check(self) -> None:
        require(
            self.at_rest.shape == (2 * len(self.rates), 2 * self.tags), "the averages do not fit the tags"
        )


_NONE = np.empty((0, 0), np.float32)


def fit_features(
    runs: Sequence[np.ndarray], used: np.ndarray, reference: np.ndarray, stretch: float, wanted: np.ndarray
) -> tuple[TimeFeatures, np.ndarray]:
    """The features, and their values at the `wanted` rows.

    Rows are counted through all runs, and `reference` and `wanted` are ascending. The reference rows
    teach the model of healthy running. They get held-out residuals, as their own would be too small.
    `used` marks the tags to use, and `stretch` is the usual length of a labelled stretch,
    or 0 for features without any past.
    """
    edges = np.cumsum([0, *map(len, runs)])

    def gather(rows: np.ndarray) -> np.ndarray:
        parts = np.split(rows, np.searchsorted(rows, edges[1:-1]))
        return np.concatenate(
            [run[part - edge] for run, part, edge in zip(runs, parts, edges, strict=False)], dtype=np.float64
        )

    blocks = np.arange(len(reference)) // _BLOCK
    reference = reference[blocks % -(-len(reference) // _REFERENCE_ROWS) == 0]
    follows = (np.diff(reference, prepend=-2) == 1) & ~np.isin(reference, edges)
    healthy_rows = np.ascontiguousarray(gather(reference))
    healthy, held_out = _fit_healthy(healthy_rows, follows, np.where(used, gather(wanted), np.nan))
    plain = TimeFeatures(healthy, np.empty((0, 2 * len(used)), np.float32), np.empty(0, np.float32), False)
    signals = plain.transform(healthy_rows, plain.new_trail(), False, held_out)
    square = np.nansum(signals**2, axis=0) / np.maximum(np.isfinite(signals).sum(axis=0), 1)
    rates = np.array([rate for rate in RATES if stretch * rate >= _SETTLED], np.float32)
    at_rest = np.tile([0 * square, square], (len(rates), 1)).astype(np.float32)
    features = TimeFeatures(healthy, at_rest, rates, timeless=not stretch)

    out = np.empty((len(wanted), features.width), np.float32)
    for run, edge in zip(runs, edges, strict=False):
        trail = features.new_trail()
        for start in range(0, len(run), _BLOCK):
            values = np.array(run[start : start + _BLOCK], np.float64, order="C")
            span = [edge + start, edge + start + len(values)]
            known, here = slice(*np.searchsorted(reference, span)), slice(*np.searchsorted(wanted, span))
            residuals = np.full(values.shape, np.nan, np.float32)
            residuals[reference[known] - span[0]] = held_out[known]
            out[here] = features.transform(values, trail, start > 0, residuals)[wanted[here] - span[0]]
    return features, out


def _fit_healthy(
    rows: np.ndarray, follows: np.ndarray, everything: np.ndarray
) -> tuple[HealthyModel, np.ndarray]:
    """A tag that is constant or absent in the healthy rows takes its scale from the rows of all classes."""
    everything = without_glitches(everything)
    everything[:, np.isnan(everything).all(axis=0)] = np.inf
    with np.errstate(invalid="ignore"):
        centre, spread = np.nanmedian(everything, axis=0), np.nan_to_num(np.nanstd(everything, axis=0))
    absent = np.isfinite(rows).sum(axis=0) < FEWEST_VALUES
    rows = np.where(absent | np.isinf(centre), centre, rows)
    if len(rows) < FEWEST_VALUES:
        rows = np.resize(rows, (FEWEST_VALUES, rows.shape[1]))
    healthy, held_out = fit_healthy(rows, np.resize(follows, len(rows)), spread / 4)
    return healthy, held_out.residuals[: len(follows)]


@kernel
def _transform(
    values: np.ndarray,
    follows: bool,
    healthy: HealthyModel,
    rates: np.ndarray,
    trail: Trail,
    residuals: np.ndarray,
    out: np.ndarray,
) -> None:
    memory, averages, signals = trail.memory, trail.averages, np.empty(2 * values.shape[1], np.float32)
    tags, readings, count = healthy.tags, memory.readings, values.shape[1]
    for row in range(len(values)):
        step(healthy, memory, values[row], follows or row > 0)
        for tag in range(count):
            level, residual = (values[row, tag] - tags[tag].centre) / tags[tag].scale, readings[tag].residual
            if len(residuals) and not np.isnan(residuals[row, tag]):
                residual = residuals[row, tag]
            if np.isnan(tags[tag].centre):
                level = residual = 0.0  # the tag is not used
            elif not np.isfinite(values[row, tag]):
                level = residual = np.nan
            elif np.isnan(residual):
                residual = 0.0
            signals[tag], signals[count + tag] = level, residual
        _advance(signals, rates, averages, out[row])


@kernel(inline="always")
def _eighth_root(value: np.float32) -> np.float32:
    """Stands in for a logarithm, which does not vectorise."""
    return np.sqrt(np.sqrt(np.sqrt(value)))


@kernel
def _advance(signals: np.ndarray, rates: np.ndarray, averages: np.ndarray, out: np.ndarray) -> None:
    """Signals grow as their fourth root beyond about 2, so that a spike or a past fault is soon forgotten."""
    count, largest, nan = len(signals), np.float32(1e6), np.float32(np.nan)
    for signal in range(count):
        value = signals[signal]
        value = largest if value > largest else -largest if value < -largest else value
        root = _eighth_root(np.float32(1) + value * value * np.float32(0.25))
        out[signal] = value / (root * root * root)
    for which in range(len(rates)):
        rate, means, squares = rates[which], averages[2 * which], averages[2 * which + 1]
        mean_out, size_out = out[(2 * which + 1) * count :], out[(2 * which + 2) * count :]
        for signal in range(count):
            value, mean = out[signal], means[signal]
            means[signal] = mean = smooth(mean, value, rate) if value == value else mean
            mean_out[signal] = mean if value == value else nan
        for signal in range(count):
            value, square = out[signal], squares[signal]
            squares[signal] = square = smooth(square, value * value, rate) if value == value else square
            size_out[signal] = (
                np.float32(8) * _eighth_root(square + np.float32(0.05)) if value == value else nan
            )
