import json
import time

from driftwarden.cli import main
from driftwarden.connectors.kafka.topics import Topics
from tests.kafka.support import read_json, read_topic, wait_for

RIG = """
[[machines]]
kind = "bearing"
name = "rig"
length = 150
rate = 12800
rpm = 1500
record = "500ms"
channels = ["near", "far"]
drifts = [{ at = 120, fault = "outer_race" }]
"""


def simulate(kafka, folder, *words):
    place = "--brokers", kafka.brokers, "--namespace", kafka.namespace, "--truth", str(folder / "truth.jsonl")
    main(["simulate", *words, *place])


def test_rows_go_out_at_the_set_rate(kafka, tmp_path):
    start = time.monotonic()
    simulate(kafka, tmp_path, "tep", "--assets", "2", "--rows", "101", "--rate", "200")
    assert time.monotonic() - start >= 1
    messages = read_topic(kafka, Topics(kafka.namespace).sensors)
    assert {message.key() for message in messages} == {b"plant-1", b"plant-2"}
    assert len(messages) > 2


def test_a_rig_gives_the_same_alert_through_kafka_as_through_its_file(kafka, start_worker, tmp_path):
    scenario, recording = tmp_path / "rig.toml", tmp_path / "rig.jsonl"
    scenario.write_text(RIG)
    start_worker("--baseline", "100").wait_ready()
    simulate(kafka, tmp_path, str(scenario))
    main(["simulate", str(scenario), "--out", str(recording)])
    main(["run", str(recording), "--baseline", "100", "--out", str(tmp_path)])
    expected = json.loads((tmp_path / "alerts.jsonl").read_text().splitlines()[0])
    assert (expected["kind"], expected["state"]) == ("drift", "raised")
    assert wait_for(lambda: read_json(kafka, Topics(kafka.namespace).alerts), "an alert")[0] == expected
