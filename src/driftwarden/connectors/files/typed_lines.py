"""Files of the project's own records, one JSON object to a line: a run's results, and ground truth."""

import codecs
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from driftwarden.errors import UserError

T = TypeVar("T", bound=msgspec.Struct)


def read_typed_lines(path: Path, kind: type[T]) -> list[T]:
    records, decoder = [], msgspec.json.Decoder(kind)
    for number, line in enumerate(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            records.append(record := decoder.decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(f"{path}, line {number}: not a valid {kind.__name__.lower()}: {error}") from error
        if any(isinstance(time, datetime) and not time.tzinfo for time in msgspec.structs.astuple(record)):
            raise UserError(f"{path}, line {number}: the times need a zone, such as Z for UTC")
    return records
