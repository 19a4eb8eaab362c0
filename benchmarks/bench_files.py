"""Reading each format, beside the library underneath it alone; and memory as files grow."""

import gzip
import os
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"

import fastavro
import numpy as np
import polars as pl
from python_calamine import CalamineWorkbook
from scipy.io import loadmat, savemat, wavfile

from benchmarks.harness import cpu_seconds, table
from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.settings import FileSettings

ISO = "%Y-%m-%d %H:%M:%S"


def wide(rows, tags, assets=1, start=0):
    rng = np.random.default_rng(start)
    number = np.arange(start, start + rows)
    time = pl.Series("time", 1_700_000_000_000_000 + number // assets * 1_000_000).cast(pl.Datetime("us"))
    frame = pl.DataFrame(rng.normal(50, 10, (rows, tags)).round(4), [f"tag{n}" for n in range(tags)])
    names = pl.Series("asset", [f"pump-{n}" for n in range(assets)])[number % assets]
    return pl.DataFrame([time, names] if assets > 1 else [time]).hstack(frame)


def arrays(frame, times=ISO):
    """What any use of the library ends in: parsed times, and the values as one matrix."""
    if "time" in frame.columns and frame["time"].dtype == pl.String:
        frame["time"].str.to_datetime(times, cache=False).to_numpy()
    return frame.select(pl.selectors.float()).to_numpy(order="c")


def cases(path):
    """Writes each file in turn, and gives its description and the library's way to read it."""

    def csv(frame, times=ISO, **options):
        frame.write_csv(path, datetime_format=times, **options)
        return lambda: arrays(pl.read_csv(path, **options), times)

    usual = wide(100_000, 50)
    yield "CSV, 2,000,000 rows of 1 tag", csv(wide(2_000_000, 1))
    yield "CSV, 100,000 rows of 50 tags", csv(usual)
    yield "CSV, 5,000 rows of 1,000 tags", csv(wide(5000, 1000))
    yield "CSV, 1,000 assets of 50 tags, interleaved", csv(wide(100_000, 50, assets=1000))
    yield "CSV, newest first", csv(usual.reverse())
    yield (
        "CSV, semicolons and decimal commas",
        csv(usual, "%d.%m.%Y %H:%M:%S", separator=";", decimal_comma=True),
    )
    long = usual.head(40_000).unpivot(index="time", variable_name="tag")
    yield "CSV, long, 2,000,000 rows by time", csv(long.sort("time", maintain_order=True))
    yield "CSV, long, 2,000,000 rows by tag", csv(long)
    usual.with_columns(pl.col(pl.Float64).cast(pl.String).str.replace(r"^.*77$", "Bad")).write_csv(
        path, datetime_format=ISO
    )
    yield "CSV, 1% `Bad` cells", lambda: arrays(pl.read_csv(path, null_values="Bad"))
    read = csv(usual)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))
    yield "CSV, gzipped", read
    usual.write_parquet(path)
    yield "Parquet, 100,000 rows of 50 tags", lambda: arrays(pl.read_parquet(path))
    usual.write_ndjson(path)
    yield "JSON Lines, flat", lambda: arrays(pl.read_ndjson(path))
    usual.select("time", asset=pl.lit("pump"), values=pl.struct(pl.exclude("time"))).write_ndjson(path)
    yield "JSON Lines, sensor messages", lambda: arrays(pl.read_ndjson(path).unnest("values"))

    small = usual.head(20_000)
    fields = [{"name": name, "type": "double"} for name in small.columns[1:]]
    fields.insert(0, {"name": "time", "type": {"type": "long", "logicalType": "timestamp-micros"}})
    with path.open("wb") as file:
        rows = small.with_columns(pl.col("time").to_physical()).iter_rows(named=True)
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, rows)

    def avro():
        with path.open("rb") as file:
            deque(fastavro.reader(file), maxlen=0)

    yield "Avro, 20,000 rows of 50 tags (fastavro)", avro


def other_cases(folder):
    book = folder / "book.xlsx"
    wide(5000, 50).write_excel(book)
    yield (
        book,
        "Excel, 5,000 rows of 50 tags (calamine)",
        lambda: CalamineWorkbook.from_path(book).get_sheet_by_index(0, load_merged_cells=False).to_python(),
    )
    signal = np.random.default_rng(0).normal(size=20_000_000)
    wav, mat = folder / "signal.wav", folder / "signal.mat"
    wavfile.write(wav, 48_000, signal.astype(np.float32))
    yield wav, "WAV, 20,000,000 samples (scipy)", lambda: wavfile.read(wav)
    savemat(mat, {"signal": signal, "fs": 48_000})
    yield mat, "MATLAB, 20,000,000 samples (scipy)", lambda: loadmat(mat)["signal"].astype(np.float32)


def compare(path, name, library):
    def ours():
        deque(read_recording(path, FileSettings()), maxlen=0)

    theirs, own = np.min([(cpu_seconds(library), cpu_seconds(ours)) for _ in range(3)], axis=0)
    return name, round(path.stat().st_size / 1e6), round(theirs, 3), round(own, 3), round(own / theirs, 1)


MEASURE = """
import collections, re, sys, time
from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.settings import FileSettings
collections.deque(read_recording(sys.argv[1], FileSettings()), maxlen=0)
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def growth(path):
    with path.open("wb") as file:
        for million in range(10):
            wide(1_000_000, 8, start=million * 1_000_000).write_csv(
                file, include_header=not million, datetime_format=ISO
            )
            if million + 1 in (1, 3, 10):
                file.flush()
                seconds, kib = subprocess.check_output([sys.executable, "-c", MEASURE, path]).split()
                size = round(path.stat().st_size / 1e6)
                yield (million + 1) * 1_000_000, size, round(float(seconds), 1), int(kib) // 1024


def main():
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "recording"
        rows = [compare(path, *case) for case in cases(path)]
        rows += [compare(*case) for case in other_cases(Path(name))]
        table(
            "Reading beside the library alone",
            "CPU seconds on one thread, the best of three. The library is polars unless another is named. It "
            "is told the separator and the time format, reads the whole file into memory, and gives parsed "
            "times and a matrix of values. driftwarden is told nothing, and also checks each line, puts the "
            "rows in time order and splits them by asset.",
            ["File", "MB", "Library", "driftwarden", "Ratio"],
            rows,
        )
        header = ["Rows", "MB", "CPU seconds", "Peak memory, MiB"]
        table("Memory", "A CSV file of 8 tags, read by a new process.", header, list(growth(path)))


if __name__ == "__main__":
    main()
