"""InfluxDB line protocol, parsed into the objects of Telegraf's JSON so that one mapping serves both.

measurement[,tag=value...] field=value[,field=value...] [timestamp]
"""

import re
from functools import lru_cache
from typing import Any

import msgspec

from driftwarden.errors import UserError

_NAME = r"(?:[^\\,= ]|\\.)++"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^", ]++'
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_FIELDS = rf"{_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+"
_LINE = re.compile(rf"((?:[^\\ ]|\\.)++) ++({_FIELDS})(?: ++(-?[0-9]{{1,19}}))?")
_TAG = re.compile(rf",({_NAME})=((?:[^\\, ]|\\.)++)")
_SERIES = re.compile(rf"((?:[^\\, ]|\\.)++)((?:{_TAG.pattern})*+)")
_ESCAPE = re.compile(r'\\([\\,= "])')
_BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("f", "F", "false", "False", "FALSE"), False
)
_LONGEST_SERIES = 1 << 14
_decode_numbers = msgspec.json.Decoder(dict[str, float | bool]).decode


def parse_lines(value: bytes) -> list[dict[str, Any] | UserError]:
    """A damaged line gives its error in its place."""
    points: list[dict[str, Any] | UserError] = []
    for number, raw in enumerate(value.split(b"\n"), 1):
        try:
            line = raw.decode().strip(" \t\r")
            if line and not line.startswith("#"):
                points.append(_plain_point(line) or _point(line))
        except ValueError as error:
            points.append(UserError(f"line {number} is not InfluxDB line protocol: {error}"))
    return points


def _plain_point(line: str) -> dict[str, Any] | None:
    """Fields without text or escapes are a few replacements away from JSON, which is quicker to parse."""
    parts = line.split(" ")
    if len(parts) != 3 or '"' in line or "\\" in line or not (parts[2].isdecimal() and len(parts[2]) < 20):
        return None
    fields = f"{parts[1]},".replace("i,", ",")[:-1].replace("=", '":').replace(",", ',"')
    try:
        numbers = _decode_numbers(f'{{"{fields}}}')
    except msgspec.DecodeError:
        return None
    return None if "" in numbers else {**_series(parts[0]), "fields": numbers, "timestamp": int(parts[2])}


def _point(line: str) -> dict[str, Any]:
    match = _LINE.fullmatch(line)
    if not match:
        raise ValueError("expected a measurement, fields and a timestamp with spaces between them")
    fields = {_unescaped(key): _field_value(value) for key, value in _FIELD.findall(match[2])}
    return {**_series(match[1]), "fields": fields, "timestamp": match[3] and int(match[3])}


@lru_cache(maxsize=1 << 14)
def _series(text: str) -> dict[str, Any]:
    match = _SERIES.fullmatch(text) if len(text) <= _LONGEST_SERIES else None
    if not match:
        raise ValueError("expected a measurement and then tags as ,key=value")
    tags = {_unescaped(key): _unescaped(value) for key, value in _TAG.findall(match[2])}
    return {"name": _unescaped(match[1]), "tags": tags}


def _field_value(text: str) -> float | bool | str:
    if text.startswith('"'):
        return re.sub(r'\\([\\"])', r"\1", text[1:-1]) if "\\" in text else text[1:-1]
    try:
        return float(text[:-1] if text[-1] in "iu" else text)
    except ValueError:
        return _BOOLEANS.get(text, text)


def _unescaped(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name
