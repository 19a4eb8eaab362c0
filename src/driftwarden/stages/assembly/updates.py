"""Cutting and joining `Samples`."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from driftwarden.schemas.records import Samples


def take(samples: Samples, index: slice | np.ndarray) -> Samples:
    labels = samples.labels
    return replace(
        samples,
        times=samples.times[index],
        values=samples.values[index],
        columns=None if samples.columns is None else samples.columns[index],
        labels=None if labels is None else np.array(labels, object)[index].tolist(),
    )


def sent(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, tag index and value of each value that was sent, in order of rows."""
    rows, columns = np.nonzero(~np.isnan(samples.values))
    tags = columns if samples.columns is None else samples.columns[rows]
    return rows, tags, samples.values[rows, columns]


def in_time_order(parts: Sequence[Samples]) -> Samples:
    """One long block of all the parts' values."""
    index_of: dict[str, int] = {}
    times, columns, values, labels = [], [], [], []
    for part in parts:
        rows, tags, numbers = sent(part)
        indices = np.array([index_of.setdefault(tag, len(index_of)) for tag in part.tags], np.int32)
        times.append(part.times[rows])
        columns.append(indices[tags])
        values.append(numbers)
        labels += [""] * len(rows) if part.labels is None else [part.labels[row] for row in rows]
    joined = Samples(
        parts[0].asset,
        tuple(index_of),
        np.concatenate(times),
        np.concatenate(values)[:, None],
        np.concatenate(columns),
        labels if any(labels) else None,
    )
    return take(joined, np.argsort(joined.times, kind="stable"))
