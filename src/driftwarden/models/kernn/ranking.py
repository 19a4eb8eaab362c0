"""The transductive pass: a new row's score among the scored rows', as they would be with it in the bag."""

from typing import NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.envelope import Envelope, fill, strangeness
from driftwarden.models.kernn.metric import Metric, embed
from driftwarden.models.kernn.neighbours import Bag, Room, search

_OWN, _OTHERS = 0, 1


class Scored(NamedTuple):
    """The scored rows of the bag, laid out for the pass. Arrays of two are for `_OWN` and `_OTHERS`."""

    places: np.ndarray  # in the bag
    labels: np.ndarray
    means: np.ndarray  # 2 x rows: the mean of the k least distances
    reaches: np.ndarray  # 2 x rows: a new row nearer than this is one of the k
    rests: np.ndarray  # 2 x rows: the sum of the distances that it would join
    counts: np.ndarray  # 2 x rows: how many there would then be
    penalties: np.ndarray  # infinite for a row outside its class's envelope, else 0
    weights: np.ndarray  # classes x rows: what each row counts for in each class's p-value
    own_weights: np.ndarray  # what the new row counts for


def lay_out(members: np.ndarray, seen: np.ndarray, per_class: bool) -> Scored:
    """`members` are the bag's records. `seen` counts each class's scored rows, dropped ones included."""
    places, classes = np.flatnonzero(members["scored"]), len(seen)
    labels = members["label"][places]
    nearest = np.ascontiguousarray(members["nearest"][places].transpose(1, 0, 2), np.float64)
    found = np.isfinite(nearest)
    finite, counts = np.where(found, nearest, 0), found.sum(axis=2)
    means = np.divide(finite.sum(axis=2), counts, out=np.full(counts.shape, np.inf), where=counts > 0)
    # A class that lost rows to the bound counts for as many as it has had.
    stands_for = np.maximum(seen, 1) / np.maximum(np.bincount(labels, minlength=classes), 1)
    weights = np.diag(stands_for) if per_class else np.tile(stands_for, (classes, 1))
    return Scored(
        places=places,
        labels=labels,
        means=means,
        reaches=nearest[:, :, -1].copy(),
        rests=finite[:, :, :-1].sum(axis=2),
        counts=found[:, :, :-1].sum(axis=2) + 1.0,
        penalties=np.where(members["strange"][places], np.inf, 0.0),
        weights=np.ascontiguousarray(weights[:, labels]),
        own_weights=stands_for,
    )


def tie_breaks(rows: np.ndarray, seed: int) -> np.ndarray:
    """The paper's uniform `tau`, as a seeded hash of the row, so that asking twice gives one answer."""
    out = np.empty(len(rows))
    _hash_rows(np.where(np.isnan(rows), np.inf, rows).view(np.uint64), np.uint64(seed % 2**64), out)
    return out


@kernel(_nrt=False)
def _hash_rows(bits: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    for row in range(len(bits)):
        state = seed
        for word in bits[row]:
            state = ((state ^ word) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            state ^= state >> np.uint64(29)
        out[row] = (state >> np.uint64(11)) / 2.0**53


@kernel(_nrt=False)
def transduce(
    rows: np.ndarray,
    ties: np.ndarray,
    envelope: Envelope,
    metric: Metric,
    bag: Bag,
    scored: Scored,
    room: Room,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    row, point, found = room.row, room.point, room.found
    for index in range(len(rows)):
        incomplete, tau = True, ties[index]
        for label in range(out.shape[2]):
            if incomplete:
                incomplete = fill(rows[index], envelope, label, row)
                embed(row, metric, point)
                search(point, bag, found)
                _rescore(found.distances, bag.blur, scored, scratch)
                tau = ties[index]
                for other in range(out.shape[2]):
                    # Copies of a row share a hash, and would all be dropped together.
                    tau = 1.0 if found.nearest[other, 0] == 0 else tau
            score = found.ratios[label]
            inside = strangeness(row, envelope, label) <= envelope.limits[label]
            out[0, index, label] = _rank(score if inside else np.inf, label, tau, scored, scratch)
            out[1, index, label] = score


@kernel(_nrt=False)
def _rescore(distances: np.ndarray, blur: float, scored: Scored, out: np.ndarray) -> None:
    """The score of each scored row if the new row joins its own class, and if it joins another."""
    places, means, reaches = scored.places, scored.means, scored.reaches
    rests, counts, penalties = scored.rests, scored.counts, scored.penalties
    for row in range(len(places)):
        out[2, row] = distances[places[row]]
    for row in range(len(places)):
        distance, own, others = out[2, row], means[_OWN, row], means[_OTHERS, row]
        own_with = (rests[_OWN, row] + distance) / counts[_OWN, row]
        others_with = (rests[_OTHERS, row] + distance) / counts[_OTHERS, row]
        own_with = own_with if distance < reaches[_OWN, row] else own
        others_with = others_with if distance < reaches[_OTHERS, row] else others
        out[_OWN, row] = (own_with + blur) / (others + blur) + penalties[row]
        out[_OTHERS, row] = (own + blur) / (others_with + blur) + penalties[row]


@kernel(fastmath={"reassoc"}, _nrt=False)
def _rank(score: float, label: int, tau: float, scored: Scored, scores: np.ndarray) -> float:
    labels, weights = scored.labels, scored.weights
    above, tied, total = 0.0, scored.own_weights[label], scored.own_weights[label]
    for row in range(len(labels)):
        if_own, if_other, weight = scores[_OWN, row], scores[_OTHERS, row], weights[label, row]
        theirs = if_own if labels[row] == label else if_other
        above += weight if theirs > score else 0.0
        tied += weight if theirs == score else 0.0
        total += weight
    return (above + tau * tied) / total
