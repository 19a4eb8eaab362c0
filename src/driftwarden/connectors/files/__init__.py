"""Readers of recorded files.

`formats` opens a file as a `Table`, and `layout` finds what its columns are. `rows` converts them through
`clock`, `numbers` and `quality`. `spool` puts the rows in time order, and `source` gives them their names.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftwarden.connectors.files.labels import read_labels, read_truth
    from driftwarden.connectors.files.recording import read_recording, read_recordings

# The readers are imported on first use, so that the settings load without polars.
_HOMES = {
    "read_recordings": "recording",
    "read_labels": "labels",
    "read_recording": "recording",
    "read_truth": "labels",
}
__all__ = ["read_labels", "read_recording", "read_recordings", "read_truth"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
