"""Folds the parts of many messages into one batch, with few records for each asset."""

import struct
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import islice, repeat

import numpy as np

from driftwarden.schemas.gateways.messages import Row, Updates
from driftwarden.schemas.gateways.series import with_series
from driftwarden.schemas.memo import Memo
from driftwarden.schemas.records import Batch, Input, Origin, Record, Samples, Waveform

RECORD_BYTES = 96  # more than an encoded record needs beside its names and numbers
UPDATE_BYTES = 28  # offset, time, value and column
_LONG = 0  # stands for the width of long runs


@lru_cache(maxsize=4096)
def row_packer(width: int) -> Callable[..., bytes]:
    """Packs an offset, a time and `width` values."""
    return struct.Struct(f"qq{width}d").pack


_pack_update = row_packer(1)
_row_tags = Memo[tuple[tuple[str, ...], str], tuple[str, ...]](
    lambda key: tuple(with_series(*key)), lambda key: len(key[0])
)


class Run:
    """Consecutive rows of one asset: wide ones with the same tags, or single updates with their `columns`."""

    __slots__ = ("asset", "columns", "index", "labels", "replay", "rows", "tags")

    def __init__(self, asset: str, tags: tuple[str, ...] | None, replay: bool) -> None:
        self.asset, self.tags, self.replay = asset, tags, replay
        self.rows: list[bytes] = []
        self.labels: dict[int, str] = {}
        if tags is None:
            self.index: dict[str, int] = {}
            self.columns: list[int] = []


class Fold:
    """What one input partition has for one output partition. `size` is at least that of its encoding."""

    def __init__(self, topic: str, partition: int) -> None:
        self.topic, self.partition = topic, partition
        self._record_bytes = RECORD_BYTES + len(topic)
        self._clear()

    def _clear(self) -> None:
        self.size = self._record_bytes
        self._entries: list[Run | Input] = []
        self._last: dict[str, Run | Input] = {}
        self._tag_sets: set[tuple[str, ...]] = set()
        self._last_tags: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add_row(
        self, asset: str, tags: tuple[str, ...], packed: bytes, label: str | None, replay: bool
    ) -> None:
        run = self._last.get(asset)
        if type(run) is not Run or (run.tags is not tags and run.tags != tags) or run.replay is not replay:
            run = Run(asset, tags, replay)
            self._append(run)
            if tags is not self._last_tags:
                self._count_tags(tags)
        if label:
            run.labels[len(run.rows)] = label
            self.size += 4 * len(label) + 4
        run.rows.append(packed)
        self.size += len(packed) + 1

    def add(self, part: Row | Updates | Input, offset: int, replay: bool) -> None:
        if isinstance(part, Row):
            tags = part.tags if part.series is None else _row_tags[part.tags, part.series]
            if len(tags) > 1 or part.label:
                packed = row_packer(len(tags))(offset, part.time, *part.values)
                self.add_row(part.asset, tags, packed, part.label, replay)
            else:
                self._add_updates(Updates(part.asset, [part.time], [*tags], [*part.values]), offset, replay)
        elif isinstance(part, Updates):
            self._add_updates(part, offset, replay)
        elif not isinstance(part, Samples) or len(part.times):
            self._add_record(part, offset, replay)

    def _add_updates(self, part: Updates, offset: int, replay: bool) -> None:
        run = self._last.get(part.asset)
        if type(run) is not Run or run.tags is not None or run.replay is not replay:
            run = Run(part.asset, None, replay)
            self._append(run)
        index = run.index
        known = len(index)
        tags = part.tags if part.series is None else with_series(part.tags, part.series)
        run.columns += [index.setdefault(tag, len(index)) for tag in tags]
        if len(index) > known:
            self.size += _text_bytes(list(islice(reversed(index), len(index) - known)))
        run.rows += map(_pack_update, repeat(offset), part.times, part.values)
        self.size += UPDATE_BYTES * len(part.tags)

    def _add_record(self, record: Input, offset: int, replay: bool) -> None:
        record.origin = Origin(self.topic, self.partition, offset)
        self._append(record)
        if isinstance(record, Samples):
            record.replay = replay
            self._count_tags(record.tags)
            self.size += record.values.nbytes + 20 * len(record.times) + _text_bytes(record.labels or ())
        else:
            fields = (getattr(record, name) for name in record.__struct_fields__)
            self.size += RECORD_BYTES + _text_bytes([field for field in fields if isinstance(field, str)])
        if isinstance(record, Waveform):
            record.replay = replay
            self.size += record.samples.nbytes

    def _append(self, entry: Run | Input) -> None:
        self._entries.append(entry)
        self._last[entry.asset] = entry
        self.size += self._record_bytes + len(entry.asset.encode())

    def _count_tags(self, tags: tuple[str, ...]) -> None:
        self._last_tags = tags
        if tags not in self._tag_sets:
            self._tag_sets.add(tags)
            self.size += _text_bytes(tags)

    def take(self) -> Batch:
        """Gives all that was added, and starts afresh."""
        runs = [entry for entry in self._entries if type(entry) is Run]
        blocks = _blocks(runs, self.topic, self.partition)
        records: list[Record] = []
        positions = []
        for entry in self._entries:
            if isinstance(entry, Run):
                record, offsets = next(blocks)
                records.append(record)
            else:
                assert entry.origin
                offsets = np.full(len(entry.times) if isinstance(entry, Samples) else 1, entry.origin.offset)
                records.append(entry)
            positions.append(offsets)
        self._clear()
        return Batch(f"{self.topic}/{self.partition}", records, positions)


def _blocks(runs: list[Run], topic: str, partition: int) -> Iterator[tuple[Samples, np.ndarray]]:
    """Each run with its offsets. The runs of one width are slices of one table, which is cheap to make."""
    rows_by_width: dict[int, list[bytes]] = {}
    indices: list[int] = []
    for run in runs:
        rows_by_width.setdefault(len(run.tags) if run.tags else _LONG, []).extend(run.rows)
        if run.tags is None:
            indices += run.columns
    tables = {width: _table(rows) for width, rows in rows_by_width.items()}
    used, all_columns = dict.fromkeys(tables, 0), np.array(indices, np.int32)
    for run in runs:
        width = len(run.tags) if run.tags else _LONG
        offsets, times, values = tables[width]
        start = used[width]
        used[width] = end = start + len(run.rows)
        tags, columns = (run.tags, None) if run.tags else (tuple(run.index), all_columns[start:end])
        labels = [run.labels.get(row, "") for row in range(end - start)] if run.labels else None
        origin = Origin(topic, partition, offsets.item(start))
        samples = Samples(
            run.asset, tags, times[start:end], values[start:end], columns, labels, run.replay, origin
        )
        yield samples, offsets[start:end]


def _table(rows: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = np.frombuffer(b"".join(rows), np.int64).reshape(len(rows), -1)
    return words[:, 0].copy(), words[:, 1].copy(), words[:, 2:].copy().view(np.float64)


def _text_bytes(texts: Collection[str]) -> int:
    return len("".join(texts).encode()) + 3 * len(texts)
