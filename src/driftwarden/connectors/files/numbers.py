"""From cells to float64: NaN for a value that was not sent, and BAD for text in place of a number.

The text of all columns is handled as one series, so that a chunk costs the same however wide it is.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from driftwarden.connectors.files.cells import BAD_WORDS, WITH_UNIT, WORDS, written_with
from driftwarden.connectors.files.table import text_of
from driftwarden.errors import UserError
from driftwarden.schemas.records import BAD

_SAMPLE = 4000  # cells
_ENOUGH = 100  # cells that show the decimal mark
_WEAK = 0.2  # what 1.234 counts for a decimal point, where 1.23 counts as one
_NO_CELLS = np.zeros((0, 2), int)


class Converted(NamedTuple):
    values: np.ndarray  # rows x columns
    prose: np.ndarray  # the row and column of each cell that holds neither a number nor a known status
    damaged: np.ndarray  # those of them with digits in them


class Numbers:
    """Converts the value columns of one table, and keeps what it learns about them between chunks."""

    def __init__(self, decimal: str | None) -> None:
        self._given = decimal
        self._points, self._commas = Counter[str](), Counter[str]()  # by column, cells that show each mark
        self._weak_points = 0.0
        self._units: dict[str, str] = {}  # by column; "" for none

    @property
    def _sure(self) -> bool:
        """Whether enough cells have shown the decimal mark."""
        return self._points.total() + self._commas.total() + self._weak_points >= _ENOUGH

    @property
    def decimal(self) -> str:
        points = self._points.total() + _WEAK * self._weak_points
        return self._given or ("," if self._commas.total() > points else ".")

    def read(self, frame: pl.DataFrame) -> Converted:
        columns = frame.get_columns()
        worded = np.array([column.dtype == pl.String for column in columns])
        text = [column for column, is_text in zip(columns, worded, strict=True) if is_text]
        parsed, prose, damaged = (
            self._from_text(text) if text else (np.zeros((frame.height, 0)), _NO_CELLS, _NO_CELLS)
        )
        if worded.all():
            values = np.ascontiguousarray(parsed)
        else:
            typed = frame.drop(pl.selectors.string()) if text else frame
            if set(typed.dtypes) != {pl.Float64}:
                typed = typed.cast(pl.Float64, strict=False)
            values = typed.to_numpy(order="c", writable=True)
            if text:
                values, numbers = np.empty(frame.shape), values
                values[:, ~worded], values[:, worded] = numbers, parsed
            for cells in (prose, damaged):
                cells[:, 1] = np.flatnonzero(worded)[cells[:, 1]]
        if np.fmin.reduce(values, axis=None, initial=0) == -np.inf:
            values[values == -np.inf] = BAD
        return Converted(values, prose, damaged)

    def _from_text(self, columns: list[pl.Series]) -> Converted:
        names, height = [column.name for column in columns], len(columns[0])
        cells = pl.concat(columns, rechunk=False)
        if not self._sure:
            places = np.unique(np.linspace(0, len(cells) - 1, _SAMPLE).astype(int))
            self._learn_marks(cells[places], places // height, names)
        mark = self.decimal
        plain = cells
        if mark == ",":
            if "." in cells.str.join()[0]:  # here even 1.234 needs a second look
                plain = cells.str.replace(".", "?", literal=True)
            plain = plain.str.replace(",", ".", literal=True)
        numbers = plain.cast(pl.Float64, strict=False)
        values, prose, damaged = numbers.to_numpy(writable=True), _NO_CELLS, _NO_CELLS
        if numbers.null_count() > cells.null_count():
            places = (numbers.is_null() & cells.is_not_null()).arg_true().to_numpy().astype(int)
            counts = np.array([column.count() for column in columns])
            values[places], unknown, digits = self._interpret(cells[places], places // height, names, counts)
            if self.decimal != mark:
                return self._from_text(columns)
            prose, damaged = (
                np.column_stack(np.divmod(places[which], height)[::-1])
                for which in (unknown, unknown & digits)
            )
        return Converted(values.reshape(-1, height).T, prose, damaged)

    def _learn_marks(self, cells: pl.Series, columns: np.ndarray, names: list[str]) -> None:
        marked = cells.str.contains_any([".", ","]).fill_null(False)
        text = _normalised(cells.filter(marked)).str.replace(WITH_UNIT, "${1}")
        columns = columns[marked.to_numpy()]
        point, comma = (text.str.contains(written_with(mark)).to_numpy() for mark in ".,")
        self._points.update(names[at] for at in columns[point & ~comma])
        self._commas.update(names[at] for at in columns[comma & ~point])
        self._weak_points += np.sum(point & comma & text.str.contains(".", literal=True).to_numpy())

    def _interpret(
        self, cells: pl.Series, columns: np.ndarray, names: list[str], counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values of cells that float() does not read, which are not understood, and which have digits."""
        distinct = cells.unique(maintain_order=True)
        codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
        text = _normalised(distinct).fill_null("null")
        words = text.str.to_lowercase()
        values = words.replace_strict(WORDS, default=BAD, return_dtype=pl.Float64).to_numpy()[codes]
        unknown = (values == BAD) & ~words.str.contains(BAD_WORDS).to_numpy()[codes]
        digits = text.str.contains(r"\d|(?i)^[+-]?inf(inity)?$").to_numpy()[codes]
        if digits.any():
            if self._points.total() + self._commas.total() < _ENOUGH:
                self._learn_marks(cells.filter(digits).head(_SAMPLE), columns[digits][:_SAMPLE], names)
            units = text.str.extract(WITH_UNIT, 2).fill_null("").to_numpy()[codes]
            bare = text.str.replace(WITH_UNIT, "${1}")
            point, comma = (_parsed(bare, mark)[codes] for mark in ".,")
            if not (self._given or self._points or self._commas):
                doubtful = (abs(point) > abs(comma)).nonzero()[0]
                if len(doubtful):
                    cell, name = cells[int(doubtful[0])], names[columns[doubtful[0]]]
                    raise UserError(
                        f"the comma of {cell!r} in column {name!r} can mark decimals or thousands: "
                        "give --decimal , or --decimal ."
                    )
            by_comma = np.array([self._mark_of(name) == "," for name in names])[columns]
            numbers = np.where((by_comma & ~np.isnan(comma)) | np.isnan(point), comma, point)
            own_units = self._own_units(units, columns, names, counts)
            read = ~np.isnan(numbers) & ((units == "") | (units == own_units))
            values[read], unknown[read] = numbers[read], False
        return values, unknown, digits

    def _mark_of(self, name: str) -> str:
        points, commas = self._points[name], self._commas[name]
        return self._given or ("," if commas > points else "." if points > commas else self.decimal)

    def _own_units(
        self, units: np.ndarray, columns: np.ndarray, names: list[str], counts: np.ndarray
    ) -> np.ndarray:
        """Each cell's column's unit: the one that most of its cells have. 900 W among kW is no number."""
        with_unit = units != ""
        for at in np.unique(columns[with_unit]):
            if names[at] not in self._units:
                [(unit, count)] = Counter(units[with_unit & (columns == at)]).most_common(1)
                self._units[names[at]] = unit if count * 2 > counts[at] else ""
        return np.array([self._units.get(name, "") for name in names], object)[columns]


def _parsed(text: pl.Series, mark: str) -> np.ndarray:
    digits = text.str.replace_all("[,' ]" if mark == "." else "[.' ]", "")
    digits = digits.str.replace_many([",", "d", "D"], [".", "e", "e"])
    digits = digits.zip_with(text.str.contains(written_with(mark)), text.str.replace(r"[.,]", "?"))
    return digits.cast(pl.Float64, strict=False).to_numpy()


def _normalised(cells: pl.Series) -> pl.Series:
    """With plain digits, spaces and signs."""
    return text_of(cells.str.normalize("NFKC")).str.replace_many(["\u2212", "\u2019"], ["-", "'"])
