"""Times and durations. In arrays and saved state both are whole microseconds, times since 1970 in UTC."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from driftwarden.errors import UserError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

NEVER = -(1 << 62)
"""Before every time: when something last happened, if it has not."""

FAR_FUTURE = (1 << 63) - 1
"""After every time."""

UNDATED = 946_684_800 * SECOND
"""2000-01-01, where recordings without dates begin."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {
    SECOND // 1000: ("ms", "millisecond", "milliseconds"),
    SECOND: ("s", "sec", "second", "seconds"),
    MINUTE: ("min", "m", "minute", "minutes"),
    HOUR: ("h", "hour", "hours"),
    DAY: ("d", "day", "days"),
    7 * DAY: ("w", "week", "weeks"),
    30 * DAY: ("mo", "month", "months"),
    365 * DAY: ("y", "year", "years"),
}
_LONGEST = 200 * 365 * DAY


class Span(Struct, frozen=True, order=True):
    """The times from `start` up to, but not including, `end`."""

    start: int
    end: int


def to_datetime(micros: int) -> datetime:
    return _EPOCH + _MICROSECOND * int(micros)


def to_micros(time: datetime) -> int:
    """The time must have a zone."""
    return (time - _EPOCH) // _MICROSECOND


def iso(micros: int) -> str:
    return to_datetime(micros).isoformat().replace("+00:00", "Z")


def check_zone(name: str | None) -> None:
    try:
        if name:
            ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(f"zone {name!r} is not a time zone such as Europe/Berlin or UTC") from None


class Duration(int):
    """Microseconds, written by users as `90s`, `3min`, `8h` or `30d`."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", text.strip().lower())
        for unit, names in _UNITS.items():
            if match and match[2] in names and 1 <= float(match[1]) * unit <= _LONGEST:
                return cls(round(float(match[1]) * unit))
        raise UserError(f"{text!r} is not a duration such as 90s, 3min, 8h or 30d")

    def __str__(self) -> str:
        unit = next((unit for unit in (DAY, HOUR, MINUTE, SECOND) if self >= unit), SECOND // 1000)
        return f"{round(self / unit, 1):g} {_UNITS[unit][0]}"
