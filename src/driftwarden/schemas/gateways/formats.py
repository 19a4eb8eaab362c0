"""From a message's bytes to its parts, for each kind of input topic."""

from collections.abc import Callable
from typing import Any

from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.gateways.lines import parse_lines
from driftwarden.schemas.gateways.mapping import Mapping
from driftwarden.schemas.gateways.messages import Message, Part, header
from driftwarden.schemas.gateways.settings import GatewaySettings
from driftwarden.schemas.gateways.values import parse_json
from driftwarden.schemas.inputs import from_avro

Reader = Callable[[bytes, Message], list[Part]]
Interpret = Callable[[Any, Message], list[Part]]
"""Makes parts of a message that has been parsed into dicts and lists."""


def gateway_reader(gateway: GatewaySettings, max_nesting: int, lookup: avro.SchemaLookup | None) -> Reader:
    try:
        mapping = Mapping(gateway)
    except UserError as error:
        raise UserError(f"setting ingest.gateways, topic {gateway.topic}: {error}") from error
    read_document = _document_reader(mapping, max_nesting, lookup)
    if gateway.format != "influx":
        return read_document
    return lambda value, message: (
        read_document(value, message) if avro.is_avro(value) else mapping(parse_lines(value), message)
    )


def own_reader(
    from_json: Callable[[Any, Message], Part], max_nesting: int, lookup: avro.SchemaLookup | None
) -> Reader:
    """Reads one object, or a list of them in which a bad one does not cost the others."""

    def interpret(document: Any, message: Message) -> list[Part]:
        parts: list[Part] = []
        for item in document if isinstance(document, list) else (document,):
            try:
                parts.append(from_json(item, message))
            except UserError as error:
                parts.append(str(error))
        return parts

    return _document_reader(interpret, max_nesting, lookup)


def _document_reader(interpret: Interpret, max_nesting: int, lookup: avro.SchemaLookup | None) -> Reader:
    """Reads JSON or Avro. The project's own schemas need no interpreting."""

    def read(value: bytes, message: Message) -> list[Part]:
        schema_id = header(message, avro.SCHEMA_ID_HEADER) if message.headers else None
        if schema_id is None and not avro.is_avro(value):
            return interpret(parse_json(value, max_nesting), message)
        name, datum = avro.read(value, lookup, schema_id)
        if name.startswith(f"{avro.NAMESPACE}.") and isinstance(datum, dict):
            return [from_avro(name, datum)]
        return interpret(datum, message)

    return read
