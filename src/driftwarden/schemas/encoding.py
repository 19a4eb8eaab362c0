"""The records on the output topics, as JSON or Avro."""

from datetime import datetime
from typing import Literal, TypeVar

import msgspec

from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status

Format = Literal["json", "avro"]
T = TypeVar("T", Alert, Diagnosis, Status, Reject)


def encode_output(
    record: Alert | Diagnosis | Status | Reject, format: Format = "json", schema_id: int | None = None
) -> bytes:
    """With the id that a registry has for the record's schema, Avro is in Confluent's framing."""
    if format == "json":
        return msgspec.json.encode(record)
    return avro.write(type(record).__name__, msgspec.to_builtins(record, builtin_types=[datetime]), schema_id)


def decode_output(kind: type[T], value: bytes, schema_lookup: avro.SchemaLookup | None = None) -> T:
    """Reads any of the forms that `encode_output` writes."""
    try:
        if avro.is_avro(value):
            return msgspec.convert(avro.read(value, schema_lookup)[1], kind)
        return msgspec.json.decode(value, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"the message is no {kind.__name__.lower()}: {error}") from error
