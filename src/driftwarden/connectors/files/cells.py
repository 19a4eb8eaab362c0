"""What a cell looks like, before anything is known of its column."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

import numpy as np
import polars as pl

from driftwarden.connectors.files import dates

Kind = Literal["", "number", "time", "text"]  # "" is empty

WORDS = dict.fromkeys(("true", "on", "yes", "open", "running", "active", "wahr", "vrai", "ein"), 1.0)
WORDS |= dict.fromkeys(("false", "off", "no", "closed", "stopped", "inactive", "falsch", "faux", "aus"), 0.0)
WORDS |= dict.fromkeys(("null", "(null)", "none", "nan", "na", "n/a", "-", "--", "\\n", "undefined"), np.nan)
BAD_WORDS = (
    r"(?i)^[#\[]|bad|uncertain|questionable|time ?out|fail|err|invalid|no ?data|no good|not ?connect|"
    r"disconnect|shutdown|range|scan off|pt created|configure|offline|unavailable|stale|suspect"
)
"""What historians and spreadsheets write in place of a value, or as its quality."""

WITH_UNIT = r"^([+-]?[\d.,]*\d)\s*([%°µμΩ/a-zA-Z]{0,6}(?:[%°µμΩa-zA-Z]|[ms][23²³](?:/[a-z]+)?))$"


def written_with(mark: str) -> str:
    """A number with this decimal mark, and the other mark or a space between thousands."""
    group = r"[,'\s]" if mark == "." else r"[.'\s]"
    return rf"^[+-]? ?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)([{mark}]\d*)?([eEdD][+-]?\d+)?$"


_NUMBER = re.compile(rf"(?=[^a-zA-Z]*\d)(?:{written_with('.')}|{written_with(',')})")


def kind_of_cell(cell: str) -> Kind:
    cell = cell.strip().strip('"')
    if not cell:
        return ""
    if _NUMBER.match(cell):
        return "number"
    return "time" if dates.is_date(cell) or (":" in cell and re.match(dates.TIME_OF_DAY, cell)) else "text"


def usual_kind(cells: Iterable[str]) -> Kind:
    """What most cells are. States and values with units count as numbers, and `Bad` does not count."""
    kinds, statuses = Counter[Kind](), 0
    for cell in map(str.strip, cells):
        kind = kind_of_cell(cell)
        if kind == "text" and (cell.lower() in WORDS or re.match(WITH_UNIT, cell)):
            kind = "" if np.isnan(WORDS.get(cell.lower(), 0)) else "number"
        if kind == "text" and re.search(BAD_WORDS, cell):
            statuses += 1
        elif kind:
            kinds[kind] += 1
    return kinds.most_common(1)[0][0] if kinds else "number" if statuses else ""


def column_kinds(sample: pl.DataFrame) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {}
    for column in sample.get_columns():
        if not column.count():
            kinds[column.name] = ""
        elif column.dtype != pl.String:
            kinds[column.name] = "time" if column.dtype.is_temporal() else "number"
        else:
            cells = list(dict.fromkeys(filter(None, column.to_list())))
            plain = len(cells) > 3 and all(map(_NUMBER.match, cells[:3]))
            kinds[column.name] = "number" if plain else usual_kind(cells[:15])
    return kinds
