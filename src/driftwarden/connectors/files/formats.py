"""Opens a file of any tabular format as a `Table`."""

from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import polars as pl

from driftwarden.connectors.files import delimited
from driftwarden.connectors.files.cells import kind_of_cell
from driftwarden.connectors.files.header import HEAD_ROWS, FindHeader, Rows, find_header
from driftwarden.connectors.files.messages import avro_table, flattened, json_table
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.table import CHUNK_CELLS, Chunk, Table, opened
from driftwarden.errors import UserError

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_TRANSPOSED = 32 << 20


def open_table(path: Path, settings: FileSettings, header: FindHeader = find_header) -> Table:
    if path.exists() and not path.is_file():
        raise UserError("this is a folder or a pipe: name a file")
    with opened(path) as (stream, _):
        start = stream.read(512)
    if start.startswith(b"PAR1"):
        return _parquet_table(path)
    if start.startswith(b"Obj\x01"):
        return avro_table(path)
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        if path.suffix.lower() not in _WORKBOOKS:
            raise UserError(
                f"this is an archive or a workbook: unpack it, or end its name in {_WORKBOOKS[0]}"
            )
        return _workbook_table(path, settings, header)
    text = delimited.Text(path, settings.encoding)
    lines = text.head()
    top = "".join(lines[:20])[:2000]
    if sum("\0" < character < "\t" for character in top) > 10 or top[1:20:2] == "\0" * 10:
        raise UserError(
            "this is not CSV, Parquet, JSON Lines, Avro, Excel, WAV or .mat; for text in UTF-16 without a "
            "byte order mark, give --encoding utf-16-le"
        )
    if any(line.lstrip().startswith(("{", "[{")) or line.strip() == "[" for line in lines[:3]):
        return json_table(text)
    separator = settings.separator or delimited.find_separator(lines)
    head = delimited.split_all(lines, separator)
    transposed = any(fnmatch(path.name, pattern) or path.match(pattern) for pattern in settings.transposed)
    if transposed or _lies_on_its_side(head):
        if path.stat().st_size > _MOST_TRANSPOSED:
            raise UserError(f"a table with a row for each tag can have at most {_MOST_TRANSPOSED >> 20} MB")
        rows = [delimited.split(line, separator) for line in text.head(None) if line.strip()]
        turned = [list(row) for row in zip_longest(*rows, fillvalue="")]
        found = header(turned[:HEAD_ROWS])
        frame = delimited.frame_of([row[: len(found.names)] for row in turned[found.start :]], found.names)
        chunk = Chunk(frame, np.arange(frame.height) + found.start + 1, 1.0)
        note = "text, transposed: each line is a tag, and line numbers in messages count columns"
        return Table(path, lambda: iter([chunk]), [note])
    return delimited.delimited_table(text, separator, head, header)


def _lies_on_its_side(head: Rows) -> bool:
    """Whether lines are tags: they are few and long, and are headed by times or each keep to one level."""
    rows = [row for row in head if row]
    if len(rows) < 2 or len(rows[0]) <= max(len(rows), 10) or len(set(map(len, rows))) > 1:
        return False
    if all(kind_of_cell(cell) == "time" for cell in rows[0][1:]):
        return True
    try:
        values = np.array(rows, float)
    except ValueError:
        return False
    along, across = (np.median(abs(np.diff(values, axis=axis))) for axis in (1, 0))
    return bool(along * 10 < across)


def _parquet_table(path: Path) -> Table:
    scan = pl.scan_parquet(path, glob=False)

    def chunks() -> Iterator[Chunk]:
        total, done = scan.select(pl.len()).collect().item(), 0
        for frame in scan.collect_batches(chunk_size=max(2000, CHUNK_CELLS // len(scan.collect_schema()))):
            yield Chunk(flattened(frame), np.arange(frame.height) + done + 1, (done + frame.height) / total)
            done += frame.height

    return Table(path, chunks, ["Parquet"])


def _workbook_table(path: Path, settings: FileSettings, find: FindHeader) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        if settings.sheet and settings.sheet not in book.sheet_names:
            raise UserError(f"there is no sheet {settings.sheet!r}, only {', '.join(book.sheet_names)}")
        sheets = (
            book.get_sheet_by_name(name, load_merged_cells=False)
            for name in book.sheet_names
            if settings.sheet in (name, None)
        )
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except CalamineError as error:
        raise UserError(f"the workbook cannot be read: {error}") from error
    if not sheet.height:
        raise UserError("the file is empty")
    header = find([list(map(_cell_text, row)) for row in islice(sheet.iter_rows(), HEAD_ROWS)])

    def chunks() -> Iterator[Chunk]:
        rows, done = islice(sheet.iter_rows(), header.start, None), header.start
        while batch := list(islice(rows, max(1, CHUNK_CELLS // sheet.width))):
            frame = pl.DataFrame(list(map(_column, header.names, zip(*batch, strict=True))))
            yield Chunk(frame, np.arange(len(batch)) + done + 1, min(1, done / sheet.height))
            done += len(batch)

    count = len(book.sheet_names)
    others = f" (the largest of {count}: --sheet)" if count > 1 and not settings.sheet else ""
    return Table(path, chunks, [f"workbook, sheet {sheet.name!r}{others}, {delimited.describe(header)}"])


def _column(name: str, cells: tuple[object, ...]) -> pl.Series:
    if set(map(type, cells)) == {float}:
        numbers = pl.Series(name, cells, pl.Float64)
        return numbers.cast(pl.Int64) if ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all() else numbers
    return pl.Series(name, [_cell_text(cell) or None for cell in cells], pl.String)


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
