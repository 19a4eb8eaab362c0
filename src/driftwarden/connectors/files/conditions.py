"""Proposes the tags that may be conditions: by their names, and by whether other tags move with them."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from driftwarden.schemas.records import Samples

_WORDS = {
    "the wind": {"wind", "windspeed", "ws"},
    "the weather": {"ambient", "amb", "outdoor", "outside", "weather", "humidity", "irradiance"},
    "a setpoint": {"setpoint", "sp", "ref", "target", "command", "cmd"},
    "a load": {"load", "demand", "throughput"},
    "a speed": {"speed", "rpm"},
}
_MOMENTS = 2048
_MOST_ASSETS = 8
_LEAST_MOMENTS = 30
_RELATED = 0.3  # a correlation


class Candidate(NamedTuple):
    tag: str
    meaning: str  # of its name
    follower: str | None  # the tag that moves most with it, if any does
    correlation: float


class Survey:
    """Keeps the values of the first few assets at evenly spread moments."""

    def __init__(self) -> None:
        self._assets: dict[str, _Moments] = {}

    def add(self, samples: Samples, no_data: Collection[float] = ()) -> None:
        if len(samples.times) and (samples.asset in self._assets or len(self._assets) < _MOST_ASSETS):
            if samples.asset not in self._assets:
                self._assets[samples.asset] = _Moments(int(samples.times[0]))
            self._assets[samples.asset].add(samples, no_data)

    def candidates(self, unfit: Collection[str]) -> list[Candidate]:
        """The best supported first. `unfit` tags are no candidates, and no evidence."""
        found = [one for moments in self._assets.values() for one in moments.candidates(unfit)]
        best = {one.tag: one for one in sorted(found, key=lambda one: abs(one.correlation))}
        return sorted(best.values(), key=lambda one: -abs(one.correlation))


class _Moments:
    def __init__(self, start: int) -> None:
        self._start, self._step = start, 1
        self._places: dict[str, int] = {}
        self._table = np.zeros((_MOMENTS, 0))

    def add(self, samples: Samples, no_data: Collection[float]) -> None:
        places = np.array([self._places.setdefault(tag, len(self._places)) for tag in samples.tags])
        if more := len(self._places) - self._table.shape[1]:
            self._table = np.pad(self._table, ((0, 0), (0, more)), constant_values=np.nan)
        while samples.times.max() - self._start >= self._step * _MOMENTS:
            merged = np.where(np.isnan(self._table[1::2]), self._table[::2], self._table[1::2])
            self._table, self._step = np.vstack([merged, np.full_like(merged, np.nan)]), 2 * self._step
        rows, columns = np.nonzero(np.isfinite(samples.values) & ~np.isin(samples.values, list(no_data)))
        moments = np.maximum(samples.times[rows] - self._start, 0) // self._step
        tags = columns if samples.columns is None else samples.columns[rows]
        self._table[moments, places[tags]] = samples.values[rows, columns]

    def candidates(self, unfit: Collection[str]) -> list[Candidate]:
        series = {tag: self._table[:, place] for tag, place in self._places.items() if tag not in unfit}
        meanings = {tag: meaning for tag in series if (meaning := _meaning(tag))}
        others = [tag for tag in series if tag not in meanings]
        found = []
        for tag, meaning in meanings.items():
            pairs = ((other, _correlation(series[tag], series[other])) for other in others)
            follower, correlation = max(pairs, key=lambda pair: abs(pair[1]), default=(None, 0.0))
            found.append(
                Candidate(tag, meaning, follower if abs(correlation) >= _RELATED else None, correlation)
            )
        return found


def _meaning(tag: str) -> str | None:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tag)}
    return next((meaning for meaning, own in _WORDS.items() if words & own), None)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of ranks, so that neither a bent relation nor a marker for no data hides it."""
    known = np.isfinite(first) & np.isfinite(second)
    ranks = [np.searchsorted(np.sort(own[known]), own[known]) for own in (first, second)]
    if known.sum() < _LEAST_MOMENTS or not (ranks[0].any() and ranks[1].any()):
        return 0.0
    return float(np.corrcoef(*ranks)[0, 1])
