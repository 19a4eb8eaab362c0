"""Checks the rows and times that callers give the detector, and puts them in the form that kernels take."""

from typing import Any

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.residuals import HUGE

_NO_TIMES = np.empty(0, np.int64)


def column_names(table: Any) -> tuple[Any, ...]:
    """A data frame's column names; nothing for an array."""
    return tuple(name if isinstance(name, int) else str(name) for name in getattr(table, "columns", ()))


def as_rows(table: Any, tags: tuple[Any, ...]) -> np.ndarray:
    """Rows x tags. A data frame binds by name: a tag it lacks is missing; other columns are ignored."""
    names = () if type(table) is np.ndarray else column_names(table)
    try:
        if names and names != tags and (set(names) & set(tags) or isinstance(tags[0], str)):
            table = _bound(table, names, tags)
        elif hasattr(table, "iloc"):
            table = table.to_numpy(np.float64, na_value=np.nan)
        rows = np.ascontiguousarray(table, np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"rows must hold numbers only: {error}") from error
    if rows.ndim == 1:
        rows = rows.reshape(-1, len(tags)) if len(rows) in (0, len(tags)) and tags else rows[:, None]
    if rows.ndim != 2 or not rows.shape[1] or (tags and rows.shape[1] != len(tags)):
        raise UserError(
            f"expected rows x {len(tags) or 'any number of'} tags, not the shape {np.shape(table)}"
        )
    return rows if rows.flags.writeable else rows.copy()  # a read-only array would be compiled for anew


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


def rows_needed(n_tags: int) -> int:
    """The shortest baseline. So few rows give wide limits: several hundred are better."""
    return 32 + 4 * (n_tags - 1).bit_length()


def rows_with_values(rows: np.ndarray) -> int:
    return int((np.abs(rows) < HUGE).any(axis=1).sum())


def _bound(frame: Any, names: tuple[Any, ...], tags: tuple[Any, ...]) -> np.ndarray:
    columns = dict(zip(names, frame.columns, strict=True))
    if not any(tag in columns for tag in tags):
        raise UserError(f"no column is named as a tag of the baseline, such as {tags[0]!r}")
    rows = np.full((len(frame), len(tags)), np.nan)
    for j, tag in enumerate(tags):
        if tag in columns:
            rows[:, j] = np.asarray(frame[columns[tag]], np.float64)
    return rows
