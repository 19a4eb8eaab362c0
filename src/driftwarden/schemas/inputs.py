"""The project's own input messages: Avro by the schemas in `avsc/`, and their JSON forms."""

from datetime import datetime
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Struct

from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.gateways.messages import Message, Row
from driftwarden.schemas.gateways.values import label_text, micros, tags_and_values, text
from driftwarden.schemas.outputs import stable_id
from driftwarden.schemas.records import BAD, Command, Input, Label, Samples, Waveform
from driftwarden.schemas.times import Duration, iso, to_micros


class _Block(Struct):
    asset: str
    tags: tuple[str, ...]
    times: bytes
    values: bytes
    columns: bytes | None = None
    labels: list[str] | None = None


class _JsonWaveform(Struct):
    start: Any
    rate: float
    samples: list[float | None] | bytes  # base64 of little-endian float32
    channel: str = "vibration"
    rpm: float | None = None
    label: Any = None


class _JsonLabel(Struct, forbid_unknown_fields=True):  # a misspelt `start` would label all of the past
    label: Any
    asset: Any = None
    id: Any = None
    start: Any = None
    end: Any = None
    reported: Any = None


class _JsonCommand(Struct, forbid_unknown_fields=True):
    action: Literal["accept", "undo_accept", "forget_regions", "shelve", "unshelve"]
    asset: Any = None
    time: Any = None
    duration: str | None = None
    by: str = ""
    note: str = ""


def encode_input(record: Input) -> bytes:
    """Avro, in the single-object encoding."""
    datum = msgspec.structs.asdict(record)
    if isinstance(record, Samples):
        datum["times"], datum["values"] = _bytes(record.times, "<i8"), _bytes(record.values, "<f8")
        datum["columns"] = None if record.columns is None else _bytes(record.columns, "<i4")
        return avro.write("SampleBlock", datum)
    if isinstance(record, Waveform):
        datum["samples"] = _bytes(record.samples, "<f4")
    return avro.write(type(record).__name__, datum)


def from_avro(schema_name: str, datum: dict[str, Any]) -> Row | Input:
    name = schema_name.removeprefix(f"{avro.NAMESPACE}.")
    datum = {key: to_micros(value) if type(value) is datetime else value for key, value in datum.items()}
    if datum.get("label") is not None:
        datum["label"] = label_text(datum["label"])
    if name == "SampleBlock":
        return _samples(_convert(datum, _Block, "block"))
    if name == "Sample":
        asset, time = text(datum.get("asset"), "asset"), micros(datum.get("time"), "us")
        return Row(asset, time, *tags_and_values(datum.get("values")), datum.get("label") or "")
    if name == "Waveform":
        return _convert(datum | {"samples": _array(datum.get("samples"), "<f4")}, Waveform, "waveform")
    if name in ("Label", "Command"):
        return _convert(datum, Label if name == "Label" else Command, name.lower())
    raise UserError(f"a {schema_name} is not an input")


def sensors_from_json(document: Any, message: Message) -> Row | Waveform:
    asset = _asset(document, message)
    if "values" in document:
        time = micros(document.get("time"))
        return Row(asset, time, *tags_and_values(document["values"]), label_text(document.get("label")))
    if "samples" not in document:
        raise UserError("the message has neither `values` nor a waveform's `samples`")
    return waveform_from_json(document, asset)


def row_to_json(samples: Samples, row: int, time: str) -> bytes:
    """A row of a wide block, which must hold no BAD value."""
    values = dict(zip(samples.tags, samples.values[row].tolist(), strict=True))
    message = {"asset": samples.asset, "time": time, "values": values}
    return msgspec.json.encode(message | {"label": samples.labels[row]} if samples.labels else message)


def waveform_from_json(document: dict[str, Any], asset: str) -> Waveform:
    form = _convert(document, _JsonWaveform, "waveform")
    with np.errstate(over="ignore"):
        samples = (
            _array(form.samples, "<f4")
            if isinstance(form.samples, bytes)
            else np.array(form.samples, np.float32)
        )
    return Waveform(
        asset, micros(form.start), form.rate, samples, form.channel, form.rpm, label_text(form.label)
    )


def waveform_to_json(waveform: Waveform) -> bytes:
    return msgspec.json.encode(
        {
            "asset": waveform.asset,
            "start": iso(waveform.start),
            "rate": float(waveform.rate),
            "channel": waveform.channel,
            "rpm": None if waveform.rpm is None else float(waveform.rpm),
            "label": waveform.label or None,
            "samples": _bytes(waveform.samples, "<f4"),
        }
    )


def label_from_json(document: Any, message: Message) -> Label:
    asset, form = _asset(document, message), _convert(document, _JsonLabel, "label")
    start, end, reported = (
        None if time is None else micros(time) for time in (form.start, form.end, form.reported)
    )
    if form.id is None and start is None and end is None:
        raise UserError("a label needs a `start`, an `end` or an `id`")
    id = label_id(asset, start, end) if form.id is None else text(form.id, "id")
    return Label(asset, id, None if form.label is None else label_text(form.label), start, end, reported)


def label_id(asset: str, start: int | None, end: int | None) -> str:
    """For a label that was given none, so that labelling the same stretch again amends it."""
    return stable_id("label", asset, start, end)


def command_from_json(document: Any, message: Message) -> Command:
    asset, form = _asset(document, message), _convert(document, _JsonCommand, "command")
    time = micros(message.timestamp, "ms") if form.time is None else micros(form.time)
    duration = None if form.duration is None else int(Duration.parse(form.duration))
    return Command(asset, form.action, time, duration, form.by, form.note)


def _asset(document: Any, message: Message) -> str:
    if not isinstance(document, dict):
        raise UserError("the message is not a JSON object")
    return text(document.get("asset", message.key), "asset")


def _convert(document: Any, kind: Any, what: str) -> Any:
    try:
        return msgspec.convert(document, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"not a {what}: {error}") from error


def _samples(block: _Block) -> Samples:
    times, values = _array(block.times, "<i8"), _array(block.values, "<f8")
    columns = None if block.columns is None else _array(block.columns, "<i4")
    width = len(block.tags) if columns is None else 1
    if len(values) != len(times) * width:
        raise UserError(f"the block has {len(values)} values for {len(times)} rows of {width}")
    if any(part is not None and len(part) != len(times) for part in (columns, block.labels)):
        raise UserError("the block's columns and labels must have one entry for each row")
    if columns is not None and np.any((columns < 0) | (columns >= len(block.tags))):
        raise UserError("a column of the block is not one of its tags")
    values[values == -np.inf] = BAD
    classes = {label: label_text(label) for label in set(block.labels or ())}
    labels = None if block.labels is None else [classes[label] for label in block.labels]
    return Samples(block.asset, block.tags, times, values.reshape(len(times), width), columns, labels)


def _bytes(array: np.ndarray, dtype: str) -> bytes:
    return array.astype(dtype, copy=False).tobytes()


def _array(data: Any, dtype: str) -> np.ndarray:
    if not isinstance(data, bytes) or len(data) % np.dtype(dtype).itemsize:
        raise UserError(f"an array's bytes are not a whole number of {np.dtype(dtype).name}")
    return np.frombuffer(data, dtype).astype(dtype[1:])
