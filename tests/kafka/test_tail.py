import json

import msgspec
import pytest

from driftwarden.cli import main
from driftwarden.schemas.outputs import Reject
from tests.kafka.readers import Command, Outputs
from tests.outputs import alert, diagnosis, status


@pytest.fixture
def tail(kafka, capsys):
    def run(*words):
        main(["tail", *words, "--no-follow", "--brokers", kafka.brokers, "--namespace", kafka.namespace])
        return capsys.readouterr().out.splitlines()

    return run


def test_filters_and_json(kafka, tail):
    outputs = Outputs(kafka)
    outputs.send(alert("a", "pump-1"), alert("b", "fan", kind="fault", severity=600))
    outputs.send(alert("c", "*", kind="silence", assets=["pump-1", "pump-2", "pump-3"]))
    outputs.send(alert("d", "pump-2"), replay=True)

    def ids(*words):
        return sorted(json.loads(line)["id"] for line in tail("--json", *words))

    assert ids() == ["a", "b", "c", "d"]
    assert ids("--asset", "pump-*", "--live") == ["a", "c"]
    assert ids("--severity", "500") == ids("--kind", "fault", "-n", "1") == ["b"]
    assert tail("--json", "--asset", "fan", "--all") == [
        msgspec.json.encode(alert("b", "fan", kind="fault", severity=600)).decode()
    ]
    assert json.loads(*tail("--json", "-n", "1"))["replay"] is True
    assert tail("-n", "1")[0].startswith("[REPLAY] 2030-01-01 00:01:40  pump-2")


def test_status_shows_the_present_of_each_asset_and_no_old_one_as_healthy(kafka, tail):
    outputs = Outputs(kafka)
    outputs.send(
        status("fan", age=600), status("pump", age=60), status("pump", "drift"), status("pump", age=30)
    )
    outputs.send(diagnosis(5, ("leak", "wear")), Reject("no time", "in", 0, 7))
    assert [line.split()[2:4] for line in tail("status")] == [["fan", "stale"], ["pump", "drift"]]
    first, second = tail("diagnoses", "rejects")
    assert "one of leak, wear" in first and second == "rejected  in, partition 0, offset 7: no time"


def test_a_late_alert_is_marked_and_leaves_the_status_alone(kafka, tail):
    Outputs(kafka).send(status(state="drift"), alert("a"), alert("b", state="cleared", late=True))
    live, late, present = tail("alerts", "status")
    assert live.split()[3:5] == ["drift", "raised"] and late.split()[3:6] == ["late", "drift", "cleared"]
    assert present.split()[2:4] == ["pump", "drift"]
    assert [json.loads(line)["late"] for line in tail("--json")] == [False, True]


def test_a_wrong_namespace_is_an_error(tail):
    with pytest.raises(SystemExit, match="check --namespace"):
        tail()


def test_it_follows_changes_but_not_heartbeats(kafka, tmp_path):
    outputs = Outputs(kafka)
    outputs.send(status())
    with Command(kafka, tmp_path, "tail", "alerts", "status") as command:
        command.wait_to_say("healthy")
        outputs.send(status(), status(state="fault"), alert("a"))
        command.wait_to_say("It is fault")
        command.wait_to_say("Alert a")
        assert len(command.log().splitlines()) == 3
