"""Migrations of what a worker saves beside the assets' states."""

from typing import Any

import msgspec

_ENVELOPE_1 = ("sender", "highest", "since", "digest", "index", "count", "piece")


def bookmark_from_1(old: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in old.items() if name != "version"}


def inbox_from_1(old: dict[str, Any]) -> dict[str, Any]:
    """The pieces were MessagePack, in an array of bytes."""
    pieces = [dict(zip(_ENVELOPE_1, one, strict=True)) for one in msgspec.msgpack.decode(old["pieces"])]
    return old | {"pieces": pieces}
