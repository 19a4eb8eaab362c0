"""Which label a row belongs to when labels of different classes overlap.

One that lies wholly inside the other is the more exact, and wins. Otherwise the rows go to neither.
"""

from collections.abc import Iterable

import numpy as np

from driftwarden.schemas.records import Label
from driftwarden.schemas.times import NEVER


def span(label: Label) -> tuple[int, int]:
    return NEVER if label.start is None else label.start, -NEVER if label.end is None else label.end


def covers(label: Label, times: np.ndarray) -> np.ndarray:
    start, end = span(label)
    return (start <= times) & (times <= end)


def rivals(label: Label, others: Iterable[Label]) -> list[Label]:
    """Those that give some of its time another class."""
    start, end = span(label)
    return [
        other
        for other in others
        if other.label != label.label
        and other.id != label.id
        and max(start, span(other)[0]) <= min(end, span(other)[1])
    ]


def wins(label: Label, rival: Label) -> bool:
    (start, end), (first, last) = span(label), span(rival)
    return first <= start and end <= last and (start, end) != (first, last)


def disagreement(earlier: Label, later: Label) -> str:
    winner = later if wins(later, earlier) else earlier if wins(earlier, later) else None
    outcome = f"go to the shorter one, {winner.id}" if winner else "are left out"
    return f"labels {earlier.id} and {later.id} disagree, and the rows that they share {outcome}"
