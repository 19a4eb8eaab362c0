"""Finding the column names and the first row of data below titles, export details and units."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from itertools import chain, pairwise
from typing import NamedTuple, TypeVar

from driftwarden.connectors.files import names
from driftwarden.connectors.files.cells import WORDS, kind_of_cell, usual_kind
from driftwarden.errors import UserError

HEAD_ROWS = 1000
Rows = list[list[str]]
T = TypeVar("T")
_DATE_LIKE = re.compile(r"\d{4}|\d\d?[-/.:]\d")
_ROLES = {*names.TIME, *names.TAG, *names.VALUE, *names.QUALITY, *names.ASSET, *names.LABEL}
_UNIT = re.compile(r"[\[(].*[\])]|[-%]|°.*|deg.*|[kmM]?(bar|Pa|[AVW]|Hz|[gms])|psi|rpm|\w{1,3}/\w{1,3}", re.I)


class Header(NamedTuple):
    names: list[str]  # one for each cell of a row, all different
    line: int | None  # the index of the row that they came from
    start: int  # the index of the first row of data
    filled: int  # cells up to the last named column; any after it are a separator's leftovers
    ragged: bool = False  # rows may leave out their last cells


FindHeader = Callable[[Rows], Header]


def find_header(rows: Rows) -> Header:
    """The lower rows show which columns hold times and numbers. The data begins where that begins."""
    head = _Head(rows)
    start = head.first_data_row()
    line = _best_row(rows[:start], head.holding, head.times)
    cells = []
    if line is not None:
        cells = head.with_row_names(_with_groups(rows, line))
        if head.times:  # so that a damaged first row is reported, and not taken for units
            dated = (at for at in range(line + 1, start) if _DATE_LIKE.match(head.cell(at, head.times[0])))
            start = next(dated, start)
    filled = max([at + 1 for at, name in enumerate(cells) if name] + [at + 1 for at in head.holding])
    lengths = [len(rows[index]) for index in head.used if index >= start]
    ragged = head.width < filled or sum(length < filled for length in lengths) >= max(3, len(lengths) / 10)
    return Header(distinct_names(cells, max(head.width, filled)), line, start, filled, ragged)


def lower(rows: list[T], count: int) -> list[T]:
    """About this many rows from where the data is most likely: below long titles, and above any totals."""
    rows = rows[len(rows) // 2 :] if len(rows) < 200 else rows[-100:]
    return rows[:: max(1, len(rows) // count)]


class _Head:
    """The first rows of a file, and what the lower ones are like."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.used = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
        if not self.used:
            raise UserError("the file is empty")
        self.body = lower(self.used, 20 if len(rows[self.used[-1]]) < 100 else 5)
        widths = Counter(len(rows[index]) for index in self.body)
        self.width = max(widths, key=lambda width: (widths[width], width))
        self.columns = [[self.cell(index, at) for index in self.body] for at in range(self.width)]
        kinds = list(map(usual_kind, self.columns))
        self.holding = [at for at, cells in enumerate(self.columns) if any(cells)] or [0]
        self.times = [at for at, kind in enumerate(kinds) if kind == "time"]
        self.numbers = [at for at, kind in enumerate(kinds) if kind == "number"]

    def cell(self, index: int, at: int) -> str:
        return self.rows[index][at].strip() if at < len(self.rows[index]) else ""

    def is_data(self, index: int) -> bool:
        if len(self.rows[index]) * 2 <= self.width:
            return False
        if self.times:
            return any(kind_of_cell(self.cell(index, at)) == "time" for at in self.times)
        cells = (self.cell(index, at) for at in self.numbers)
        kinds = {kind_of_cell(cell) for cell in cells if not _is_status(cell)}
        return "number" in kinds and "text" not in kinds

    def first_data_row(self) -> int:
        used, typed = self.used, self.times + self.numbers
        runs = (index for at, index in enumerate(used) if all(map(self.is_data, used[at : at + 3])))
        start = next(chain(runs, filter(self.is_data, used), used[1:]), len(self.rows))
        # A damaged line near the top does not make the rows before it a title.
        for index in reversed(used[: bisect_left(used, start)]):
            values = sum(kind_of_cell(self.cell(index, at)) in ("number", "time") for at in typed)
            if not self.is_data(index) and (index == used[0] or values * 2 < len(typed) or not values):
                break
            start = index
        numbered = self.rows[start : start + 1] == [list(map(str, range(self.width)))]  # by a data frame
        return start + (numbered and self.width > 1)

    def with_row_names(self, cells: list[str]) -> list[str]:
        """The names, which R and tables aligned with spaces give without one for the first column."""
        if len(cells) > self.holding[-1]:
            return cells
        if len(cells) == self.width - 1:
            leads = [int(cell) for cell in self.columns[0] if re.fullmatch(r"[0-9]{1,7}", cell)]
            counts = len(leads) == len(self.body) and all(a < b for a, b in pairwise(leads))
            unnamed_time = 0 in self.times and (1 in self.times or not names.suggests_time(cells[0]))
            if counts or unnamed_time:
                return ["", *cells]
        if self.numbers and not any(
            re.search("[.,]", cell) for at in self.numbers for cell in self.columns[at]
        ):
            raise UserError(
                f"the rows have {self.width} cells but the header has {len(cells)}: if commas mark decimals, "
                "export with semicolons between the cells, and otherwise name each column"
            )
        return cells


def _is_status(cell: str) -> bool:
    return cell.lower() in WORDS or bool(re.match(r"(?i)bad\b|#[A-Z/0]+[!?]?$|i/o", cell))


def _best_row(above: Rows, holding: list[int], anchors: list[int]) -> int | None:
    """The row that tells the most columns apart; then one with known names, near the data, and not units."""
    scores, block = {}, 0
    for index, row in enumerate(above):
        cells = [row[at].strip() if at < len(row) else "" for at in holding]
        block += not any(cells)
        filled = list(filter(None, cells))
        unnamed_time = any(at >= len(row) or not row[at].strip() for at in anchors[:1]) and bool(row[1:])
        if filled and (len(filled) + unnamed_time + (len(anchors) > 1)) * 2 > len(holding):
            known = len({names.key(cell) for cell in filled} & _ROLES)
            units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
            words = len({cell for cell in filled if kind_of_cell(cell) != "time"}) + unnamed_time
            repeats = len(filled) - len(set(filled))
            apt = known > 0 or any(map(names.suggests_time, filled))
            scores[index] = (words + repeats * apt / 2, apt, block, -units, known, -index)
    return max(scores, key=lambda index: scores[index], default=None)


def _with_groups(rows: Rows, line: int) -> list[str]:
    """The names, each after the name of its group in the row above if that is what tells them apart."""
    cells = [names.clean(cell) for cell in rows[line]]
    if cells[0].startswith("#") and cells[0] != "#":
        cells[0] = cells[0].lstrip("# ")
    counts = Counter(filter(None, cells))
    groups = [names.clean(cell) for cell in rows[line - 1]] if line else []
    if len(set(filter(None, groups))) < 2:
        return cells
    group, grouped = "", []
    for at, name in enumerate(cells):
        group = (groups[at] if at < len(groups) else "") or group
        grouped.append(f"{group} {name}".strip() if counts[name] > 1 else name)
    return grouped


def distinct_names(cells: list[str], width: int) -> list[str]:
    taken: dict[str, None] = {}
    for at in range(width):
        name = (cells[at] if at < len(cells) else "") or f"column_{at + 1}"
        while name in taken:
            name += f"_{at + 1}"
        taken[name] = None
    return list(taken)


def fitted(cells: list[str], header: Header) -> list[str] | None:
    """The cells of a row, one for each name, or None if some are lost or extra."""
    width = len(header.names)
    if len(cells) > width:
        return None if any(map(str.strip, cells[width:])) else cells[:width]
    whole = len(cells) in (width, header.filled) and (len(cells) == width or cells[-1].strip())
    return cells + [""] * (width - len(cells)) if whole or header.ragged else None
