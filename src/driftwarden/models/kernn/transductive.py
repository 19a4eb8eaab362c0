"""CP-KerNN for independent rows: the paper's exact smoothed transductive predictor (eq. 15).

The offline rows give the metric and the kernel, and stay in the bag as neighbours. Only the other rows
are scored, since only they are exchangeable with a new one. Each of those remembers its k least distances
to its own class and to the others, so that one pass over the bag gives every p-value.
"""

from typing import NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.envelope import (
    Envelope,
    fill,
    fill_rows,
    limited,
    outline,
    own_strangeness,
    quantiles,
    strangeness,
)
from driftwarden.models.kernn.metric import (
    Metric,
    class_moments,
    embed,
    embed_rows,
    neighbourhood,
    standardised,
)
from driftwarden.models.kernn.neighbours import (
    Bag,
    Room,
    Trial,
    choose,
    make_bag,
    make_room,
    measure,
    search,
)
from driftwarden.models.kernn.parts import Parts
from driftwarden.models.kernn.sampling import fair_cap, thin

_KS = (3, 1, 9, 27)
_BLUR = 1e-6  # makes 0/0 a tie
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


class TransductiveModel:
    def __init__(
        self,
        rows: np.ndarray,
        labels: np.ndarray,
        classes: int,
        per_class: bool,
        size: int,
        seed: int,
        parts: Parts,
    ) -> None:
        """`size` bounds the bag: half for offline rows, half for scored ones."""
        self._per_class, self._room_for_scored, self._seed = per_class, size // 2, seed
        rng = np.random.default_rng(seed)
        online, offline = np.split(
            rng.permutation(len(labels)), [max(len(labels) // 4, min(len(labels) // 2, 200))]
        )
        self._scaling = _scaling(rows[offline])
        offline = offline[thin(labels[offline], 8 * size)]
        features, known = self._standardise(rows[offline]), labels[offline]

        def learn_metric(train: np.ndarray) -> tuple[Envelope, Metric, np.ndarray]:
            moments = class_moments(features[train], known[train], classes)
            metric = neighbourhood(moments, known[train], rng) if parts.metric else standardised(moments)
            envelope = outline(moments)
            return envelope, metric, fill_rows(features, envelope, known)

        held = np.arange(len(known)) % 4 == 3
        envelope, metric, filled = learn_metric(~held)
        seen = own_strangeness(filled[held], envelope, known[held])
        points, kept = embed_rows(filled, metric), np.flatnonzero(~held)[thin(known[~held], size // 2)]
        trials = (
            [Trial(points[kept], known[kept], points[held], known[held]).thinned(1000)] if held.any() else []
        )
        recipe = choose(trials, classes, (parts.k,) if parts.k else _KS, _BLUR, np.inf, parts.kernel)

        envelope, self.metric, filled = learn_metric(np.ones(len(known), bool))
        self.envelope = limited(envelope, quantiles(seen, known[held], classes, 0.99))
        kept = thin(known, size // 2)
        self.points, self.labels = embed_rows(filled[kept], self.metric), known[kept]
        self.bag = recipe.bag(self.points, self.labels, classes)
        self.is_scored, self.is_strange = np.zeros((2, len(kept)), bool)
        self._nearest = np.full((len(kept), 2, recipe.k), np.inf, np.float32)
        self._seen = np.zeros(classes, np.int64)
        self.learn(rows[online], labels[online], classes)

    @property
    def held_out_rows(self) -> np.ndarray:
        return np.bincount(self.labels[self.is_scored], minlength=len(self._seen))

    def p_values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P-values and scores, each rows x classes."""
        out = np.empty((2, len(rows), len(self._seen)))
        features, room = self._standardise(rows), make_room(self.metric, self.bag)
        scratch = np.empty((3, len(self._scored.places)))
        ties = self.tie_breaks(rows)
        _predict(features, ties, self.envelope, self.metric, self.bag, self._scored, room, scratch, out)
        return out[0], out[1]

    def tie_breaks(self, rows: np.ndarray) -> np.ndarray:
        """The paper's uniform `tau`, as a seeded hash of the row, so that asking twice gives one answer."""
        out = np.empty(len(rows))
        _hash_rows(np.where(np.isnan(rows), np.inf, rows).view(np.uint64), np.uint64(self._seed % 2**64), out)
        return out

    def locate(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' points under these labels, and whether they lie outside those classes' envelopes."""
        filled = fill_rows(self._standardise(rows), self.envelope, labels)
        strange = own_strangeness(filled, self.envelope, labels) > self.envelope.limits[labels]
        return embed_rows(filled, self.metric), strange

    def learn(self, rows: np.ndarray, labels: np.ndarray, classes: int) -> None:
        """Adds scored rows. Labels from the former number of classes on are new classes."""
        if new := classes - len(self._seen):
            centres, scales, limits = self.envelope
            zeros = np.zeros((new, centres.shape[1]), np.float32)
            self.envelope = Envelope(
                np.vstack([centres, zeros]), np.vstack([scales, zeros]), np.append(limits, [np.inf] * new)
            )
            self._seen = np.append(self._seen, [0] * new)
        self._seen += np.bincount(labels, minlength=classes)
        points, strange = self.locate(rows, labels)
        old, all_labels = len(self.labels), np.append(self.labels, labels)
        scored = np.append(self.is_scored, np.ones(len(labels), bool))
        kept = self._survivors(all_labels, scored, classes)
        self.points, self.labels, self.is_scored = (
            np.vstack([self.points, points])[kept],
            all_labels[kept],
            scored[kept],
        )
        self.is_strange = np.append(self.is_strange, strange)[kept]
        before, self.bag = (
            self.bag,
            make_bag(self.points, self.labels, classes, self.bag.shape, self.bag.k, self.bag.blur, np.inf),
        )
        blank = np.full((len(labels), 2, self.bag.k), np.inf, np.float32)
        self._nearest = np.concatenate([self._nearest, blank])[kept]
        stale = kept >= old
        self._update_nearest(stale, before, all_labels, np.setdiff1d(np.arange(old), kept))
        self._scored = self._lay_out()

    def _survivors(self, labels: np.ndarray, scored: np.ndarray, classes: int) -> np.ndarray:
        """The rows to keep, by class. A full bag drops the oldest scored rows of its largest classes."""
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels[scored], minlength=classes)
        younger = np.cumsum(counts)[labels[order]] - np.cumsum(scored[order])
        return order[~scored[order] | (younger < fair_cap(counts, self._room_for_scored))]

    def _update_nearest(
        self, new: np.ndarray, before: Bag, labels_before: np.ndarray, dropped: np.ndarray
    ) -> None:
        """Searches again for the new rows, and for those to which a new or dropped row is near."""
        stale = new.copy()
        if new.sum() + len(dropped) > self.is_scored.sum() // 8:
            stale[:] = True
        else:
            changed = np.vstack([self.points[new], before.points.T[dropped]])
            for point, label in zip(
                changed, np.append(self.labels[new], labels_before[dropped]), strict=True
            ):
                side = (self.labels != label).astype(int)
                stale |= self._distances(point) <= self._nearest[np.arange(len(side)), side, -1]
        for row in np.flatnonzero(stale & self.is_scored):
            distances = self._distances(self.points[row])
            distances[row] = np.inf
            first, end = self.bag.starts[self.labels[row] :][:2]
            for side, part in enumerate(
                (distances[first:end], np.append(distances[:first], distances[end:]))
            ):
                least = np.sort(part)[: self.bag.k]
                self._nearest[row, side] = np.inf
                self._nearest[row, side, : len(least)] = least

    def _distances(self, point: np.ndarray) -> np.ndarray:
        out = np.empty(max(len(self.labels), len(self.bag.shape.weights)), np.float32)
        measure(point, self.bag, out)
        return out[: len(self.labels)]

    def _lay_out(self) -> Scored:
        places, classes = np.flatnonzero(self.is_scored), len(self._seen)
        labels = self.labels[places]
        nearest = np.ascontiguousarray(self._nearest[places].transpose(1, 0, 2), np.float64)
        found = np.isfinite(nearest)
        finite, counts = np.where(found, nearest, 0), found.sum(axis=2)
        means = np.divide(finite.sum(axis=2), counts, out=np.full(counts.shape, np.inf), where=counts > 0)
        # A class that lost rows to the bound counts for as many as it has had.
        stands_for = np.maximum(self._seen, 1) / np.maximum(self.held_out_rows, 1)
        weights = np.diag(stands_for) if self._per_class else np.tile(stands_for, (classes, 1))
        return Scored(
            places=places,
            labels=labels,
            means=means,
            reaches=nearest[:, :, -1].copy(),
            rests=finite[:, :, :-1].sum(axis=2),
            counts=found[:, :, :-1].sum(axis=2) + 1.0,
            penalties=np.where(self.is_strange[places], np.inf, 0.0),
            weights=np.ascontiguousarray(weights[:, labels]),
            own_weights=stands_for,
        )

    def _standardise(self, rows: np.ndarray) -> np.ndarray:
        centre, scale = self._scaling
        return np.clip((rows - centre) / scale, -1e4, 1e4).astype(np.float32)


def _scaling(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's median, and its standard deviation with the wildest values pulled in."""
    rows = np.where(np.isnan(rows).all(axis=0), 0, rows)
    low, centre, high = np.nanquantile(rows, [0.01, 0.5, 0.99], axis=0)
    scale = np.nanstd(np.clip(rows, low, high), axis=0)
    scale = np.where(low < high, scale, np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0))
    return centre, np.where(scale > 0, scale, 1)


@kernel
def _hash_rows(bits: np.ndarray, seed: np.uint64, out: np.ndarray) -> None:
    for row in range(len(bits)):
        state = seed
        for word in bits[row]:
            state = ((state ^ word) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
            state = (state ^ (state >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
            state ^= state >> np.uint64(29)
        out[row] = (state >> np.uint64(11)) / 2.0**53


@kernel
def _predict(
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
    row, point, found = room
    for index in range(len(rows)):
        incomplete, tau = True, ties[index]
        for label in range(out.shape[2]):
            if incomplete:
                incomplete = fill(rows[index], envelope, label, row)
                embed(row, metric, point)
                search(point, bag, found)
                _rescore(found.distances, bag.blur, scored, scratch)
                # Copies of a row share a hash, and would all be dropped together.
                tau = 1.0 if found.nearest[:-1, 0].min() == 0 else ties[index]
            score = found.ratios[label]
            inside = strangeness(row, envelope, label) <= envelope.limits[label]
            out[0, index, label] = _rank(score if inside else np.inf, label, tau, scored, scratch)
            out[1, index, label] = score


@kernel
def _rescore(distances: np.ndarray, blur: float, scored: Scored, out: np.ndarray) -> None:
    """The score of each scored row if the new row joins its own class, and if it joins another."""
    places, _, means, reaches, rests, counts, penalties, _, _ = scored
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


@kernel(fastmath={"reassoc"})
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
