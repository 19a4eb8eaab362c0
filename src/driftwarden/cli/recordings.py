"""The records of the files named on the command line, with a progress bar."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace
from tqdm import tqdm

from driftwarden.connectors.files import read_labels, read_recordings
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Label


def recordings(
    paths: Sequence[Path], labels: Path | None, settings: FileSettings
) -> Iterator[Input | Reject]:
    """The labels come first: each waits in the pipeline for its own time."""
    nameless = []
    for label in read_labels(labels, settings) if labels else ():
        if isinstance(label, Label) and not label.asset:
            nameless.append(label)
        else:
            yield label
    only = None
    with progress_bar("Reading") as bar:
        for record in read_recordings(paths, settings, lambda share: bar.update(share - bar.n)):
            if nameless and not isinstance(record, Reject) and record.asset != only:
                if only is not None:
                    raise UserError(f"{labels} needs an `asset` column, as the files hold several assets")
                only = record.asset
                yield from (replace(label, asset=only) for label in nameless)
            yield record


def progress_bar(what: str) -> tqdm:
    """From 0 to 1. It shows only on a terminal, and only for work that takes a while."""
    return tqdm(
        total=1.0,
        desc=what,
        disable=None,
        leave=False,
        delay=0.5,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )
