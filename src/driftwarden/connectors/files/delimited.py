"""CSV, TSV and tables aligned with spaces. polars reads the regular lines and `csv` the few others."""

import codecs
import csv
import io
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from driftwarden.connectors.files.cells import kind_of_cell
from driftwarden.connectors.files.header import HEAD_ROWS, FindHeader, Header, Rows, fitted, lower
from driftwarden.connectors.files.table import CHUNK_BYTES, Chunk, Table, opened, reject
from driftwarden.errors import UserError

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the first that fits is taken
_LONGEST_LINE = 64 << 20
_LINES_IN_CELL = 30


class Text:
    """A text file as blocks of whole lines, in UTF-8 and with line feeds."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        with opened(path) as (stream, _):
            head = stream.read(1 << 14)
        if encoding is None:
            whole = head if len(head) < 1 << 14 else head.rstrip(bytes(range(128, 256)))  # characters
            fitting = [match.encoding for match in from_bytes(whole, cp_isolation=_ENCODINGS, threshold=99)]
            encoding = min(fitting, key=_ENCODINGS.index, default="utf_8")
        self.path, self.encoding = path, encoding
        self._as_it_is = encoding == "utf_8" and b"\n" in head

    def head(self, lines: int | None = HEAD_ROWS) -> list[str]:
        data = next((data for data, _ in self.blocks(_LONGEST_LINE if lines is None else 1 << 20)), b"")
        return [line.decode(errors="replace") for line in data.split(b"\n", lines or -1)[:-1]]

    def blocks(self, size: int = CHUNK_BYTES, skip: int = 0) -> Iterator[tuple[bytes, float]]:
        """Each comes with the share of the file read. `skip` is a number of lines."""
        with opened(self.path) as (stream, share):
            file: IO[Any] = stream if self._as_it_is else io.TextIOWrapper(stream, self.encoding, "replace")
            encode = bytes if self._as_it_is else str.encode
            while data := encode(file.read(size)):
                rest = [encode(file.readline(_LONGEST_LINE))]
                if len(rest[0]) >= _LONGEST_LINE:
                    raise UserError(f"a line is longer than {_LONGEST_LINE >> 20} MB")
                inside = b'"' in data and (count_of(data, '"') + rest[0].count(b'"')) % 2
                while inside and len(rest) < _LINES_IN_CELL:
                    rest.append(encode(file.readline(_LONGEST_LINE)))
                    inside = rest[-1].count(b'"') % 2 == 0
                data = b"".join([data, *rest]).removeprefix(codecs.BOM_UTF8)
                if b"\r" in data:
                    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
                data = data if data.endswith(b"\n") else data + b"\n"
                if skip:
                    *skipped, data = data.split(b"\n", skip)
                    skip -= len(skipped)
                if data:
                    yield data, share()


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip().removeprefix("# ")
    try:
        return next(csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def split_all(lines: list[str], separator: str) -> Rows:
    """A row for each line. Where a cell has line breaks in it, the lines after the row's first are empty."""
    rows: Rows = []
    while (at := len(rows)) < len(lines):
        more = _continuation(lines[at], lines[at + 1 : at + _LINES_IN_CELL], separator)
        rows += [split(" ".join([lines[at], *more]), separator), *([] for _ in more)]
    return rows


def _continuation(line: str, after: list[str], separator: str) -> list[str]:
    """The lines up to the end of a quoted cell that this line leaves open, unless they look like rows."""
    if line.count('"') % 2:
        for end, text in enumerate(after, 1):
            if text.count('"') % 2:
                return after[:end] if re.search(f'" *({re.escape(separator)}|$)', text) else []
            if '"' not in text and text.count(separator) >= max(1, line.count(separator)):
                break
    return []


def find_separator(lines: list[str]) -> str:
    """The one that gives rows of equal length, and leaves the most times and numbers whole."""
    lines = [line for line in lines if line.strip()]
    lines = lower(lines, 10) if len(lines) > 10 else lines
    scores: dict[str, float] = {}
    for separator in _SEPARATORS:
        rows = [row for line in lines if len(row := split(line, separator)) > 1]
        if len(rows) * 2 >= len(lines) > 0 and not (separator == " " and scores):
            even = Counter(map(len, rows)).most_common(1)[0][1] / len(lines)
            cells = [cell for row in rows for cell in row[:20]]
            whole = sum(not set("\t;|").intersection(cell) for cell in cells)
            typed = sum(kind_of_cell(cell) in ("time", "number") for cell in cells)
            scores[separator] = even / 4 + (whole / 2 + typed) / len(cells)
    return max(scores, key=lambda separator: scores[separator], default=",")


def delimited_table(text: Text, separator: str, head: Rows, find_header: FindHeader) -> Table:
    header = find_header(head)
    if separator == " ":  # an empty cell leaves no trace, so a short row may lack any of them
        header = header._replace(ragged=False)

    def chunks() -> Iterator[Chunk]:
        line = header.start + 1
        try:
            for block, share in text.blocks(max(CHUNK_BYTES, len(header.names) << 13), header.start):
                data = _single_spaced(block) if separator == " " else block
                count = count_of(data, "\n")
                if (frame := _regular(data, count, separator, header)) is not None:
                    yield Chunk(frame, np.arange(line, line + count), share)
                else:
                    chunk = _irregular(text.path, data.decode(errors="replace"), line, separator, header)
                    yield chunk._replace(share=share)
                line += count
        except (EOFError, zlib.error) as error:
            raise UserError(f"the compressed data is damaged after line {line - 1}: {error}") from error

    marks = _SEPARATORS.get(separator, repr(separator))
    note = f"text ({text.encoding.replace('_', '-')}) separated by {marks}, {describe(header)}"
    return Table(text.path, chunks, [note])


def describe(header: Header) -> str:
    names = "no names" if header.line is None else f"names on line {header.line + 1}"
    return f"{names}, data from line {header.start + 1}" + ", rows may end early" * header.ragged


def count_of(data: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _single_spaced(data: bytes) -> bytes:
    """With one space between cells, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + data.replace(b"\t", b" "), np.uint8)
    keep = (codes[1:] != ord(" ")) | (codes[:-1] > ord(" "))
    return codes[1:][keep].tobytes().replace(b" \n", b"\n")


def _regular(data: bytes, lines: int, separator: str, header: Header) -> pl.DataFrame | None:
    """The rows, if each line is one row with the right number of cells."""
    schema = dict.fromkeys(header.names, pl.String)
    try:
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    quoted = (
        pl.concat(frame.get_columns()).str.count_matches(separator, literal=True).sum() if b'"' in data else 0
    )
    # polars refuses a row that is too long, so the right total means that none is too short.
    surplus = count_of(data, separator) - lines * (frame.width - 1)
    return frame if frame.height == lines and surplus == quoted else None


def _irregular(path: Path, block: str, first_line: int, separator: str, header: Header) -> Chunk:
    lines = pl.Series(block.split("\n")[:-1], dtype=pl.String)
    mark = f"\\x{ord(separator):02x}"
    bare = lines.str.replace_all(f'(^|{mark})"(?:[^"]|"")*"', "${1}") if '"' in block else lines
    even = (bare.str.count_matches(mark) == len(header.names) - 1) & ~bare.str.contains('"', literal=True)
    regular = (even & (lines != "")).to_numpy(writable=True)
    rows, numbers, rejects, done = [], [], [], 0
    for at in np.flatnonzero(~regular).tolist():
        line = lines[at]
        if at < done or not line.strip(f" \t\0\x1a{separator}") or line.startswith(("#", "```")):
            continue
        cells = fitted(split(line, separator), header)
        more = _continuation(line, lines[at + 1 : at + _LINES_IN_CELL].to_list(), separator)
        if more and (joined := fitted(split(" ".join([line, *more]), separator), header)):
            cells, done = joined, at + len(more) + 1
            regular[at:done] = False
        if cells is None:
            reason = f"the line has {len(split(line, separator))} cells, not {len(header.names)}"
            rejects.append(reject(path, first_line + at, reason, line))
        else:
            rows.append(cells)
            numbers.append(at)
    kept = lines.filter(regular)
    frame = _regular(f"{kept.str.join(chr(10))[0]}\n".encode(), len(kept), separator, header)
    if frame is None or not len(kept):
        frame = frame_of([fitted(split(line, separator), header) or [] for line in kept], header.names)
    places = np.concatenate([np.flatnonzero(regular), np.array(numbers, np.int64)])
    if rows:
        frame = pl.concat([frame, frame_of(rows, header.names)])[np.argsort(places)]
    return Chunk(frame, first_line + np.sort(places), 0, rejects)


def frame_of(rows: Rows, names: list[str]) -> pl.DataFrame:
    cells = [[cell or None for cell in row] + [None] * (len(names) - len(row)) for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(names, pl.String), orient="row")
