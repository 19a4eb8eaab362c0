"""Cutting `Rows`, and binding their tags by name."""

import numpy as np
from msgspec.structs import replace

from driftwarden.models.arrays import bind
from driftwarden.schemas.records import Record, Rows


def cut(rows: Rows, start: int, end: int) -> Rows:
    if start == 0 and end == len(rows.times):
        return rows
    labels = rows.labels and rows.labels[start:end]
    after_gap = rows.after_gap and start == 0
    scores = None if rows.scores is None else rows.scores[start:end]
    return Rows(
        rows.asset, rows.tags, rows.times[start:end], rows.values[start:end], after_gap, labels, scores
    )


def only(rows: Rows, kept: np.ndarray) -> list[Rows]:
    """The unbroken stretches of the rows that are marked."""
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    return [replace(cut(rows, start, end), after_gap=True) for start, end in edges]


def interleave(rows: Rows, alerts: list[Record], times: list[int]) -> list[Record]:
    """Each alert straight after the row of its time, so that the order does not depend on the blocks."""
    records: list[Record] = []
    start = 0
    for index in sorted(range(len(alerts)), key=times.__getitem__):
        end = int(np.searchsorted(rows.times, times[index], "right"))
        if end > start:
            records.append(cut(rows, start, end))
            start = end
        records.append(alerts[index])
    if start < len(rows.times):
        records.append(cut(rows, start, len(rows.times)))
    return records


def select(rows: Rows, tags: tuple[str, ...]) -> np.ndarray:
    """The values of these tags, with NaN for one that the rows do not have."""
    return bind(rows.values, rows.tags, tags)


def with_label(rows: Rows, label: str) -> Rows:
    return Rows(rows.asset, rows.tags, rows.times, rows.values, rows.after_gap, [label] * len(rows.times))
