"""Cutting `Rows`, and binding their tags by name."""

from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from driftwarden.schemas.records import Record, Rows


def cut(rows: Rows, start: int, end: int) -> Rows:
    if start == 0 and end == len(rows.times):
        return rows
    labels = rows.labels and rows.labels[start:end]
    after_gap = rows.after_gap and start == 0
    return Rows(rows.asset, rows.tags, rows.times[start:end], rows.values[start:end], after_gap, labels)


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
    if rows.tags == tags:
        return rows.values
    columns, absent = _columns(rows.tags, tags)
    values = rows.values.take(columns, axis=1)
    if len(absent):
        values[:, absent] = np.nan
    return values


@lru_cache(maxsize=1024)
def _columns(present: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    column_of = {tag: column for column, tag in enumerate(present)}
    columns = np.array([column_of.get(tag, -1) for tag in wanted], np.intp)
    return columns, np.flatnonzero(columns < 0)


def with_label(rows: Rows, label: str) -> Rows:
    return Rows(rows.asset, rows.tags, rows.times, rows.values, rows.after_gap, [label] * len(rows.times))
