import json
import re
import shlex
from pathlib import Path

from driftwarden.cli import main
from driftwarden.connectors.kafka.topics import Topics
from tests.kafka.support import read_json, wait_for

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_works_as_typed(kafka, start_worker, tmp_path, monkeypatch, capsys):
    """But for the broker, which is the tests' own."""
    monkeypatch.chdir(tmp_path)
    for line in "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.S)).splitlines():
        command, *words = shlex.split(line.rstrip("& "))[1:]
        if command == "worker":
            start_worker(*words).wait_ready()
        elif command in ("replay", "tail"):
            main([command, *words, "--brokers", kafka.brokers, "--namespace", kafka.namespace])
            wanted = [json.loads(line) for line in Path("second/alerts.jsonl").read_text().splitlines()]
            wait_for(lambda: read_json(kafka, Topics(kafka.namespace).alerts) == wanted)  # noqa: B023
        elif command != "broker":
            main([command, *words])
    assert {alert["kind"] for alert in wanted} >= {"drift", "fault"}
    assert capsys.readouterr().out.count(wanted[0]["message"]) >= 2
