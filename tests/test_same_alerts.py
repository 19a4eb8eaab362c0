"""One stream gives the same alerts as a wide file, as a long file and through each gateway format."""

from functools import cache

import pytest

from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.schemas import avro
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.gateways.settings import GatewaySettings, IngestSettings
from driftwarden.schemas.inputs import encode_input
from driftwarden.schemas.times import iso
from driftwarden.stages.ingest import Ingest
from tests.agents import fleet
from tests.schemas.gateways import writers
from tests.stages.ingest.support import Message, messages, updates

GATEWAYS = (
    GatewaySettings("telegraf", "telegraf", tag="@field"),
    GatewaySettings("influx", "influx", tag="@field"),
    GatewaySettings("kepware", "kepware"),
    GatewaySettings("umh", "umh"),
)


@cache
def stream():
    """It has drifts, and a sensor that freezes."""
    records = fleet.recording(3, 700, name="line.pump")
    records[0].values[400:, 1] = records[0].values[400, 1]
    return records


@cache
def expected():
    lines = fleet.file_run(stream())
    assert all(any(kind in line for line in lines.values()) for kind in (b'"drift"', b'"sensor"'))
    return lines


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_a_file(layout, tmp_path):
    if layout == "wide":
        lines = [",".join(["asset", "time", *fleet.TAGS])]
        for one in stream():
            rows = zip(one.times, one.values.tolist(), strict=True)
            lines += [",".join([one.asset, iso(time), *map(str, values)]) for time, values in rows]
    else:
        lines = ["asset,tag,time,value"]
        lines += [
            f"{asset},{tag},{iso(time)},{value}" for asset, tag, time, value in updates(stream(), since=0)
        ]
    (tmp_path / "plant.csv").write_text("\n".join(lines) + "\n")
    assert fleet.file_run(list(read_recording(tmp_path / "plant.csv", FileSettings()))) == expected()


@pytest.mark.parametrize(
    "format", ["own_json", "blocks", "confluent", "telegraf", "influx", "kepware", "umh"]
)
def test_a_gateway(format):
    if format == "blocks":
        sent = messages(map(encode_input, stream()))
    else:
        sent = messages(
            Message(value, key) for key, value in writers.written(getattr(writers, format), stream())
        )
    stage = Ingest(IngestSettings(GATEWAYS), "ns", lambda id: avro.own_schema("Sample"))
    records = []
    for start in range(0, len(sent), 97):
        topic = format if format in stage.topics else "ns.sensors"
        batches, rejects = stage.process(topic, 0, sent[start : start + 97], lambda asset: 0)
        assert not rejects
        records += [record for _, batch in batches for record in decode_batch(encode_batch(batch)).records]
    assert fleet.file_run(records) == expected()
