"""Apache's own `avro` package is the independent reader, writer and judge of compatibility."""

import json
import types
import typing
from datetime import datetime
from io import BytesIO

import avro.io
import avro.schema
import msgspec
import numpy as np
import pytest

from driftwarden.errors import UserError
from driftwarden.schemas.avro import read, schema_names, schema_text
from driftwarden.schemas.encoding import decode_output, encode_output
from driftwarden.schemas.inputs import encode_input, from_avro
from driftwarden.schemas.outputs import Alert, Status
from driftwarden.schemas.records import Command, Label, Samples, Waveform
from tests.schemas.examples import ALERT, OUTPUTS, T0, VALUES, WHEN, inputs, plain

INPUTS = {"SampleBlock": Samples, "Waveform": Waveform, "Label": Label, "Command": Command}


def without_logical_types(name):
    return schema_text(name).replace('{"type": "long", "logicalType": "timestamp-micros"}', '"long"')


def marker(name):
    """The canonical form has "long" for a timestamp, where this package leaves {"type": "long"}."""
    return b"\xc3\x01" + avro.schema.parse(without_logical_types(name)).fingerprint()


def apache_reads(name, value):
    schema = avro.schema.parse(schema_text(name))
    assert value[:10] == marker(name)
    body = BytesIO(value[10:])
    datum = avro.io.DatumReader(schema).read(avro.io.BinaryDecoder(body))
    assert not body.read()
    return datum


@pytest.mark.parametrize("name", OUTPUTS)
def test_apache_reads_the_outputs(name):
    expected = msgspec.to_builtins(OUTPUTS[name], builtin_types=[datetime])
    assert apache_reads(name, encode_output(OUTPUTS[name], "avro")) == expected


@pytest.mark.parametrize("name", inputs())
def test_apache_reads_the_inputs_and_so_do_we(name):
    record = inputs()[name]
    value = encode_input(record)
    assert apache_reads(name.removesuffix("-long"), value)["asset"] == record.asset
    assert plain(from_avro(*read(value))) == plain(record)


def test_a_block_is_laid_out_as_its_schema_says():
    datum = apache_reads("SampleBlock", encode_input(inputs()["SampleBlock"]))
    assert np.frombuffer(datum["times"], "<i8").tolist() == [T0, T0 + 1]
    np.testing.assert_array_equal(np.frombuffer(datum["values"], "<f8").reshape(2, 2), VALUES)


def test_we_read_a_sample_that_apache_wrote():
    schema, body = avro.schema.parse(schema_text("Sample")), BytesIO()
    datum = {"asset": "a", "time": WHEN, "values": {"x": 1.5, "y": None}, "label": "seal"}
    avro.io.DatumWriter(schema).write(datum, avro.io.BinaryEncoder(body))
    row = from_avro(*read(marker("Sample") + body.getvalue()))
    assert (row.asset, row.time, row.tags, row.label) == ("a", T0, ("x", "y"), "seal")
    np.testing.assert_array_equal(row.values, [1.5, np.nan])


@pytest.mark.parametrize("format", ["json", "avro"])
@pytest.mark.parametrize("record", OUTPUTS.values(), ids=OUTPUTS)
def test_outputs_come_back_whole(record, format):
    assert decode_output(type(record), encode_output(record, format)) == record


def test_json_is_the_line_that_run_writes():
    assert encode_output(ALERT, "json") == msgspec.json.encode(ALERT)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "no alert"),
        (b"\xff", "no alert"),
        (encode_output(OUTPUTS["Status"], "avro"), "no alert"),
        (encode_output(ALERT, "avro")[:-3], "does not fit"),
        (encode_output(ALERT, "avro") + b"\0", "longer than"),
        (b"\xc3\x01" + bytes(20), "fingerprint"),
        (encode_output(ALERT, "avro", schema_id=7), "schema id 7 needs a Schema Registry"),
    ],
)
def test_what_is_no_output_gets_a_reason(value, reason):
    with pytest.raises(UserError, match=reason):
        decode_output(Alert, value)


def python_type(schema):
    """The annotation that an Avro type stands for, in the form that `simplified` gives."""
    if isinstance(schema, list):
        return frozenset(map(python_type, schema))
    if isinstance(schema, str):
        names = {"null": type(None), "string": str, "boolean": bool, "double": float, "bytes": np.ndarray}
        return int if schema in ("int", "long") else names[schema]
    if schema["type"] == "record":
        return tuple((field["name"], python_type(field["type"])) for field in schema["fields"])
    if "logicalType" in schema:
        return datetime
    return schema["type"], python_type(schema.get("items") or schema["values"])


def simplified(hint):
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return frozenset(map(simplified, arguments))
    if origin is typing.Annotated:
        return simplified(arguments[0])
    if origin is typing.Literal:
        return str
    if origin:
        return ("map", simplified(arguments[1])) if origin is dict else ("array", simplified(arguments[0]))
    if issubclass(hint, msgspec.Struct):
        return tuple((field.name, simplified(field.type)) for field in msgspec.structs.fields(hint))
    return hint


@pytest.mark.parametrize("name", OUTPUTS)
def test_an_output_class_has_the_fields_types_and_defaults_of_its_schema(name):
    schema, kind = json.loads(schema_text(name)), type(OUTPUTS[name])
    assert simplified(kind) == python_type(schema)
    required = [field.name for field in msgspec.structs.fields(kind) if field.required]
    bare = kind(**{key: getattr(OUTPUTS[name], key) for key in required})
    defaults = {key: getattr(bare, key) for key in kind.__struct_fields__ if key not in required}
    assert defaults == {field["name"]: field["default"] for field in schema["fields"] if "default" in field}


@pytest.mark.parametrize("name", INPUTS)
def test_an_input_class_has_the_fields_of_its_schema(name):
    in_micros = json.loads(without_logical_types(name))
    fields = tuple(field for field in simplified(INPUTS[name]) if field[0] not in ("origin", "replay"))
    assert fields == python_type(in_micros)


@pytest.mark.parametrize("kind", [Alert, Status, type(OUTPUTS["Diagnosis"]), Command])
def test_a_schema_lists_the_words_that_a_field_can_hold(kind):
    docs = {field["name"]: field.get("doc", "") for field in json.loads(schema_text(kind.__name__))["fields"]}
    for field in msgspec.structs.fields(kind):
        if typing.get_origin(field.type) is typing.Literal:
            assert all(word in docs[field.name] for word in typing.get_args(field.type)), field.name


def test_there_is_no_schema_without_a_test():
    assert set(schema_names()) == {*INPUTS, *OUTPUTS, "Sample"}
