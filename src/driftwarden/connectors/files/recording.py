"""Recorded files as a stream of records."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import numpy as np

from driftwarden.connectors.files.names import asset_names
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.connectors.files.source import Source
from driftwarden.connectors.files.spool import Block, Spool
from driftwarden.connectors.files.table import naming
from driftwarden.connectors.files.waveforms import WAVEFORM_SUFFIXES, read_waveforms
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Samples, Waveform
from driftwarden.stages.assembly.updates import in_time_order, take

Progress = Callable[[float], None]
_PARSING = 0.1  # of a table's progress; the rest passes while its rows are used
_CELLS_PER_ASSET = 1 << 14
WINDOW_CELLS = (1 << 19, 1 << 23)


def read_recording(
    path: Path, settings: FileSettings, progress: Progress | None = None, notes: list[str] | None = None
) -> Iterator[Samples | Waveform | Reject]:
    """`read_recordings` for one file."""
    return read_recordings([path], settings, progress, notes)


def read_recordings(
    paths: Sequence[Path],
    settings: FileSettings,
    progress: Progress | None = None,
    notes: list[str] | None = None,
) -> Iterator[Samples | Waveform | Reject]:
    """The rejects and waveforms of each file, and then the rows of all, in large blocks.

    Each asset's rows are in time order, whatever the order of the files and within them, and all assets
    advance together. A file that cannot be read raises UserError before any rows are given. `progress` gets
    the share done, and `notes` gains sentences on how the files were read.
    """
    paths = list({Path(path).resolve(): Path(path) for path in paths}.values())
    progress, sizes = progress or (lambda _: None), np.array([path.stat().st_size + 1 for path in paths])
    done = 0.0
    with closing(Spool()) as spool:
        files = _Files(spool, settings, [] if notes is None else notes)
        for path, name, weight in zip(paths, asset_names(paths), sizes / sizes.sum(), strict=True):
            before = 0.0
            with naming(path):
                for records, share, spooled in files.read(path, settings.asset or name):
                    yield from records
                    done, before = done + weight * (share - before) * (_PARSING if spooled else 1), share
                    progress(min(float(done), 1.0))
        assets = {asset for source in files.sources for asset in source.assets}
        for pieces, share in spool.windows(int(np.clip(len(assets) * _CELLS_PER_ASSET, *WINDOW_CELLS))):
            yield from _window(files.sources, pieces)
            progress(float(1 - (1 - done) * (1 - share)))
    progress(1.0)


class _Files:
    def __init__(self, spool: Spool, settings: FileSettings, notes: list[str]) -> None:
        self._spool, self._settings, self._notes = spool, settings, notes
        self._undated: dict[str, Path] = {}
        self.sources: list[Source] = []

    def read(self, path: Path, asset: str) -> Iterator[tuple[Sequence[Reject | Waveform], float, bool]]:
        """For each chunk: what is not rows, the share of the file read, and whether rows were spooled."""
        if path.suffix.lower() in WAVEFORM_SUFFIXES:
            self._claim([asset], path)
            for waveforms, share in read_waveforms(path, asset, self._settings, self._notes):
                yield waveforms, share, False
            return
        self.sources.append(source := Source(path, asset, self._settings))
        for block, others, share in source.read():
            if block:
                self._spool.add(len(self.sources) - 1, block)
            yield others, share, bool(block)
        self._notes += source.notes
        if not source.timed:
            self._claim(source.assets, path)

    def _claim(self, assets: list[str], path: Path) -> None:
        for asset in assets:
            if (other := self._undated.setdefault(asset, path)) != path:
                raise UserError(
                    f"{other} also holds asset {asset!r}, and files without times cannot be put in order"
                )


def _window(sources: list[Source], pieces: list[tuple[int, Block]]) -> Iterator[Samples]:
    by_source, by_asset = defaultdict(list), defaultdict(list)
    for number, block in pieces:
        by_source[number].append(block)
    for number, blocks in by_source.items():
        for samples in sources[number].samples(blocks):
            by_asset[samples.asset].append(samples)
    for parts in by_asset.values():
        in_turn = sorted(parts, key=lambda part: part.times[0])
        if all(earlier.times[-1] < later.times[0] for earlier, later in pairwise(in_turn)):
            yield from in_turn
        else:
            yield _merged(parts)


def _merged(parts: list[Samples]) -> Samples:
    """One asset's rows from files that overlap in time. They stay wide if they have the same tags."""
    if any(part.columns is not None or part.tags != parts[0].tags for part in parts):
        return in_time_order(parts)
    times, values = np.concatenate([part.times for part in parts]), np.vstack([part.values for part in parts])
    joined = Samples(parts[0].asset, parts[0].tags, times, values)
    if any(part.labels for part in parts):
        joined.labels = [label for part in parts for label in part.labels or [""] * len(part.times)]
    return take(joined, np.argsort(times, kind="stable"))
