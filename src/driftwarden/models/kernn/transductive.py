"""CP-KerNN for independent rows: the paper's exact smoothed transductive predictor (eq. 15).

The offline rows give the metric and the kernel, and stay in the bag as neighbours. Only the other rows
are scored, since only they are exchangeable with a new one. Each of those remembers its k least distances
to its own class and to the others, so that one pass over the bag gives every p-value.
"""

import numpy as np

from driftwarden.models.kernn.envelope import (
    Envelope,
    fill_rows,
    limited,
    outline,
    own_strangeness,
    quantiles,
)
from driftwarden.models.kernn.metric import Metric, class_moments, embed_rows, neighbourhood, standardised
from driftwarden.models.kernn.neighbours import Trial, choose, make_bag, make_room, measure
from driftwarden.models.kernn.parts import Parts
from driftwarden.models.kernn.ranking import lay_out, tie_breaks, transduce
from driftwarden.models.kernn.sampling import fair_cap, thin

_KS = (3, 1, 9, 27)
_BLUR = 1e-6  # makes 0/0 a tie
_OUTGROWN, _FEWEST_TO_REFIT = 8, 60


class TransductiveModel:
    def __init__(
        self, rows: np.ndarray, labels: np.ndarray, per_class: bool, size: int, seed: int, parts: Parts
    ) -> None:
        """Every class has a row. `size` bounds the bag: half for offline rows, half for scored ones."""
        self._per_class, self._size, self._seed, self._parts = per_class, size, seed, parts
        self._totals = np.bincount(labels)  # all rows so far
        self._fit(rows, labels)

    def _fit(self, rows: np.ndarray, labels: np.ndarray) -> None:
        rng, classes = np.random.default_rng(self._seed), len(self._totals)
        order, count = rng.permutation(len(labels)), max(len(labels) // 4, min(len(labels) // 2, 200))
        online, offline = order[:count], order[count:]
        offline = offline[thin(labels[offline], 8 * self._size)]
        self._fit_offline(rows[offline], labels[offline], rng)
        # How many scored rows each class would have, had none ever been dropped.
        self._seen = np.bincount(labels[online], minlength=classes) * self._totals / np.bincount(labels)
        self._add(rows[online], labels[online])

    def _fit_offline(self, rows: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        classes, parts = len(self._totals), self._parts
        self._centre, self._scale = _scaling(rows)
        features = self._standardise(rows)

        def learn(train: np.ndarray) -> tuple[Envelope, Metric, np.ndarray, np.ndarray]:
            moments = class_moments(features[train], labels[train], classes)
            metric = neighbourhood(moments, labels[train], rng) if parts.metric else standardised(moments)
            envelope, kept = outline(moments), np.flatnonzero(train)[thin(labels[train], self._size // 2)]
            return envelope, metric, fill_rows(features, envelope, labels), kept

        held = np.arange(len(labels)) % 4 == 3
        envelope, metric, filled, kept = learn(~held)
        seen = quantiles(own_strangeness(filled[held], envelope, labels[held]), labels[held], classes, 0.99)
        points = embed_rows(filled, metric)
        trial = Trial(points[kept], labels[kept], points[held], labels[held])
        trials = [trial.thinned(1000)] if held.any() else []
        recipe = choose(trials, classes, (parts.k,) if parts.k else _KS, parts.gammas, _BLUR, np.inf)

        envelope, self.metric, filled, kept = learn(np.ones(len(labels), bool))
        self.envelope, self._offline = limited(envelope, seen), np.bincount(labels, minlength=classes)
        self.members = self._members(rows[kept], labels[kept], recipe.k, scored=False)
        self.bag = recipe.bag(np.array(self.members["point"]), labels[kept], classes)

    @property
    def held_out_rows(self) -> np.ndarray:
        return np.bincount(self._scored.labels, minlength=len(self._totals))

    def p_values(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """P-values and scores, each rows x classes."""
        out = np.empty((2, len(rows), len(self._totals)))
        features, ties = self._standardise(rows), tie_breaks(rows, self._seed)
        room, scratch = make_room(self.metric, self.bag), np.empty((3, len(self._scored.places)))
        transduce(features, ties, self.envelope, self.metric, self.bag, self._scored, room, scratch, out)
        return out[0], out[1]

    def locate(self, rows: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' points under these labels, and whether they lie outside those classes' envelopes."""
        filled = fill_rows(self._standardise(rows), self.envelope, labels)
        strange = own_strangeness(filled, self.envelope, labels) > self.envelope.limits[labels]
        return embed_rows(filled, self.metric), strange

    def learn(self, rows: np.ndarray, labels: np.ndarray) -> None:
        """Adds scored rows. Starts afresh from the bag once a class outgrows what the metric saw of it."""
        counts = np.bincount(labels, minlength=len(self._totals))
        if new := len(counts) - len(self._totals):
            old = self.envelope
            centres, scales = (np.pad(table, ((0, new), (0, 0))) for table in (old.centres, old.scales))
            self.envelope = Envelope(centres, scales, np.append(old.limits, [np.inf] * new))
            self._totals, self._seen, self._offline = (
                np.pad(row, (0, new)) for row in (self._totals, self._seen, self._offline)
            )
        self._totals, self._seen = self._totals + counts, self._seen + counts
        self._add(rows, labels)
        if (self.held_out_rows >= np.maximum(_OUTGROWN * self._offline, _FEWEST_TO_REFIT)).any():
            self._fit(self.members["row"], self.members["label"])

    def _members(self, rows: np.ndarray, labels: np.ndarray, k: int, scored: bool) -> np.ndarray:
        points, strange = self.locate(rows, labels)
        members = np.zeros(
            len(labels),
            [
                ("row", "f8", rows.shape[1:]),
                ("label", "i8"),
                ("point", "f4", points.shape[1:]),
                ("nearest", "f4", (2, k)),  # the least distances to its own class, and to the others
                ("scored", "?"),
                ("strange", "?"),
            ],
        )
        members["row"], members["label"], members["point"] = rows, labels, points
        members["nearest"], members["scored"], members["strange"] = np.inf, scored, strange
        return members

    def _add(self, rows: np.ndarray, labels: np.ndarray) -> None:
        before, bag = self.members, self.bag
        everyone = np.concatenate([before, self._members(rows, labels, bag.k, scored=True)])
        kept = self._survivors(everyone["label"], everyone["scored"])
        self.members = members = everyone[kept]
        points, classes = np.array(members["point"]), len(self._totals)
        self.bag = make_bag(points, members["label"], classes, bag.shape, bag.k, bag.blur, bag.radius)
        self._update_nearest(kept >= len(before), np.delete(before, kept[kept < len(before)]))
        self._scored = lay_out(members, self._seen, self._per_class)

    def _survivors(self, labels: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """The rows to keep, by class. A full bag drops the oldest scored rows of its largest classes."""
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels[scored], minlength=len(self._totals))
        younger = np.cumsum(counts)[labels[order]] - np.cumsum(scored[order])
        return order[~scored[order] | (younger < fair_cap(counts, self._size // 2))]

    def _update_nearest(self, new: np.ndarray, dropped: np.ndarray) -> None:
        """A new row enters the lists of the rows near it. A row that lost a neighbour searches again."""
        points, labels, nearest, scored = (
            self.members[field] for field in ("point", "label", "nearest", "scored")
        )
        stale, rows = new.copy(), np.arange(len(labels))
        if new.sum() + len(dropped) > scored.sum() // 4:
            stale[:] = True
        else:
            for point, label in zip(dropped["point"], dropped["label"], strict=True):
                stale |= self._distances(point) <= nearest[rows, (labels != label).astype(int), -1]
            for point, label in zip(points[new], labels[new], strict=True):
                distances, sides = self._distances(point), (labels != label).astype(int)
                near = np.flatnonzero(scored & (distances < nearest[rows, sides, -1]))
                nearest[near, sides[near], -1] = distances[near]
                nearest[near] = np.sort(nearest[near])
        for row in np.flatnonzero(stale & scored):
            distances, own = self._distances(points[row]), labels == labels[row]
            distances[row], nearest[row] = np.inf, np.inf
            for side, part in enumerate((distances[own], distances[~own])):
                least = np.sort(part)[: self.bag.k]
                nearest[row, side, : len(least)] = least

    def _distances(self, point: np.ndarray) -> np.ndarray:
        out = np.empty(max(len(self.members), len(self.bag.shape.weights)), np.float32)
        measure(np.array(point), self.bag, out)
        return out[: len(self.members)]

    def _standardise(self, rows: np.ndarray) -> np.ndarray:
        return ((rows - self._centre) / self._scale).clip(-1e4, 1e4).astype(np.float32, order="C")


def _scaling(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's median, and its standard deviation with the wildest values pulled in."""
    rows = np.where(np.isnan(rows).all(axis=0), 0, rows.clip(-1e150, 1e150))
    low, centre, high = np.nanquantile(rows, [0.01, 0.5, 0.99], axis=0, method="nearest")
    scale = np.nanstd(rows.clip(low, high), axis=0)
    scale = np.where(low < high, scale, np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0))
    return centre, np.where(scale > 0, scale, 1)
