"""One table on its way to `Samples`.

Its rows are first reduced to numbers. Which columns are tags, and what the assets are called, is settled
only when the whole table has been seen, so that it does not depend on how the file begins.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.clock import Clock
from driftwarden.connectors.files.dates import NO_TIME
from driftwarden.connectors.files.formats import open_table
from driftwarden.connectors.files.layout import Layout, find_layout, stack_pairs, unnamed
from driftwarden.connectors.files.numbers import Numbers
from driftwarden.connectors.files.quality import Quality
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.spool import Block, in_order
from driftwarden.connectors.files.table import VALUE_PREFIX, Chunk, Codes, reject, reject_rows, text_of
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import BAD, Samples, Waveform
from driftwarden.schemas.times import DAY

_MOST_SERIES = 1_000_000
_WILD = 365 * DAY


class Sheet:
    def __init__(self, path: Path, name: str, settings: FileSettings) -> None:
        """`name` is the asset's, where the table gives none."""
        self.path, self._name, self._settings = path, name, settings
        self.notes: list[str] = []
        self.assets: list[str] = []
        self._layout = Layout()
        self._numbers = Numbers(settings.decimal)
        self._series, self._labels = Codes(), Codes()
        self._usable: list[int] = []  # of each series: 1 yes, 0 it has no name, -1 it is a logger's own note
        self._used = np.zeros(0, bool)  # the series that have rows
        self._good: dict[str, int] = {}  # the value columns so far, each with its count of numbers

    @property
    def timed(self) -> bool:
        return bool(self._layout.time)

    def read(self) -> Iterator[tuple[Block | None, list[Reject | Waveform], float]]:
        """For each chunk: its rows, what else was in it, and the share of the file read."""
        table = open_table(self.path, self._settings)
        self.notes, chunks, found = table.notes, table.chunks(), False
        first_reject: Reject | None = None
        for chunk in chunks:
            if chunk.frame.height:
                if not self._settings.time_column and (stacked := stack_pairs(table, chunk.frame)):
                    table, chunks = stacked, stacked.chunks()
                    chunk = next(later for later in chunks if later.frame.height)
                self._begin(chunk.frame, (later.frame for later in table.chunks() if later.frame.height))
                self.notes, chunks = table.notes, chain([chunk], chunks)
                break
            found |= any(isinstance(other, Waveform) for other in chunk.others)
            first_reject = first_reject or next(
                (other for other in chunk.others if isinstance(other, Reject)), None
            )
            yield None, list(chunk.others), chunk.share
        for chunk in chunks:
            others = list(chunk.others)
            block = self._block(chunk, others) if chunk.frame.height else None
            rejects = sorted(
                (other for other in others if isinstance(other, Reject)), key=lambda r: r.offset or 0
            )
            waveforms = [other for other in others if isinstance(other, Waveform)]
            first_reject, found = first_reject or next(iter(rejects), None), found or bool(waveforms)
            yield block, [*rejects, *waveforms], chunk.share
        if self._used.any():
            self._settle()
        elif not found:
            cause = (
                f" that can be read (line {first_reject.offset}: {first_reject.reason})"
                if first_reject
                else ""
            )
            raise UserError(f"there are no rows of data{cause}")

    def _begin(self, first: pl.DataFrame, again: Iterator[pl.DataFrame]) -> None:
        layout = self._layout = find_layout(first, self._settings)
        self._keys = [*filter(None, [layout.asset]), *layout.dividers, *layout.tag]
        self._clock = Clock(
            layout.time, first, map(self._complete, again), self._settings, layout.milliseconds
        )
        self._qualities = {name: Quality(first[name], self._settings.good_quality) for name in layout.quality}

    def _complete(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Records need not all have the same keys."""
        missing = {*self._layout.taken, *self._good} - set(frame.columns)
        return (
            frame.with_columns(pl.lit(None, pl.String).alias(name) for name in missing) if missing else frame
        )

    def _block(self, chunk: Chunk, rejects: list[Reject | Waveform]) -> Block | None:
        layout = self._layout
        chunk = chunk._replace(frame=self._complete(chunk.frame))
        if not layout.time:
            chunk = _rows_of(chunk, ~self._no_data(chunk))
        series = self._number_series(chunk.frame)
        times = self._clock.read(chunk.frame, series)
        usable = np.array(self._usable, np.int8)[series]
        wild = _wild(times, series)
        keep = (times != NO_TIME) & (usable == 1)
        keep[wild] = False
        if not keep.all():
            faulty = ~keep & (usable >= 0)
            faulty[faulty] = ~self._no_data(_rows_of(chunk, faulty))
            faulty[wild] = False
            zone = f", or does not exist in {self._settings.zone}" if self._settings.zone else ""
            for rows, reason in (
                (np.flatnonzero(faulty & (times == NO_TIME)), f"the time cannot be read{zone}"),
                (np.flatnonzero(faulty & (times != NO_TIME)), "the row names no asset or tag"),
                (wild, "the time is more than a year from those before and after it"),
            ):
                rejects += reject_rows(self.path, chunk, rows, reason)
            chunk, times, series = _rows_of(chunk, keep), times[keep], series[keep]
        if not len(times):
            return None
        self._used = np.pad(self._used, (0, len(self._usable) - len(self._used)))
        self._used[series] = True
        labels = (
            self._labels(chunk.frame.select(layout.label))
            if layout.label
            else np.zeros((len(times), 0), np.int32)
        )
        return Block(times, series, labels, self._values(chunk, rejects))

    def _number_series(self, frame: pl.DataFrame) -> np.ndarray:
        if not self._keys:
            self._series.cells, self._usable = [()], [1]
            return np.zeros(frame.height, np.int32)
        series = self._series(frame.select(self._keys))
        if len(self._series.cells) > _MOST_SERIES:
            raise UserError(f"{' and '.join(self._keys)} name more than {_MOST_SERIES:,} assets or tags")
        for cells in self._series.cells[len(self._usable) :]:
            asset = names.clean(cells[0]) if self._layout.asset else self._name
            tag = names.clean(cells[-1]) if self._layout.tag else "wide"
            self._usable.append(-1 if tag.startswith("$RT_") else int(bool(asset and tag)))  # WinCC's markers
        return series

    def _no_data(self, chunk: Chunk) -> np.ndarray:
        """Rows that are empty, a comment, or the header again."""
        frame = chunk.frame
        skip = np.zeros(frame.height, bool)
        lead = frame.to_series()
        if lead.dtype != pl.String:
            return skip
        for row in lead.cast(pl.Float64, strict=False).is_null().arg_true() if self.timed else _odd(lead):
            cells = [names.clean(str(cell)) if cell is not None else "" for cell in frame.row(row)]
            named = [
                (cell, name) for cell, name in zip(cells, frame.columns, strict=True) if not unnamed(name)
            ]
            is_header = len({cell for cell, _ in named} & {name for _, name in named}) * 2 > len(named)
            if is_header and any(cell != name and not name.startswith(f"{cell}_") for cell, name in named):
                raise UserError(
                    f"line {chunk.lines[row]} begins a table with other columns: split the file there"
                )
            skip[row] = is_header or not any(cells) or (cells[0].startswith("#") and not cells[0].isupper())
        return skip

    def _values(self, chunk: Chunk, rejects: list[Reject | Waveform]) -> np.ndarray:
        layout, frame = self._layout, chunk.frame
        if layout.tag:
            cells = frame.select(pl.coalesce(layout.value))
        else:
            self._good |= {
                name: 0 for name in frame.columns if name not in layout.taken and name not in self._good
            }
            cells = pl.DataFrame([frame[name] for name in self._good])
        if not cells.width:
            raise UserError("no column holds values")
        values, damaged = self._numbers.read(cells)
        for row, name in damaged:
            reason = f"{name!r} is not a number here, and counts as bad; the rest of the line is used"
            rejects.append(reject(self.path, chunk.lines[row], reason, cells[name][int(row)]))
        for at, name in enumerate([] if layout.tag else self._good):
            # Only a column with text in it needs an exact count.
            column = values[:, at]
            self._good[name] += (
                int(np.isfinite(column).sum()) if name in self._numbers.prose else cells[name].count()
            )
        for name, judged in layout.quality.items():
            bad = self._qualities[name].bad(frame[name])
            if judged is None:
                values[bad] = BAD
            elif judged in cells.columns:
                values[bad, cells.columns.index(judged)] = BAD
        return values

    def _settle(self) -> None:
        layout = self._layout
        cells = [tuple(map(names.clean, cells)) for cells in self._series.cells]
        used = [own for own, is_used in zip(cells, self._used, strict=False) if is_used]
        varying = {name for at, name in enumerate(self._keys) if len({own[at] for own in used}) > 1}
        by_asset = [
            name
            for name in self._keys
            if name == layout.asset or (name in varying and name not in layout.tag)
        ]
        by_tag = [name for name in layout.tag if name in varying or name == layout.tag[-1]]

        def joined(columns: list[str], mark: str) -> tuple[list[str], np.ndarray]:
            places = [self._keys.index(name) for name in columns]
            texts = [mark.join(filter(None, (own[at] for at in places))) or self._name for own in cells]
            numbers: dict[str, int] = {}
            codes = [
                numbers.setdefault(text, len(numbers)) if is_used else 0
                for text, is_used in zip(texts, self._used, strict=False)
            ]
            return list(numbers), np.array(codes, np.int32)

        self.assets, self._asset_of = joined(by_asset, "/")
        self._tags, self._tag_of = joined(by_tag, ".")
        classes = names.Classes(layout.label or "")
        self._classes = np.array([classes(cell) for (cell,) in self._labels.cells], object)
        skipped = {name: why for name, why in layout.taken.items() if why}
        skipped |= {name: "the same in all rows" for name in self._keys if name not in by_asset + by_tag}
        if not layout.tag:
            skipped |= {
                name: "text"
                for name, good in self._good.items()
                if self._numbers.prose.get(name, 0) > 10 * good
            }
            self._columns = [
                at
                for at, (name, good) in enumerate(self._good.items())
                if name not in skipped and (good or not unnamed(name))
            ]
            columns = list(self._good)
            self._tags = [columns[at].removeprefix(VALUE_PREFIX) for at in self._columns]
            if not any(self._good[columns[at]] for at in self._columns):
                raise UserError(f"no column holds numbers: found {', '.join(columns[:20])}")
            if (
                self._settings.asset
                and len(self._tags) == 1
                and (unnamed(self._tags[0]) or names.find(self._tags, names.VALUE))
            ):
                self._tags = names.asset_names([self.path])  # one file for each tag
        self._describe(by_asset, by_tag, skipped)

    def _describe(self, by_asset: list[str], by_tag: list[str], skipped: dict[str, str]) -> None:
        layout, quoted = self._layout, lambda columns: " + ".join(map(repr, columns))
        self.notes += [
            self._clock.describe(),
            f"asset from {quoted(by_asset)}" if by_asset else f"one asset, {self._name!r}",
            f"long: tag from {quoted(by_tag)}, value from {quoted(layout.value)}"
            if by_tag
            else "wide: a column for each tag",
            *(quality.describe() for quality in self._qualities.values()),
        ]
        self.notes += ["decimal commas"] if self._numbers.decimal == "," else []
        self.notes += [f"labels from {layout.label!r}"] if layout.label else []
        for why in dict.fromkeys(skipped.values()):
            columns = [
                repr(name)
                for name in skipped
                if skipped[name] == why and not (unnamed(name) and why == "not the value")
            ]
            self.notes += [f"left out ({why}): {', '.join(columns)}"] if columns else []

    def samples(self, pieces: list[Block]) -> Iterator[Samples]:
        """One `Samples` for each asset in these rows, in time order."""
        if not self._layout.tag:
            pieces = [piece._replace(values=self._tag_columns(piece.values)) for piece in pieces]
        block = pieces[0] if len(pieces) == 1 else Block(*map(np.concatenate, zip(*pieces, strict=True)))
        order = None if in_order(block.times) else np.argsort(block.times, kind="stable")
        counts = np.array([len(block.times)])
        if len(self.assets) > 1:
            assets = self._asset_of.astype(np.min_scalar_type(len(self.assets)))[block.series]
            counts = np.bincount(assets)
            order = (
                np.argsort(assets, kind="stable")
                if order is None
                else order[np.argsort(assets[order], kind="stable")]
            )
        for asset, end, count in zip(self.assets, np.cumsum(counts), counts, strict=False):
            if count:
                yield self._samples_of(
                    asset, block if order is None else block.rows(order[end - count : end])
                )

    def _tag_columns(self, values: np.ndarray) -> np.ndarray:
        if (missing := len(self._good) - values.shape[1]) > 0:
            values = np.pad(values, ((0, 0), (0, missing)), constant_values=np.nan)
        return values if len(self._columns) == len(self._good) else values.take(self._columns, axis=1)

    def _samples_of(self, asset: str, block: Block) -> Samples:
        labels = self._classes[block.labels].tolist() if self._layout.label else None
        if not self._layout.tag:
            return Samples(asset, tuple(self._tags), block.times, block.values, None, labels)
        tags = self._tag_of[block.series]
        present = np.flatnonzero(np.bincount(tags))
        columns = np.empty(present[-1] + 1, np.int32)
        columns[present] = np.arange(len(present))
        return Samples(
            asset, tuple(self._tags[at] for at in present), block.times, block.values, columns[tags], labels
        )


def _rows_of(chunk: Chunk, keep: np.ndarray) -> Chunk:
    return chunk if keep.all() else chunk._replace(frame=chunk.frame.filter(keep), lines=chunk.lines[keep])


def _odd(lead: pl.Series) -> pl.Series:
    """The rows of a table without times whose first cell is empty, a comment or its column's name."""
    text = text_of(lead)
    return (text.is_null() | (text == lead.name) | text.str.starts_with("#")).arg_true()


def _wild(times: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Single rows that are far from their two neighbours, as after a clock's reset. Sorting would hide them."""
    if len(times) < 3 or int(times.max()) - int(times.min()) <= _WILD:
        return np.zeros(0, int)
    rows = np.flatnonzero(times != NO_TIME)
    rows = rows[np.argsort(series[rows], kind="stable")]
    own, leaps = times[rows], abs(np.diff(times[rows])) > _WILD
    alone = (
        leaps[:-1] & leaps[1:] & (abs(own[2:] - own[:-2]) < 7 * DAY) & (series[rows[2:]] == series[rows[:-2]])
    )
    # In a shuffled file, leaps are no sign of anything.
    return np.sort(rows[1:-1][alone]) if leaps.sum() <= max(2, len(rows) // 20) else np.zeros(0, int)
