import argparse
import json

import numpy as np
import polars as pl
import pytest

from driftwarden.cli import main
from driftwarden.cli.options import load_settings
from driftwarden.pipeline import scores
from tests.stages.streams import at, between, noise


def export(folder, rows=1500):
    load, ambient, wind, own = (noise(rows) - [0, 0, 0, 40]).T
    tags = {"MotorLoad": load, "t_amb": ambient, "wind": wind, "fan_speed": np.full(rows, 50.0)}
    tags |= {"current": 2 * load + own, "bearing": ambient + own + 12 * (np.arange(rows) >= 1200)}
    time = pl.Series(at(np.arange(rows))).cast(pl.Datetime("us", "UTC"))
    frames = [pl.DataFrame({"time": time} | tags).with_columns(asset=pl.lit(asset)) for asset in "ab"]
    pl.concat(frames).write_parquet(folder / "pumps.parquet")
    return str(folder / "pumps.parquet")


@pytest.mark.parametrize("part_rows", [100, scores.PART_ROWS])
def test_a_run_takes_ranges_and_conditions_and_writes_each_judged_rows_score(
    tmp_path, monkeypatch, part_rows
):
    monkeypatch.setattr(scores, "PART_ROWS", part_rows)
    ranges = ["--baseline", between(0, 400), "--baseline", between(500, 900), "--exclude", between(0, 50)]
    out = tmp_path / "out"
    main(["run", export(tmp_path), *ranges, "--conditions", "MotorLoad, t_amb", "--out", str(out)])
    status = json.loads((out / "status.jsonl").read_text().splitlines()[0])
    assert [one["start"][14:19] for one in status["healthy_ranges"]] == ["00:50", "08:20"]
    assert "is expected at this MotorLoad and t_amb" in status["message"]
    assert [path.name for path in out.glob("scores*")] == ["scores.parquet"]
    table = pl.read_parquet(out / "scores.parquet")
    assert table.schema == {"asset": pl.String, "time": pl.Datetime("us", "UTC"), "score": pl.Float32}
    for asset in "ab":
        own = table.filter(asset=asset)
        assert own["time"].dt.epoch().to_list() == at(np.arange(900, 1500)).tolist()
        assert own["score"][:300].max() < 1 < own["score"][320:].min()
        assert own["score"][-1] == pytest.approx(status["score"], abs=1e-3)


def test_a_run_fails_only_if_no_asset_can_be_watched(tmp_path, capsys):
    words = ["run", export(tmp_path), "--baseline", "10", "--out", str(tmp_path / "out")]
    with pytest.raises(SystemExit, match="no asset could be watched"):
        main(words)
    assert "the healthy range has 10 rows" in capsys.readouterr().out
    assert pl.read_parquet(tmp_path / "out" / "scores.parquet").is_empty()
    (tmp_path / "plant.toml").write_text('[[assets]]\nmatch = "b"\ndrift.baseline = 500')
    main([*words, "--config", str(tmp_path / "plant.toml")])
    assert pl.read_parquet(tmp_path / "out" / "scores.parquet")["asset"].unique().to_list() == ["b"]


def test_the_draft_proposes_conditions_that_other_tags_follow(tmp_path):
    draft = tmp_path / "plant.toml"
    main(["inspect", export(tmp_path), "--draft", str(draft)])
    assert load_settings(argparse.Namespace(config=draft)).drift.conditions == ("MotorLoad", "t_amb")
    assert '"MotorLoad",  # named like a load, and current moves with it (correlation 0.' in draft.read_text()
    assert '# "wind",  # named like the wind, but no tag was seen to move with it' in draft.read_text()
    assert "fan_speed" not in draft.read_text()
