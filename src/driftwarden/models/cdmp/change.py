"""Describes a drift from the recent rows: its signature, its tags, its onset and how fast it came."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.accepted import model_of
from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.events import InvolvedTag
from driftwarden.models.cdmp.evidence import (
    FAST,
    LEVEL,
    SIGNATURE_VIEWS,
    SLOW,
    SLOW_LEVEL,
    SLOW_SPREAD,
    SPREAD,
)
from driftwarden.models.cdmp.history import NO_TIME, History
from driftwarden.models.residuals import FRESH, FROZEN, trace

_WINDOW = 128  # most rows behind a signature
_WIDTHS = np.array([1, 2, 4, 8, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 450, 640, 900, 1300, 2000])
_ABRUPT = 40  # rows: a drift that is complete within these is abrupt
_CLEARLY = 4.0  # how much better a slow ramp must fit, in long-run variances
_MOST_TAGS = 5
_PRESENT = 16  # rows behind the present value of a tag
_FRONT_LOADED = 0.55  # a steady ramp has a third of its late height early on
_PROMPT = np.array([[0.3], [1], [1]])  # levels lag behind their cause, so they count less in a path


class Shape(NamedTuple):
    onset: int
    abrupt: bool


def recent_rows(history: History, gap: int, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are still in the ring, and whether each follows the one before."""
    slots = np.arange(start, end) % len(history.rows)
    times = history.times[slots]
    timed = (times[1:] != NO_TIME) & (times[:-1] != NO_TIME)
    follows = np.r_[False, ~timed | (np.diff(times) <= gap)]
    return history.rows[slots] + history.tracks["origin"], follows


def time_of(history: History, row: int) -> int | None:
    """A row's time; beyond the ring, that of its block."""
    course = history.course[0]
    if row >= course["row"] - len(history.rows):
        time = history.times[row % len(history.rows)]
    else:
        time = history.block_times[row // course["block"] % len(history.blocks)]
    return None if time == NO_TIME else int(time)


def is_steady(baseline: Baseline, history: History) -> bool:
    """Whether the last few blocks are alike, which is far cheaper to tell than what has changed."""
    course = history.course[0]
    blocks = history.blocks[(course["row"] // course["block"] - np.arange(1, 7)) % len(history.blocks)]
    blocks[:, 2] = np.sqrt(blocks[:, 2])
    blocks /= baseline.accepted.limits["limits"][course["mode"]][:, SIGNATURE_VIEWS].T
    return bool(np.ptp(blocks, axis=0).max() < max(1, np.abs(blocks).max() / 3))


class Change:
    """The rows before `end`, as the present mode's model reads them.

    A signature is 3 x tags: the shift in level, the shift in residual and the extra spread, each in limits.
    """

    def __init__(self, baseline: Baseline, history: History, end: int, length: int = _WINDOW) -> None:
        """About `length` rows are read one by one, and older ones as blocks."""
        course = history.course[0]
        self._history, self.end, self._since = history, end, int(course["mode_since"])
        mode, self._block, oldest = (
            course["mode"],
            int(course["block"]),
            int(course["row"]) - len(history.rows),
        )
        self._model, limits = model_of(baseline.accepted, mode), baseline.accepted.limits["limits"][mode]
        self._shares = history.averages["views"][mode] / limits
        aligned = (end - length) // self._block * self._block
        self._start = min(max(aligned, self._since, oldest, 0), end - 1)
        lead = max(self._start - 1, oldest, 0)
        rows, follows = recent_rows(history, baseline.gap, lead, end)
        kinds, levels, residuals = (
            array[self._start - lead :] for array in trace(self._model, rows, follows)
        )
        self._values, self._levels = rows[self._start - lead :], levels.astype(float)
        self._residuals = np.where(kinds == FRESH, residuals, np.nan).astype(float)
        self._frozen = kinds == FROZEN
        self._limits = limits[:, SIGNATURE_VIEWS].T.astype(float)

    def first_sign(self) -> np.ndarray:
        """The signature that the smoothed views show now, before the onset is known."""
        shares = self._shares
        level, residual, spread = (
            np.where(np.abs(shares[:, fast]) > np.abs(shares[:, slow]), shares[:, fast], shares[:, slow])
            for fast, slow in ((LEVEL, SLOW_LEVEL), (FAST, SLOW), (SPREAD, SLOW_SPREAD))
        )
        return np.array([level, residual, spread.clip(0) * (np.abs(residual) < 0.5)])

    def signature(self, start: int, end: int | None = None) -> np.ndarray:
        window = self._window(start, end)
        levels, residuals = self._levels[window], self._residuals[window]
        shift = _mean(residuals)
        spread = (1.25 * _mean(np.abs(residuals - shift)) - 1).clip(0) / (np.sqrt(1 + self._limits[2]) - 1)
        return np.array([_mean(levels) / self._limits[0], shift / self._limits[1], spread])

    def frozen(self, start: int, end: int | None = None) -> np.ndarray:
        """Which tags stand still in most of those rows."""
        window = self._frozen[self._window(start, end)]
        return 2 * window.sum(axis=0) > len(window)

    def tags(self, onset: int, names: Sequence[str | int]) -> tuple[np.ndarray, tuple[InvolvedTag, ...]]:
        """Which entries of the signature show the drift best, and the tags most involved.

        A tag that moves shifts its neighbours' residuals too, so a shift in level ranks higher.
        """
        signature = self.signature(onset)
        level, shift, spread = np.abs(signature)
        scores = level + np.minimum(np.maximum(shift, spread), np.inf if level.max() < 1 else 1 + level)
        ranked = np.argsort(-scores, kind="stable")[:_MOST_TAGS]
        ranked = ranked[scores[ranked] >= min(max(0.4 * scores.max(), 0.7), scores.max())]
        ranked = ranked[np.isfinite(self._model.tags["centre"][ranked])]
        sizes = np.abs(signature) * (scores >= 0.7 * scores.max())
        tags = tuple(self._tag(j, names[j], signature[:, j], onset) for j in ranked)
        return (sizes > 0) & (sizes >= 0.7 * sizes.max(axis=0)), tags

    def _tag(self, j: int, name: str | int, signature: np.ndarray, onset: int) -> InvolvedTag:
        tag, window = self._model.tags[j], self._window(onset)
        level, shift, spread = np.abs(signature)
        values = self._values[window, j][np.isfinite(self._levels[window, j])][-_PRESENT:]
        usual = float(tag["centre"])
        value = float(values.mean()) if len(values) else usual
        if spread > max(level, shift):
            return InvolvedTag(name, usual, value, "unsteady")
        if level < min(0.5, shift / 2):
            own, before = self._model.weights[tag["group"], tag["slot"]].reshape(2, -1)[:, tag["slot"]]
            per_level = tag["gain"] * max(own + before, own / 20)  # the residual of a steady offset
            usual = float(value - tag["scale"] * signature[1] * self._limits[1, j] / per_level)
        return InvolvedTag(name, usual, value, "up" if value > usual else "down")

    def shape(self, signature: np.ndarray, earliest: int, latest: int) -> Shape:
        """Fits "flat, ramp, flat" to the path along a signature, with the onset between two rows.

        A plant answers a step slowly too, but most at first. So that is also abrupt: a path that covers
        in its first rows far more than a steady ramp would.
        """
        rows, counts, path = self._path(signature, earliest)
        if len(rows) < 4:
            return Shape(min(self._start, latest), True)
        path = path - counts @ path / counts.sum()
        onsets = (rows - (counts - 1) / 2)[: max(np.searchsorted(rows, latest, "right"), 1)]
        gains = _ramp_gains(rows - self.end, counts, path, onsets - 1 - self.end)
        steps = path[counts == 1]
        noise = _long_run_variance(steps)
        quick = min(_ABRUPT, max((self.end - latest) / 2, 8)) >= _WIDTHS
        # The quickest shape that fits about as well as any: a ramp fitted to a step starts too early.
        best = gains.max(axis=1)
        width = np.argmax(best >= best.max() - _CLEARLY * noise)
        onset = int(min(onsets[gains[width if quick[width] else best.argmax()].argmax()], latest))
        return Shape(onset, bool(quick[width]) or self._is_front_loaded(rows, counts, path, onset))

    def _is_front_loaded(self, rows: np.ndarray, counts: np.ndarray, path: np.ndarray, onset: int) -> bool:
        age = (rows - onset) / min(self.end - onset, 4 * _ABRUPT)
        parts = [age < 0, (age >= 0.125) & (age < 0.375), (age >= 0.5)]
        if not all(part.any() for part in parts):
            return False
        before, early, late = (np.average(path[part], weights=counts[part]) for part in parts)
        return bool(early - before >= _FRONT_LOADED * (late - before))

    def _window(self, start: int, end: int | None = None) -> slice:
        """Of the rows read one by one: at least three, and at most _WINDOW."""
        last = (end or self.end) - self._start
        return slice(max(min(start - self._start, last - 3), last - _WINDOW, 0), max(last, 0))

    def _path(self, signature: np.ndarray, earliest: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each old block and recent row: its middle, its length and its progress along a signature."""
        signature = signature * _PROMPT
        weights = signature * (np.abs(signature) >= 0.5 * np.abs(signature).max()) / self._limits
        block, ring = self._block, len(self._history.blocks)
        oldest = max(self._since, earliest, int(self._history.course["row"][0]) - (ring - 1) * block)
        numbers = np.arange(-(-oldest // block), self._start // block)
        blocks = self._history.blocks[numbers % ring].astype(float)
        first = min(max(earliest - self._start, 0), len(self._levels) - 1)
        levels, residuals = (
            _backfilled(self._levels)[first:],
            np.where(np.isnan(self._levels), _backfilled(self._residuals), np.nan_to_num(self._residuals))[
                first:
            ],
        )
        features = np.concatenate([blocks, np.stack([levels, residuals, residuals**2], axis=1)])
        # Sizes grow as levels do. A normal residual's mean size is 0.8 of its root mean square.
        features[:, 2] = 3 * np.sqrt(features[:, 2])
        features[: len(blocks), 2] *= 0.8
        rows = np.r_[numbers * block + (block - 1) / 2, np.arange(self._start + first, self.end)]
        counts = np.r_[np.full(len(numbers), block), np.ones(len(levels))]
        return rows, counts, (features * weights).sum(axis=(1, 2))


def _ramp_gains(rows: np.ndarray, counts: np.ndarray, path: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Widths x starts: the sum of squares of a centred path that each rising ramp explains."""
    terms = np.array([counts, counts * rows, counts * rows**2, counts * path, counts * path * rows])
    sums = np.c_[np.zeros(5), terms.cumsum(axis=1)]
    widths = _WIDTHS[:, None]
    low, high = sums[:, None, np.searchsorted(rows, starts)], sums[:, np.searchsorted(rows, starts + widths)]
    (n, t, tt, y, ty), after = high - low, sums[:, -1, None, None] - high
    total = (t - starts * n) / widths + after[0]
    square = (tt - 2 * starts * t + starts**2 * n) / widths**2 + after[0]
    product = (ty - starts * y) / widths + after[3]
    return product.clip(0) ** 2 / np.maximum(square - total**2 / counts.sum(), 1e-6)


def _long_run_variance(path: np.ndarray) -> float:
    """Of a path's noise, from the changes between means of 8 rows, but for the largest: the drift."""
    means = path[len(path) % 8 :].reshape(-1, 8).mean(axis=1)
    if len(means) < 4:
        return float(path.var())
    return float(8 * np.quantile(np.diff(means) ** 2, 0.75) / 1.3)


def _mean(values: np.ndarray) -> np.ndarray:
    """Per column, of the known values; 0 if there are none."""
    return np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)


def _backfilled(levels: np.ndarray) -> np.ndarray:
    """Each missing value replaced by the next known one, which is what a doubted step turned out to be."""
    rows = np.where(np.isfinite(levels), np.arange(len(levels))[:, None], len(levels) - 1)
    return np.nan_to_num(np.take_along_axis(levels, np.minimum.accumulate(rows[::-1])[::-1], axis=0))
