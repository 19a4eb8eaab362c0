import argparse
import json

import pytest

from driftwarden.cli import main
from driftwarden.cli.options import load_settings
from driftwarden.schemas.times import MINUTE
from tests.connectors.files.support import TEMP, lines, write


@pytest.fixture
def export(tmp_path):
    rows = lines("{t:%d.%m.%Y %H:%M};Bad;{A};{s}").replace(";20,25;", ";-9999;")
    return str(write(tmp_path, f"time;old;temp;energy [kWh]\n{rows}tomorrow;1;\x1b[2J;3\n"))


def test_json_has_one_object_for_each_tag(export, capsys):
    main(["inspect", export, "--json", "--zone", "Europe/Berlin"])
    temp, energy, old = json.loads(capsys.readouterr().out)
    wanted = {"asset": "pump", "tag": "temp", "count": 30, "min": -9999, "max": max(TEMP), "no_data": [-9999]}
    assert (
        temp.items() >= (wanted | {"first": "2024-03-14T21:00:00Z", "last": "2024-03-15T01:50:00Z"}).items()
    )
    assert (list(energy["findings"]), old["count"], old["max"], old["bad"]) == (["counter"], 0, None, 30)


def test_the_text_says_how_the_file_was_read(export, capsys):
    main(["inspect", export])
    text = capsys.readouterr().out
    for part in ("semicolons", "day first", "decimal commas", "line 32: the time cannot", "dead", "10 min"):
        assert part in text
    assert "\x1b" not in text


def test_the_draft_is_a_settings_file_that_settles_the_findings(export, tmp_path, capsys):
    draft = tmp_path / "plant.toml"
    main(["inspect", export, "--draft", str(draft), "--period", "3min", "--month-first", "--day-first"])
    settings = load_settings(argparse.Namespace(config=draft))
    assert (settings.rows.no_data, settings.rows.ignore) == ((-9999,), ("old", "energy [[]kWh]"))
    assert (settings.files.period, settings.files.day_first) == (3 * MINUTE, True)
    capsys.readouterr()
    main(["inspect", export, "--json", "--config", str(draft)])
    assert json.loads(capsys.readouterr().out)[0]["min"] == 20.5
    with pytest.raises(SystemExit, match="exists already"):
        main(["inspect", export, "--draft", str(draft)])


def test_a_label_file_is_shown_as_read(tmp_path, capsys):
    main(["inspect", "--labels", str(write(tmp_path, "id,asset,end,label\n7,pump,2024-03-14,leak\n"))])
    assert "7  pump  leak  to 2024-03-14T23:59:59.999999Z" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name files"),
        (["absent.csv"], "absent.csv"),
        (["."], "folder"),
        (["x", "--zone", "Mars"], "Mars"),
    ],
)
def test_mistakes_get_one_line(words, message):
    with pytest.raises(SystemExit, match=message):
        main(["inspect", *words])
