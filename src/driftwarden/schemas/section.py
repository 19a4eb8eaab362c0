"""The base of every table in the settings file."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Fields may be `Duration` or `Path`. A `__post_init__` that raises ValueError rejects the table."""
