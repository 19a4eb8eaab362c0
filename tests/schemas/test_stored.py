"""Schemas and messages as each release wrote them, in `stored/RELEASE/`. Never change a released folder.

`python -m tests.schemas.test_stored` writes the folder of the present version.
"""

import json
from importlib.metadata import version
from pathlib import Path

import avro.schema
import msgspec
import numpy as np
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from driftwarden.schemas.avro import read, schema_names, schema_text
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.encoding import decode_output, encode_output
from driftwarden.schemas.inputs import encode_input, from_avro
from tests.schemas.examples import OUTPUTS, batch, inputs

STORED = Path(__file__).parent / "stored"


def stored(pattern):
    paths = sorted(STORED.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.name}")


def content(record):
    return json.loads(msgspec.json.encode(record, enc_hook=lambda array: np.asarray(array, str).tolist()))


def holds(found, expected):
    """A later release may have added fields."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@stored("*.avsc")
def test_a_schema_is_fully_compatible_with_each_release(path):
    old, new = avro.schema.parse(path.read_text()), avro.schema.parse(schema_text(path.stem))
    for reader, writer in ((old, new), (new, old)):
        result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)
        assert result.compatibility is SchemaCompatibilityType.compatible, result.messages


@stored("*.bin")
def test_a_stored_message_still_opens(path):
    name, value = path.stem.partition("-")[0], path.read_bytes()
    if name in OUTPUTS:
        record = decode_output(type(OUTPUTS[name]), value)
    else:
        record = decode_batch(value) if name == "Batch" else from_avro(*read(value))
    assert holds(content(record), json.loads((path.parent / "contents.json").read_text())[path.stem])


def test_every_schema_is_stored():
    assert {path.stem for path in STORED.glob("*/*.avsc")} == set(schema_names())


def store():
    folder = STORED / version("driftwarden")
    folder.mkdir(parents=True, exist_ok=True)
    for name in schema_names():
        (folder / f"{name}.avsc").write_text(json.dumps(json.loads(schema_text(name))) + "\n")
    messages = {name: (record, encode_input(record)) for name, record in inputs().items()}
    messages["Batch"] = batch(), encode_batch(batch())
    for name, record in OUTPUTS.items():
        messages |= {
            f"{name}-{format}": (record, encode_output(record, format)) for format in ("json", "avro")
        }
    for name, (_, value) in messages.items():
        (folder / f"{name}.bin").write_bytes(value)
    contents = {name: content(record) for name, (record, _) in messages.items()}
    (folder / "contents.json").write_text(json.dumps(contents) + "\n")


if __name__ == "__main__":
    store()
