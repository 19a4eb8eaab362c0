"""From cells to float64: NaN for a value that was not sent, and BAD for text in place of a number."""

import numpy as np
import polars as pl

from driftwarden.connectors.files.table import text_of
from driftwarden.errors import UserError
from driftwarden.schemas.records import BAD

WORDS = dict.fromkeys(("true", "on", "yes", "open", "running", "active", "wahr", "vrai", "ein"), 1.0)
WORDS |= dict.fromkeys(("false", "off", "no", "closed", "stopped", "inactive", "falsch", "faux", "aus"), 0.0)
WORDS |= dict.fromkeys(("null", "(null)", "none", "nan", "na", "n/a", "-", "--", "\\n", "undefined"), np.nan)
BAD_WORDS = (
    r"(?i)^[#\[]|bad|uncertain|questionable|time ?out|fail|err|invalid|no ?data|no good|not ?connect|"
    r"disconnect|shutdown|range|scan off|pt created|configure|offline|unavailable|stale|suspect"
)
"""What historians and spreadsheets write in place of a value, or as its quality."""

NUMBER = r"^[+-]?(\d[\d.,' \xa0\u202f]*|[.,]\d+)([eE][+-]?\d+)?$"
_WITH_UNIT = r"^([+-]?[\d.,]*\d)\s*([%°\p{L}][%°/\p{L}²³]{0,7})$"
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _written_with(mark: str) -> str:
    """A number with this decimal mark, and the other mark or a space between thousands."""
    group = "[,' ]" if mark == "." else "[.' ]"
    return rf"^[+-]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)([{mark}]\d*)?([eE][+-]?\d+)?$"


class Numbers:
    """Converts the value columns of one table, and keeps what it learns about each between chunks."""

    def __init__(self, decimal: str | None) -> None:
        self._given = decimal
        self._marks: dict[str, str] = {}  # of the columns whose cells have shown theirs
        self._units: dict[str, str | None] = {}
        self.prose: dict[str, int] = {}  # cells that are neither a number nor a known status

    @property
    def decimal(self) -> str:
        return self._given or ("," if "," in self._marks.values() else ".")

    def read(self, frame: pl.DataFrame) -> tuple[np.ndarray, list[tuple[int, str]]]:
        """Rows x columns, and the row and name of each cell that looks like a damaged number."""
        numbers = frame.cast(pl.Float64, strict=False)
        unread = np.array(numbers.null_count().row(0)) > frame.null_count().row(0)
        damaged: list[tuple[int, str]] = []
        if unread.any() or self.decimal == ",":
            text = [column for column in frame if column.dtype == pl.String]
            for column in text:
                if numbers[column.name].null_count() > column.null_count():
                    self._learn_mark(column.filter(numbers[column.name].is_null()))
            converted = [self._convert(column, numbers[column.name], damaged) for column in text]
            numbers = numbers.with_columns(converted)
        values = numbers.to_numpy(order="c", writable=True)
        if np.fmin.reduce(values, axis=None, initial=0) == -np.inf:
            values[values == -np.inf] = BAD
        return values, damaged

    def _learn_mark(self, cells: pl.Series) -> None:
        if self._given or cells.name in self._marks:
            return
        cells = _normalised(cells.drop_nulls().head(2000)).str.replace(_WITH_UNIT, "${1}")
        point, comma = (cells.str.contains(_written_with(mark)) for mark in ".,")
        points, commas = (point & ~comma).sum(), (comma & ~point).sum()
        if points or commas:
            self._marks[cells.name] = "," if commas > points else "."

    def _convert(self, column: pl.Series, plain: pl.Series, damaged: list[tuple[int, str]]) -> pl.Series:
        mark = self._marks.get(column.name, self.decimal)
        if mark == ",":
            points = column.str.contains(".", literal=True)
            if not points.any():
                plain = column.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            elif self._given or column.filter(points).str.contains(_written_with(",")).all():
                plain = plain.set(points.fill_null(False), None)
            # Otherwise the column has decimal points too, and 1.234 is one of those.
        if plain.null_count() == column.null_count():
            return plain
        rows = (plain.is_null() & column.is_not_null()).arg_true()
        cells = column[rows]
        distinct = cells.unique(maintain_order=True)
        values, kinds = self._interpret(distinct, mark, plain)
        codes = cells.cast(pl.Enum(distinct)).to_physical()
        kind = kinds[codes].to_numpy()
        self.prose[column.name] = self.prose.get(column.name, 0) + int(np.count_nonzero(kind))
        if np.count_nonzero(kind) * 2 < len(column) - column.null_count():
            damaged += [(row, column.name) for row in rows.to_numpy()[kind == 2]]
        return plain.scatter(rows, values[codes])

    def _interpret(self, cells: pl.Series, mark: str, plain: pl.Series) -> tuple[pl.Series, pl.Series]:
        """The values of distinct cells, and their kinds: 0 understood, 1 prose, 2 a damaged number."""
        name, text = cells.name, _normalised(cells)
        if name not in self._units and text.str.contains(r"\d").any():
            units = text.str.extract(_WITH_UNIT, 2).drop_nulls()
            common = units.mode().sort().first() if len(units) > plain.count() else None
            self._units[name] = str(common) if common and (units == common).mean() >= 0.8 else None  # type: ignore[operator]
        if unit := self._units.get(name):
            text = text.str.strip_suffix(unit).str.strip_chars()
        if not self._given and not self._marks and not (plain.fill_nan(None) % 1).sum():
            doubtful = text.filter(text.str.contains(_EITHER_WAY) & text.str.contains(",", literal=True))
            if len(doubtful):
                raise UserError(
                    f"the comma of {doubtful[0]!r} in column {name!r} can mark decimals or thousands: "
                    "give --decimal , or --decimal ."
                )
        digits = text.str.replace_all("[,' ]" if mark == "." else "[.' ]", "").str.replace(",", ".")
        digits = digits.zip_with(text.str.contains(_written_with(mark)).fill_null(False), text)
        values = digits.cast(pl.Float64, strict=False)
        words = text.fill_null("null").str.to_lowercase()
        values = values.fill_null(words.replace_strict(WORDS, default=None, return_dtype=pl.Float64))
        unknown = values.is_null() & ~words.str.contains(BAD_WORDS)
        return values.fill_null(BAD), unknown.cast(pl.Int8) * (1 + words.str.contains(r"\d").cast(pl.Int8))


def _normalised(cells: pl.Series) -> pl.Series:
    """With plain digits, spaces and signs, and Fortran's D exponent as an E."""
    text = text_of(cells).str.replace_many(["\u2212", "\u2019", "²", "³"], ["-", "'", "\0", "\1"])
    text = text.str.normalize("NFKC").str.replace_many(["\0", "\1"], ["²", "³"])
    return text.str.replace(r"^([+-]?\d*\.\d+)[dD]([+-]\d+)$", "${1}e${2}")
