"""From a message's bytes to its parts, for each kind of input topic."""

from collections.abc import Callable
from typing import Any

from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.gateways.messages import Message, Part, header
from driftwarden.schemas.gateways.values import parse_json
from driftwarden.schemas.inputs import from_avro

Interpret = Callable[[Any, Message], list[Part]]
"""Makes parts of a message that has been parsed into dicts and lists."""


def read_document(
    value: bytes, message: Message, interpret: Interpret, max_nesting: int, lookup: avro.SchemaLookup | None
) -> list[Part]:
    """Reads JSON or Avro. The project's own schemas need no interpreting."""
    schema_id = header(message, avro.SCHEMA_ID_HEADER)
    if schema_id is None and not avro.is_avro(value):
        return interpret(parse_json(value, max_nesting), message)
    name, datum = avro.read(value, lookup, schema_id)
    if name.startswith(f"{avro.NAMESPACE}.") and isinstance(datum, dict):
        return [from_avro(name, datum)]
    return interpret(datum, message)


def each(read: Callable[[Any, Message], Part]) -> Interpret:
    """Reads one object, or a list of them in which a bad one does not cost the others."""

    def interpret(document: Any, message: Message) -> list[Part]:
        parts: list[Part] = []
        for item in document if isinstance(document, list) else (document,):
            try:
                parts.append(read(item, message))
            except UserError as error:
                parts.append(str(error))
        return parts

    return interpret
