"""JSON documents, and the numbers, names and times in them."""

import json
import math
import re
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from itertools import accumulate
from typing import Any
from uuid import UUID

import msgspec

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.settings import TimeUnit
from driftwarden.schemas.records import BAD, NORMAL
from driftwarden.schemas.times import SECOND, to_micros

EARLIEST = to_micros(datetime(1000, 1, 1, tzinfo=UTC))
LATEST = to_micros(datetime(9000, 1, 1, tzinfo=UTC))
"""Times outside these are refused, which leaves room to add any duration and still have a datetime."""

HEALTHY_WORDS = {NORMAL, "healthy", "ok", "no fault", "no failure", "normal operation", "0", "false", "no"}

_NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_STRINGS = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_EPOCH_TEXT = re.compile(r"-?\d{1,20}(\.\d+)?")
_decode = msgspec.json.Decoder().decode


def parse_json(value: bytes, max_nesting: int) -> Any:
    try:
        if _deeper(value, max_nesting) and _deeper(_STRINGS.sub(b"", value), max_nesting):
            raise RecursionError
        try:
            return _decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return json.loads(value.decode("utf-8-sig"))  # slower, but takes NaN, Infinity and 1e999
    except RecursionError:
        raise UserError(f"the JSON is nested deeper than {max_nesting} levels (ingest.max_nesting)") from None
    except ValueError as error:
        raise UserError(f"the message is not JSON: {error}") from error


def _deeper(text: bytes, levels: int) -> bool:
    steps = text.translate(_STEPS, _NOT_BRACKETS)
    return len(steps) > levels and max(accumulate(memoryview(steps).cast("b"))) > levels


def number(value: Any) -> float:
    """Null and empty text were not sent. What is no finite number, such as "I/O Timeout", is BAD."""
    if value is None or value == "":
        return math.nan
    try:
        result = float(value)
    except (ValueError, TypeError, OverflowError):
        return {"true": 1.0, "false": 0.0}.get(value.strip().lower(), BAD) if isinstance(value, str) else BAD
    return BAD if math.isinf(result) else result


def numbers(values: Collection[Any]) -> Sequence[float]:
    try:
        if math.isfinite(sum(values, 0.0)):  # the quickest proof that all are plain numbers
            return tuple(values)
    except (TypeError, OverflowError):
        pass
    return [number(value) for value in values]


def tags_and_values(fields: Any) -> tuple[tuple[str, ...], Sequence[float]]:
    """Objects within the object give dotted names."""
    if not isinstance(fields, dict):
        raise UserError("the values are not an object of tags and numbers")
    values = numbers(fields.values())
    if isinstance(values, list) and dict in map(type, fields.values()):
        flat = {}
        for tag, value in fields.items():
            inner = value.items() if isinstance(value, dict) else None
            flat.update({tag: value} if inner is None else {f"{tag}.{key}": item for key, item in inner})
        return tags_and_values(flat)
    return tuple(fields), values


def text(value: Any, what: str) -> str:
    """A name. Machines and classes are often numbered."""
    if isinstance(value, str):
        return value
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise UserError(f"the {what} is not UTF-8 text") from None
    if type(value) is int or (type(value) is float and value.is_integer()):
        return str(int(value))
    raise UserError(f"the {what} is missing" if value is None else f"the {what} {value!r:.60} is not text")


def label_text(value: Any) -> str:
    """A class, or "" for none. The usual words for a healthy machine all give NORMAL, as in a file."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "fault" if value else NORMAL
    label = text(value, "label").strip()
    return NORMAL if label.casefold() in HEALTHY_WORDS else label


def micros(value: Any, unit: TimeUnit = "auto", zone: tzinfo | None = None, sent: int | None = None) -> int:
    """An ISO 8601 time or a count since 1970.

    A local time in the repeated autumn hour is taken as the one nearer to `sent`, Kafka's timestamp.
    """
    if isinstance(value, str):
        value = _parsed_time(value.strip())
    if type(value) is int:
        result = _since_epoch(value, unit)
    elif isinstance(value, datetime):
        result = to_micros(value) if value.tzinfo else _local(value, zone, sent)
    elif isinstance(value, float | Decimal) and math.isfinite(value):
        result = _since_epoch(value, unit)
    else:
        raise UserError("the time is missing" if value is None else f"the time {value!r:.60} is not a time")
    if not EARLIEST <= result < LATEST:
        raise UserError(f"the time {value!s:.60} is outside the years 1000 to 8999")
    return result


def _parsed_time(value: str) -> datetime | Decimal:
    if _EPOCH_TEXT.fullmatch(value):
        return Decimal(value)
    try:
        return msgspec.convert(value, datetime)  # rounds nanoseconds as the decoder of JSON rows does
    except (msgspec.ValidationError, UnicodeError):
        try:
            return datetime.fromisoformat(value)
        except ValueError:
            raise UserError(f"the time {value!r:.60} is neither ISO 8601 nor a count since 1970") from None


def _local(time: datetime, zone: tzinfo | None, sent: int | None) -> int:
    if zone is None:
        raise UserError(
            f"the time {time.isoformat()} has no zone: add Z or an offset, or set the gateway's `zone`"
        )
    readings = [to_micros(time.replace(tzinfo=zone, fold=fold)) for fold in (0, 1)]
    return min(readings, key=lambda reading: abs(reading - (sent or 0) * (SECOND // 1000)))


def _since_epoch(count: int | float | Decimal, unit: TimeUnit) -> int:
    if unit == "auto":
        size = abs(int(count))
        unit = "s" if size < 10**11 else "ms" if size < 10**14 else "us" if size < 10**17 else "ns"
    nanos = count * _NANOS[unit] if isinstance(count, int) else int(Decimal(str(count)) * _NANOS[unit])
    return (nanos + 500) // 1000
