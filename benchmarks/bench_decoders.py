"""Each quick decoder that stands beside a general one, and what reading costs without it."""

import os
import tempfile
from collections import deque
from pathlib import Path
from unittest.mock import patch

os.environ["POLARS_MAX_THREADS"] = "1"

import msgspec
import numpy as np
import polars as pl

from benchmarks.bench_files import wide
from benchmarks.bench_gateways import ingest_of, per_row, rows
from benchmarks.harness import cpu_seconds, table
from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.schemas.inputs import encode_input
from driftwarden.schemas.records import Samples
from tests.schemas.gateways.writers import influx, kepware, own_json, umh

FILES, GATEWAYS = "driftwarden.connectors.files", "driftwarden.schemas.gateways"
TAGS, ASSETS, FILE_ROWS = 52, 10, 100_000


def declines(*_):
    return None


def refuses(_):
    raise msgspec.DecodeError


def lone_block(asset, time, values):
    block = Samples(asset, tuple(values), np.array([time]), np.array([[*values.values()]]))
    return [(asset, encode_input(block))]


def ingesting(make, topic):
    """A function that gives the CPU seconds for a row."""
    ingest, count = ingest_of(per_row(make), topic, TAGS, ASSETS)[0], sum(1 for _ in rows(TAGS, ASSETS))
    return lambda: cpu_seconds(ingest) / count


def reading(path):
    return lambda: cpu_seconds(lambda: deque(read_recording(path, FileSettings()), maxlen=0)) / FILE_ROWS


def without(target, stand_in, measure, *arguments):
    """The same measurement twice: as it is, and with the quick decoder turned off."""
    return measure(*arguments), patch(target, stand_in)(measure(*arguments))


def cases(folder):
    frame, lines = wide(FILE_ROWS, TAGS), folder / "rows.jsonl"
    frame.select("time", values=pl.struct(pl.exclude("time"))).write_ndjson(lines)
    return {
        "Own JSON: a decoder made for the asset's tags": without(
            f"{GATEWAYS}.shapes.Shape.compile", declines, ingesting, own_json, "ns.sensors"
        ),
        "UMH: msgspec before the standard library's JSON": without(
            f"{GATEWAYS}.values._decode", refuses, ingesting, umh, "umh"
        ),
        "Line protocol: plain fields read as JSON": without(
            f"{GATEWAYS}.lines._plain_point", declines, ingesting, influx, "influx"
        ),
        "Kepware: a scan read by columns": without(
            f"{GATEWAYS}.mapping.Mapping._scan", declines, ingesting, kepware, "kepware"
        ),
        "A lone row published as JSON, not as an Avro block": [
            ingesting(make, "ns.sensors") for make in (own_json, lone_block)
        ],
        "JSON Lines: polars for blocks that hold only rows": without(
            f"{FILES}.messages._Uniform.read", declines, reading, lines
        ),
    }


def main():
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (quick, general) in cases(Path(folder)).items():
            own, other = 1e6 * np.min([(quick(), general()) for _ in range(7)], axis=0)
            results.append((name, round(own, 1), round(other, 1), round(other / own, 1)))
    table(
        "Second decoders",
        f"CPU microseconds for a row of {TAGS} tags through ingest or the file reader: the least of seven "
        "passes with the quick decoder, and of seven between them without it.",
        ["Quick decoder", "With", "Without", "Ratio"],
        results,
    )


if __name__ == "__main__":
    main()
