"""Each message format through the ingest stage, beside the usual library's decode alone."""

import json
from io import BytesIO
from types import SimpleNamespace

import fastavro
import numpy as np

from benchmarks.harness import cpu_seconds, table
from driftwarden.schemas import avro
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.gateways.settings import GatewaySettings, IngestSettings
from driftwarden.schemas.inputs import encode_input
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import SECOND
from driftwarden.stages.ingest import Ingest
from tests.schemas.gateways.writers import confluent, influx, kepware, own_json, telegraf, umh

T0 = 1_800_000_000 * SECOND
SHAPES = [(52, 1), (52, 1000), (1, 1000), (1000, 10)]  # tags, assets
PARTITIONS = 4


def rows(tags, assets):
    names = [f"tag_{index}" for index in range(tags)]
    values = np.random.default_rng(0).normal(100, 30, (min(2000, 104_000 // tags), tags)).round(4)
    for index, row in enumerate(values.tolist()):
        yield f"line.pump{index % assets}", T0 + index // assets * SECOND, dict(zip(names, row, strict=True))


def blocks(tags, assets):
    by_asset = {}
    for asset, time, values in rows(tags, assets):
        by_asset.setdefault(asset, []).append((time, values))
    for asset, own in by_asset.items():
        times, values = np.array([time for time, _ in own]), np.array([[*row.values()] for _, row in own])
        for start in range(0, len(own), 100):
            part = slice(start, start + 100)
            yield asset, encode_input(Samples(asset, tuple(own[0][1]), times[part], values[part]))


def fastavro_reader(name, start):
    schema = avro.own_schema(name).parsed
    return lambda value: fastavro.schemaless_reader(BytesIO(value[start:]), schema)


def per_row(make):
    return lambda tags, assets: [message for row in rows(tags, assets) for message in make(*row)]


def least(work):
    work()
    return min(cpu_seconds(work) for _ in range(5))


def ingest_of(make, topic, tags, assets):
    """A function that takes the messages through ingest, and the messages."""
    messages = [
        SimpleNamespace(offset=offset, key=key.encode(), value=value, headers=(), timestamp=0)
        for offset, (key, value) in enumerate(make(tags, assets))
    ]
    gateways = tuple(GatewaySettings(name, name) for name in ("telegraf", "influx", "kepware", "umh"))
    stage = Ingest(IngestSettings(gateways), "ns", lambda id: avro.own_schema("Sample"), keep_series=True)
    route = {f"line.pump{index}": index % PARTITIONS for index in range(assets)}.__getitem__
    fetch = 1000 * (tags if topic == "umh" else 1)

    def ingest():
        return [
            stage.process(topic, 0, messages[at : at + fetch], route) for at in range(0, len(messages), fetch)
        ]

    return ingest, messages


def measure(make, topic, decode, tags, assets):
    """Microseconds for a row: in ingest, in the usual library, and to encode and decode the batches."""
    ingest, messages = ingest_of(make, topic, tags, assets)

    def peer():
        for message in messages:
            decode(message.value)

    batches = [batch for found, _ in ingest() for _, batch in found]
    count = sum(record.values.size for batch in batches for record in batch.records) / tags
    assert count == sum(1 for _ in rows(tags, assets))
    works = ingest, peer, lambda: [decode_batch(encode_batch(batch)) for batch in batches]
    return [1e6 * least(work) / count for work in works]


def main():
    from line_protocol_parser import parse_line

    formats = {
        "Own JSON": (per_row(own_json), "ns.sensors", "json", json.loads),
        "Own Avro, blocks of up to 100 rows": (
            blocks,
            "ns.sensors",
            "fastavro",
            fastavro_reader("SampleBlock", 10),
        ),
        "Confluent Avro, a row each": (
            per_row(confluent),
            "ns.sensors",
            "fastavro",
            fastavro_reader("Sample", 5),
        ),
        "Telegraf JSON": (per_row(telegraf), "telegraf", "json", json.loads),
        "Line protocol": (per_row(influx), "influx", "line-protocol-parser", parse_line),
        "Kepware": (per_row(kepware), "kepware", "json", json.loads),
        "UMH, a message for each tag": (per_row(umh), "umh", "json", json.loads),
    }
    results = []
    for name, (make, topic, library, decode) in formats.items():
        for tags, assets in SHAPES:
            ours, theirs, codec = measure(make, topic, decode, tags, assets)
            results.append(
                [
                    name,
                    tags,
                    assets,
                    round(ours, 2),
                    library,
                    round(theirs, 2),
                    round(theirs / ours, 2),
                    round(codec, 2),
                ]
            )
    table(
        "Message formats",
        "CPU microseconds for one row, the least of five passes, in fetches of 1,000 rows. Ingest goes from "
        "bytes to checked arrays, routed by asset. The library only decodes each message to Python objects, "
        "so it does less. A ratio above 1 means that ingest is faster. The last column is the cost of "
        "encoding and decoding the resulting batches between two stages.",
        ["Format", "Tags", "Assets", "Ingest", "Library", "Decode alone", "Ratio", "Batch codec"],
        results,
    )


if __name__ == "__main__":
    main()
