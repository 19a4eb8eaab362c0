"""`run`, `train`, `replay` and `demo` as users call them: whole processes, from files."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.harness import COMMAND, table
from driftwarden.connectors.kafka.broker import local_broker

RIVER = """
import sys, polars
from river.drift import ADWIN
frame = polars.read_csv(sys.argv[1])
for part in frame.partition_by("asset"):
    for column in part.drop("time", "asset"):
        window = ADWIN()
        for value in column.to_list():
            window.update(value)
            window.drift_detected
"""
CREPES = """
import sys, polars
from crepes import WrapClassifier
from sklearn.ensemble import RandomForestClassifier
frame = polars.read_csv(sys.argv[1]).sample(fraction=1, shuffle=True, seed=0)
X, y = frame.drop("time", "asset", "label").to_numpy(), frame["label"].to_numpy()
cut = len(y) * 3 // 4
model = WrapClassifier(RandomForestClassifier(100, random_state=0))
model.fit(X[:cut], y[:cut])
model.calibrate(X[cut:], y[cut:])
"""
PRODUCER = """
import json, sys, polars
from confluent_kafka import Producer
options = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
producer = Producer({"bootstrap.servers": sys.argv[2], **options})
for row in polars.read_csv(sys.argv[1]).iter_rows(named=True):
    message = {"asset": row.pop("asset"), "time": row.pop("time"), "values": row}
    producer.produce("driftwarden.sensors", json.dumps(message), message["asset"])
producer.flush()
"""
BETWEEN = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
LIBRARIES = "import numba, polars; numba.njit(lambda: 0)()"
SHAPES = (  # assets, rows of each, tags
    (1, 20_000, 50),
    (1, 200_000, 50),
    (1, 1_000_000, 1),
    (1, 10_000_000, 1),
    (1, 10_000, 1000),
    (1000, 1000, 50),
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def cost(*command, **variables):
    """Through a small go-between, since a child's peak memory starts from that of its parent."""
    start = time.perf_counter()
    words = [sys.executable, "-S", "-c", BETWEEN, *map(str, command)]
    cpu, kilobytes = subprocess.check_output(words, env=os.environ | variables).split()
    return Cost(time.perf_counter() - start, float(cpu), int(kilobytes) / 1024)


def export(path, assets, rows, tags, classes=0):
    """Autocorrelated tags, the assets' rows interleaved. Two tags step for a tenth of the time."""
    rng = np.random.default_rng([assets, rows, tags])
    values = lfilter([0.6], [1, -0.8], rng.normal(size=(rows, assets, tags)), axis=0)
    if classes:
        values += rng.normal(scale=0.7, size=(assets, tags))
    else:
        values[rows * 7 // 10 : rows * 8 // 10, :, :2] += 6
    frame = pl.DataFrame(values.reshape(-1, tags), [f"tag{tag}" for tag in range(tags)], orient="row")
    seconds = np.repeat(np.arange(rows), assets).astype("timedelta64[s]")
    asset = pl.Series(np.tile(np.arange(assets), rows)).cast(pl.String)
    frame = frame.select(time=np.datetime64("2025-01-01", "us") + seconds, asset="m" + asset).hstack(frame)
    if classes:
        frame = frame.with_columns(label=pl.col("asset").replace("m0", "normal"))
    frame.write_csv(path, float_precision=4, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    return path


def starts(folder):
    small = export(folder / "small.csv", 1, 1000, 8)
    run, demo = (COMMAND, "run", small, "--out", folder), (COMMAND, "demo", "--out", folder)
    cost(*demo)
    cases = {
        "`--help`": cost(COMMAND, "--help"),
        "`run`, 1,000 rows of 8 tags, cold": cost(*run, NUMBA_CACHE_DIR=str(folder / "empty-1")),
        "the same, warm": min(cost(*run) for _ in range(3)),
        "only starting numba and polars": min(cost(sys.executable, "-c", LIBRARIES) for _ in range(3)),
        "`demo`, cold": cost(*demo, NUMBA_CACHE_DIR=str(folder / "empty-2")),
        "`demo`, warm": cost(*demo),
    }
    table(
        "Starting",
        "Cold is the first use, which compiles the kernels.",
        ["Command", "Seconds", "Peak MB"],
        [(name, round(used.wall, 2), round(used.megabytes)) for name, used in cases.items()],
    )


def runs(folder):
    lines = []
    for assets, rows, tags in SHAPES:
        path = export(folder / "export.csv", assets, rows, tags)
        ours, peer = cost(COMMAND, "run", path, "--out", folder), cost(sys.executable, "-c", RIVER, path)
        lines.append([assets, rows, tags, *_beside(ours, peer)])
    table(
        "run",
        "From a CSV file to alerts and the report, with sensor checks and a baseline fitted for each asset. "
        "Past 48 assets a run starts a process for each core, and peak memory is that of the largest. "
        "The peer reads the file with polars and only runs river's ADWIN on each tag.",
        ["Assets", "Rows each", "Tags", *_HEADER],
        lines,
    )


def training(folder):
    lines = []
    for classes, rows in ((2, 500), (2, 5000), (30, 500), (30, 5000)):
        path = export(folder / "labelled.csv", classes, rows, 50, classes)
        ours = cost(COMMAND, "train", path, "--out", folder / "model")
        peer = cost(sys.executable, "-c", CREPES, path) if classes * rows < 100_000 else None
        lines.append([classes, rows, *_beside(ours, peer)])
    table(
        "train",
        "50 tags. The peer fits and calibrates crepes on a forest of 100 trees; "
        "it is left out where it takes minutes.",
        ["Classes", "Rows each", *_HEADER],
        lines,
    )


def replays(folder):
    lines = []
    with local_broker(0, folder / "kafka") as brokers:
        for assets, rows in ((1, 200_000), (1000, 200)):
            path = export(folder / "export.csv", assets, rows, 50)
            ours = cost(COMMAND, "replay", path, "--brokers", brokers, "--speed", "max")
            lines.append([assets, rows, *_beside(ours, cost(sys.executable, "-c", PRODUCER, path, brokers))])
    table(
        "replay",
        "50 tags, flat out, to a local Apache Kafka. "
        "The peer is a confluent-kafka loop that sends each row as JSON.",
        ["Assets", "Rows each", *_HEADER],
        lines,
    )


_HEADER = ["Seconds", "CPU seconds", "Peak MB", "Peer's seconds", "Peer's peak MB", "Times as fast"]


def _beside(ours, peer):
    theirs = (
        [round(peer.wall, 1), round(peer.megabytes), round(peer.wall / ours.wall, 1)] if peer else [None] * 3
    )
    return [round(ours.wall, 1), round(ours.cpu, 1), round(ours.megabytes), *theirs]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (starts, runs, training, replays)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))
