"""From a simulated fault, through Kafka and a worker, to an MQTT subscriber and an OPC UA client."""

from asyncua.sync import Client
from msgspec.structs import replace

from driftwarden.connectors.kafka.broker import free_port
from driftwarden.connectors.kafka.publisher import Publisher
from driftwarden.connectors.kafka.topics import ensure_topics
from driftwarden.pipeline.settings import settings_from
from driftwarden.pipeline.training import train
from driftwarden.simulators import stream, truth
from driftwarden.simulators.presets import training_runs
from driftwarden.simulators.scenario import Drift, Scenario, Tep
from tests.kafka.readers import OPCUA_ENDPOINT, Command, Mosquitto, MqttListener, OpcUaEvents
from tests.kafka.support import wait_for

REACTOR = Tep("reactor", length=900)


def test_a_fault_reaches_both(kafka, start_worker, tmp_path):
    runs = tuple(run for run in training_runs(REACTOR) if run.name in ("normal", "idv1", "idv4"))
    train(stream(Scenario(runs, seed=1, labelled=True)), settings_from({}), tmp_path / "model")
    scenario = Scenario((replace(REACTOR, drifts=(Drift(700, fault="idv4"),)),), seed=2)
    ensure_topics(kafka)
    worker = start_worker("--model", str(tmp_path / "model"), config={"worker": {"tick_every": "300ms"}})
    with (
        Mosquitto(tmp_path) as broker,
        MqttListener(broker.port) as mqtt,
        Command(kafka, tmp_path, "bridge", "mqtt", "--port", broker.port),
        Command(kafka, tmp_path, "bridge", "opcua", "--port", free_port()) as server,
        Client(server.wait_to_say(OPCUA_ENDPOINT), timeout=60) as opcua,
    ):
        events = OpcUaEvents(opcua, opcua.nodes.server)
        worker.wait_ready()
        with Publisher(kafka) as publisher:
            for record in stream(scenario):
                publisher.publish(replace(record, replay=False))  # as the live plant

        mqtt.wait("/live/alerts/reactor", kind="drift", state="raised", tag1_name="reactor_water_valve_pct")
        fault = mqtt.wait("/live/alerts/reactor", kind="fault", state="raised", fault="idv4")
        mqtt.wait("/live/status/reactor", state="fault", fault="idv4", severity=600, replay=False)
        wait_for(lambda: fault["id"] in events.ids(), "the OPC UA event")
        event = events.events[events.ids().index(fault["id"])]
        assert (event.SourceName, event.Fault, event.Message.Text) == ("reactor", "idv4", fault["message"])
        assert event.Time >= truth(scenario)[0].start
        likely = opcua.get_node("ns=2;s=live/reactor/LikelyFault")
        wait_for(lambda: likely.read_data_value(raise_on_bad_status=False).Value.Value == "idv4")
