"""Decodes raw messages, refuses what cannot be used, and folds the rest into batches by asset."""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime

import msgspec
from msgspec.structs import astuple

from driftwarden.errors import UserError
from driftwarden.schemas.avro import RegistryUnavailable, SchemaLookup
from driftwarden.schemas.gateways.formats import Reader, gateway_reader, own_reader
from driftwarden.schemas.gateways.messages import (
    REPLAY_HEADER,
    UNREADABLE_HEADER,
    Message,
    Row,
    Updates,
    header,
)
from driftwarden.schemas.gateways.series import TagNames
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.gateways.shapes import Shapes
from driftwarden.schemas.gateways.values import EARLIEST, LATEST, label_text, micros
from driftwarden.schemas.inputs import command_from_json, label_from_json, sensors_from_json
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Batch, Command, Input, Label, Samples, Waveform
from driftwarden.schemas.times import to_micros
from driftwarden.stages.ingest.fold import Fold, row_packer
from driftwarden.stages.ingest.limits import check, valid_text

BATCH_BYTES = 512 * 1024
"""A batch is cut after the message that takes it past this size."""

LARGEST_BATCH = 7 << 20
"""No batch is larger: a message that would not fit is refused."""

_SURELY_FITS = 4096  # bytes of a message
_EXCERPT_BYTES = 200
_LONGEST_REASON = 500
_OWN_TOPICS = r"\.(labels|commands|alerts|diagnoses|status|rejects|internal\..+)"


class Ingest:
    """The same messages give the same rows, however they are grouped."""

    def __init__(
        self,
        settings: IngestSettings,
        namespace: str,
        schema_lookup: SchemaLookup | None = None,
        keep_series: bool = False,
    ) -> None:
        """A worker sees only some of an asset's messages, so it leaves `TagNames` to the drift stage."""
        self._names = None if keep_series else defaultdict[str, TagNames](TagNames)
        self._settings = settings
        self._shapes = Shapes()
        sensors, labels, commands = (f"{namespace}.{name}" for name in ("sensors", "labels", "commands"))
        options = settings.max_nesting, schema_lookup
        # A replay's labels travel with its rows, to keep their order. Commands have only their own topic,
        # so that the right to write samples does not include the right to shelve alerts.
        data = (Row, Updates, Samples, Waveform, Label)
        self._readers: dict[str, tuple[Reader, tuple[type, ...]]] = {
            sensors: (own_reader(sensors_from_json, *options), data),
            labels: (own_reader(label_from_json, *options), (Label,)),
            commands: (own_reader(command_from_json, *options), (Command,)),
        }
        self._shaped_topic: str | None = sensors
        for gateway in settings.gateways:
            if gateway.topic == sensors:
                self._shaped_topic = None
            elif re.fullmatch(re.escape(namespace) + _OWN_TOPICS, gateway.topic):
                raise UserError(
                    f"setting ingest.gateways: {gateway.topic} is one of the pipeline's own topics"
                )
            self._readers[gateway.topic] = (gateway_reader(gateway, *options), data)
        self.topics = tuple(self._readers)

    def process(
        self, topic: str, partition: int, messages: Iterable[Message], route: Callable[[str], int]
    ) -> tuple[list[tuple[int, Batch]], list[Reject]]:
        """Gives batches with the partition that `route` chose for their assets, and the rejects.

        After `RegistryUnavailable`, call again with the same messages.
        """
        folds = _Folds(topic, partition, route)
        rejects = []
        for message in self._unfamiliar(messages, folds) if topic == self._shaped_topic else messages:
            if message.value is None:
                continue
            parts, problems = self._read(topic, message.value, message)
            replay = REPLAY_HEADER in (message.headers or ())
            for part in parts:
                folds[part.asset].add(part, message.offset, replay)
            for part in parts:
                if folds[part.asset].size > BATCH_BYTES:
                    folds.cut(part.asset)
            if problems:
                rejects.append(_reject(problems, topic, partition, message))
        batches = folds.finish()
        if (names := self._names) is not None:
            for _, batch in batches:
                batch.records = [
                    names[one.asset].named(one) if isinstance(one, Samples) else one for one in batch.records
                ]
        return batches, rejects

    def _unfamiliar(self, messages: Iterable[Message], folds: "_Folds") -> Iterable[Message]:
        """The hot path. Folds each JSON row that has the tags its asset had before, and yields the rest."""
        by_key, by_asset = self._shapes.by_key, self._shapes.by_asset
        most_bytes, longest = self._settings.max_message_bytes, self._settings.max_name_length
        for message in messages:
            value, shape = message.value, by_key.get(message.key)
            if shape is None or shape.decode is None or value is None or len(value) > most_bytes:
                yield message
                continue
            try:
                asset, time, fields, label = astuple(shape.decode(value))
                time = to_micros(time) if type(time) is datetime else micros(time)
            except (msgspec.DecodeError, ValueError):
                yield message
                continue
            label = label and label_text(label)
            odd_label = label and not (len(label) <= longest and label.isprintable())
            if by_asset.get(asset) is not shape or not EARLIEST <= time < LATEST or odd_label:
                yield message
                continue
            pack = row_packer(len(shape.tags))
            try:
                packed = pack(message.offset, time, *astuple(fields))
            except struct.error:
                packed = pack(message.offset, time, *[math.nan if x is None else x for x in astuple(fields)])
            fold = folds[asset]
            fold.add_row(asset, shape.tags, packed, label, REPLAY_HEADER in (message.headers or ()))
            if fold.size > BATCH_BYTES:
                folds.cut(asset)

    def _read(
        self, topic: str, value: bytes, message: Message
    ) -> tuple[list[Row | Updates | Input], list[str]]:
        """The usable parts of a message, and what is wrong with the others."""
        read, kinds = self._readers[topic]
        most_bytes = self._settings.max_message_bytes
        if len(value) > most_bytes:
            return [], [
                f"{len(value)} bytes are more than the {most_bytes} allowed (ingest.max_message_bytes)"
            ]
        if not value:
            return [], [
                (header(message, UNREADABLE_HEADER) or b"the message is empty").decode(errors="replace")
            ]
        try:
            parts = read(value, message)
        except RegistryUnavailable:
            raise
        except UserError as error:
            return [], [str(error)]
        except RecursionError:
            return [], ["the message is nested too deeply"]
        usable, problems = [], []
        for part in parts:
            if isinstance(part, str):
                problems.append(part)
                continue
            try:
                if not isinstance(part, kinds):
                    raise UserError(f"a {type(part).__name__.lower()} does not belong on this topic")
                check(part, self._settings)
            except UserError as error:
                problems.append(str(error))
                continue
            usable.append(part)
            if (
                topic == self._shaped_topic
                and isinstance(part, Row)
                and len(part.tags) > 1
                and value[:1] == b"{"
            ):
                self._shapes.notice(message.key, part.asset, part.tags)
        if len(value) > _SURELY_FITS and _folded_size(topic, usable) > LARGEST_BATCH - BATCH_BYTES:
            return [], [
                f"the message holds more than a batch of {LARGEST_BATCH >> 20} MiB can: send smaller ones"
            ]
        return usable, problems


class _Folds(dict[str, Fold]):
    """The fold of each asset's output partition, and the batches that were cut from them."""

    def __init__(self, topic: str, partition: int, route: Callable[[str], int]) -> None:
        self._source, self._route = (topic, partition), route
        self._by_partition: dict[int, Fold] = {}
        self._batches: list[tuple[int, Batch]] = []

    def __missing__(self, asset: str) -> Fold:
        target = self._route(asset)
        if target not in self._by_partition:
            self._by_partition[target] = Fold(*self._source)
        fold = self[asset] = self._by_partition[target]
        return fold

    def cut(self, asset: str) -> None:
        self._batches.append((self._route(asset), self[asset].take()))

    def finish(self) -> list[tuple[int, Batch]]:
        return self._batches + [(target, fold.take()) for target, fold in self._by_partition.items() if fold]


def _folded_size(topic: str, parts: list[Row | Updates | Input]) -> int:
    trial = Fold(topic, 0)
    for part in parts:
        trial.add(part, 0, False)
    return trial.size


def _reject(problems: list[str], topic: str, partition: int, message: Message) -> Reject:
    reason = problems[0][:_LONGEST_REASON]
    if len(problems) > 1:
        reason += f" (and {len(problems) - 1} more in this message)"
    excerpt = (message.value or b"")[:_EXCERPT_BYTES].decode(errors="backslashreplace")
    return Reject(valid_text(reason), topic, partition, message.offset, excerpt=excerpt)
