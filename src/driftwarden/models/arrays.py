"""The one way from arrays and data frames to rows, names and times, and the binding of columns by name."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from driftwarden.errors import UserError

Names = tuple[Hashable, ...]
_NO_TIMES = np.empty(0, np.int64)


def column_names(table: Any) -> tuple[Any, ...]:
    """A data frame's column names; nothing for an array."""
    return tuple(getattr(table, "columns", ()))


def require_distinct(names: Names) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"the tag {twice[0]!r} is given twice")


def as_rows(table: Any, width: int | None = None, *, flat: bool = False) -> np.ndarray:
    """Rows x tags as kernels take them, which may be the caller's own array.

    With `flat`, a plain sequence is one row if it is as long as a row, and otherwise one tag.
    """
    try:
        numbers = table.to_numpy(np.float64, na_value=np.nan) if hasattr(table, "iloc") else table
        rows = np.ascontiguousarray(numbers, np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"rows must hold numbers only, with NaN for a missing one: {error}") from error
    if flat and rows.ndim == 1:
        rows = rows.reshape(-1, width if width and len(rows) in (0, width) else 1)
    if rows.ndim != 2 or width not in (None, rows.shape[1]):
        tags = "tags" if width is None else f"{width} tags"
        raise UserError(f"expected rows x {tags}, not the shape {np.shape(table)}")
    return rows if rows.flags.writeable else rows.copy()  # a read-only array would be compiled for anew


def frame_rows(frame: Any, names: Names, tags: Names) -> np.ndarray:
    """The tags of a data frame whose columns go by these names. Other columns need not hold numbers."""
    if names == tags:
        return as_rows(frame, len(tags))
    columns = dict(zip(names, frame.columns, strict=True))
    present = tuple(tag for tag in tags if tag in columns)
    if not present:
        raise UserError(f"no column is named as a tag of the model, such as {tags[0]!r}")
    return bind(as_rows(frame[[columns[tag] for tag in present]], len(present)), present, tags)


def as_times(times: Any, n_rows: int) -> np.ndarray:
    """Microseconds, from whole numbers or numpy times. Empty if there are none."""
    if times is None:
        return _NO_TIMES
    times = np.asarray(times)
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]").view(np.int64)
    if times.shape != (n_rows,) or (n_rows and times.dtype.kind not in "iu"):
        raise UserError(f"expected {n_rows} times, as whole microseconds or datetime64, one for each row")
    return np.array(times, np.int64)


def bind(values: np.ndarray, names: Names, wanted: Names) -> np.ndarray:
    """The wanted columns of values whose columns have these names, with NaN for one that is absent."""
    return values if names == wanted else take_columns(values, _remembered_columns(wanted, names))


def columns_of(wanted: Sequence[object], given: Sequence[object]) -> np.ndarray:
    """Where each wanted name is among the given ones, or -1."""
    places = {name: place for place, name in enumerate(given)}
    return np.array([places.get(name, -1) for name in wanted], np.int64)


_remembered_columns = lru_cache(maxsize=1024)(columns_of)


def take_columns(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A C-ordered copy of these columns, with NaN for -1."""
    if not values.shape[1]:
        return np.full((len(values), len(columns)), np.nan, values.dtype)
    taken, absent = values.take(columns, axis=1), (columns < 0).nonzero()[0]
    if len(absent):
        taken[:, absent] = np.nan
    return taken
