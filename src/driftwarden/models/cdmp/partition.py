"""Partitions healthy rows into regions of operation.

CDMP's fuzzy density peaks propose the centres, and a few rounds of expectation-maximisation give each
region its shape. Their number is the one that predicts the symptoms best on stretches that were held out.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.cdmp.expectation import TAILS
from driftwarden.models.cdmp.mixture import Regions, group_inputs, new_regions
from driftwarden.models.cdmp.peaks import peak_strengths

STRETCHES = 8
MOST_REGIONS = 16  # twice as many find no more faults
_SAMPLE, _PEAK_SAMPLE = 8192, 1000  # rows
_ROWS_PER_INPUT = 10  # that a region needs
_ROUNDS = 8  # of expectation-maximisation; more change no result
_WORTH = 0.02  # the gain in log density, for each symptom, that more regions must bring
_PRIOR_ROWS = 5  # of the regions' common covariance, in each one's own
_COMMON = 0.25  # the same, as a share, for a region seen in one stretch only: one idle summer is too neat
_WHOLE = 0.02  # the share of one further region that spans all the others, and serves beyond them
_EDGE = 0.002  # of the rows lie beyond each bound of a condition
_ANGLE = 0.3  # the weight of an angle among the centres, or the wind's direction would take most regions
_STILL = 0.02  # of the common variance: an input that varies less in a region rests there
_SHRINKAGES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.0)  # tried in turn


class Space(NamedTuple):
    """What a partition needs to know of its inputs."""

    given: int
    turns: np.ndarray
    noise: np.ndarray  # the least variance of each
    shrinkage: float = 0.0  # of the correlations, for few rows


class Moments(NamedTuple):
    """Of each stretch's rows in each region, about `origins`. A last input of ones gives sums and counts."""

    origins: np.ndarray
    products: list[np.ndarray]  # for each group: stretches x regions x inputs x inputs

    def without(self, stretch: int) -> "Moments":
        return Moments(self.origins, [np.delete(own, stretch, axis=0) for own in self.products])


class Partition(NamedTuple):
    space: Space
    moments: Moments
    bounds: np.ndarray  # as in `Regions`

    def regions(self, held_out: int | None = None) -> Regions:
        moments = self.moments if held_out is None else self.moments.without(held_out)
        shares, means, covariances = _gaussians(self.space, moments)
        if len(shares) > 1:
            visits = moments.products[0][:, :, -1, -1] + 1e-9
            doubt = _COMMON * ((visits / visits.sum(axis=0)) ** 2).sum(axis=0)
            covariances = [_blended(own, shares, doubt) for own in covariances]
            middle = shares @ means
            apart = wrapped(means - middle, self.space.turns)
            for group, inputs in enumerate(group_inputs(self.space.given, means.shape[1] - self.space.given)):
                between = (shares[:, None] * apart[:, inputs]).T @ apart[:, inputs]
                between *= 1 - self.space.shrinkage * (1 - np.eye(len(inputs)))
                whole = np.tensordot(shares, covariances[group], 1) + between
                covariances[group] = np.r_[whole[None], covariances[group]]
            shares, means = np.r_[_WHOLE, shares], np.r_[middle[None], means]
        return new_regions(shares, means, covariances, self.bounds)


def partition(inputs: np.ndarray, fresh: int, space: Space, fuzzy: bool) -> Partition:
    """`inputs` are in time order, and have no NaN. So many of them are `fresh`, and not only held."""
    chosen = np.arange(0, len(inputs), -(-len(inputs) // _SAMPLE))
    rows, symptoms = inputs[chosen], inputs.shape[1] - space.given
    edges = np.searchsorted(chosen, stretch_edges(len(inputs)))
    bounds = np.quantile(rows[:, : space.given], [_EDGE, 1 - _EDGE], axis=0)
    bounds[:, space.turns[: space.given] > 0] = [[-np.inf], [np.inf]]
    single = _grown(rows, np.ones((len(rows), 1), np.float32), space, edges, 1)
    best, best_fit = Partition(space, single, bounds), -np.inf
    for shrinkage in _SHRINKAGES:
        candidate = best._replace(space=space._replace(shrinkage=shrinkage))
        if (fit := _held_out_fit(candidate, rows, edges)) < best_fit:
            break
        best, best_fit = candidate, fit

    space, is_angle = best.space, space.turns > 0
    angles = 2 * np.pi * rows[:, is_angle] / space.turns[is_angle]
    plain = np.c_[rows[:, ~is_angle], _ANGLE * np.sin(angles), _ANGLE * np.cos(angles)].astype(np.float32)
    most = min(MOST_REGIONS, fresh // (_ROWS_PER_INPUT * len(group_inputs(space.given, symptoms)[0])))
    centres = _centres(plain, most, fuzzy) if most > 1 else plain[:0]
    count, misses = 2, 0
    while count <= len(centres) and misses < 2:
        nearest = ((centres[:count] ** 2).sum(axis=1) - 2 * plain @ centres[:count].T).argmin(axis=1)
        candidate = best._replace(
            moments=_grown(rows, np.eye(count, dtype=np.float32)[nearest], space, edges, _ROUNDS)
        )
        fit, count, misses = _held_out_fit(candidate, rows, edges), 2 * count, misses + 1
        if fit > best_fit + _WORTH * symptoms:
            best, best_fit, misses = candidate, fit, 0
    return best


def stretch_edges(rows: int) -> np.ndarray:
    return np.arange(STRETCHES + 1) * rows // STRETCHES


def wrapped(offsets: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Changes the offsets of angles to the shorter way round."""
    for i in np.flatnonzero(turns):
        offsets[..., i] -= turns[i] * np.rint(offsets[..., i] / turns[i])
    return offsets


def _centres(rows: np.ndarray, count: int, fuzzy: bool) -> np.ndarray:
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), _PEAK_SAMPLE)).astype(int)]
    return sample[np.argsort(-peak_strengths(sample, fuzzy), kind="stable")[:count]]


def _grown(rows: np.ndarray, members: np.ndarray, space: Space, edges: np.ndarray, rounds: int) -> Moments:
    """`members` is rows x regions: how much each row belongs to each."""
    members = members[:, members.any(axis=0)]
    origins = rows[members.argmax(axis=0)]
    for _ in range(rounds):
        shares, origins, covariances = _gaussians(
            space, _moments(rows, members, origins, space, edges[[0, -1]])
        )
        distances, heights = _distances(rows, origins, covariances, space)
        logs = np.log(shares) + heights - distances / 2
        members = np.exp(np.maximum(logs - logs.max(axis=1)[:, None], -30)).astype(np.float32)
        members /= members.sum(axis=1)[:, None]
    return _moments(rows, members, origins, space, edges)


def _moments(
    rows: np.ndarray, members: np.ndarray, origins: np.ndarray, space: Space, edges: np.ndarray
) -> Moments:
    groups = [np.r_[inputs, -1] for inputs in group_inputs(space.given, rows.shape[1] - space.given)]
    products = [np.zeros((len(edges) - 1, len(origins), len(own), len(own))) for own in groups]
    for k, origin in enumerate(origins):
        own = np.flatnonzero(members[:, k] > 1e-3)
        offsets = np.c_[wrapped(rows[own] - origin, space.turns), np.ones(len(own))]
        offsets *= np.sqrt(members[own, k])[:, None]
        for stretch, part in enumerate(np.split(offsets, np.searchsorted(own, edges[1:-1]))):
            for group, inputs in enumerate(groups):
                columns = part[:, inputs] if len(groups) > 1 else part
                products[group][stretch, k] = columns.T @ columns
    return Moments(origins, products)


def _gaussians(space: Space, moments: Moments) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each region's share, mean and covariances."""
    means, covariances = moments.origins.astype(float), []
    groups = group_inputs(space.given, means.shape[1] - space.given)
    for inputs, products in zip(groups, moments.products, strict=True):
        total = products.sum(axis=0)
        counts = total[:, -1, -1] + 1e-6
        shifts = total[:, -1, :-1] / counts[:, None]
        squares = total[:, :-1, :-1] - counts[:, None, None] * shifts[:, :, None] * shifts[:, None]
        own = squares / counts.clip(1)[:, None, None]
        own *= 1 - space.shrinkage * (1 - np.eye(len(inputs)))
        own = _blended(own, counts / counts.sum(), _PRIOR_ROWS / (counts + _PRIOR_ROWS))
        covariances.append(own + np.diag(space.noise[inputs]))
        means[:, inputs] = moments.origins[:, inputs] + shifts
    return counts / counts.sum(), means, covariances


def _blended(covariances: np.ndarray, shares: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Each with a part of the regions' common covariance. An input that rests takes no slopes from it."""
    common = np.tensordot(shares, covariances, 1)
    moves = np.diagonal(covariances, 0, 1, 2) >= _STILL * np.diagonal(common)
    tied = (moves[:, :, None] & moves[:, None]) | np.eye(len(common), dtype=bool)
    return covariances + parts[:, None, None] * (common * tied - covariances)


def _distances(
    rows: np.ndarray, means: np.ndarray, covariances: list[np.ndarray], space: Space
) -> tuple[np.ndarray, np.ndarray]:
    """Rows x regions: the squared Mahalanobis distances. And each region's log density at its mean."""
    distances, heights = np.zeros((len(means), len(rows)), np.float32), np.zeros(len(means))
    groups = group_inputs(space.given, rows.shape[1] - space.given)
    whiteners = [np.linalg.inv(np.linalg.cholesky(own)).astype(np.float32) for own in covariances]
    for k, mean in enumerate(means.astype(np.float32)):
        offsets = wrapped(rows - mean, space.turns)
        for inputs, whitener in zip(groups, whiteners, strict=True):
            white = (offsets[:, inputs] if len(groups) > 1 else offsets) @ whitener[k].T
            distances[k] += np.einsum("ij,ij->i", white, white)
            heights[k] += np.log(whitener[k].diagonal()).sum()
    return distances.T, heights


def _held_out_fit(candidate: Partition, rows: np.ndarray, edges: np.ndarray) -> float:
    """The mean log density of the symptoms given the conditions, but for a constant."""
    space, given, total = candidate.space, candidate.space.given, 0.0
    for stretch in range(STRETCHES):
        shares, means, covariances = _gaussians(space, candidate.moments.without(stretch))
        own = rows[edges[stretch] : edges[stretch + 1]]
        total += _log_density(own, shares, means, covariances, space)
        if given:
            alone = [covariances[0][:, :given, :given]]
            narrow = space._replace(turns=space.turns[:given])
            total -= len(covariances) * _log_density(own[:, :given], shares, means[:, :given], alone, narrow)
    return total / len(rows)


def _log_density(
    rows: np.ndarray, shares: np.ndarray, means: np.ndarray, covariances: list[np.ndarray], space: Space
) -> float:
    distances, heights = _distances(rows, means, covariances, space)
    power = (TAILS + sum(own.shape[1] for own in covariances)) / 2
    return np.logaddexp.reduce(np.log(shares) + heights - power * np.log1p(distances / TAILS), axis=1).sum()
