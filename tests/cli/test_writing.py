"""No command writes over what it reads, and a failed write says where."""

import subprocess
import sys
from pathlib import Path

import pytest

from driftwarden.cli import main

ROW = '{"asset": "pump", "time": "2027-01-02T10:00:00Z", "values": {"flow": 1}}\n'
SCENARIO = '[[machines]]\nkind = "tep"\nname = "plant"\nlength = 10\n'


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("status.jsonl", ROW, "run status.jsonl --out ."),
        ("status.jsonl", ROW, "run link --out new/.."),
        ("alerts.jsonl", "", "run pump.jsonl --truth alerts.jsonl --out ."),
        ("rejects.jsonl", "", "run pump.jsonl --labels rejects.jsonl --out ."),
        ("pump.jsonl", ROW, "train pump.jsonl --out link"),
        ("plant.toml", SCENARIO, "simulate plant.toml --truth plant.toml"),
        ("plant.csv", SCENARIO, "simulate plant.csv"),
        ("a.csv", "", "simulate tep --rows 10 --out a.csv --truth link"),
    ],
)
def test_an_input_is_never_overwritten(tmp_path, monkeypatch, name, text, command):
    monkeypatch.chdir(tmp_path)
    Path("pump.jsonl").write_text(ROW)
    Path(name).write_text(text)
    Path("link").symlink_to(name)
    with pytest.raises(SystemExit, match="would overwrite"):
        main(command.split())
    assert Path(name).read_text() == text


@pytest.mark.parametrize("command", ["simulate tep --rows 100 --out big.csv", "run pump.jsonl --out big"])
def test_a_write_that_runs_out_of_room_names_its_path(tmp_path, command):
    (tmp_path / "pump.jsonl").write_text(ROW + "not a row\n" * 200)
    program = (
        "import resource, driftwarden.cli, driftwarden.simulators.writing, driftwarden.pipeline.run\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))\n"
        "driftwarden.cli.main()"
    )
    words = [sys.executable, "-c", program, *command.split()]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == f"driftwarden: cannot write {command.split()[-1]}: File too large"
