import os
import subprocess
import sys

import pytest

from driftwarden.cli import COMMANDS, main

PROBE = """
import contextlib, sys
from driftwarden.cli import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
heavy = {"numba", "faust", "numpy", "scipy", "polars", "confluent_kafka"}
print("loaded:", *sorted(heavy & set(sys.modules)))
"""


def test_help_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, check=True)
    assert done.stdout.count("usage: driftwarden") == len(COMMANDS)
    assert done.stdout.endswith("loaded:\n")


def test_a_missing_file_is_one_line(tmp_path):
    with pytest.raises(SystemExit, match=r"^driftwarden: .*nowhere\.csv"):
        main(["run", str(tmp_path / "nowhere.csv"), "--out", str(tmp_path)])


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    export = tmp_path / "export.csv"
    export.write_text("time,Kühler\n2025-03-14 10:00,1.5\n2025-03-14 10:01,1.7\n", encoding="utf-8")
    command = [sys.executable, "-m", "driftwarden", "inspect", export]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"K\\xfchler" in printed
