"""CP-KerNN for rows in time order: the fitted model and its p-values. `training` fits it."""

from dataclasses import dataclass

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.features import TimeFeatures
from driftwarden.models.jit import kernel
from driftwarden.models.kernn.calibration import Calibration, rank
from driftwarden.models.kernn.conformal_kernel import Kernel
from driftwarden.models.kernn.envelope import Envelope, fill, strangeness
from driftwarden.models.kernn.metric import Metric, embed
from driftwarden.models.kernn.neighbours import Bag, Room, make_room, search
from driftwarden.models.kernn.shapes import AXES, Shapes, misfit
from driftwarden.models.kernn.signatures import PHASES, Signatures, disturbance, likeness
from driftwarden.schemas.state import State, checked

_CHUNK = 256
_HOPELESS = 3  # times a limit: the p-value would be below 0.001


@dataclass(frozen=True, eq=False)
class TemporalModel:
    """Read-only, so that many streams can share it. Each has a `Reader`."""

    features: TimeFeatures
    envelope: Envelope
    signatures: Signatures
    shapes: Shapes
    metric: Metric
    bag: Bag
    calibration: Calibration

    @property
    def held_out_rows(self) -> np.ndarray:
        """The number of calibration scores of each class."""
        return np.diff(self.calibration.starts)[:-1] - 1

    def held_out_scores(self, label: int) -> np.ndarray:
        return self.calibration.scores[
            self.calibration.starts[label] : self.calibration.starts[label + 1] - 1
        ]

    def state(self) -> State:
        bag = self.bag
        return {
            "features": self.features.state(),
            "envelope": list(self.envelope),
            "signatures": list(self.signatures),
            "shapes": list(self.shapes),
            "metric": list(self.metric),
            "kernel": list(bag.shape),
            "bag": [bag.points, bag.factors, bag.starts, bag.k, bag.blur],
            "calibration": list(self.calibration),
        }

    @classmethod
    def from_state(cls, state: State, tags: int, classes: int) -> "TemporalModel":
        features = TimeFeatures.from_state(state["features"], tags)
        (centres, scales, limits), (projection, origin, radius) = state["envelope"], state["metric"]
        (anchors, weights, gamma0, gamma1), (points, factors, starts, k, blur) = state["kernel"], state["bag"]
        scores, tails, lists, nearness, healthy = state["calibration"]
        width, dimensions = features.width, len(origin)
        envelope = Envelope(
            _floats(centres, classes, width),
            _floats(scales, classes, width),
            checked(limits, np.float64, classes),
        )
        metric = Metric(_floats(projection, dimensions, width), _floats(origin, dimensions), float(radius))
        shape = Kernel(
            _floats(anchors, dimensions, len(weights) - 1),
            _floats(weights, None),
            float(gamma0),
            float(gamma1),
        )
        if not (dimensions and 1 <= k <= 1000 and -1 <= healthy < classes):
            raise StateError("the fault model is damaged: a size or a class is out of range")
        bag = Bag(
            _floats(points, dimensions, len(factors)),
            _floats(factors, None),
            _starts(starts, classes, len(factors)),
            shape,
            int(k),
            float(blur),
            metric.radius,
        )
        calibration = Calibration(
            _floats(scores, None),
            _floats(tails, len(scores)),
            _starts(lists, classes + 1, len(scores)),
            checked(nearness, np.int8, classes),
            int(healthy),
        )
        usual, patterns, least, faint = state["signatures"]
        signatures = Signatures(
            _floats(usual, 2, 2 * tags),
            _floats(patterns, classes, PHASES, 2 * tags),
            checked(least, np.float64, classes),
            float(faint),
        )
        centres, scales, axes, limits = state["shapes"]
        shapes = Shapes(
            _floats(centres, classes, 2 * tags),
            _floats(scales, classes, 2 * tags),
            _floats(axes, classes, AXES, 2 * tags),
            checked(limits, np.float64, classes),
        )
        return cls(features, envelope, signatures, shapes, metric, bag, calibration)


def _floats(array: object, *shape: int | None) -> np.ndarray:
    return checked(array, np.float32, *shape)


def _starts(array: object, lists: int, total: int) -> np.ndarray:
    starts = checked(array, np.int64, lists + 1)
    if starts[0] != 0 or starts[-1] != total or (starts[1:] <= starts[:-1]).any():
        raise StateError("the fault model is damaged: its classes do not divide its rows")
    return starts


class Reader:
    """Gives the p-values of one stream's rows."""

    def __init__(self, model: TemporalModel, per_class: bool) -> None:
        self.model, self.per_class = model, per_class
        self.trail = model.features.new_trail()
        self._room = make_room(model.metric, model.bag)
        self._scratch = np.empty_like(model.signatures.usual)
        self._excess = np.empty_like(model.envelope.limits)

    def read(self, values: np.ndarray, follows: bool) -> tuple[np.ndarray, np.ndarray]:
        """P-values and scores, each rows x classes. `follows` says that no gap comes before the first row."""
        model = self.model
        out = np.empty((2, len(values), len(model.envelope.limits)))
        for start in range(0, len(values), _CHUNK):
            rows = model.features.transform(values[start : start + _CHUNK], self.trail, follows or start > 0)
            _predict(
                rows,
                model.envelope,
                model.signatures,
                model.shapes,
                model.metric,
                model.bag,
                model.calibration,
                self.per_class,
                self._room,
                self._scratch,
                self._excess,
                out,
                start,
            )
        return out[0], out[1]


@kernel(_nrt=False)
def _predict(
    rows: np.ndarray,
    envelope: Envelope,
    signatures: Signatures,
    shapes: Shapes,
    metric: Metric,
    bag: Bag,
    calibration: Calibration,
    per_class: bool,
    room: Room,
    scratch: np.ndarray,
    excess: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    row, point, found = room
    disturbed, rest = scratch[0], scratch[1]
    for index in range(len(rows)):
        incomplete, size = True, 0.0
        for label in range(out.shape[2]):
            if incomplete:
                incomplete = fill(rows[index], envelope, label, row)
                embed(row, metric, point)
                search(point, bag, found)
                size = disturbance(row, signatures, disturbed)
            worst = strangeness(row, envelope, label) / envelope.limits[label]
            if worst < _HOPELESS:
                worst = max(worst, signatures.least[label] / likeness(disturbed, size, signatures, label))
            if worst < _HOPELESS:
                worst = max(worst, misfit(rows[index], shapes, label, rest) / shapes.limits[label])
            excess[label] = worst if worst < _HOPELESS else np.inf
            out[1, offset + index, label] = found.ratios[label]
        rank(out[1, offset + index], excess, calibration, per_class, out[0, offset + index])
