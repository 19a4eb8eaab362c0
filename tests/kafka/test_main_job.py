"""A recording goes into Kafka, and the alerts and diagnoses of a file run come out."""

import json

from driftwarden.cli import main
from driftwarden.connectors.kafka.topics import Topics
from tests.kafka.support import read_json, wait_for


def through_kafka(kafka, start_worker, folder, model, recording, *options):
    """The lines of `run`, after checking that the worker publishes the same."""
    main(["run", recording, *options, "--model", model, "--out", str(folder)])
    start_worker("--model", model).wait_ready()
    main(
        [
            "replay",
            recording,
            *options,
            "--brokers",
            kafka.brokers,
            "--namespace",
            kafka.namespace,
            "--speed",
            "max",
        ]
    )
    topics, lines = Topics(kafka.namespace), []
    for name, topic in (("alerts", topics.alerts), ("diagnoses", topics.diagnoses)):
        wanted = [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
        wait_for(lambda: len(read_json(kafka, topic)) >= len(wanted), name)  # noqa: B023
        assert read_json(kafka, topic) == wanted
        lines.append(wanted)
    return lines


def test_tennessee_eastman_fault_1_is_found_and_named(kafka, start_worker, data, tmp_path):
    faults = {"d00": "normal", "d01": "idv1", "d04": "idv4", "d10": "idv10", "d11": "idv11"}
    labels, model = tmp_path / "labels.csv", str(tmp_path / "tep.model")
    labels.write_text("asset,label\n" + "".join(f"{name},{label}\n" for name, label in faults.items()))
    main(
        [
            "train",
            *(str(data / "tep" / f"{name}.dat") for name in faults),
            "--labels",
            str(labels),
            "--out",
            model,
        ]
    )
    recording = str(data / "tep" / "d01_te.dat")
    alerts, diagnoses = through_kafka(kafka, start_worker, tmp_path, model, recording, "--period", "3min")
    assert (alerts[0]["kind"], alerts[0]["state"]) == ("drift", "raised")
    assert "2000-01-01T08:00:00Z" <= alerts[0]["time"] <= "2000-01-01T08:45:00Z"  # rows 160 to 175
    assert {alert["fault"] for alert in alerts if alert["kind"] == "fault"} == {"idv1"}
    assert diagnoses[-1]["label"] == "idv1"


def test_a_simulated_fault_is_found_and_named(kafka, start_worker, tmp_path):
    scenario, model = tmp_path / "scenario.toml", str(tmp_path / "plant.model")
    scenario.write_text(
        'seed = 5\n[[machines]]\nkind = "tep"\nname = "plant"\n'
        'length = 960\ndrifts = [{at = 160, fault = "idv1"}]'
    )
    main(["simulate", str(scenario), "--out", str(tmp_path / "plant.csv")])
    main(["simulate", "tep", "--training", "--out", str(tmp_path / "training.csv")])
    main(["train", str(tmp_path / "training.csv"), "--out", model])
    alerts, _ = through_kafka(kafka, start_worker, tmp_path, model, str(tmp_path / "plant.csv"))
    assert alerts[0]["kind"] == "drift"
    assert "2025-01-01T08:00:00Z" <= alerts[0]["time"] <= "2025-01-01T08:45:00Z"
    assert [alert["fault"] for alert in alerts if alert["kind"] == "fault"][-1] == "idv1"


def test_the_demo_runs_through_kafka(java, tmp_path, capsys):
    main(["demo", "--kafka", "--out", str(tmp_path)])
    assert "The worker's alerts equal those of the file run." in capsys.readouterr().out
