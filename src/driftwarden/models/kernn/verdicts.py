"""From a row's p-values to its diagnosis."""

from math import ceil
from typing import Any, NamedTuple

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.jit import kernel
from driftwarden.schemas.outputs import Verdict

VERDICTS: tuple[Verdict, ...] = ("single", "ambiguous", "unfamiliar", "uncalibrated")
SINGLE, AMBIGUOUS, UNFAMILIAR, UNCALIBRATED = range(4)


class Finding(NamedTuple):
    label: Any  # the best class
    classes: list[Any]  # the prediction set, best first
    p_values: dict[Any, float]
    confidence: float  # 1 less the second largest p-value
    credibility: float  # the largest p-value
    status: Verdict


def level_of(confidence: float) -> float:
    """The set holds the classes with a p-value above this."""
    if not 0 < confidence < 1:
        raise UserError(f"confidence must lie between 0 and 1, not {confidence}")
    return round(1 - confidence, 12)


def shortfall(names: list[Any], held_out_rows: np.ndarray, confidence: float) -> dict[Any, int]:
    """The classes with too few rows for a p-value to reach the level, each with how many more it needs."""
    missing = ceil(1 / level_of(confidence) - 1e-9) - 1 - held_out_rows
    return {name: int(rows) for name, rows in zip(names, missing, strict=True) if rows > 0}


@kernel(_nrt=False)
def judge(p_values: np.ndarray, scores: np.ndarray, level: float, calibrated: np.ndarray) -> tuple[int, int]:
    """A row's best class, the nearest among equals, and its verdict. The set is `p_values > level`."""
    best, size = 0, 0
    for label in range(len(p_values)):
        size += p_values[label] > level
        if p_values[label] > p_values[best] or (
            p_values[label] == p_values[best] and scores[label] < scores[best]
        ):
            best = label
    if size == 0:
        return best, UNFAMILIAR
    if not calibrated[best]:
        return best, UNCALIBRATED
    return best, SINGLE if size == 1 else AMBIGUOUS


def finding(names: list[Any], p_values: list[float], level: float, best: int, verdict: int) -> Finding:
    ranked = sorted(range(len(names)), key=lambda label: (label != best, -p_values[label]))
    return Finding(
        label=names[best],
        classes=[names[label] for label in ranked if p_values[label] > level],
        p_values=dict(zip(names, p_values, strict=True)),
        confidence=round(1 - p_values[ranked[1]], 12),
        credibility=p_values[best],
        status=VERDICTS[verdict],
    )
