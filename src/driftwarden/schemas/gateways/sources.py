"""Where a mapping finds something: a path in the payload, or a part of the Kafka message."""

from collections.abc import Callable
from typing import Any

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.messages import Message, header
from driftwarden.schemas.times import to_datetime

Source = Callable[[Any, Any, Message], Any]
"""Takes the item, the document that holds it, and the message."""

_LAST_TIMESTAMP = 10**14


def source(spec: str, topic: str, absent: Any = None) -> Source:
    """`a.b`, `.` (the item), `$.a` (from the document), `@key`, `@topic`, `@timestamp`, `@header.NAME`.

    Of `a|b`, the first that is present.
    """
    if "|" in spec:
        first, rest = (source(part.strip(), topic, absent) for part in spec.split("|", 1))

        def either(item: Any, document: Any, message: Message) -> Any:
            found = first(item, document, message)
            return rest(item, document, message) if found is absent else found

        return either
    if spec.startswith("@"):
        return _from_message(spec, topic)
    if spec == ".":
        return lambda item, document, message: item
    if spec.startswith("$."):
        from_root = source(spec[2:], topic, absent)
        return lambda item, document, message: from_root(document, document, message)
    if "." not in spec:
        return lambda item, document, message: item.get(spec, absent)
    keys = spec.split(".")
    steps = [(key, ".".join(keys[index:])) for index, key in enumerate(keys)]
    return lambda item, document, message: _walk(item, steps, absent)


def _walk(node: Any, steps: list[tuple[str, str]], absent: Any) -> Any:
    for key, rest in steps:
        if type(node) is dict:
            if key not in node:
                return node.get(rest, absent)  # a key with dots in it
            node = node[key]
        elif type(node) is list and key.isdecimal() and int(key) < len(node):
            node = node[int(key)]
        else:
            return absent
    return node


def _from_message(spec: str, topic: str) -> Source:
    if spec == "@key":
        return lambda item, document, message: message.key
    if spec == "@topic":
        return lambda item, document, message: topic
    if spec.startswith("@header."):
        name = spec.removeprefix("@header.")
        return lambda item, document, message: header(message, name)
    if spec == "@timestamp":
        return _timestamp
    raise UserError(f"{spec} is none of @key, @topic, @timestamp and @header.NAME")


def _timestamp(item: Any, document: Any, message: Message) -> Any:
    stamp = message.timestamp
    return to_datetime(1000 * stamp) if stamp is not None and 0 <= stamp < _LAST_TIMESTAMP else None
