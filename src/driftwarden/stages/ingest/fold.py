"""Folds the parts of many messages into one batch, with few records for each asset."""

import struct
from collections.abc import Callable, Collection
from functools import lru_cache

import numpy as np

from driftwarden.schemas.gateways.messages import Row, Updates
from driftwarden.schemas.records import Batch, Input, Origin, Record, Samples, Waveform

RECORD_BYTES = 96  # more than an encoded record needs beside its names and numbers
UPDATE_BYTES = 28  # offset, time, value and column


@lru_cache(maxsize=4096)
def row_packer(width: int) -> Callable[..., bytes]:
    """Packs an offset, a time and `width` values."""
    return struct.Struct(f"qq{width}d").pack


class Wide:
    """Consecutive rows of one asset that have the same tags."""

    __slots__ = ("asset", "labels", "replay", "rows", "tags")

    def __init__(self, asset: str, tags: tuple[str, ...], replay: bool) -> None:
        self.asset, self.tags, self.replay = asset, tags, replay
        self.rows: list[bytes] = []
        self.labels: dict[int, str] = {}


class Long:
    """Consecutive single updates of one asset."""

    __slots__ = ("asset", "columns", "index", "offsets", "replay", "times", "values")

    def __init__(self, asset: str, replay: bool) -> None:
        self.asset, self.replay = asset, replay
        self.index: dict[str, int] = {}
        self.offsets: list[int] = []
        self.times: list[int] = []
        self.values: list[float] = []
        self.columns: list[int] = []


class Fold:
    """What one input partition has for one output partition. `size` is at least that of its encoding."""

    def __init__(self, topic: str, partition: int) -> None:
        self.topic, self.partition = topic, partition
        self._record_bytes = RECORD_BYTES + len(topic)
        self._clear()

    def _clear(self) -> None:
        self.size = self._record_bytes
        self._entries: list[Wide | Long | Input] = []
        self._last: dict[str, Wide | Long | Input] = {}
        self._tag_sets: set[tuple[str, ...]] = set()
        self._last_tags: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add_row(
        self, asset: str, tags: tuple[str, ...], packed: bytes, label: str | None, replay: bool
    ) -> None:
        run = self._last.get(asset)
        if type(run) is not Wide or (run.tags is not tags and run.tags != tags) or run.replay is not replay:
            run = Wide(asset, tags, replay)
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
            if len(part.tags) > 1 or part.label:
                packed = row_packer(len(part.tags))(offset, part.time, *part.values)
                self.add_row(part.asset, part.tags, packed, part.label, replay)
            else:
                self._add_updates(
                    Updates(part.asset, [part.time], [*part.tags], [*part.values]), offset, replay
                )
        elif isinstance(part, Updates):
            self._add_updates(part, offset, replay)
        elif not isinstance(part, Samples) or len(part.times):
            self._add_record(part, offset, replay)

    def _add_updates(self, part: Updates, offset: int, replay: bool) -> None:
        run = self._last.get(part.asset)
        if type(run) is not Long or run.replay is not replay:
            run = Long(part.asset, replay)
            self._append(run)
        index = run.index
        try:
            run.columns += [index[tag] for tag in part.tags]
        except KeyError:
            self.size += _text_bytes({tag for tag in part.tags if tag not in index})
            run.columns += [index.setdefault(tag, len(index)) for tag in part.tags]
        run.offsets += [offset] * len(part.tags)
        run.times += part.times
        run.values += part.values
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

    def _append(self, entry: Wide | Long | Input) -> None:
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
        tables = _tables([entry for entry in self._entries if type(entry) is Wide])
        used = dict.fromkeys(tables, 0)
        topic, partition = self.topic, self.partition
        records: list[Record] = []
        positions = []
        for entry in self._entries:
            if type(entry) is Wide:
                width = len(entry.tags)
                all_offsets, times, values = tables[width]
                start = used[width]
                used[width] = end = start + len(entry.rows)
                labels = [entry.labels.get(row, "") for row in range(end - start)] if entry.labels else None
                offsets = all_offsets[start:end]
                origin = Origin(topic, partition, offsets.item(0))
                record: Input = Samples(
                    entry.asset,
                    entry.tags,
                    times[start:end],
                    values[start:end],
                    None,
                    labels,
                    entry.replay,
                    origin,
                )
            elif type(entry) is Long:
                offsets = np.array(entry.offsets, np.int64)
                record = _long_samples(entry, Origin(topic, partition, entry.offsets[0]))
            else:
                assert not isinstance(entry, Wide | Long) and entry.origin
                record = entry
                offsets = np.full(len(entry.times) if isinstance(entry, Samples) else 1, entry.origin.offset)
            records.append(record)
            positions.append(offsets)
        self._clear()
        return Batch(f"{topic}/{partition}", records, positions)


def _tables(runs: list[Wide]) -> dict[int, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The offsets, times and values of all rows of each width: slicing costs less than making arrays."""
    by_width: dict[int, list[bytes]] = {}
    for run in runs:
        by_width.setdefault(len(run.tags), []).extend(run.rows)
    tables = {}
    for width, rows in by_width.items():
        words = np.frombuffer(b"".join(rows), np.int64).reshape(len(rows), width + 2)
        tables[width] = words[:, 0].copy(), words[:, 1].copy(), words[:, 2:].copy().view(np.float64)
    return tables


def _long_samples(run: Long, origin: Origin) -> Samples:
    times, columns = np.array(run.times, np.int64), np.array(run.columns, np.int32)
    values = np.array(run.values, np.float64).reshape(-1, 1)
    return Samples(run.asset, tuple(run.index), times, values, columns, None, run.replay, origin)


def _text_bytes(texts: Collection[str]) -> int:
    return len("".join(texts).encode()) + 3 * len(texts)
