"""One stream gives the same alerts in whichever shape, order and format a file has it."""

import numpy as np
import polars as pl

from driftwarden.cli import main


def test_wide_long_and_typed_files_give_the_same_alerts(tmp_path):
    values = np.random.default_rng(3).normal([50, 7, 1200], [2, 0.1, 30], (1200, 3))
    values[800:, 1] += 1
    time = pl.Series("time", 1_710_000_000_000_000 + np.arange(1200) * 60_000_000).cast(pl.Datetime("us"))
    wide = pl.DataFrame(values, ["temp", "pressure", "flow"]).insert_column(0, time)
    local = {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
    writers = {
        "wide.csv": wide.write_csv,
        "by-tag.csv": wide.unpivot(index="time", variable_name="tag").write_csv,
        "newest-first.csv": lambda path: wide.reverse().write_csv(path, **local),
        "wide.parquet": wide.write_parquet,
        "messages.jsonl": wide.select("time", values=pl.struct(pl.exclude("time"))).write_ndjson,
    }
    alerts = {}
    for name, write in writers.items():
        write(tmp_path / name)
        main(["run", str(tmp_path / name), "--asset", "pump", "--out", str(tmp_path / "out")])
        alerts[name] = (tmp_path / "out" / "alerts.jsonl").read_text()
    assert '"pressure"' in alerts["wide.csv"]
    assert alerts == dict.fromkeys(writers, alerts["wide.csv"])
