"""The steps that bring stored structures up to date, in one module for each package that stores some.

A migration takes one version of a structure as plain values and arrays, and gives the next. It imports
nothing from the models or stages and spells out the values that it needs, so it never has to change.
A structure is migrated before those inside it: a part with no `VERSION` key has version 1.
"""

from collections.abc import Callable
from typing import Any

Migration = Callable[[Any], dict[str, Any]]

VERSION = "@version"


def named(*names: str) -> Migration:
    """For a structure that was stored as a list."""
    return lambda values: dict(zip(names, values, strict=True))


def spread(**lists: tuple[str, ...]) -> Migration:
    """For fields that were lists: each item becomes a field of its own."""

    def migrate(old: dict[str, Any]) -> dict[str, Any]:
        new = dict(old)
        for key, names in lists.items():
            new |= named(*names)(new.pop(key))
        return new

    return migrate
