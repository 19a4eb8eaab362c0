"""Decoders made for one set of tags, which read a JSON row without building its keys or a dict."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

import msgspec

_SIGHTINGS = 8  # making a decoder costs as much as reading dozens of rows without one
_MOST_TAGS = 1_000_000  # in all the shapes that are remembered


class Shape:
    def __init__(self, tags: tuple[str, ...]) -> None:
        self.tags = tags
        self.sightings = 0
        self.decode: Callable[[bytes], Any] | None = None

    def compile(self) -> None:
        """`decode` then gives a Struct of asset, time, label and values, or raises for any other message."""
        names = {f"tag{index}": tag for index, tag in enumerate(self.tags)}
        try:
            fields = [(name, float | None) for name in names]
            values = msgspec.defstruct("Values", fields, rename=names, forbid_unknown_fields=True, gc=False)
        except ValueError:  # a tag has a quote, a backslash or a control character
            return
        time = Annotated[datetime, msgspec.Meta(tz=True)] | int | float
        row: list[Any] = [("asset", str), ("time", time), ("values", values), ("label", str | None, None)]
        self.decode = msgspec.json.Decoder(
            msgspec.defstruct("Row", row, forbid_unknown_fields=True, gc=False)
        ).decode


class Shapes:
    """Remembers which tags came last under each key and for each asset. It changes speed, never results."""

    def __init__(self) -> None:
        self.by_key: dict[bytes | None, Shape] = {}
        self.by_asset: dict[str, Shape] = {}
        self._by_tags: dict[tuple[str, ...], Shape] = {}
        self._tags = 0

    def notice(self, key: bytes | None, asset: str, tags: tuple[str, ...]) -> None:
        """Takes note of a row that is within the limits."""
        if self._tags + 10 * (len(self.by_key) + len(self.by_asset)) > _MOST_TAGS:
            for table in (self.by_key, self.by_asset, self._by_tags):
                table.clear()
            self._tags = 0
        shape = self._by_tags.get(tags)
        if shape is None:
            shape = self._by_tags[tags] = Shape(tags)
            self._tags += len(tags)
        shape.sightings += 1
        if shape.sightings == _SIGHTINGS:
            shape.compile()
        self.by_asset[asset] = shape
        if key is None or len(key) <= 256:
            self.by_key[key] = shape
