"""Which label a row belongs to: the one rule for streams, rebuilds and training (see docs/labels.md).

A label over a time range outranks the one that a row came with, and that outranks the healthy range. Of two
time ranges, one that lies wholly inside the other is more exact, and wins. Otherwise the rows go to neither.
The inner one also takes the rows from one of its own class, so that labels with no end do not repeat them.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import NORMAL, Label, reject
from driftwarden.schemas.times import NEVER, Span

HEALTHY_RANGE, INLINE = "baseline", "\0rows"
"""The ids of the healthy range's label, and of the labels that came with their rows."""

_MOST_DISAGREEMENTS = 8


def healthy_labels(asset: str, spans: Iterable[Span]) -> list[Label]:
    return [Label(asset, HEALTHY_RANGE, NORMAL, span.start, span.end - 1) for span in spans]


def rank(id: str) -> int:
    return {HEALTHY_RANGE: 0, INLINE: 1}.get(id, 2)


def replaces(label: Label, other: Label) -> bool:
    """Whether it amends or withdraws one that arrived before it."""
    return other.id == label.id and (other.reported or NEVER) <= (label.reported or NEVER)


def span(label: Label) -> tuple[int, int]:
    return NEVER if label.start is None else label.start, -NEVER if label.end is None else label.end


def covers(label: Label, times: np.ndarray) -> np.ndarray:
    start, end = span(label)
    return (start <= times) & (times <= end)


def rivals(label: Label, others: Iterable[Label]) -> list[Label]:
    """Those that give some of its time another class."""
    return [other for other in overlapping(label, others) if other.label != label.label]


def overlapping(label: Label, others: Iterable[Label]) -> list[Label]:
    start, end = span(label)
    return [
        other
        for other in others
        if other.id != label.id
        and (other.start is None or other.start <= end)
        and (other.end is None or start <= other.end)
    ]


def owned(label: Label, others: Iterable[Label], times: np.ndarray) -> np.ndarray:
    """Which of these times it covers, and keeps against the others."""
    own = covers(label, times)
    for other in others:
        if yields_to(label, other):
            own &= ~covers(other, times)
            if not own.any():
                break
    return own


def yields_to(label: Label, other: Label) -> bool:
    """Whether it gives up the rows that they share."""
    if label.label != other.label:
        return not _wins(label, other)
    if rank(label.id) != rank(other.id):
        return False
    return other.id < label.id if span(label) == span(other) else _wins(other, label)


def disagreements(label: Label, earlier: Iterable[Label]) -> Iterator[Reject]:
    """A reject for each of the last few earlier rivals of its own rank."""
    for rival in [one for one in earlier if rank(one.id) == rank(label.id)][-_MOST_DISAGREEMENTS:]:
        winner = label if _wins(label, rival) else rival if _wins(rival, label) else None
        outcome = f"go to the shorter one, {winner.id}" if winner else "are left out"
        both = f"labels {rival.id} and {label.id}"
        yield reject(label, f"{both} disagree, and the rows that they share {outcome}")


def _wins(label: Label, rival: Label) -> bool:
    if rank(label.id) != rank(rival.id):
        return rank(label.id) > rank(rival.id)
    (start, end), (first, last) = span(label), span(rival)
    return first <= start and end <= last and (start, end) != (first, last)
