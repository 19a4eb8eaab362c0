"""How far from each class a row may lie, over all features, and still be a candidate for it.

The metric keeps only what tells the known classes apart, and the score only asks which is nearest.
Neither would notice a new kind of fault in a tag that no known fault moves.
"""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.jit import kernel
from driftwarden.models.kernn.metric import Moments
from driftwarden.schemas.stored import Array, stored

_MARGIN = 1.5
_USUAL = 1.5  # about what normally distributed features reach


@stored()
class Envelope(NamedTuple):
    centres: Annotated[np.ndarray, Array(np.float32, "classes", "features")]
    scales: Annotated[np.ndarray, Array(np.float32, "classes", "features")]  # the inverse of the spread
    limits: Annotated[np.ndarray, Array(np.float64, "classes")]  # the greatest strangeness allowed


def outline(moments: Moments, healthy: int | None = None, wander: np.ndarray | float = 0.0) -> Envelope:
    """An envelope that has no limits yet. No class is narrower than the noise of healthy running."""
    noise = moments.typical if healthy is None else moments.variances[healthy] + 1e-3 * moments.typical
    scales = np.where(moments.absent, 0, 1 / np.sqrt(moments.variances + noise / 2 + wander))
    return Envelope(moments.means.astype(np.float32), scales.astype(np.float32), np.full(len(scales), np.inf))


def limited(envelope: Envelope, seen: np.ndarray) -> Envelope:
    """Sets each class's limit well beyond the strangeness `seen` in its held-out rows."""
    return envelope._replace(limits=_MARGIN * np.maximum(np.where(np.isnan(seen), np.inf, seen), _USUAL))


def quantiles(values: np.ndarray, labels: np.ndarray, classes: int, share: float) -> np.ndarray:
    """A quantile of the values in each class, or NaN."""
    out = np.full(classes, np.nan)
    for label in np.unique(labels):
        out[label] = np.quantile(values[labels == label], share)
    return out


@kernel(fastmath={"reassoc", "contract"}, _nrt=False)
def strangeness(row: np.ndarray, envelope: Envelope, label: int) -> float:
    """The 8-norm of a row's standard scores in a class: one wild tag among many still shows in it."""
    centres, scales = envelope.centres, envelope.scales
    total = np.float32(0)
    for feature in range(len(row)):
        score = (row[feature] - centres[label, feature]) * scales[label, feature]
        square = min(score * score, np.float32(1e8))
        total += (square * square) * (square * square)
    return np.sqrt(np.sqrt(np.sqrt(total / len(row))))


@kernel
def own_strangeness(rows: np.ndarray, envelope: Envelope, labels: np.ndarray) -> np.ndarray:
    out = np.empty(len(rows))
    for row in range(len(rows)):
        out[row] = strangeness(rows[row], envelope, labels[row])
    return out


@kernel(_nrt=False)
def fill(row: np.ndarray, envelope: Envelope, label: int, out: np.ndarray) -> bool:
    """Copies a row, with the class's mean for each missing feature, and says whether there was any.

    A class thus gets the benefit of the doubt: without the tag that tells two apart, both stay in the set.
    """
    centres, missing = envelope.centres, 0
    for feature in range(len(row)):
        value, usual = row[feature], centres[label, feature]
        missing += value != value
        out[feature] = usual if value != value else value
    return missing > 0


def fill_rows(rows: np.ndarray, envelope: Envelope, labels: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(rows), envelope.centres[labels], rows)
