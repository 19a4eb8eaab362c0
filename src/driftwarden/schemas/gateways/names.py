"""The asset and tag of a value, from a mapping's `asset`, `tag`, `id`, `pattern` and `skip`."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.messages import Message
from driftwarden.schemas.gateways.settings import GatewaySettings
from driftwarden.schemas.gateways.sources import source
from driftwarden.schemas.gateways.values import text

FIELD = "@field"
"""The source that stands for each key of a row's values."""

_LONGEST = 4096  # keeps the cache small and the patterns quick
_PLACE = re.compile(r"\{([^{}]+)\}")


class Names:
    """`of(field, key(...))` gives (asset, tag), or None for a value to skip. It is cached."""

    def __init__(self, gateway: GatewaySettings) -> None:
        self._pattern = re.compile(gateway.pattern) if gateway.pattern else None
        self._skip = re.compile(gateway.skip) if gateway.skip else None
        groups = self._pattern.groupindex if self._pattern else {}
        tag = gateway.tag or (FIELD if gateway.values and "tag" not in groups else None)
        specs = {"asset": gateway.asset, "tag": tag, "id": gateway.id}
        self._templates = {what: _template(spec) for what, spec in specs.items() if spec}
        places = dict.fromkeys(place for parts in self._templates.values() for place in parts[1::2])
        if bool(gateway.id) != bool(self._pattern):
            raise UserError("`id` and `pattern` go together")
        for what in ("asset", "tag"):
            if not specs[what] and what not in groups:
                raise UserError(f"give `{what}`, or a `pattern` with a group (?P<{what}>...)")
        if gateway.values and FIELD not in places:
            raise UserError(f"the tags of a row differ by {FIELD}, so `tag` or `id` must use it")
        if gateway.value and FIELD in places:
            raise UserError(f"{FIELD} needs `values`: give `tag` or `id` for single values")
        self.places = [place for place in places if place != FIELD]
        self.whole_places = [  # those of which a pattern cannot drop a part
            place for what, parts in self._templates.items() if what != "id" for place in parts[1::2]
        ]
        self.key = self._key_source(gateway.topic)
        self.of = lru_cache(maxsize=1 << 17)(self._names)

    def _key_source(self, topic: str) -> Callable[[Any, Any, Message], Any]:
        """Finds in a message all that its names are made of: one thing, or a tuple."""
        sources = [source(place, topic) for place in self.places]
        if len(sources) == 1:
            return sources[0]
        return lambda item, document, message: tuple([find(item, document, message) for find in sources])

    def _names(self, field: str, key: Any) -> tuple[str, str] | None:
        found = dict(zip(self.places, [key] if len(self.places) == 1 else key, strict=True)) | {FIELD: field}
        names = {what: _filled(what, parts, found) for what, parts in self._templates.items()}
        if self._skip and self._skip.search(names.get("id") or names.get("tag", "")):
            return None
        if self._pattern:
            match = self._pattern.fullmatch(names["id"])
            if not match:
                raise UserError(f"the id {names['id']!r:.100} does not match the gateway's `pattern`")
            names = match.groupdict("") | names
        return names["asset"], names["tag"]


def _template(spec: str) -> list[str]:
    """Text and sources in turn. `=text` is that text, and a spec without braces is one source."""
    if spec.startswith("="):
        return [spec[1:]]
    return _PLACE.split(spec) if "{" in spec else ["", spec, ""]


def _filled(what: str, parts: list[str], found: dict[str, Any]) -> str:
    filled = list(parts)
    for index in range(1, len(parts), 2):
        if found[parts[index]] is None:
            raise UserError(f"the message has no {parts[index]}, which the gateway's `{what}` names")
        filled[index] = text(found[parts[index]], what)
    name = "".join(filled)
    if len(name) > _LONGEST:
        raise UserError(f"the {what} has over {_LONGEST} characters")
    return name
