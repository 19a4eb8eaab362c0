"""Writes a scenario's stream, truth and late labels as files that the other commands read."""

import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np

from driftwarden.errors import UserError, writing
from driftwarden.schemas.inputs import row_to_json, waveform_to_json
from driftwarden.schemas.records import Input, Label, Samples, Waveform
from driftwarden.schemas.times import SECOND, iso
from driftwarden.schemas.truth import Truth
from driftwarden.simulators.scenario import Bearing, Scenario

Records = Iterable[Input]


def suffixes(scenario: Scenario) -> tuple[str, ...]:
    """Those of the formats that can hold the stream, best first. A CSV file has one set of tags."""
    layouts = {(type(machine), getattr(machine, "features", 0)) for machine in scenario.machines}
    return (".csv", ".jsonl") if len(layouts) == 1 and (Bearing, 0) not in layouts else (".jsonl",)


def write_stream(path: Path, scenario: Scenario, records: Records) -> None:
    """Leaves the labels out: they have a file of their own."""
    if path.suffix.lower() not in suffixes(scenario):
        raise UserError(
            f"{path}: the name of this stream's file must end in {' or '.join(suffixes(scenario))}"
        )
    whole_seconds = scenario.start.microsecond == 0 and all(m.step % SECOND == 0 for m in scenario.machines)
    lines = _csv if path.suffix.lower() == ".csv" else _json_lines
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path), path.open("wb") as file:
        file.writelines(lines(records, "s" if whole_seconds else "us"))


def write_truth(path: Path, truth: list[Truth]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path):
        path.write_bytes(msgspec.json.Encoder().encode_lines(truth))


def write_labels(path: Path, labels: list[Label]) -> None:
    with writing(path), path.open("wb") as file:
        file.write(_cells("asset", "id", "label", "start", "end", "reported") + b"\n")
        for label in labels:
            times = (iso(time or 0) for time in (label.start, label.end, label.reported))
            file.write(_cells(label.asset, label.id, label.label or "", *times) + b"\n")


def _csv(records: Records, unit: str) -> Iterator[bytes]:
    for number, block in enumerate(record for record in records if isinstance(record, Samples)):
        if number == 0:
            yield _cells("time", "asset", *block.tags, *["label"] * bool(block.labels)) + b"\n"
        asset = _cells(block.asset)
        numbers = msgspec.json.encode(block.values.tolist())[2:-2].split(b"],[")  # far faster than `repr`
        ends = [f",{label}\n".encode() for label in block.labels] if block.labels else [b"\n"] * len(numbers)
        rows = zip(_times(block, unit), numbers, ends, strict=True)
        yield b"".join([b"%bZ,%b,%b%b" % (time, asset, values, end) for time, values, end in rows])


def _json_lines(records: Records, unit: str) -> Iterator[bytes]:
    for record in records:
        if isinstance(record, Waveform):
            yield waveform_to_json(record) + b"\n"
        elif isinstance(record, Samples):
            for row, time in enumerate(_times(record, unit)):
                yield row_to_json(record, row, f"{time.decode()}Z") + b"\n"


def _times(block: Samples, unit: str) -> list[bytes]:
    return block.times.view("M8[us]").astype(f"M8[{unit}]").astype(np.bytes_).tolist()


def _cells(*cells: str) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n").encode()
