"""The one way in for recorded input: read from files, and held to the limits that a worker sets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from driftwarden.connectors.files.labels import read_labels
from driftwarden.connectors.files.recording import Progress, read_recordings
from driftwarden.errors import UserError
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input, Label
from driftwarden.stages.ingest import admit

OnReject = Callable[[Reject], object]


def ignore(_: object) -> None:
    """The callback of a caller that does not want to know."""


def recordings(
    paths: Sequence[Path], settings: Settings, labels: Path | None = None, progress: Progress = ignore
) -> Iterator[Input | Reject]:
    """The labels come first: each waits in the pipeline for its own time."""
    nameless = []
    for label in read_labels(labels, settings.files) if labels else ():
        if isinstance(label, Label) and not label.asset:
            nameless.append(label)
        else:
            yield label
    only = None
    for record in read_recordings(paths, settings.files, progress):
        if nameless and not isinstance(record, Reject) and record.asset != only:
            if only is not None:
                raise UserError(f"{labels} needs an `asset` column, as the files hold several assets")
            only = record.asset
            yield from (replace(label, asset=only) for label in nameless)
        yield record


def admitted(records: Iterable[Input | Reject], settings: Settings) -> Iterator[Input | Reject]:
    """With a reject in place of each record that is past the limits of `[ingest]`."""
    for record in records:
        yield record if isinstance(record, Reject) else admit(record, settings.ingest) or record


def usable(records: Iterable[Input | Reject], settings: Settings, on_reject: OnReject) -> Iterator[Input]:
    """The admitted records alone."""
    for record in admitted(records, settings):
        if isinstance(record, Reject):
            on_reject(record)
        else:
            yield record
