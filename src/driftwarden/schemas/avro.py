"""The schemas in `avsc/`, and the two ways in which an Avro message names its schema.

single-object encoding   C3 01 | the schema's CRC-64 fingerprint | body
Confluent's framing      00 | the schema's id in a registry, 4 bytes big-endian | body
"""

import json
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from io import BytesIO
from typing import Any, NamedTuple

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from driftwarden.errors import UserError

NAMESPACE = "driftwarden"
SINGLE_OBJECT = b"\xc3\x01"
CONFLUENT = b"\x00"
SCHEMA_ID_HEADER = "__value_schema_id"
_FOLDER = files("driftwarden.schemas") / "avsc"


class RegistryUnavailable(UserError):
    """The Schema Registry gave no answer about a schema. The message may be good: try it again."""


class Schema(NamedTuple):
    name: str  # with its namespace
    parsed: Any  # by fastavro


SchemaLookup = Callable[[int | str], Schema]
"""Finds a schema by its id or GUID in a registry. Raises UserError if the registry has no such schema."""


@cache
def schema_text(name: str) -> str:
    return (_FOLDER / f"{name}.avsc").read_text(encoding="utf-8")


@cache
def own_schema(name: str) -> Schema:
    """Such as `Status`, or `earlier/Status-0.1.0` for one that has changed since that release."""
    parsed: Any = fastavro.parse_schema(json.loads(schema_text(name)))
    return Schema(parsed["name"], parsed)


def schema_names(folder: str = "") -> list[str]:
    found = (file.name for file in _FOLDER.joinpath(folder).iterdir() if file.is_file())
    return sorted(folder + name.removesuffix(".avsc") for name in found)


def write(name: str, datum: dict[str, Any], schema_id: int | None = None) -> bytes:
    """In Confluent's framing if the schema's id is given, and else in the single-object encoding."""
    buffer = BytesIO()
    buffer.write(_marker(name) if schema_id is None else CONFLUENT + schema_id.to_bytes(4, "big"))
    fastavro.schemaless_writer(buffer, own_schema(name).parsed, datum)
    return buffer.getvalue()


def is_avro(value: bytes) -> bool:
    return value.startswith((SINGLE_OBJECT, CONFLUENT))


def read(value: bytes, lookup: SchemaLookup | None = None, header: bytes | None = None) -> tuple[str, Any]:
    """The full name of a message's schema, and its datum. `header` is that named SCHEMA_ID_HEADER."""
    if header is None and value.startswith(SINGLE_OBJECT):
        schema, start = _by_marker().get(value[:10]), 10
        if schema is None:
            raise UserError(f"Avro fingerprint {value[2:10].hex()} is not that of a schema of this release")
    else:
        schema_id, start = (_schema_id(value[:5]), 5) if header is None else (_schema_id(header), 0)
        if lookup is None:
            raise UserError(
                f"Avro with schema id {schema_id} needs a Schema Registry: set kafka.registry.url"
            )
        schema = lookup(schema_id)
    body = BytesIO(value)
    body.seek(start)
    try:
        datum = fastavro.schemaless_reader(body, schema.parsed, None)
    except Exception as error:  # fastavro raises whatever the damage happens to cause
        raise UserError(f"the Avro does not fit its schema {schema.name}: {error!r:.100}") from error
    if body.tell() != len(value):
        raise UserError(f"the Avro is longer than its schema {schema.name} allows")
    return schema.name, datum


def _schema_id(frame: bytes) -> int | str:
    if len(frame) == 5 and frame[0] == 0 and frame[1] < 0x80:  # ids are signed, and never negative
        return int.from_bytes(frame[1:], "big")
    if len(frame) == 17 and frame[0] == 1:
        return "-".join(frame[a:b].hex() for a, b in ((1, 5), (5, 7), (7, 9), (9, 11), (11, 17)))
    raise UserError("the Avro has no schema id in Confluent's framing")


@cache
def _marker(name: str) -> bytes:
    canonical = to_parsing_canonical_form(own_schema(name).parsed)
    return SINGLE_OBJECT + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))


@cache
def _by_marker() -> dict[bytes, Schema]:
    return {_marker(name): own_schema(name) for name in [*schema_names("earlier/"), *schema_names()]}
