"""Tables in which each tag has a time column of its own, as trend viewers and PI DataLink write them."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.cells import column_kinds
from driftwarden.connectors.files.quality import shows_quality
from driftwarden.connectors.files.table import Chunk, Table, text_of


def stack_pairs(table: Table, first: pl.DataFrame) -> Table | None:
    """The table as a long one, if its columns repeat time, value and perhaps quality."""
    sample = first.head(20)
    if list(column_kinds(sample[:, :6]).values()).count("time") < 2:
        return None
    kinds = column_kinds(sample)
    columns = [name for name, kind in kinds.items() if kind or not names.unnamed(name)]
    starts = [at for at, name in enumerate(columns) if kinds[name] == "time"]
    size = starts[1] - starts[0] if len(starts) > 1 else 0
    if size not in (2, 3) or starts[0] or len(columns) % size or any(at % size for at in starts):
        return None
    groups = [columns[at : at + size] for at in range(0, len(columns), size)]
    if any(kinds[time] not in ("time", "") or kinds[value] == "text" for time, value, *_ in groups):
        return None
    if size == 3 and not shows_quality(sample[columns[2]]):
        return None
    tags = []
    for time, value, *_ in groups:
        stem = "" if names.unnamed(value) else names.without_value_suffix(value)
        tags.append(stem or (value if names.unnamed(time) or names.suggests_time(time) else time))

    def chunks() -> Iterator[Chunk]:
        for chunk in table.chunks():
            parts, lines = [], []
            for tag, group in zip(tags, groups, strict=True):
                part = chunk.frame.select(pl.selectors.by_name(group).cast(pl.String))
                part.columns = ["time", "value", "quality"][:size]
                present = text_of(part["time"]).is_not_null()
                parts.append(part.filter(present).with_columns(tag=pl.lit(tag)))
                lines.append(chunk.lines[present.to_numpy()])
            yield chunk._replace(frame=pl.concat(parts), lines=np.concatenate(lines))

    return Table(table.path, chunks, [*table.notes, "each tag has its own time column"])
