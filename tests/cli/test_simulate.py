import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from driftwarden.cli import main, simulate
from driftwarden.connectors.files import read_recording
from driftwarden.connectors.files.labels import read_labels, read_truth
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.pipeline.settings import convert
from driftwarden.simulators import late_labels, presets, stream, truth
from driftwarden.simulators.scenario import Scenario

SITE = """
label_delay = "1h"
[[machines]]
kind = "tep"
name = 'pump "A", north'
length = 300
drifts = [{ at = 100, length = "2h", fault = "idv4" }]
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    main(line.split())


def read(name):
    return list(read_recording(Path(name), FileSettings()))


@pytest.mark.parametrize("name", ["site.csv", "site.jsonl"])
def test_the_files_read_back_as_the_stream_its_truth_and_its_labels(name):
    Path("site.toml").write_text(SITE)
    run(f"simulate site.toml --out {name}")
    scenario = convert(tomllib.loads(SITE), Scenario)
    expected = [block for block in stream(scenario) if hasattr(block, "values")]
    blocks = read(name)
    assert {(block.asset, block.tags) for block in blocks} == {(expected[0].asset, expected[0].tags)}
    for field in ("times", "values"):
        ours, theirs = (
            np.concatenate([getattr(block, field) for block in one]) for one in (expected, blocks)
        )
        np.testing.assert_array_equal(ours, theirs)
    assert read_truth(Path("site.truth.jsonl")) == truth(scenario)
    assert read_labels(Path("site.labels.csv"), FileSettings()) == late_labels(scenario)


def test_the_help_names_every_preset():
    assert set(simulate.PRESETS) == set(presets.PRESETS)


@pytest.mark.parametrize("name", simulate.PRESETS)
def test_every_preset_can_be_read(name):
    run(f"simulate {name} --rows 5 --assets 2 --sample-rate 8000 --out stream.jsonl")
    assets = {record.asset for record in read("stream.jsonl")}
    assert assets == {machine.name for machine in presets.preset(name, assets=2)}


def test_the_scenario_in_the_manual_is_valid():
    page = (Path(__file__).parents[2] / "docs" / "simulators.md").read_text()
    assert len(truth(convert(tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.S)[1]), Scenario))) == 17


@pytest.mark.parametrize("what", ["tep --seed 1", "bearing --sample-rate 12800"])
def test_a_simulated_file_goes_through_train_run_and_evaluate(what, capsys):
    run(f"simulate {what} --training --out runs.jsonl")
    run("train runs.jsonl --out model")
    run(f"simulate {what} --out stream.jsonl")
    run("run stream.jsonl --model model --out out")
    capsys.readouterr()
    run("evaluate out --truth stream.truth.jsonl --json")
    score = json.loads(capsys.readouterr().out)
    assert (score["events"], score["found"]) == (3, 3)
    assert score["healthy_asset_months"] > 0
    assert score["diagnoses"]["best"] > 0.6
    run("evaluate out/alerts.jsonl --truth stream.truth.jsonl")
    assert "Found: 3 of 3" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate pump", "neither a scenario file nor one of tep"),
        ("simulate bearing --out rig.csv", "must end in .jsonl"),
        ("simulate bearing --rows 2000000000", "GB are free"),
        ("simulate sea --training", "only process and bearing"),
        ("simulate tep --seed -1", "seed"),
        ("simulate tep --start yesterday", "start"),
        ("simulate tep --label-delay soon", "not a duration"),
        ("simulate tep --out a.csv --speed 2", "not to both"),
        ("simulate tep --rate 5 --speed 2", "not both"),
    ],
)
def test_a_wrong_command_is_refused_and_writes_nothing(line, message):
    with pytest.raises(SystemExit, match=message):
        run(line)
    assert not list(Path().iterdir())


def test_evaluate_names_a_damaged_line():
    run("simulate table1")
    Path("alerts.jsonl").write_text("\n{}\n")
    with pytest.raises(SystemExit, match="line 2: not a valid alert"):
        run("evaluate . --truth table1.truth.jsonl")
