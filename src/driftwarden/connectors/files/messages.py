"""JSON Lines and Avro containers: flat records, and the messages of the sensors topic."""

import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from driftwarden.connectors.files.delimited import Text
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
    start = "".join(text.head(3)).lstrip()

    def chunks() -> Iterator[Chunk]:
        if start.startswith("["):
            yield _json_array(text)
            return
        line, records = 1, _Records(text.path)
        for block, share in text.blocks():
            data = block.encode()
            count = data.count(b"\n")
            if line == 1:  # enough to tell what the records are like
                records.chunk(_parsed(text.path, data.split(b"\n", 2000)[:-1], 1), share)
            frame = _uniform(data, count) if records.plain and b'"samples"' not in data else None
            if frame is not None:
                yield Chunk(frame, np.arange(line, line + count), share)
            else:
                yield records.chunk(_parsed(text.path, data.split(b"\n"), line), share)
            line += count

    return Table(text.path, chunks, ["a JSON array" if start.startswith("[") else "JSON Lines"])


def _uniform(data: bytes, lines: int) -> pl.DataFrame | None:
    """The rows, if polars can read each line as one."""
    try:
        frame = pl.read_ndjson(io.BytesIO(data), infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    mixed = "values" in frame.columns and frame["values"].dtype != pl.Struct
    return flattened(frame) if frame.height == lines and not mixed else None


def _parsed(path: Path, lines: list[bytes], first: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        if line := line.strip().removesuffix(b","):
            try:
                yield number, parse_json(line, _NESTING)
            except UserError as error:
                reason = str(error).replace("the message", "the line")
                yield number, reject(path, number, reason, line.decode(errors="replace"))


def _json_array(text: Text) -> Chunk:
    data = next(text.blocks(_LARGEST_ARRAY))[0].encode()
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
        self._long: bool | None = None

    @property
    def plain(self) -> bool:
        return not self._long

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
        if self._long is None and rows:
            values = [row["values"] for row in rows if isinstance(row.get("values"), dict)]
            tags = len(set(chain.from_iterable(values)))
            self._long = tags * len(values) > _MOST_SPARSE * sum(map(len, values))
        if self._long:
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
        cells = [row.get(key) for row in rows]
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
