"""Feeds `Ingest` without a broker, and flattens what comes out."""

import json
import math
from dataclasses import dataclass

import msgspec

from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.records import Samples
from driftwarden.stages.ingest import Ingest

T0 = 1_800_000_000_000_000
ISO = "2027-01-15T08:00:00Z"
MS = T0 // 1000


@dataclass
class Message:
    value: object
    key: bytes | None = None
    headers: tuple = ()
    timestamp: int = MS
    offset: int = 0


def messages(values):
    """From `Message`s, bytes, text, or anything else as JSON."""
    made = []
    for offset, value in enumerate(values):
        message = value if isinstance(value, Message) else Message(value)
        if not isinstance(message.value, bytes | None):
            message.value = (
                message.value if isinstance(message.value, str) else json.dumps(message.value)
            ).encode()
        message.offset = offset
        made.append(message)
    return made


def ingest(*values, topic="ns.sensors", lookup=None, **settings):
    """The records and the reasons of the rejects."""
    stage = Ingest(msgspec.convert(settings, IngestSettings), "ns", lookup)
    batches, rejects = stage.process(topic, 0, messages(values), lambda asset: 0)
    return [record for _, batch in batches for record in batch.records], [reject.reason for reject in rejects]


def through(gateway, *values, lookup=None):
    """The updates and reasons that a gateway's settings give."""
    records, reasons = ingest(*values, topic="plant", lookup=lookup, gateways=[{"topic": "plant", **gateway}])
    return updates(records), reasons


def updates(records, since=T0):
    """(asset, tag, time after `since`, value or None) for each cell."""
    found = []
    for record in records:
        assert isinstance(record, Samples)
        for row, time in enumerate(record.times.tolist()):
            tags = record.tags if record.columns is None else [record.tags[record.columns[row]]]
            for tag, value in zip(tags, record.values[row].tolist(), strict=True):
                found.append((record.asset, tag, time - since, None if math.isnan(value) else value))
    return found
