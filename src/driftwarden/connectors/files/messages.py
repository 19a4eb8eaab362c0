"""JSON Lines and Avro containers: flat records, and the messages of the sensors topic."""

import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from driftwarden.connectors.files.delimited import Text, count_of
from driftwarden.connectors.files.header import distinct_names
from driftwarden.connectors.files.names import asset_names, clean
from driftwarden.connectors.files.table import CHUNK_CELLS, VALUE_PREFIX, Chunk, Table, opened, reject
from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.gateways.values import parse_json
from driftwarden.schemas.inputs import from_avro, waveform_from_json
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Samples, Waveform

_PREFIXES = {"values": VALUE_PREFIX, "fields": VALUE_PREFIX, "tags": ""}
_NESTING = 32
_LARGEST_ARRAY = 256 << 20
_MOST_SPARSE = 20  # columns for each value of a record, beyond which the table is made long
Record = dict[str, Any]


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """With nested objects as dotted names, and without lists and other cells that cannot be tags."""

    def leaves(column: pl.Series, name: str) -> Iterator[pl.Series]:
        if column.dtype == pl.Struct:
            for part in column.struct.unnest():
                yield from leaves(part, _PREFIXES.get(name, f"{name}.") + part.name)
        elif column.dtype == pl.Duration:
            yield (column.dt.total_microseconds() / 1e6).alias(name)
        elif column.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Decimal):
            yield column.cast(pl.String).alias(name)
        elif not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Object):
            yield column.alias(name)

    columns = [leaf for column in frame for leaf in leaves(column, column.name)]
    names = distinct_names([clean(column.name) for column in columns], len(columns))
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def json_table(text: Text) -> Table:
    if "".join(text.head(3)).lstrip().startswith("["):
        return Table(text.path, lambda: iter([_json_array(text)]), ["a JSON array"])

    def chunks() -> Iterator[Chunk]:
        line, records, uniform = 1, _Records(text.path), _Uniform()
        for data, share in text.blocks():
            count = count_of(data, "\n")
            if line == 1:  # enough to tell whether the table is long
                records.chunk(_parsed(text.path, data[: 1 << 19].split(b"\n")[:-1], 1), share)
            frame = None if records.long or b'"samples"' in data else uniform.read(data, count)
            if frame is not None:
                yield Chunk(frame, np.arange(line, line + count), share)
            else:
                yield records.chunk(_parsed(text.path, data.split(b"\n"), line), share)
            line += count

    return Table(text.path, chunks, ["JSON Lines"])


class _Uniform:
    """Reads with polars the blocks in which each line is a row."""

    def __init__(self) -> None:
        self._schema: dict[str, Any] | None = None

    def read(self, data: bytes, lines: int) -> pl.DataFrame | None:
        try:
            if self._schema:
                frame = pl.read_ndjson(io.BytesIO(data), schema=self._schema)
                # polars leaves out keys that are not in the schema, so count that there are none.
                flat, codes = flattened(frame), np.frombuffer(data, np.uint8)
                keys = np.count_nonzero((codes[:-1] == ord('"')) & (codes[1:] == ord(":")))
                objects = sum(isinstance(kind, pl.Struct) for kind in self._schema.values())
                if frame.height == lines and keys == sum(flat.count().row(0)) + objects * lines:
                    return flat
        except pl.exceptions.PolarsError:
            pass
        try:
            frame = pl.read_ndjson(io.BytesIO(data), infer_schema_length=None)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return None
        if frame.height != lines or frame.schema.get("values", pl.Struct) != pl.Struct:
            return None
        frame = pl.DataFrame(_in_written_order(frame, data))
        self._schema = {column.name: _widened(column) for column in frame}
        return flattened(frame)


def _in_written_order(frame: pl.DataFrame, data: bytes) -> list[pl.Series]:
    """polars gives the keys of a large object in any order."""
    first = {key: at for at, key in reversed(list(enumerate(re.findall(rb'"([^"]*)" ?:', data[: 1 << 17]))))}
    columns = sorted(frame, key=lambda column: (first.get(column.name.encode(), len(data)), column.name))
    return [
        pl.DataFrame(_in_written_order(column.struct.unnest(), data)).to_struct(column.name)
        if column.dtype == pl.Struct
        else column
        for column in columns
    ]


def _widened(column: pl.Series) -> Any:
    """The column's type for later blocks, where whole numbers may have got fractions."""
    if column.dtype == pl.Struct:
        return pl.Struct({part.name: _widened(part) for part in column.struct.unnest()})
    return pl.Float64 if column.dtype == pl.Int64 and (column.abs() < 2**53).all() else column.dtype


def _parsed(path: Path, lines: list[bytes], first: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        if line := line.strip().removesuffix(b","):
            try:
                yield number, parse_json(line, _NESTING)
            except UserError as error:
                reason = str(error).replace("the message", "the line")
                yield number, reject(path, number, reason, line.decode(errors="replace"))


def _json_array(text: Text) -> Chunk:
    data = next(text.blocks(_LARGEST_ARRAY))[0]
    if len(data) >= _LARGEST_ARRAY:
        raise UserError(
            f"a JSON array can have at most {_LARGEST_ARRAY >> 20} MB: write one object on each line"
        )
    document = parse_json(data, _NESTING)
    return _Records(text.path).chunk(enumerate(document, 1), 1.0)


def avro_table(path: Path) -> Table:
    import fastavro

    def chunks() -> Iterator[Chunk]:
        with opened(path) as (stream, share):
            try:
                reader = fastavro.reader(stream, return_record_name=False)
            except ValueError as error:
                raise UserError(f"the Avro container cannot be read: {error}") from error
            schema = reader.writer_schema
            name = schema.get("name", "") if isinstance(schema, dict) else ""
            numbered, records = _until_damage(path, reader), _Records(path)
            if name in (f"{avro.NAMESPACE}.SampleBlock", f"{avro.NAMESPACE}.Waveform"):
                for number, datum in numbered:
                    yield _own_chunk(path, name, number, datum, share())
                return
            size = 1000
            while batch := list(islice(numbered, size)):
                yield (chunk := records.chunk(batch, share()))
                size = CHUNK_CELLS // 4 // max(1, chunk.frame.width) + 1

    return Table(path, chunks, ["Avro container; line numbers count records"])


def _until_damage(path: Path, reader: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    number = 0
    try:
        for number, datum in enumerate(reader, 1):
            yield number, datum
    except Exception as error:  # fastavro and its codecs raise errors of many kinds for damaged bytes
        yield number + 1, reject(path, number + 1, f"the rest of the file cannot be read: {error}", "")


def _own_chunk(path: Path, schema: str, number: int, datum: Any, share: float) -> Chunk:
    try:
        record = datum if isinstance(datum, Reject) else from_avro(schema, datum)
    except UserError as error:
        record = reject(path, number, str(error), "")
    if not isinstance(record, Samples):
        assert isinstance(record, Reject | Waveform)
        return Chunk(pl.DataFrame(), np.zeros(0, int), share, [record])
    rows, width = record.values.shape
    columns = np.tile(np.arange(width), rows) if record.columns is None else record.columns
    frame = pl.DataFrame(
        {
            "time": pl.Series(np.repeat(record.times, width)).cast(pl.Datetime("us", "UTC")),
            "tag": pl.Series(record.tags, dtype=pl.String)[columns],
            "value": record.values.ravel(),
            "label": pl.Series(record.labels or [""] * rows)[np.repeat(np.arange(rows), width)],
        }
    )
    return Chunk(frame.with_columns(asset=pl.lit(record.asset)), np.full(frame.height, number), share)


class _Records:
    """Makes chunks from decoded records. The first ones decide between a wide and a long table."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.long: bool | None = None

    def chunk(self, numbered: Iterable[tuple[int, Any]], share: float) -> Chunk:
        rows, lines, others = [], [], list[Reject | Waveform]()
        for number, record in numbered:
            if isinstance(record, Reject):
                others.append(record)
            elif not isinstance(record, dict):
                others.append(reject(self._path, number, "the line is not an object", repr(record)))
            elif "samples" in record and "rate" in record:
                others.append(self._waveform(number, record))
            else:
                rows.append(record)
                lines.append(number)
        if self.long is None and rows:
            values = [row["values"] for row in rows if isinstance(row.get("values"), dict)]
            tags = len(set(chain.from_iterable(values)))
            self.long = tags * len(values) > _MOST_SPARSE * sum(map(len, values))
        if self.long:
            rows, lines = _one_value_each(rows, lines)
        return Chunk(
            pl.DataFrame(list(_columns(rows, ""))).pipe(flattened), np.array(lines, int), share, others
        )

    def _waveform(self, number: int, record: Record) -> Waveform | Reject:
        try:
            return waveform_from_json(record, str(record.get("asset") or asset_names([self._path])[0]))
        except UserError as error:
            return reject(self._path, number, str(error), "")


def _one_value_each(rows: list[Record], lines: list[int]) -> tuple[list[Record], list[int]]:
    updates, numbers = [], []
    for row, line in zip(rows, lines, strict=True):
        if isinstance(values := row.pop("values", None), dict):
            updates += [{**row, "tag": tag, "value": value} for tag, value in values.items()]
            numbers += [line] * len(values)
    return updates, numbers


def _columns(rows: list[Record], prefix: str) -> Iterator[pl.Series]:
    """One column for each key. Where the types under a key are mixed, its cells become text."""
    for key in dict.fromkeys(chain.from_iterable(rows)):
        cells = list(map(dict.get, rows, repeat(key)))
        types = set(map(type, cells)) - {type(None)}
        name = prefix + key
        if dict in types:
            inner = [cell if type(cell) is dict else {} for cell in cells]
            yield from _columns(inner, _PREFIXES.get(name, f"{name}."))
        elif types in ({float}, {str}, {bool}, {datetime}):
            yield pl.Series(name, cells, strict=False)
        elif types == {int}:
            yield pl.Series(name, cells, pl.Int64, strict=False)
        elif not types & {list, bytes} or len(types) > 1:
            yield pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
