"""Quality columns. Their words and codes differ by maker: 0 is bad in OPC DA and good in OPC UA."""

import re
from collections import Counter

import numpy as np
import polars as pl

from driftwarden.connectors.files.cells import BAD_WORDS
from driftwarden.connectors.files.names import clean, key
from driftwarden.connectors.files.table import Codes, text_of
from driftwarden.errors import UserError

_DA_GOOD = range(192, 220)
_UA_UNCERTAIN = 1 << 30  # and bad from twice this
_AVEVA_INITIAL = 133  # the good value with which a query begins
_FLAGS = ("validity", "valid", "isgood", "good")


def _code(cell: str) -> int | None:
    match = re.fullmatch(r"-?\d{1,10}|(0x[0-9a-f]{1,8})", cell, re.I)
    return int(cell, 16 if match[1] else 10) % (1 << 32) if match else None


def shows_quality(sample: pl.Series) -> bool:
    """Whether the cells can hardly be anything else: mostly Good and Bad, or OPC DA's 192."""
    cells = text_of(sample).drop_nulls()
    return cells.str.contains(r"(?i)^(good|uncertain|192(\.0)?$)").sum() * 2 > len(cells) or (
        cells.str.contains("(?i)^good").any() and cells.str.contains("(?i)^(good|bad|uncertain)").all()
    )


class Quality:
    """Tells the bad rows of one quality column. The first chunk shows which codes it uses."""

    def __init__(self, first: pl.Series, good: tuple[int | str, ...]) -> None:
        self._good = {str(code).lower() for code in good}
        self._cells = Codes()
        self._bad: list[bool] = []
        self._name = first.name
        counts = Counter[int]()
        for cell, count in text_of(first).drop_nulls().rename("cell").value_counts().sort("cell").iter_rows():
            if (code := _code(clean(cell))) is not None:
                counts[code] += count
        del counts[_AVEVA_INITIAL]
        self._usual = counts.most_common(1)[0][0] if counts else None
        if any(code in _DA_GOOD for code in counts):
            self._scheme = "OPC DA"
        elif any(code >= _UA_UNCERTAIN for code in counts):
            self._scheme = "OPC UA"
        else:
            self._scheme = ""
            self._usual = 1 if key(first.name) in _FLAGS and self._usual in (0, 1, 2) else self._usual

    def describe(self) -> str:
        if self._good:
            how = f"good is {' or '.join(sorted(self._good))}"
        elif self._scheme or self._usual is None:
            how = f"{self._scheme} codes" if self._scheme else "words"
        else:
            how = f"good is taken to be {self._usual} (--good-quality)"
        return f"quality from {self._name!r}: {how}"

    def bad(self, column: pl.Series) -> np.ndarray:
        numbers = self._cells(column.to_frame())
        self._bad += [self._is_bad(clean(cell).lower()) for (cell,) in self._cells.cells[len(self._bad) :]]
        return np.array(self._bad, bool)[numbers]

    def _is_bad(self, cell: str) -> bool:
        code = _code(cell)
        if self._good:
            return bool(cell) and cell not in self._good and str(code) not in self._good
        if code is None:
            return cell in ("false", "no") or (
                not cell.startswith("good") and bool(re.search(BAD_WORDS, cell))
            )
        if self._scheme == "OPC DA":
            return code & 0xFF < 128  # the high byte is the maker's, and 128 to 191 is good in Siemens' codes
        if self._scheme == "OPC UA" or code >= _UA_UNCERTAIN:
            return code >= _UA_UNCERTAIN
        if code in _DA_GOOD and self._usual is not None:
            raise UserError(
                f"column {self._name!r} begins with quality {self._usual} and later has {code}: "
                "give --good-quality with each code that is good"
            )
        good = code in _DA_GOOD or code in (self._usual, _AVEVA_INITIAL)
        return self._usual is not None and not good
