"""The messages on the topics between the stages.

    "DWB" | version (u8) | MessagePack of `_Message`

A batch often has one row each of hundreds of assets with the same tags. So the rows of all `Samples` and
`Rows` with the same tags share one table, which names the tags once, and decoded records are slices of it.
Kafka's own checksum covers the bytes.
"""

from functools import lru_cache
from typing import Annotated, Any, get_args

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from driftwarden.errors import StateError
from driftwarden.schemas.memo import Memo
from driftwarden.schemas.records import Batch, Labelled, Origin, Record, Rows, Samples, Summary, Waveform
from driftwarden.schemas.stored import Array

VERSION = 1
_MAGIC = b"DWB"
_NAMES = {kind: kind.__name__ for kind in get_args(Record)} | {Summary: "Condition"}  # part of the format
_KINDS = {name: kind for kind, name in _NAMES.items()}
_Arrays = list[np.ndarray]
_Count = Annotated[int, Meta(ge=0)]


class _Table(Struct, array_like=True):
    tags: bytes  # MessagePack, so that the decoded names can be looked up instead of built
    times: memoryview
    values: memoryview
    columns: memoryview | None  # of long samples


class _Samples(Struct, array_like=True, tag=0, gc=False):
    table: _Count
    rows: _Count
    asset: str
    labels: list[str] | None
    replay: bool
    origin: Origin | None


class _Rows(Struct, array_like=True, tag=1, gc=False):
    table: _Count
    rows: _Count
    asset: str
    labels: list[str] | None
    after_gap: bool


class _Other(Struct, array_like=True, tag=2, gc=False):
    kind: str
    fields: Raw  # by name, so that a release can add one with a default


class _Message(Struct, array_like=True):
    source: str
    tables: list[_Table]
    entries: list[_Samples | _Rows | _Other]
    positions: memoryview


def encode_batch(batch: Batch) -> bytes:
    tables: dict[tuple[tuple[str, ...], bool], tuple[int, _Arrays, _Arrays, _Arrays]] = {}
    entries: list[_Samples | _Rows | _Other] = []
    last_tags, last_long = None, False
    for record in batch.records:
        if type(record) is not Samples and type(record) is not Rows:
            entries.append(_Other(_NAMES[type(record)], Raw(_encode(record))))
            continue
        long = type(record) is Samples and record.columns is not None
        if record.tags is not last_tags or long is not last_long:
            last_tags, last_long = record.tags, long
            table, times, values, columns = tables.setdefault((last_tags, long), (len(tables), [], [], []))
        times.append(record.times)
        values.append(record.values)
        rows, asset, labels = len(record.times), record.asset, record.labels
        if isinstance(record, Samples):
            entries.append(_Samples(table, rows, asset, labels, record.replay, record.origin))
            if record.columns is not None:
                columns.append(record.columns)
        else:
            entries.append(_Rows(table, rows, asset, labels, record.after_gap))
    stored = [
        _Table(
            _encoded_tags[tags],
            _joined(times, "<i8"),
            _joined(values, "<f8"),
            _joined(columns, "<i4") if long else None,
        )
        for (tags, long), (_, times, values, columns) in tables.items()
    ]
    message = _Message(batch.source, stored, entries, _joined(batch.positions, "<i8"))
    return _MAGIC + bytes([VERSION]) + _encode(message)


def decode_batch(value: bytes) -> Batch:
    """The arrays can be written to. They are slices of the batch's: copy those that are kept for long."""
    if len(value) < 4 or not value.startswith(_MAGIC):
        raise StateError("this is not a driftwarden batch")
    if value[3] > VERSION:
        raise StateError(f"the batch has format {value[3]}, from a later release: upgrade driftwarden")
    try:
        message = _decoder(_Message).decode(memoryview(value)[4:])
        records = _records(message)
        return Batch(message.source, records, _positions(message.positions, records))
    except (msgspec.DecodeError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise StateError(f"the batch is damaged: {error}") from error


def _records(message: _Message) -> list[Record]:
    tables = [_opened(table) for table in message.tables]
    used = [0] * len(tables)
    records: list[Record] = []
    for entry in message.entries:
        if isinstance(entry, _Other):
            records.append(_other(entry))
            continue
        tags, all_times, all_values, all_columns = tables[entry.table]
        start = used[entry.table]
        used[entry.table] = end = start + entry.rows
        times, values, labels = all_times[start:end], all_values[start:end], entry.labels
        if labels is not None and len(labels) != entry.rows:
            raise ValueError("the labels do not match the rows")
        columns = None if all_columns is None else all_columns[start:end]
        if isinstance(entry, _Samples):
            records.append(
                Samples(entry.asset, tags, times, values, columns, labels, entry.replay, entry.origin)
            )
        elif columns is None:
            records.append(Rows(entry.asset, tags, times, values, entry.after_gap, labels))
        else:
            raise ValueError("assembled rows are never long")
    if used != [len(times) for _, times, _, _ in tables]:
        raise ValueError("the records do not match the rows")
    return records


def _opened(table: _Table) -> tuple[tuple[str, ...], np.ndarray, np.ndarray, np.ndarray | None]:
    tags = _decoded_tags[table.tags]
    times = np.frombuffer(table.times, "<i8").astype(np.int64)
    values = np.frombuffer(table.values, "<f8").astype(np.float64)
    if table.columns is None:
        return tags, times, values.reshape(len(times), len(tags)), None
    columns = np.frombuffer(table.columns, "<i4").astype(np.int32)
    if len(columns) != len(times) or (len(columns) and columns.view(np.uint32).max() >= len(tags)):
        raise ValueError("the columns do not match the tags")
    return tags, times, values.reshape(len(times), 1), columns


def _other(entry: _Other) -> Record:
    record = _decoder(_KINDS[entry.kind]).decode(entry.fields)
    if isinstance(record, Samples | Rows):
        raise ValueError("rows outside a table")
    if isinstance(record, Waveform):
        Array(np.float32, None).checked(record.samples, {})
    for rows in record.stretches if isinstance(record, Labelled) else ():
        times = Array(np.int64, None).checked(rows.times, {})
        Array(np.float64, len(times), len(rows.tags)).checked(rows.values, {})
    return record


def _positions(stored: memoryview, records: list[Record]) -> list[np.ndarray]:
    flat = np.frombuffer(stored, "<i8").astype(np.int64)
    if not len(flat):
        return []
    positions, start = [], 0
    for record in records:
        end = start + (len(record.times) if type(record) is Samples else 1)
        positions.append(flat[start:end])
        start = end
    if start != len(flat):
        raise ValueError("the positions do not match the records")
    return positions


def _joined(arrays: list[np.ndarray], dtype: str) -> memoryview:
    if not arrays:
        return memoryview(b"")
    return np.concatenate(arrays, dtype=dtype).ravel().data


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):
        return int(value)
    raise TypeError(f"cannot send {value!r}")


def _array(kind: type, stored: Any) -> np.ndarray:
    name, shape, data = stored
    if name not in ("<i4", "<i8", "<f4", "<f8", ">i4", ">i8", ">f4", ">f8"):
        raise ValueError("an array has an unknown type")
    return np.frombuffer(data, name).astype(name[1:]).reshape(shape)


_encode = msgspec.msgpack.Encoder(enc_hook=_plain).encode
_encoded_tags: Memo[tuple[str, ...], bytes] = Memo(_encode, len)
_decoded_tags: Memo[bytes, tuple[str, ...]] = Memo(
    msgspec.msgpack.Decoder(tuple[str, ...]).decode, lambda stored: len(stored) // 16
)


@lru_cache
def _decoder(kind: Any) -> msgspec.msgpack.Decoder:
    return msgspec.msgpack.Decoder(kind, dec_hook=_array)
