"""A value's series: what else its message says about the sensor, beside the names of its asset and tag.

Two sensors can map to one tag, and their messages can reach different workers. So a tag travels with its
series as far as its asset's partition, where `TagNames` gives each series a tag of its own.
"""

import hashlib
from collections.abc import Collection
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from driftwarden.schemas.gateways.messages import Message
from driftwarden.schemas.gateways.settings import GatewaySettings
from driftwarden.schemas.gateways.sources import source
from driftwarden.schemas.memo import Memo
from driftwarden.schemas.records import Samples
from driftwarden.schemas.stored import stored

_MARK = "\0"  # which no name may hold
_LONGEST = 200
_MOST_OWNERS = 10_000
_GATEWAY = "tags.host"  # Telegraf's own machine, whose name changes with each container


class SeriesReader:
    def __init__(self, gateway: GatewaySettings, used: Collection[str]) -> None:
        """`used` are the paths that the mapping reads for something else."""
        self._left_out = {_GATEWAY, *used}
        self._specs = [spec for spec in gateway.series or () if spec not in used]
        self._sources = [source(spec, gateway.topic) for spec in self._specs]
        self._known = Memo[tuple, str](self._text, lambda parts: len(repr(parts)) // 32)

    def __call__(self, item: Any, document: Any, message: Message) -> str:
        parts: tuple = ()
        for find in self._sources:
            found = find(item, document, message)
            parts += (tuple(found.items()) if type(found) is dict else found,)
        try:
            return self._known[parts]
        except TypeError:  # a list or an object among them
            return self._text(parts)

    def _text(self, parts: tuple) -> str:
        words = []
        for spec, found in zip(self._specs, parts, strict=True):
            if type(found) is tuple:
                words += sorted(
                    f"{key}={value}" for key, value in found if f"{spec}.{key}" not in self._left_out
                )
            elif found is not None:
                words.append(found.decode(errors="backslashreplace") if type(found) is bytes else str(found))
        series = ",".join(words)
        if len(series) <= _LONGEST and series.isprintable():
            return series
        return hashlib.blake2b(ascii(series).encode(), digest_size=8).hexdigest()


def with_series(tags: Collection[str], series: str) -> list[str]:
    return [f"{tag}{_MARK}{series}" for tag in tags]


@stored()
class TagNames(Struct):
    """Of one asset. The first series to send a tag keeps its name, and any other's is `TAG[SERIES]`."""

    owners: dict[str, str] = {}  # the first series of each tag
    shared: list[str] = []  # the tags that another has sent too

    def named(self, samples: Samples) -> Samples:
        if _MARK not in "".join(samples.tags):
            return samples
        return replace(samples, tags=tuple(map(self._name, samples.tags)))

    def _name(self, sent: str) -> str:
        tag, mark, series = sent.partition(_MARK)
        if mark and len(self.owners) < _MOST_OWNERS:
            self.owners.setdefault(tag, series)
        if not mark or self.owners.get(tag) == series:
            return tag
        if tag in self.owners and tag not in self.shared:
            self.shared.append(tag)
        return f"{tag}[{series}]"

    def notes(self) -> list[str]:
        if not self.shared:
            return []
        tag, more = self.shared[0], len(self.shared) - 1
        return [
            f"Several sensors send {tag}{f' (and {more:,} more tags)' if more else ''}. "
            f"That name means [{self.owners[tag]}], and the others have theirs in brackets: "
            "see the gateway's `tag` and `series`."
        ]
