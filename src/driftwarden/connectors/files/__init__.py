"""Readers of recorded files.

`formats` opens a file as a `Table`, and `layout` finds what its columns are. `rows` converts them through
`clock`, `numbers` and `quality`. `spool` puts the rows in time order, and `source` gives them their names.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    """`read_recording` is imported on first use, so that the settings load without polars."""
    if name != "read_recording":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from driftwarden.connectors.files.recording import read_recording

    return read_recording
