"""From cells to float64: NaN for a value that was not sent, and BAD for text in place of a number."""

from typing import NamedTuple

import numpy as np
import polars as pl

from driftwarden.connectors.files.cells import BAD_WORDS, WITH_UNIT, WORDS, written_with
from driftwarden.connectors.files.table import text_of
from driftwarden.errors import UserError
from driftwarden.schemas.records import BAD

_EITHER_WAY = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_UNDERSTOOD, _PROSE, _DAMAGED = range(3)


class Converted(NamedTuple):
    values: np.ndarray  # rows x columns
    prose: dict[str, np.ndarray]  # by column, the rows that hold neither a number nor a known status
    damaged: dict[str, np.ndarray]  # those of them with digits in them


class Numbers:
    """Converts the value columns of one table, and keeps what it learns about each between chunks."""

    def __init__(self, decimal: str | None) -> None:
        self._given = decimal
        self._marks: dict[str, str] = {}  # of the columns whose cells have shown theirs
        self._units: dict[str, str | None] = {}
        self._seen: dict[str, tuple[tuple | None, tuple[pl.Series, pl.Series]]] = {}

    @property
    def decimal(self) -> str:
        return self._given or ("," if "," in self._marks.values() else ".")

    def read(self, frame: pl.DataFrame) -> Converted:
        numbers = frame.cast(pl.Float64, strict=False)
        counts = zip(frame.columns, numbers.null_count().row(0), frame.null_count().row(0), strict=True)
        unread = [name for name, after, before in counts if after > before]
        for name in unread:
            self._learn_mark(frame[name], numbers[name])
        # Beside decimal commas, even 1.234 needs a second look.
        again = frame.select(pl.selectors.string()).columns if self.decimal == "," else unread
        converted = {name: self._convert(frame[name], numbers[name]) for name in again}
        if converted:
            numbers = pl.DataFrame([converted.get(column.name, [column])[0] for column in numbers])
        values = numbers.to_numpy(order="c", writable=True)
        if np.fmin.reduce(values, axis=None, initial=0) == -np.inf:
            values[values == -np.inf] = BAD
        prose = {name: rows for name, (_, rows, _) in converted.items() if len(rows)}
        return Converted(values, prose, {name: rows for name, (_, _, rows) in converted.items() if len(rows)})

    def _learn_mark(self, column: pl.Series, plain: pl.Series) -> None:
        if self._given or column.name in self._marks:
            return
        cells = column.filter(plain.is_null() & column.is_not_null())
        cells = cells.filter(cells.str.contains_any([",", "."])).head(500)
        if not len(cells):
            return
        cells = _normalised(cells).str.replace(WITH_UNIT, "${1}")
        point, comma = (cells.str.contains(written_with(mark)) for mark in ".,")
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            self._marks[cells.name] = "," if commas > points else "."

    def _convert(self, column: pl.Series, plain: pl.Series) -> tuple[pl.Series, np.ndarray, np.ndarray]:
        """The numbers, and the rows of prose and of damaged numbers. `plain` has those that float() reads."""
        mark = self._marks.get(column.name, self.decimal)
        if mark == ",":
            points = column.str.contains(".", literal=True)
            if not points.any():
                plain = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            elif self._given or column.filter(points).str.contains(written_with(",")).all():
                plain = plain.set(points.fill_null(False), None)
            # Otherwise the column has decimal points too, and 1.234 is one of those.
        if plain.null_count() == column.null_count():
            return plain, np.zeros(0, int), np.zeros(0, int)
        rows = (plain.is_null() & column.is_not_null()).arg_true()
        cells = column[rows]
        distinct = cells.unique(maintain_order=True)
        seen = (column.name, mark, *distinct) if len(distinct) < 10 else None
        if seen is None or seen != self._seen.get(column.name, [None])[0]:  # most often just Bad again
            self._seen[column.name] = seen, self._interpret(distinct, mark, plain)
        values, kinds = self._seen[column.name][1]
        codes = cells.cast(pl.Enum(distinct)).to_physical()
        kind, places = kinds[codes].to_numpy(), rows.to_numpy()
        return plain.scatter(rows, values[codes]), places[kind != _UNDERSTOOD], places[kind == _DAMAGED]

    def _interpret(self, cells: pl.Series, mark: str, plain: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The values of distinct cells, and which are understood, prose or damaged."""
        name, text = cells.name, _normalised(cells)
        if name not in self._units and text.str.contains(r"\d").any():
            units = text.str.extract(WITH_UNIT, 2).drop_nulls()
            common = min(units.mode(), default=None)
            most = len(units) > plain.count() and (units == common).sum() >= 0.8 * len(units)
            self._units[name] = common if most else None
        if unit := self._units.get(name):
            text = text.str.strip_suffix(unit).str.strip_chars()
        if not self._given and not self._marks and not (plain.fill_nan(None) % 1).sum():
            doubtful = text.filter(text.str.contains(_EITHER_WAY))
            if len(doubtful):
                raise UserError(
                    f"the comma of {doubtful[0]!r} in column {name!r} can mark decimals or thousands: "
                    "give --decimal , or --decimal ."
                )
        digits = text.str.replace_all("[,' ]" if mark == "." else "[.' ]", "").str.replace(",", ".")
        digits = digits.zip_with(text.str.contains(written_with(mark)).fill_null(False), text)
        values = digits.cast(pl.Float64, strict=False)
        words = text.fill_null("null").str.to_lowercase()
        values = values.fill_null(words.replace_strict(WORDS, default=None, return_dtype=pl.Float64))
        unknown = values.is_null() & ~words.str.contains(BAD_WORDS)
        return values.fill_null(BAD), unknown.cast(pl.Int8) * (1 + words.str.contains(r"\d").cast(pl.Int8))


def _normalised(cells: pl.Series) -> pl.Series:
    """With plain digits, spaces and signs, and Fortran's D exponent as an E."""
    text = text_of(cells).str.replace_many(["\u2212", "\u2019", "²", "³"], ["-", "'", "\0", "\1"])
    text = text.str.normalize("NFKC").str.replace_many(["\0", "\1"], ["²", "³"])
    return text.str.replace(r"^([+-]) +", "${1}").str.replace(r"^([+-]?\d*\.\d+)[dD]([+-]\d+)$", "${1}e${2}")
