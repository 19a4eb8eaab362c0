"""What a command shows while it reads files: its progress, and what it could not use."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from driftwarden.cli.lines import describe
from driftwarden.connectors.files.recording import Progress
from driftwarden.pipeline.inputs import OnReject, recordings
from driftwarden.pipeline.settings import Settings
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Input


def named_recordings(args: argparse.Namespace, settings: Settings) -> Iterator[Input | Reject]:
    with progress_bar("Reading") as progress:
        yield from recordings(args.files, settings, args.labels, progress)


@contextmanager
def progress_bar(what: str) -> Iterator[Progress]:
    """From 0 to 1. It shows only on a terminal, and only for work that takes a while."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, desc=what, disable=None, leave=False, delay=0.5, bar_format=layout) as bar:
        yield lambda share: bar.update(share - bar.n)


@contextmanager
def shown_rejects(most: float = 10, listed_in: object = None) -> Iterator[OnReject]:
    """Prints the first rejects as they come, and at the end how many more there were."""
    count = 0

    def show(reject: Reject) -> None:
        nonlocal count
        if (count := count + 1) <= most:
            tqdm.write(describe(reject), sys.stderr)

    yield show
    if count > most:
        place = f" in {listed_in}" if listed_in else ""
        print(f"... and {count - most:,} more rejects{place}", file=sys.stderr)
