"""CP-KerNN for rows in time order: the fitted model and its p-values. `training` fits it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from driftwarden.models.features import TimeFeatures, Trail
from driftwarden.models.jit import kernel
from driftwarden.models.kernn.calibration import Calibration, rank
from driftwarden.models.kernn.envelope import Envelope, fill, strangeness
from driftwarden.models.kernn.metric import Metric, embed
from driftwarden.models.kernn.neighbours import Bag, Room, make_room, search
from driftwarden.models.kernn.shapes import Shapes, misfit
from driftwarden.models.kernn.signatures import Signatures, disturbance, likeness
from driftwarden.schemas.migrations import kernn as migrations
from driftwarden.schemas.stored import require, stored

_CHUNK = 256
_HOPELESS = 3  # times a limit: the p-value would be below 0.001


@stored(migrations.temporal_model_from_1)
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
        start, end = self.calibration.starts[label : label + 2]
        return self.calibration.scores[start : end - 1]

    def check(self) -> None:
        classes, width, signals = len(self.calibration.nearness), self.features.width, 2 * self.features.tags
        require(
            self.envelope.centres.shape == (classes, width)
            and self.signatures.patterns.shape[::2] == self.shapes.centres.shape == (classes, signals)
            and self.metric.projection.shape == (len(self.bag.points), width)
            and len(self.bag.starts) == classes + 1,
            "the model's parts do not fit each other",
        )


class Reader:
    """Gives the p-values of one stream's rows."""

    def __init__(self, model: TemporalModel, per_class: bool, trail: Trail | None = None) -> None:
        self.model, self.trail = model, trail or model.features.new_trail()
        fitted = model.envelope, model.signatures, model.shapes, model.metric, model.bag, model.calibration
        scratch = np.empty((2, len(model.signatures.centre)), np.float32)
        room = make_room(model.metric, model.bag), scratch, np.empty_like(model.envelope.limits)
        self._predict = partial(_predict, *fitted, per_class, *room)

    def read(self, values: np.ndarray, follows: bool) -> tuple[np.ndarray, np.ndarray]:
        """P-values and scores, each rows x classes. `follows` says that no gap comes before the first row."""
        model = self.model
        out = np.empty((2, len(values), len(model.envelope.limits)))
        for start in range(0, len(values), _CHUNK):
            rows = model.features.transform(values[start : start + _CHUNK], self.trail, follows or start > 0)
            self._predict(rows, out, start)
        return out[0], out[1]


@kernel(_nrt=False)
def _predict(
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
    rows: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    row, point, found = room.row, room.point, room.found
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
