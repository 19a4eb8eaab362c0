import json

import pytest
from confluent_kafka.admin import AdminClient

from driftwarden.cli import main
from driftwarden.connectors.kafka.clients import client_config
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from tests.kafka.support import produce


def inspect(kafka, topic, *words):
    main(["inspect", "--topic", topic, "--brokers", kafka.brokers, "--namespace", kafka.namespace, *words])


def test_a_preview_shows_rows_and_rejects_and_joins_no_group(kafka, capsys):
    topic = Topics(kafka.namespace).sensors
    ensure_topics(kafka, [topic])
    rows = [
        {"asset": "pump", "time": f"2027-01-02T10:00:0{n}Z", "values": {"flow": n + 0.5}} for n in range(6)
    ]
    produce(kafka, topic, [("pump", value) for value in [*map(json.dumps, rows), "{broken"]])

    inspect(kafka, topic, "--last", "3")
    _, fourth, fifth, reject = capsys.readouterr().out.splitlines()
    assert fourth.split() == ["2027-01-02T10:00:04Z", "pump", "flow=4.5"] and fifth.endswith("flow=5.5")
    assert "not JSON" in reject and "{broken" in reject

    inspect(kafka, topic, "--json")
    assert [(tag["tag"], tag["count"]) for tag in json.loads(capsys.readouterr().out)] == [("flow", 6)]
    admin = AdminClient(client_config(kafka))
    assert not [
        g for g in admin.list_consumer_groups().result().valid if g.group_id.startswith(kafka.namespace)
    ]


def test_a_topic_that_the_workers_do_not_read_is_shown_raw(kafka, capsys):
    topic = Topics(kafka.namespace).rejects
    ensure_topics(kafka, [topic])
    inspect(kafka, topic)
    assert "holds no messages" in capsys.readouterr().out
    produce(kafka, topic, [("host", "cpu load=1")])
    inspect(kafka, topic)
    text = capsys.readouterr().out
    assert "ingest.gateways" in text and "cpu load=1" in text
    with pytest.raises(SystemExit, match="cannot read the topic"):
        inspect(kafka, f"{topic}-absent")
