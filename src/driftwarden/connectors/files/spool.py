"""Puts rows in time order, in bounded memory.

Each chunk is sorted and kept as a run: in memory at first, and then in a temporary file. Every 64th time of
each run stays in memory, which is enough to cut all runs into windows of time with a chosen number of cells.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from driftwarden.errors import UserError

IN_MEMORY = 64 << 20
_STRIDE = 64


class Block(NamedTuple):
    """Rows of one file."""

    times: np.ndarray
    series: np.ndarray  # numbers that stand for the asset and, in a long table, the tag
    labels: np.ndarray  # numbers that stand for the label
    values: np.ndarray  # rows x columns

    def rows(self, which: np.ndarray | slice) -> "Block":
        return Block(
            *(part[which] if isinstance(which, slice) else part.take(which, axis=0) for part in self)
        )


@dataclass
class _Run:
    source: int
    length: int
    marks: np.ndarray  # every _STRIDE-th time
    block: Block  # without rows if they are in the file
    offset: int | None = None
    done: int = 0


def in_order(times: np.ndarray) -> bool:
    return bool(np.all(times[:-1] <= times[1:]))


class Spool:
    def __init__(self) -> None:
        self._runs: list[_Run] = []
        self._held = 0
        self._file: IO[bytes] | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def add(self, source: int, block: Block) -> None:
        if not in_order(block.times):
            block = block.rows(np.argsort(block.times, kind="stable"))
        run = _Run(source, len(block.times), block.times[::_STRIDE].copy(), block)
        self._runs.append(run)
        self._held += sum(part.nbytes for part in block)
        if self._held > IN_MEMORY:
            try:
                self._file = self._file or tempfile.TemporaryFile(prefix="driftwarden-")  # noqa: SIM115
                run.offset, run.block = self._file.tell(), block.rows(np.zeros(0, int))
                for part in block:
                    self._file.write(np.ascontiguousarray(part).data)
                self._file.flush()
            except OSError as error:
                raise UserError(
                    f"no room to sort in {tempfile.gettempdir()} (set TMPDIR): {error}"
                ) from error

    def windows(self, cells: int) -> Iterator[tuple[list[tuple[int, Block]], float]]:
        """Each window's pieces with their sources, in the order added, and the share of all given so far."""
        if not self._runs:
            return
        counts = [len(run.marks) for run in self._runs]
        marks = np.concatenate([run.marks for run in self._runs])
        order = np.argsort(marks, kind="stable")
        owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)[order]
        sizes = np.array([_STRIDE * (run.block.values.shape[1] + 2) for run in self._runs])
        passed = np.cumsum(sizes[owners])
        for cut in np.unique(np.searchsorted(passed, np.arange(cells, passed[-1], cells))):
            yield self._up_to(marks[order[cut]], owners[cut]), float(passed[cut] / passed[-1])
        yield self._up_to(np.iinfo(np.int64).max, len(counts)), 1.0

    def _up_to(self, time: int, last_run: int) -> list[tuple[int, Block]]:
        """Rows before the time, and those at it in the runs up to `last_run`, so that ties stay in order."""
        pieces = []
        for index, run in enumerate(self._runs):
            limit = time if index <= last_run else time - 1
            if run.done < run.length and run.marks[run.done // _STRIDE] <= limit:
                most = min(run.length, _STRIDE * int(np.searchsorted(run.marks, limit, "right")))
                block = self._read(run, run.done, most)
                if count := int(np.searchsorted(block.times, limit, "right")):
                    pieces.append((run.source, block.rows(slice(count))))
                    run.done += count
        return pieces

    def _read(self, run: _Run, start: int, stop: int) -> Block:
        if run.offset is None or self._file is None:
            return run.block.rows(slice(start, stop))
        parts, offset = [], run.offset
        for empty in run.block:
            part = np.empty((stop - start, *empty.shape[1:]), empty.dtype)
            row_bytes = part.nbytes // len(part)
            self._file.seek(offset + start * row_bytes)
            self._file.readinto(part.data)  # type: ignore[attr-defined]
            parts.append(part)
            offset += run.length * row_bytes
        return Block(*parts)
