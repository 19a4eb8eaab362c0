"""Formats, assets, labels in a column, and several files at once."""

import gzip
import json
from pathlib import Path

import fastavro
import numpy as np
import polars as pl
import pytest
import xlsxwriter

from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.names import asset_names
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.errors import UserError
from driftwarden.schemas import avro
from driftwarden.schemas.inputs import waveform_to_json
from driftwarden.schemas.records import BAD, Waveform
from driftwarden.schemas.times import to_micros
from tests.connectors.files.support import FLOW, TEMP, TIMES, Read, expected, lines, write

ISO = "{t:%Y-%m-%dT%H:%M:%S}Z"
FRAME = pl.DataFrame({"time": TIMES, "temp": TEMP, "flow": FLOW})


def as_avro(path, schema, records):
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, codec="deflate", sync_interval=200)


def flat_avro(path):
    kinds = {
        "time": {"type": "long", "logicalType": "timestamp-millis"},
        "temp": ["null", "double"],
        "flow": "float",
    }
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    as_avro(path, {"type": "record", "name": "Row", "fields": fields}, FRAME.to_dicts())


def own_avro(path):
    records = [{"asset": "pump", "time": row.pop("time"), "values": row} for row in FRAME.to_dicts()]
    as_avro(path, json.loads(avro.schema_text("Sample")), records)


def block_avro(path):
    times, values = np.array(list(map(to_micros, TIMES))), FRAME.drop("time").to_numpy(order="c")
    block = {"asset": "pump", "tags": ["temp", "flow"], "times": times.tobytes(), "values": values.tobytes()}
    as_avro(path, json.loads(avro.schema_text("SampleBlock")), [block])


def workbook(path):
    with xlsxwriter.Workbook(path, {"remove_timezone": True, "default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("About").write(0, 0, "Made up")
        sheet = book.add_worksheet("Data")
        for line, row in enumerate([["Pump report"], [], FRAME.columns, ["", "C", "l/h"], *FRAME.rows()]):
            sheet.write_row(line + 1, 1, row)


WRITERS = {
    "pump.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.write_csv().encode())),
    "pump.TSV": lambda path: FRAME.write_csv(path, separator="\t"),
    "pump.parquet": FRAME.write_parquet,
    "pump.pq": FRAME.unpivot(index="time")
    .with_columns(pl.col("variable").cast(pl.Categorical))
    .write_parquet,
    "pump.jsonl": FRAME.write_ndjson,
    "pump.ndjson": FRAME.select("time", asset=pl.lit("pump"), values=pl.struct("temp", "flow")).write_ndjson,
    "pump.json": lambda path: path.write_text(json.dumps(FRAME.to_dicts(), indent=2, default=str)),
    "pump.avro": flat_avro,
    "own.avro": own_avro,
    "block.avro": block_avro,
    "pump.xlsx": workbook,
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_series(tmp_path, name):
    WRITERS[name](tmp_path / name)
    read = Read(tmp_path / name)
    assert read.series == expected() and not read.rejects


def test_an_avro_container_that_is_cut_short_gives_what_it_has(tmp_path):
    flat_avro(path := tmp_path / "pump.avro")
    path.write_bytes(path.read_bytes()[:-40])
    read = Read(path)
    assert read.values("temp") == TEMP[: read.rejects[0].offset - 1] != []


def test_json_keys_keep_their_order_and_may_come_late(tmp_path, small_chunks):
    tags = [f"t{n * 37 % 101}" for n in range(60)]
    rows = [{"time": time.isoformat(), "values": dict.fromkeys(tags, 1)} for time in TIMES]
    rows[20]["values"] |= {"t0": 1.5, "label": 2, "time": 3}
    text = list(map(json.dumps, rows))
    text[9] = text[9][:50]
    read = Read(write(tmp_path, "\n".join(text), "pump.jsonl"))
    assert {block.tags for block in read.blocks} == {(*tags, "label", "time")}
    assert (read.values("label"), sum(read.values("t0")), read.rejects[0].offset) == ([2], 29.5, 10)


def test_assets_with_tags_of_their_own_make_a_long_table(tmp_path):
    rows = [{"asset": f"a{n}", "time": TIMES[0].isoformat(), "values": {f"t{n}": n}} for n in range(100)]
    read = Read(write(tmp_path, "\n".join(map(json.dumps, rows)), "fleet.jsonl"))
    assert [(block.asset, block.tags) for block in read.blocks] == [(f"a{n}", (f"t{n}",)) for n in range(100)]


def test_waveform_messages(tmp_path):
    sent = Waveform("fan", to_micros(TIMES[0]), 8000.0, np.arange(5, dtype=np.float32), "de", 1500.0, "ball")
    [read] = Read(write(tmp_path, waveform_to_json(sent).decode(), "fans.jsonl")).records
    assert waveform_to_json(read) == waveform_to_json(sent)


def test_a_plain_table_is_the_same_transposed(tmp_path):
    values = np.random.default_rng(0).normal([1, 300, 50, 2000], 1, (40, 4))
    np.savetxt(tmp_path / "rows.dat", values)
    np.savetxt(tmp_path / "columns.dat", values.T)
    for name in ("rows", "columns"):
        [block] = Read(tmp_path / f"{name}.dat").blocks
        assert block.tags == tuple(f"column_{n}" for n in (1, 2, 3, 4)) and (block.values == values).all()


def test_a_table_whose_tags_are_alike_is_transposed_only_by_setting(tmp_path):
    values = np.random.default_rng(0).normal(size=(4, 40))
    np.savetxt(tmp_path / "d00.dat", values)
    assert (Read(tmp_path / "d00.dat").blocks[0].values == values).all()
    assert (Read(tmp_path / "d00.dat", transposed=("d00*",)).blocks[0].values == values.T).all()


def test_a_table_with_times_across_the_top(tmp_path):
    rows = zip(FRAME.columns, FRAME.get_columns(), strict=True)
    text = "".join(",".join(map(str, [name, *cells])) + "\n" for name, cells in rows)
    assert Read(write(tmp_path, text)).series == expected()


@pytest.mark.parametrize(
    ("column", "one", "other"), [("Machine ID", 7, 8), ("Einheit", "A", "B"), ("id", 1, 2)]
)
def test_a_column_that_tells_machines_apart_names_the_assets(tmp_path, column, one, other):
    rows = lines(f"{ISO},{one},{{a}},{{b}}") + lines(f"{ISO},{other},{{a}},{{b}}")
    read = Read(write(tmp_path, f"time,{column},temp,flow\n{rows}"))
    assert read.series == expected(asset=str(one)) | expected(asset=str(other))


def test_a_second_machine_far_down_the_file_is_kept_apart(tmp_path, small_chunks):
    rows = lines(ISO + ",A,{a},{b}") + lines(ISO + ",B,{a},{b}")
    read = Read(write(tmp_path, f"time,device,temp,flow\n{rows}"))
    assert read.series == expected(asset="A") | expected(asset="B")


def test_sensors_that_never_share_a_time_are_kept_apart(tmp_path):
    rows = lines(ISO + ",7,temp,{a}\n{t:%Y-%m-%dT%H:%M}:01Z,8,temp,{b}")
    read = Read(write(tmp_path, f"time,sensor_id,metric,value\n{rows}"))
    assert (read.values("temp", "7"), read.values("temp", "8")) == (TEMP, FLOW)


def test_running_hours_are_not_taken_for_spreadsheet_days(tmp_path):
    read = Read(write(tmp_path, "Run Time,Date,Time,temp\n" + lines("{days},{t:%Y-%m-%d,%H:%M},{a}")))
    assert read.series["pump", "temp"] == expected()["pump", "temp"] and ("pump", "Run Time") in read.series


def test_a_tag_that_counts_is_still_a_tag(tmp_path):
    rows = "".join(f"{n},{n},{n},{n}\n" for n in range(200))
    assert Read(write(tmp_path, f"Row No.,flow,acid,index\n{rows}")).blocks[0].tags == ("flow", "acid")


def test_columns_by_setting(tmp_path):
    rows = lines("x,{s}," + ISO + ",pump,temp,{a},{b}")
    path = write(tmp_path, f"a,time,b,c,d,e,f\n{rows}")
    read = Read(path, time_column="B", asset_column="c", tag_column="d", value_column="e")
    assert read.series == expected(flow="")
    with pytest.raises(UserError, match=r"no column 'when' \(--time-column\), only a, time"):
        Read(path, time_column="when")


def test_text_tags_of_a_long_table_are_left_out(tmp_path):
    read = Read(write(tmp_path, "time,tag,value\n" + lines(f"{ISO},temp,{{a}}\n{ISO},recipe,Batch {{n}}")))
    assert read.series == expected(flow="") and not read.rejects


@pytest.mark.parametrize(
    ("column", "cells", "labels"),
    [
        ("label", ["Normal", "", "Seal leak", "seal leak."], ["normal", "", "Seal leak", "Seal leak"]),
        ("class", ["5 m²", "5 m²", "\uff2f\uff2b", "0"], ["5 m²", "5 m²", "normal", "normal"]),
        ("anomaly", ["0.0", "1.0", "1", "0"], ["normal", "anomaly", "anomaly", "normal"]),
        ("faultNumber", ["0", "1", "2.0", "2"], ["normal", "1", "2", "2"]),
        ("fault", ["false", "true", "true", "false"], ["normal", "fault", "fault", "normal"]),
    ],
)
def test_labels_from_a_column(tmp_path, column, cells, labels):
    path = write(tmp_path, f"x,{column},changepoint\n" + "".join(f"0.5,{cell},0\n" for cell in cells))
    read = Read(path)
    assert (read.labels, read.blocks[0].tags) == (labels, ("x",))


def test_a_setting_names_the_label_column_or_none(tmp_path):
    path = write(tmp_path, "x,fault,state\n0.5,0,worn\n0.7,1,worn\n")
    assert Read(path, label_column="state").labels == ["worn", "worn"]
    assert Read(path, label_column="").blocks[0].tags == ("x", "fault")


def test_file_names_are_kept_apart_by_their_folders():
    paths = ["valve1/0.csv", "valve2/0.csv", "valve2/1.csv.gz", "a/x.wav", "a/x.mat"]
    assert asset_names(list(map(Path, paths))) == ["valve1/0", "valve2/0", "1", "a/x.wav", "a/x.mat"]


def test_exports_of_one_asset_are_merged_in_any_order(tmp_path, small_chunks):
    rows = lines(ISO + ",{a},{b}").splitlines(keepends=True)
    parts = {"c.csv": rows[20:], "a.csv": rows[:20:2], "b.csv": rows[1:20:2]}
    paths = [write(tmp_path, "time,temp,flow\n" + "".join(own), name) for name, own in parts.items()]
    assert Read(*paths, asset="pump").series == expected()


def test_one_file_for_each_tag(tmp_path):
    temp = write(tmp_path, "time,value\n" + lines(ISO + ",{a}"), "temp.csv")
    flow = write(tmp_path, lines(ISO + ",{b}"), "flow.csv")
    read = Read(temp, flow, asset="pump")
    assert read.series == expected()
    assert (np.diff(np.concatenate([block.times for block in read.blocks])) >= 0).all()


def test_files_without_times_cannot_share_an_asset(tmp_path):
    paths = [write(tmp_path, lines("{a},{b}"), name) for name in ("a.csv", "b.csv")]
    with pytest.raises(UserError, match="without times cannot be put in order"):
        Read(*paths, asset="pump")


def test_interleaved_assets_come_in_large_blocks_and_progress_ends_at_one(tmp_path):
    rows = np.arange(200_000)
    frame = pl.DataFrame({"time": 1_700_000_000 + rows // 1000, "asset": rows % 1000, "x": rows % 7 / 2})
    frame.write_csv(tmp_path / "fleet.csv")
    shares = []
    blocks = list(read_recording(tmp_path / "fleet.csv", FileSettings(), shares.append))
    assert [len(block.times) for block in blocks] == [200] * 1000
    assert shares == sorted(shares) and shares[-1] == 1


def test_infinite_values_are_bad_in_typed_formats(tmp_path):
    FRAME.with_columns(temp=-np.inf, on=True).write_parquet(tmp_path / "pump.parquet")
    read = Read(tmp_path / "pump.parquet")
    assert (read.values("temp"), read.values("on")) == ([BAD] * 30, [1] * 30)
