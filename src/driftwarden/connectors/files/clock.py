"""From a table's time columns to microseconds in UTC."""

import re
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import polars as pl

from driftwarden.connectors.files import dates
from driftwarden.connectors.files.dates import NO_TIME
from driftwarden.connectors.files.names import suggests_time
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.table import spread, text_of
from driftwarden.errors import UserError
from driftwarden.schemas.times import DAY, HOUR, MINUTE, SECOND, UNDATED, Duration

_EARLIEST, _LATEST = -70 * 365 * DAY, 230 * 365 * DAY
_EXCEL = -25_569 * DAY
# For each way of counting: microseconds per unit, its zero, and the range by which it is recognised.
COUNTS = {
    "excel": (DAY, _EXCEL, 29_000, 66_000),
    "s": (SECOND, 0, 3e8, 4e9),
    "wincc": (DAY // 10**6, _EXCEL, 2.9e10, 6.6e10),
    "ms": (1000, 0, 3e11, 4e12),
    "us": (1, 0, 3e14, 4e15),
    "filetime": (0.1, -134_774 * DAY, 1.2e17, 1.5e17),
    "ticks": (0.1, -719_162 * DAY, 6.2e17, 6.6e17),
    "ns": (0.001, 0, 6.6e17, 4e18),
}
_ELAPSED_UNITS = {"us|µs|micros": 1, "ms|msec|millis|milliseconds": 1000, "min|mins|minutes?": MINUTE}
_ELAPSED_UNITS |= {"h|hrs?|hours?": HOUR, "d|days?": DAY, "s|secs?|seconds?": SECOND}


def kind_of(column: pl.Series) -> str | None:
    """How a sample tells the time: "date", "clock", "elapsed", a way of counting, or None."""
    if column.dtype.is_temporal():
        return "date" if column.dtype in (pl.Datetime, pl.Date) else "clock"
    cells = text_of(column).drop_nulls()
    if not len(cells):
        return None
    numbers = plain_numbers(cells).drop_nulls().to_numpy()
    if len(numbers) * 2 <= len(cells):
        if sum(map(dates.is_date, cells)) * 2 >= len(cells):
            return "date"
        return "clock" if cells.str.contains(dates.TIME_OF_DAY).sum() * 2 >= len(cells) else None
    middle = np.median(numbers)
    if cells.str.contains(r"^(19|20)\d\d(0\d|1[012])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?$").all():
        return "date"
    for kind, (_, _, low, high) in COUNTS.items():
        if low <= middle < high and kind != "excel":
            return kind
    # Spreadsheet days look like elapsed seconds, which however begin near zero or say so in their name.
    days = COUNTS["excel"][2] <= np.quantile(numbers, 0.02) and middle < COUNTS["excel"][3]
    return "excel" if days and _elapsed_unit(column.name) in (None, DAY) else "elapsed"


def plain_numbers(column: pl.Series) -> pl.Series:
    """Null where a cell is no finite number."""
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() > column.null_count():
        numbers = text_of(column).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite(), None)


def _elapsed_unit(name: str) -> int | None:
    units = _ELAPSED_UNITS.items()
    return next((unit for words, unit in units if re.search(rf"(^|[\W_])({words})\W*$", name.lower())), None)


def _counted(column: pl.Series, unit: float, zero: int) -> np.ndarray:
    numbers = plain_numbers(column)
    if unit < 1:  # a float64 would lose the last digits
        whole = column.cast(pl.Int64, strict=False).fill_null(numbers.cast(pl.Int64, strict=False))
        return (whole // round(1 / unit) + zero).fill_null(NO_TIME).to_numpy(writable=True)
    # Spreadsheet days are not exact to the microsecond.
    micros = (numbers * (unit / 1000)).round() * 1000 if zero == _EXCEL else (numbers * unit).round()
    return (micros.cast(pl.Int64, strict=False) + zero).fill_null(NO_TIME).to_numpy(writable=True)


def _reader_of_clock(first: pl.Series) -> Callable[[pl.Series], pl.Series]:
    """To microseconds from times of day that are numbers: parts of a day, hours, seconds or HHMM(SS)."""
    numbers = first.drop_nulls().to_numpy()
    largest = numbers.max()
    if largest <= 24:
        return lambda clock: (clock * ((DAY if largest < 1 else HOUR) / 1000)).round() * 1000
    if np.any((numbers % 100 >= 60) | (numbers // 100 % 100 >= 60) | (numbers % 1 > 0)):
        return lambda clock: clock * SECOND
    if largest <= 2400:
        return lambda clock: clock // 100 * HOUR + clock % 100 * MINUTE
    return lambda clock: clock // 10_000 * HOUR + clock // 100 % 100 * MINUTE + clock % 100 * SECOND


class Clock:
    """Reads the times of one table, chunk after chunk.

    `columns` is one column, a date and a time of day, or the year, month and so on. Without any, each
    series' rows are one period apart. `later` are the chunks after `first`, read only if dates are in doubt.
    """

    def __init__(
        self,
        columns: list[str],
        first: pl.DataFrame,
        later: Iterable[pl.DataFrame],
        settings: FileSettings,
        milliseconds: str | None = None,
    ) -> None:
        self._columns, self._settings, self._milliseconds = columns, settings, milliseconds
        self._order: dates.Order | None = None
        self._rows = np.zeros(0, np.int64)  # of each series so far
        self._last: dict[int, tuple[int, bool]] = {}  # of a series in a repeated hour: time, second pass
        self._days, self._of_day = 0, None
        self._met_local = False
        self._of_clock: Callable[[pl.Series], pl.Series] | None = None  # a time of day to add to a bare date
        if not columns:
            return
        self._kind = kind_of(spread(first[columns], 100).to_series()) if len(columns) < 3 else "date"
        if len(columns) == 2:
            clocks = plain_numbers(first[columns[1]].cast(pl.String))
            if clocks.count() * 2 > len(clocks):
                self._of_clock = _reader_of_clock(clocks)
            elif self._kind == "excel":
                raise UserError(f"format the dates in column {columns[0]!r} as dates, and export again")
        if settings.time_format:
            self._kind = settings.time_format if settings.time_format in COUNTS else "format"
        if self._kind is None:
            example = text_of(first[columns[0]]).drop_nulls().first()
            raise UserError(f"cannot read {example!r} in column {columns[0]!r} as a time: give --time-format")
        if self._kind == "date" and self._cells(first).dtype == pl.String:
            texts = map(self._cells, chain([first], later))
            self._order = dates.find_order(texts, settings.day_first, self._witness(first))

    def describe(self) -> str:
        if not self._columns:
            return f"no times: rows are {Duration(self._settings.period)} apart (--period) from 2000-01-01"
        orders = {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first", None: ""}
        kinds = {"date": orders[self._order], "format": "", "excel": ", as spreadsheet days"}
        kinds |= {"clock": ", as times of day from 2000-01-01", "elapsed": ", as time since 2000-01-01"}
        how = kinds.get(self._kind or "", f", as a count ({self._kind})")
        zone = f"; taken to be in {self._settings.zone or 'UTC'} (--zone)" if self._met_local else ""
        return f"time from {' + '.join(map(repr, self._columns))}{how}{zone}"

    def read(self, frame: pl.DataFrame, series: np.ndarray, day_ends: np.ndarray | None = None) -> np.ndarray:
        """Each row's time, or NO_TIME.

        `series` numbers the asset or tag that each row belongs to. In the rows marked by `day_ends`, a
        local midnight stands for the last instant of that day.
        """
        if not self._columns:
            return UNDATED + self._row_numbers(series) * self._settings.period
        times, local = self._as_written(self._cells(frame))
        readable = (times > _EARLIEST) & (times < _LATEST)
        if self._of_clock:
            clocks = self._of_clock(plain_numbers(frame[self._columns[1]]))
            added = clocks.round().cast(pl.Int64, strict=False)
            readable &= added.is_between(0, 366 * DAY).fill_null(False).to_numpy()
            times += added.fill_null(0).to_numpy()
        if self._milliseconds:
            added = plain_numbers(frame[self._milliseconds]).clip(0, 999) * 1000
            times += added.cast(pl.Int64, strict=False).fill_null(0).to_numpy()
        if day_ends is not None:
            times[day_ends & local & (times % DAY == 0)] += DAY - 1
        if np.any(local):
            self._to_utc(times, np.flatnonzero(local & readable), series)
        times[~readable] = NO_TIME
        return times

    def _cells(self, frame: pl.DataFrame) -> pl.Series:
        parts = [frame[column] for column in self._columns]
        if len(parts) == 1 or self._of_clock:
            keep = self._kind != "date" or parts[0].dtype.is_temporal()
            return parts[0] if keep else parts[0].cast(pl.String)
        if len(parts) > 2:
            year, *rest = (plain_numbers(part).cast(pl.Int32, strict=False) for part in parts)
            year = year + (year < 69).cast(pl.Int32) * 100 + (year < 100).cast(pl.Int32) * 1900
            padded = [part.cast(pl.String).str.zfill(2) for part in rest]
            month, day, hour, minute, second, *_ = *padded, "00", "00", "00"
            return year.cast(pl.String) + "-" + month + "-" + day + " " + hour + ":" + minute + ":" + second
        date, clock = map(text_of, parts)
        return date.str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "") + " " + clock

    def _witness(self, frame: pl.DataFrame) -> np.ndarray | None:
        """The same times from a column of numbers, as some exports add."""
        for name in filter(suggests_time, frame.columns):
            if (kind := kind_of(frame[name].head(100))) in COUNTS:
                return _counted(frame[name], *COUNTS[kind][:2])
        return None

    def _as_written(self, cells: pl.Series) -> tuple[np.ndarray, np.ndarray | bool]:
        """The times, and whether they are local."""
        if cells.dtype in (pl.Datetime, pl.Date):
            micros = cells.dt.epoch("us").fill_null(NO_TIME).to_numpy(writable=True)
            return micros, getattr(cells.dtype, "time_zone", None) is None
        if self._kind in COUNTS:
            unit, zero, _, _ = COUNTS[self._kind]
            return _counted(cells, unit, zero), zero == _EXCEL
        if self._kind == "elapsed":
            return _counted(cells, _elapsed_unit(cells.name) or SECOND, UNDATED), False
        if self._kind == "clock":
            return self._across_midnight(dates.seconds_of_day(cells)), False
        if self._kind == "format":
            pattern = str(self._settings.time_format).replace(".%f", "%.f")
            local = not re.search("%[:#]?z", pattern)
            try:
                return dates.parse_with(text_of(cells), dates.Format(pattern)), local
            except pl.exceptions.PolarsError as error:
                raise UserError(f"--time-format {pattern!r} cannot be used: {error}") from error
        return dates.parse(cells, self._order, zone_known=self._settings.zone is not None)

    def _row_numbers(self, series: np.ndarray) -> np.ndarray:
        counts = np.bincount(series, minlength=len(self._rows))
        before = np.pad(self._rows, (0, len(counts) - len(self._rows)))
        self._rows = before + counts
        numbers = np.empty(len(series), np.int64)
        firsts = np.repeat(np.cumsum(counts) - counts - before, counts)
        numbers[np.argsort(series, kind="stable")] = np.arange(len(series)) - firsts
        return numbers

    def _across_midnight(self, times: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(times != NO_TIME)
        if len(rows):
            steps = np.diff(times[rows], prepend=times[rows[0]] if self._of_day is None else self._of_day)
            days = self._days + np.cumsum(steps < -DAY // 2)
            self._days, self._of_day = days[-1], times[rows[-1]]
            times[rows] += UNDATED + days * DAY
        return times

    def _to_utc(self, times: np.ndarray, rows: np.ndarray, series: np.ndarray) -> None:
        named = re.search(r"(?:UTC|GMT) ?(?:([+-])(\d\d?):?(\d\d)?)?", " ".join(self._columns).upper())
        if named:  # as in "Date Time, GMT-05:00"
            sign, hours, minutes = named.groups("0")
            times[rows] -= (int(hours) * HOUR + int(minutes) * MINUTE) * (-1 if sign == "-" else 1)
            return
        self._met_local = True
        if not self._settings.zone or not len(rows):
            return
        wall = times[rows]
        early, late = (in_zone(wall, self._settings.zone, which) for which in ("earliest", "latest"))
        times[rows] = early
        # When clocks go back, an hour is written twice. A series is in its second pass once it turns back.
        steps = np.diff(wall)
        direction = -1 if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) else 1
        hourly = not np.any(wall % HOUR)
        for index in np.flatnonzero(early != late):
            time, which = int(wall[index]) * direction, int(series[rows[index]])
            last, second = self._last.get(which, (NO_TIME, False))
            second = abs(time - last) < DAY and (second or time <= last - (0 if hourly else 10 * MINUTE))
            self._last[which] = (time, second)
            times[rows[index]] = late[index] if second == (direction == 1) else early[index]


def in_zone(wall: np.ndarray, zone: str, which: str) -> np.ndarray:
    """Local times in UTC, with NO_TIME for those that the zone skips in spring."""
    local = pl.Series(wall).cast(pl.Datetime("us"))
    utc = local.dt.replace_time_zone(zone, ambiguous=pl.Series([which]), non_existent="null")
    return utc.to_physical().fill_null(NO_TIME).to_numpy()
