"""Dates and times written as text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from driftwarden.connectors.files.table import text_of
from driftwarden.errors import UserError
from driftwarden.schemas.times import DAY, HOUR, MINUTE, SECOND

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = ("dmy", "mdy", "ymd")
NO_TIME = np.iinfo(np.int64).min
_MOST_SHAPES = 1000

# Only abbreviations that mean one offset. Others, such as CST and IST, need the zone setting.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "JST": 9, "AEST": 10, "AEDT": 11}
_ZONE_HOURS |= {"WET": 0, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"""(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<a>\d{{1,4}}|{_MONTH})(?P<ab>[-/.年]\ ?|\ +)(?P<b>\d{{1,2}}|{_MONTH})(?P<bc>[-/.月,]\ ?|\ )
    (?P<c>\d{{4}}|\d\d?)(?P<after>[.日])?"""
_CLOCK = r"""(?P<hour>\d\d?)(?P<colon>[:.-])\d\d?(?P<seconds>(?P=colon)\d\d?(?P<fraction>[.,:]\d+)?)?
    (?P<half>\ ?[ap]m)?"""
_ZONE = r"(?P<offset>\ ?(?:UTC|GMT)?(?=[+-]))?(?(offset)[+-]\d\d(?::?\d\d)?)(?P<zone>\ ?(?-i:[A-Z]{1,4}))?"
_WRITTEN = re.compile(rf"{_DATE}(?:(?P<gap>[T_:-]|,?\ +|\ [-@]\ ){_CLOCK}{_ZONE})?", re.I | re.X)
_COMPACT = re.compile(r"(?:19|20)\d{6}(?P<gap>[T _-]?)(?P<clock>\d{4}|\d{6}|\d\d:\d\d(:\d\d)?)?(?P<zone>Z)?")
_DAY_END = r"([ T])24:00(:00|$)"
TIME_OF_DAY = r"^(\d+)[:.]([0-5]\d)(?:[:.]([0-5]\d(?:[.,;]\d+)?))? ?([AaPp][Mm])?$"

# Rewritings of rarer forms into those above, for both Python's and polars' regular expressions.
_OTHER_MONTHS = {
    "Jan": "januar|janvier|janv|enero|ene|gen|jän",
    "Feb": "februar|février|févr|fév|febrero|fev",
    "Mar": "märz|mär|mrz|mars|marzo|mrt",
    "Apr": "avril|avr|abril|abr",
    "May": "mai|mayo|mei|mag|maj",
    "Jun": "juni|juin|junio|giu",
    "Jul": "juli|juillet|juil|julio|lug",
    "Aug": "août|aoû|agosto|ago",
    "Sep": "septembre|septiembre|sept|set",
    "Oct": "oktober|okt|octobre|octubre|ott|out",
    "Nov": "novembre|noviembre",
    "Dec": "dezember|dez|décembre|déc|diciembre|dic",
}
_REWRITINGS = [
    (r"\s\s+|[^\S ]", " "),
    (r"^('|L?DT#)| \([^)]*\)$", ""),
    (r"(:\d\d:\d\d)[,;]", "${1}."),
    (r"(?i)([ap])\. ?m\.$", "${1}m"),
    (r"^(\d\d?)([A-Za-z]{3})(\d{4}|\d\d)", "${1}-${2}-${3}"),
    (r"^[A-Za-z]{3} ([A-Za-z]{3} \d\d?) (\d\d:.*) (\d{4})$", "${1} ${3} ${2}"),
    *(
        (rf"(?i)^(\d\d?\.?[ /-]?)(?:{other})\.?([ /-])", f"${{1}}{month}${{2}}")
        for month, other in _OTHER_MONTHS.items()
    ),
]


class Format(NamedTuple):
    pattern: str  # for polars, which uses the chrono crate's directives
    offset: int | None = None  # from UTC, or None for a local time
    zone: str = ""  # an abbreviation whose offset is not known


def _rewritten(text: str) -> tuple[str, list[tuple[str, str]]]:
    """The text in a form that is known, and the rewritings that led there."""
    used = []
    for pattern, replacement in _REWRITINGS:
        if re.search(pattern, text):
            text = re.sub(pattern, re.sub(r"\$\{(\d)}", r"\\g<\1>", replacement), text)
            used.append((pattern, replacement))
    return text, used


def is_date(text: str) -> bool:
    if not 6 <= len(text) <= 80 or not re.search(r"\d[^\d.,]|\d\.\d+\.", text):
        return False
    match = _WRITTEN.fullmatch(text) or _WRITTEN.fullmatch(_rewritten(text)[0])
    if match and (match["a"] + match["b"]).isdigit():  # not 1 234,5 or 1.234.567
        most = 12 if match["ab"] == "." else 31  # nor 18.45.10
        return match["ab"] in (match["bc"], "年") and match["ab"] != " " and 1 <= int(match["b"]) <= most
    return bool(match) or bool(_COMPACT.fullmatch(text) and not text.isdigit())


def needs_order(text: str) -> bool:
    match = _WRITTEN.fullmatch(_rewritten(text)[0])
    return bool(match and (match["a"] + match["b"]).isdigit() and len(match["a"]) < 4)


@lru_cache(maxsize=1024)
def format_of(text: str, order: Order | None) -> Format | None:
    """The format of all text that differs from this only in its digits."""
    if match := _COMPACT.fullmatch(text):
        clock = {0: "", 4: "%H%M", 5: "%H:%M", 6: "%H%M%S", 8: "%H:%M:%S"}[len(match["clock"] or "")]
        return Format(f"%Y%m%d{match['gap']}{clock}{match['zone'] or ''}", 0 if match["zone"] else None)
    match = _WRITTEN.fullmatch(text)
    if not match or not (pattern := _date_pattern(match, order)):
        return None
    part = match.groupdict("")
    if part["hour"]:
        pattern += part["gap"] + ("%I" if part["half"] else "%H") + part["colon"] + "%M"
        pattern += part["colon"] + "%S" if part["seconds"] else ""
        if fraction := part["fraction"]:
            pattern += fraction[0] + f"%{len(fraction) - 1}f" if len(fraction) in (4, 7, 10) else "%.f"
        pattern += part["half"][:-2] + "%p" if part["half"] else ""
    if match["offset"] is not None:
        return Format(pattern + part["offset"] + "%#z" + part["zone"], 0)
    zone = part["zone"].strip()
    if zone in _ZONE_HOURS:
        return Format(pattern + part["zone"], _ZONE_HOURS[zone] * HOUR)
    return Format(pattern + part["zone"], None, zone)


def _date_pattern(match: re.Match[str], order: Order | None) -> str | None:
    part = match.groupdict("")
    a, b, c = part["a"], part["b"], part["c"]
    if len(a) == 4 and a.isdigit():
        order = "ymd"
    elif not (a + b).isdigit():
        order = "dmy" if a.isdigit() else "mdy"
    if order is None or len(c if order != "ymd" else a) not in (2, 4):
        return None
    first, second, third = (
        {"d": "%d", "m": "%m" if text.isdigit() else "%B", "y": "%Y" if len(text) == 4 else "%y"}[role]
        for role, text in zip(order, (a, b, c), strict=True)
    )
    weekday = re.sub(r"\w+", "%A", part["weekday"])
    return weekday + first + part["ab"] + second + part["bc"] + third + part["after"]


def parse_with(text: pl.Series, form: Format) -> np.ndarray:
    parsed = text.str.to_datetime(form.pattern, time_unit="us", strict=False, cache=False).to_physical()
    return (parsed - form.offset if form.offset else parsed).fill_null(NO_TIME).to_numpy(writable=True)


def parse(text: pl.Series, order: Order | None, zone_known: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """Microseconds (NO_TIME where unreadable), and which of them are local. Formats may be mixed."""
    times, local = np.full(len(text), NO_TIME), np.zeros(len(text), bool)

    def read(rows: np.ndarray | slice, cells: pl.Series) -> None:
        if len(cells) and (form := format_of(cells[0] or "", order)):
            if form.zone and not zone_known:
                raise UserError(f"{form.zone} in {cells[0]!r} can mean several zones: give --zone")
            times[rows], local[rows] = parse_with(cells, form), form.offset is None

    read(slice(None), text)
    rows = np.flatnonzero(times < -1900 * 365 * DAY)  # also where %Y took a year of two digits
    if len(rows):
        times[rows] = NO_TIME
        cells = text_of(text[rows])
        frame = pl.DataFrame({"row": rows, "cell": cells, "shape": cells.str.replace_all(r"\d", "0")})
        for same in sorted(frame.drop_nulls().partition_by("shape"), key=len, reverse=True)[:_MOST_SHAPES]:
            places, cells = same["row"].to_numpy(), same["cell"]
            for pattern, replacement in _rewritten(cells[0])[1]:
                cells = cells.str.replace_all(pattern, replacement)
            read(places, cells.str.replace(_DAY_END, "${1}00:00${2}"))
            times[places[cells.str.contains(_DAY_END).to_numpy() & (times[places] != NO_TIME)]] += DAY
    return times, local


def seconds_of_day(text: pl.Series) -> np.ndarray:
    """Microseconds since midnight, from text such as 17:45:20 or 5:45 PM."""
    hour, minute, second, half = text_of(text).str.extract_groups(TIME_OF_DAY).struct.unnest()
    hours = hour.cast(pl.Int32, strict=False).cast(pl.Int64)
    afternoon = half.str.to_lowercase() == "pm"
    hours = (hours % 12 + 12 * afternoon.cast(pl.Int64)).zip_with(half.is_not_null(), hours)
    seconds = second.str.replace("[,;]", ".").cast(pl.Float64, strict=False).fill_null(0) * SECOND
    micros = hours * HOUR + minute.cast(pl.Int64, strict=False) * MINUTE + seconds.round().cast(pl.Int64)
    return micros.fill_null(NO_TIME).to_numpy(writable=True)


def find_order(
    columns: Iterable[pl.Series], day_first: bool | None, witness: np.ndarray | None = None
) -> Order | None:
    """Which of day, month and year comes first. Reads on only until the dates leave one choice.

    `witness` gives the times of the first rows from another column. None means that order plays no part.
    """
    orders: list[Order] = [order for order in ORDERS if day_first is None or order == ORDERS[not day_first]]
    example, differ = None, False
    for text in columns:
        cells = text_of(text.gather_every(max(1, len(text) // 50))).drop_nulls()
        example = example or next(filter(needs_order, cells), None)
        if example is None or len(orders) == 1:
            break
        times = {order: parse(text, order)[0] for order in orders}
        readable = {order: int(np.sum(times[order] != NO_TIME)) for order in orders}
        orders = _best(orders, readable)
        orders = _best(orders, {order: _midnights(times[order]) for order in orders})
        orders = _best(orders, {order: not _by_years(times[order]) for order in orders})
        if witness is not None:
            near = {order: int(np.sum(abs(times[order] - witness) < DAY)) for order in orders}
            orders, witness = _best(orders, near), None
        differ = differ or any(not np.array_equal(times[order], times[orders[0]]) for order in orders)
        if len(orders) == 1:
            break
    if example is None:
        return orders[0] if len(orders) == 1 else None
    if "-" not in example[:3]:  # a year of two digits comes first only in imitation of ISO 8601
        orders = [order for order in orders if order != "ymd"] or orders
    if len(orders) == 1 or not differ or ("." in example[:3] and orders[0] == "dmy"):
        return orders[0]
    hint = ", or --time-format if the year comes first" if "ymd" in orders else ""
    raise UserError(
        f"the day and month of dates such as {example!r} can be read either way: "
        f"give --day-first or --month-first{hint}"
    )


def _best(orders: list[Order], scores: dict[Order, int]) -> list[Order]:
    return [order for order in orders if scores[order] == max(scores[other] for other in orders)]


def _by_years(times: np.ndarray) -> bool:
    """Whether the date moves on a year at a time, as it does when the day is taken for the year."""
    steps = abs(np.diff(times[times != NO_TIME] // DAY))
    return bool(np.count_nonzero(steps >= 365) * 2 > np.count_nonzero(steps))


def _midnights(times: np.ndarray) -> int:
    """How often rows run on from one day into the next. In the wrong order they would leap a month."""
    times = times[times != NO_TIME]
    return int(np.count_nonzero((np.diff(times // DAY) != 0) & (abs(np.diff(times)) <= 6 * HOUR)))
