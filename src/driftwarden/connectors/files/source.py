"""One table on its way to `Samples`.

Which columns are tags, and what the assets are called, is settled only when the whole table has been read,
so that it does not depend on how the file begins.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from driftwarden.connectors.files import names
from driftwarden.connectors.files.formats import open_table
from driftwarden.connectors.files.pairs import stack_pairs
from driftwarden.connectors.files.rows import RowReader
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.spool import Block, in_order
from driftwarden.connectors.files.table import VALUE_PREFIX, Chunk
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Samples, Waveform


class Source:
    def __init__(self, path: Path, name: str, settings: FileSettings) -> None:
        """`name` is the asset's, where the table gives none."""
        self.path, self._name, self._settings = path, name, settings
        self._reader: RowReader
        self.notes: list[str] = []
        self.assets: list[str] = []
        self.timed = False

    def read(self) -> Iterator[tuple[Block | None, list[Reject | Waveform], float]]:
        """For each chunk: its rows, what else was in it, and the share of the file read."""
        has_rows, has_waveforms, cause = False, False, ""
        for chunk in self._chunks():
            block, rejects = self._reader.read(chunk) if chunk.frame.height else (None, [])
            waveforms = [other for other in chunk.others if isinstance(other, Waveform)]
            rejects += [other for other in chunk.others if isinstance(other, Reject)]
            rejects.sort(key=lambda reject: reject.offset or 0)
            has_rows, has_waveforms = has_rows or bool(block), has_waveforms or bool(waveforms)
            if rejects and not cause:
                cause = f" that can be read (line {rejects[0].offset}: {rejects[0].reason})"
            yield block, [*rejects, *waveforms], chunk.share
        if has_rows:
            self._settle()
        elif not has_waveforms:
            raise UserError(f"there are no rows of data{cause}")

    def _chunks(self) -> Iterator[Chunk]:
        """The first chunk that has rows decides how all are read."""
        table = open_table(self.path, self._settings)
        chunks, self.notes = table.chunks(), table.notes
        for first in chunks:
            if first.frame.height:
                if not self._settings.time_column and (stacked := stack_pairs(table, first.frame)):
                    table, chunks = stacked, stacked.chunks()
                    first = next(chunk for chunk in chunks if chunk.frame.height)
                self._reader, self.notes = RowReader(table, first.frame, self._settings), table.notes
                yield from chain([first], chunks)
                return
            yield first

    def _settle(self) -> None:
        reader, layout = self._reader, self._reader.layout
        self.timed = bool(layout.time)
        cells = [dict(zip(layout.keys, map(names.clean, own), strict=True)) for own in reader.series.cells]
        self._kept = reader.used & (reader.numeric | ~reader.worded)
        used = [cells[series] for series in np.flatnonzero(reader.used)]
        certain = [layout.asset, *layout.tag[-1:]]
        naming = [key for key in layout.keys if key in certain or len({own[key] for own in used}) > 1]

        def numbered(keys: list[str], mark: str) -> tuple[list[str], np.ndarray]:
            numbers, codes = dict[str, int](), np.zeros(len(cells), np.int32)
            for series in np.flatnonzero(self._kept):
                name = mark.join(filter(None, (cells[series][key] for key in keys))) or self._name
                codes[series] = numbers.setdefault(name, len(numbers))
            return list(numbers), codes

        by_asset = [key for key in naming if key not in layout.tag]
        by_tag = [key for key in naming if key in layout.tag]
        self.assets, self._asset_of = numbered(by_asset, "/")
        self._tags, self._tag_of = numbered(by_tag, ".")
        classes = names.Classes(layout.label or "")
        self._classes = np.array([classes(cell) for (cell,) in reader.labels.cells], object)
        left_out = layout.taken | {key: "the same in all rows" for key in layout.keys if key not in naming}
        if layout.tag:
            worded = np.flatnonzero(reader.used & ~self._kept)
            left_out |= {cells[series][by_tag[-1]]: "text" for series in worded}
        else:
            left_out |= self._choose_tags()
        if not self.assets:
            raise UserError(f"column {layout.value[0]!r} holds no numbers")
        self._describe(by_asset, by_tag, left_out)

    def _choose_tags(self) -> dict[str, str]:
        """Settles the tags of a wide table, and gives the columns that proved to be text."""
        counts, prose = self._reader.columns, self._reader.prose
        text = {name: "text" for name, count in counts.items() if prose[name] > 10 * count}
        tags = [
            name for name, count in counts.items() if name not in text and (count or not names.unnamed(name))
        ]
        if not any(counts[name] for name in tags):
            raise UserError(f"no column holds numbers: found {', '.join(list(counts)[:20])}")
        self._places = np.flatnonzero(np.isin(list(counts), tags))
        bare = {name: name.removeprefix(VALUE_PREFIX) for name in tags}
        self._tags = [name if short in bare else short for name, short in bare.items()]
        if self._settings.asset and len(tags) == 1 and names.is_generic(tags[0]):  # one file for each tag
            self._tags = names.asset_names([self.path])
        return text

    def _describe(self, by_asset: list[str], by_tag: list[str], left_out: dict[str, str]) -> None:
        def quoted(columns: list[str]) -> str:
            return " + ".join(map(repr, columns))

        reader, layout = self._reader, self._reader.layout
        long = f"long: tag from {quoted(by_tag)}, value from {quoted(layout.value)}"
        self.notes += [
            reader.clock.describe(),
            f"asset from {quoted(by_asset)}" if by_asset else f"one asset, {self._name!r}",
            long if by_tag else "wide: a column for each tag",
            *(quality.describe() for quality in reader.qualities.values()),
            *(["decimal commas"] if reader.numbers.decimal == "," else []),
            *([f"labels from {layout.label!r}"] if layout.label else []),
        ]
        for why in dict.fromkeys(filter(None, left_out.values())):
            columns = ", ".join(repr(name) for name in left_out if left_out[name] == why)
            self.notes.append(f"left out ({why}): {columns}")

    def samples(self, pieces: list[Block]) -> Iterator[Samples]:
        """One `Samples` for each asset in these rows, in time order."""
        if not self._reader.layout.tag:
            pieces = [piece._replace(values=self._tag_columns(piece.values)) for piece in pieces]
        block = pieces[0] if len(pieces) == 1 else Block(*map(np.concatenate, zip(*pieces, strict=True)))
        if (self._kept != self._reader.used).any():
            block = block.rows(np.flatnonzero(self._kept[block.series]))
        order = None if in_order(block.times) else np.argsort(block.times, kind="stable")
        counts = np.array([len(block.times)])
        if len(self.assets) > 1:
            assets = self._asset_of.astype(np.min_scalar_type(len(self.assets)))[block.series]
            counts = np.bincount(assets)
            by_asset = np.argsort(assets if order is None else assets[order], kind="stable")
            order = by_asset if order is None else order[by_asset]
        for asset, end, count in zip(self.assets, np.cumsum(counts), counts, strict=False):
            if count:
                own = block if order is None else block.rows(order[end - count : end])
                yield self._samples_of(asset, own)

    def _tag_columns(self, values: np.ndarray) -> np.ndarray:
        width = len(self._reader.columns)
        if values.shape[1] < width:  # records with more keys came later
            values = np.pad(values, ((0, 0), (0, width - values.shape[1])), constant_values=np.nan)
        return values if len(self._places) == width else values.take(self._places, axis=1)

    def _samples_of(self, asset: str, block: Block) -> Samples:
        labels = self._classes[block.labels].tolist() if self._reader.layout.label else None
        if not self._reader.layout.tag:
            return Samples(asset, tuple(self._tags), block.times, block.values, None, labels)
        tags = self._tag_of[block.series]
        present = np.flatnonzero(np.bincount(tags))
        columns = np.empty(present[-1] + 1, np.int32)
        columns[present] = np.arange(len(present))
        own = tuple(self._tags[at] for at in present)
        return Samples(asset, own, block.times, block.values, columns[tags], labels)
