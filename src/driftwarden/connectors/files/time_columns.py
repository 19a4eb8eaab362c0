"""Finding the columns of a table that tell the time."""

import re

import numpy as np
import polars as pl

from driftwarden.connectors.files import names
from driftwarden.connectors.files.cells import Kind
from driftwarden.connectors.files.clock import COUNTS, kind_of, plain_numbers
from driftwarden.connectors.files.table import VALUE_PREFIX, text_of

_PARTS = ("year|yyyy|yy|yr", "month|mm|mo", "day|dd|dy", "hour|hh|hr", "minute|mm|mn|min", "second|ss|sec")
_CALENDAR = names.words("year month day hour minute second weekday dayofweek doy")
_MILLISECONDS = names.words("millitm ms msec msecs millis millisecond milliseconds")
_INSTANTS = set(COUNTS) - {"excel"}


def steps_of(column: pl.Series) -> np.ndarray:
    """The differences between the first numbers of a column."""
    return np.diff(plain_numbers(column.head(2000)).drop_nulls().to_numpy())


class TimeColumns:
    def __init__(self, first: pl.DataFrame, sample: pl.DataFrame, kinds: dict[str, Kind]) -> None:
        """`kinds` has the columns to choose from."""
        self._first, self._sample = first, sample
        self._kinds = {name: kind for name, kind in kinds.items() if not name.startswith(VALUE_PREFIX)}
        self._tells = {name: kind_of(self._sample[name]) for name in self._kinds if self._may_be_time(name)}

    def choose(self) -> list[str]:
        """One column, a date and a time of day, or year, month, day and so on. None if there are no times."""
        by_name = names.find(self._tells, names.TIME)

        def rank(name: str) -> tuple[bool, bool, int]:
            cells = self._sample[name]
            poor = cells.n_unique() == 1 or cells.null_count() * 2 > len(cells)
            return poor, not re.search(r"utc|gmt", name.lower()), [*by_name, name].index(name)

        ranked = sorted(self._tells, key=rank)
        dated, serial, clocks = (
            [name for name in ranked if self._tells[name] == kind] for kind in ("date", "excel", "clock")
        )
        dated = dated or serial  # beside real dates, 45,000 is more likely a count of running hours
        timed = list(filter(self._has_clock, dated))
        whole = [name for name in ranked if name in timed or self._tells[name] in _INSTANTS]
        paired = clocks and len(timed) < len(dated)
        if whole and (not paired or (whole[0] in timed and not rank(whole[0])[0])):
            return whole[:1]
        dated = [name for name in dated if name not in timed]
        if dated:
            hours = [name for name in names.find(self._kinds, ["time", "hour", "hr"]) if name != dated[0]]
            return [dated[0], *(clocks or [name for name in hours if self._kinds[name] == "number"])[:1]]
        return self._parts() or clocks[:1] or [name for name in ranked if self._is_last_resort(name)][:1]

    def milliseconds(self, time: list[str]) -> str | None:
        """A column that adds them to times in whole seconds."""
        for name in names.find(self._kinds, _MILLISECONDS):
            in_seconds = text_of(self._sample[time[-1]]).str.contains(r":\d\d( ?[AP]M)?$").any()
            if in_seconds and text_of(self._sample[name]).str.contains(r"^\d{1,3}$").all():
                return name
        return None

    def others(self) -> list[str]:
        """All that tell the time or a part of it, and so are no tags."""
        found = [name for name, tells in self._tells.items() if tells not in ("elapsed", "excel", None)]
        found += [name for name in self._tells if self._is_elapsed(name) and names.key(name) != "t"]
        return found + names.find(self._kinds, ["date", *_CALENDAR])

    def _may_be_time(self, name: str) -> bool:
        if self._kinds[name] != "number":
            return bool(self._kinds[name]) or names.suggests_time(name)
        if names.key(name) != "t" and names.suggests_time(name):
            return True
        hinted = re.search(r"^t$|time|stamp|epoch|unix", names.key(name))
        if not (hinted or (name == self._first.columns[0] and names.unnamed(name))) or not self._rises(name):
            return False
        return names.key(name) == "t" or kind_of(self._sample[name]) not in ("excel", "elapsed")

    def _has_clock(self, name: str) -> bool:
        cells = text_of(self._sample[name]).str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "")
        if self._tells[name] == "excel":
            return cells.str.contains(r"[.,]\d*[1-9]").any()
        return cells.str.contains(r":|\d[T _-]\d\d[.-]?\d\d[.-]?\d\d|^\d{12}|\d \d\d?\.\d\d$").any()

    def _parts(self) -> list[str]:
        parts: list[str] = []
        for spellings in _PARTS:
            found = (
                name for name in self._kinds if re.fullmatch(spellings, names.key(name)) and name not in parts
            )
            if (part := next(found, None)) is None:
                break
            parts.append(part)
        return parts if len(parts) >= 3 else []

    def _is_last_resort(self, name: str) -> bool:
        """Elapsed time, or what must be a time although it cannot be read, so that the user is told."""
        if names.key(name) in ("time", "timestamp", "datetime") or self._is_elapsed(name):
            return True
        cells = text_of(self._sample[name])
        with_clock = cells.str.contains(r"\d:\d\d").sum() * 2 > len(cells) and cells.n_unique() > 1
        return self._kinds[name] == "text" and (with_clock or names.key(name) == "date")

    def _is_elapsed(self, name: str) -> bool:
        word = names.key(name)
        named = (word in names.TIME or word.startswith(("time", "elapsed"))) and word != "date"
        return named and self._tells[name] in ("elapsed", "excel") and self._rises(name)

    def _rises(self, name: str) -> bool:
        steps = steps_of(self._first[name])
        return bool(np.count_nonzero(steps > 0) > 20 * np.count_nonzero(steps < 0))
