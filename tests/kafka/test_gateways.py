"""A worker on gateway topics, with a stand-in for the Schema Registry."""

import msgspec
from confluent_kafka.admin import NewTopic

from driftwarden.cli import main
from driftwarden.connectors.kafka.clients import connect
from driftwarden.connectors.kafka.registry import schema_lookup
from driftwarden.connectors.kafka.settings import RegistrySettings
from driftwarden.connectors.kafka.subscriber import present_status
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.schemas.avro import schema_text
from driftwarden.schemas.encoding import decode_output
from driftwarden.schemas.outputs import Alert
from tests.agents import fleet
from tests.kafka.plant import QUICK
from tests.kafka.support import produce, read_topic, wait_for
from tests.schemas.gateways import writers
from tests.schemas.registry import running_registry


def test_gateways_give_the_file_runs_alerts_through_a_registry_outage(kafka, start_worker):
    records, topics = fleet.recording(3, 500, name="line.pump"), Topics(kafka.namespace)
    sources = {f"{kafka.namespace}-{name}": name for name in ("kepware", "influx")}
    admin = connect(kafka)
    for outcome in admin.create_topics([NewTopic(topic, 3) for topic in sources]).values():
        outcome.result()
    ensure_topics(kafka)
    gateways = [{"topic": topic, "format": name} for topic, name in sources.items()]
    gateways[1]["tag"] = "@field"
    with running_registry() as registry:
        registry.add("samples", schema_text("Sample"))
        config = fleet.CONFIG | {
            "worker": QUICK,
            "ingest": {"gateways": gateways},
            "kafka": {"output_format": "avro", "registry": {"url": registry.url}},
        }
        worker = start_worker(config=config).wait_ready()
        registry.fault = (503, "down")
        for (topic, name), record in zip(
            [*sources.items(), (topics.sensors, "confluent")], records, strict=True
        ):
            produce(kafka, topic, writers.written(getattr(writers, name), [record]))
        wait_for(lambda: "waits for the schema registry" in worker.log(), "the worker to meet the outage")
        registry.fault = None
        kafka = msgspec.structs.replace(kafka, registry=RegistrySettings(registry.url))
        lookup, expected = schema_lookup(kafka), fleet.file_run(records)

        def alerts():
            found = (
                decode_output(Alert, message.value(), lookup) for message in read_topic(kafka, topics.alerts)
            )
            return fleet.by_id(map(msgspec.json.encode, found))

        wait_for(lambda: alerts() == expected, "the alerts of the file run")
        assert not read_topic(kafka, topics.rejects)
        assert all(message.value()[0] == 0 for message in read_topic(kafka, topics.alerts))

        settings = str(worker.folder / "settings.toml")
        main(["shelve", "line.pump-0", "8h", "--config", settings])
        wait_for(lambda: present_status(kafka)["line.pump-0"].shelved_until, "the shelving")


def test_a_long_wait_shows_in_readiness_and_the_status_and_odd_ids_cause_none(kafka, start_worker):
    topics, (record,) = Topics(kafka.namespace), fleet.recording(1, 300)
    first, *rest = writers.written(writers.confluent, [record])
    row = {"asset": record.asset, "time": int(record.times[0]) - 1_000_000, "values": {record.tags[0]: 0}}

    def state():
        found = present_status(kafka).get(record.asset)
        return found and (found.state, found.message)

    with running_registry() as registry:
        registry.add("samples", schema_text("Sample"))
        config = fleet.CONFIG | {"worker": QUICK, "kafka": {"registry": {"url": registry.url}}}
        worker = start_worker(config=config).wait_ready()
        registry.fault = (503, "down")
        produce(kafka, topics.sensors, [(first[0], b"\0\x80junk"), (first[0], msgspec.json.encode(row))])
        wait_for(state, "the row behind a negative id")
        produce(kafka, topics.sensors, [first, *rest])
        wait_for(lambda: state()[0] == "unwatched", "the status to show the wait")
        (code, text), live = worker.get("/ready"), worker.get("/live")[0]
        assert (code, live) == (503, 200) and "schema registry" in text and "schema registry" in state()[1]
        registry.fault = None
        wait_for(lambda: state()[0] != "unwatched" and worker.get("/ready")[0] == 200, "the wait to end")
        assert worker.metric("rows_total") == 301 and len(read_topic(kafka, topics.rejects)) == 1
