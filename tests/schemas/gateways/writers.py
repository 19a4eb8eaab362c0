"""Writes a row as each kind of gateway would. The tests and the benchmark share these.

A writer takes an asset such as "line.pump", a time and a dict of values, and yields keys and values.
"""

import json

from driftwarden.schemas import avro
from driftwarden.schemas.times import SECOND, iso


def own_json(asset, time, values):
    yield asset, json.dumps({"asset": asset, "time": iso(time), "values": values}).encode()


def telegraf(asset, time, values):
    metric = {
        "fields": values,
        "name": "modbus",
        "tags": {"asset": asset, "host": "gw"},
        "timestamp": time // SECOND,
    }
    yield "gw", json.dumps(metric).encode()


def influx(asset, time, values):
    fields = ",".join(f"{tag}={value}" for tag, value in values.items())
    yield "gw", f"modbus,asset={asset},host=gw {fields} {time * 1000}\n".encode()


def kepware(asset, time, values):
    items = [{"id": f"{asset}.{tag}", "v": v, "q": True, "t": time // 1000} for tag, v in values.items()]
    yield "gw", json.dumps({"timestamp": time // 1000, "values": items}).encode()


def umh(asset, time, values):
    for tag, value in values.items():
        yield (
            f"umh.v1.{asset}._raw.{tag}",
            json.dumps({"timestamp_ms": time // 1000, "value": value}).encode(),
        )


def confluent(asset, time, values):
    """For a registry in which the schema Sample has the id 1."""
    yield asset, avro.write("Sample", {"asset": asset, "time": time, "values": values}, schema_id=1)


def written(writer, records):
    """The messages for the rows of wide `Samples`, in time order."""
    rows = [
        (one.asset, time, dict(zip(one.tags, values, strict=True)))
        for one in records
        for time, values in zip(one.times.tolist(), one.values.tolist(), strict=True)
    ]
    return [
        (key.encode(), value) for row in sorted(rows, key=lambda row: row[1]) for key, value in writer(*row)
    ]
