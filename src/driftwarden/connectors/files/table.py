"""What every tabular format is reduced to: named columns, read a chunk at a time."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np
import polars as pl

from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Waveform

CHUNK_BYTES = 4 << 20
CHUNK_CELLS = 1 << 19
VALUE_PREFIX = "values."
"""Marks a column that is a tag whatever its name, because it came from a message's `values`."""


class Chunk(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray  # each row's line or record number, from 1
    share: float  # of the file, read so far
    others: Sequence[Reject | Waveform] = ()  # what was found among the rows


class Table(NamedTuple):
    path: Path
    chunks: Callable[[], Iterator[Chunk]]  # starts from the top on each call
    notes: list[str]  # how the file is read, for `inspect`


def reject(path: Path, line: int, reason: str, excerpt: str) -> Reject:
    return Reject(reason, topic=path.name, offset=int(line), excerpt=excerpt[:200])


def reject_rows(path: Path, chunk: Chunk, rows: np.ndarray, reason: str) -> list[Reject]:
    return [
        reject(path, line, reason, ", ".join("" if cell is None else str(cell) for cell in cells))
        for line, cells in zip(chunk.lines[rows], chunk.frame[rows].iter_rows(), strict=True)
    ]


@contextmanager
def opened(path: Path) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The file's bytes, unzipped if need be, and a way to ask for the share read."""
    size = max(path.stat().st_size, 1)
    with path.open("rb") as raw:
        stream = cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        yield stream, lambda: min(raw.tell() / size, 1.0)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before the message of any error that reading it raises."""
    try:
        yield
    except (UserError, gzip.BadGzipFile, zlib.error, EOFError, UnicodeError) as error:
        raise UserError(f"{path}: {error}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"{path} cannot be read: {str(error).partition(chr(10))[0]}") from error


class Codes:
    """Numbers the distinct rows of some columns, in order of first appearance."""

    def __init__(self) -> None:
        self.cells: list[tuple[str, ...]] = []
        self._known = pl.Enum([])

    def __call__(self, frame: pl.DataFrame) -> np.ndarray:
        text, *others = (column.cast(pl.String).fill_null("") for column in frame)
        for other in others:
            text = text + "\x1f" + other
        numbers = text.cast(self._known, strict=False)
        if numbers.null_count():
            new = text.filter(numbers.is_null()).unique(maintain_order=True)
            self.cells += [tuple(row.split("\x1f", len(others))) for row in new.to_list()]
            self._known = pl.Enum(pl.concat([self._known.categories, new]))
            numbers = text.cast(self._known)
        return numbers.to_physical().to_numpy().astype(np.int32)


def spread(frame: pl.DataFrame, rows: int) -> pl.DataFrame:
    """About this many rows, from all over the frame."""
    return frame[np.arange(0, frame.height, max(1, frame.height // rows))]


def text_of(column: pl.Series) -> pl.Series:
    """The cells as text without padding, and null where they are empty."""
    text = column.cast(pl.String).str.strip_chars(" \t\r\n\0\xa0")
    if text.str.starts_with('"').any():  # after a space that follows the separator
        text = text.str.replace(r'^"(.*)"$', "${1}")
    return text.set(text == "", None)
