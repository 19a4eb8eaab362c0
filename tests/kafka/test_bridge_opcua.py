import pytest
from asyncua import ua
from asyncua.sync import Client

from driftwarden.connectors.kafka.broker import free_port
from tests.kafka.readers import OPCUA_ENDPOINT, Command, OpcUaEvents, Outputs, certificate
from tests.kafka.support import wait_for
from tests.outputs import alert, at, status


@pytest.fixture
def bridge(kafka, tmp_path):
    return lambda **options: Command(kafka, tmp_path, "bridge", "opcua", "--port", free_port(), **options)


def read(client, path):
    return client.get_node(f"ns=2;s={path}").read_data_value(raise_on_bad_status=False)


def test_nodes_quality_events_and_a_restart(kafka, bridge):
    outputs = Outputs(kafka)
    outputs.send(
        status(state="fault", severity=600, fault="leak"), status("pump/State"), status("fan", age=600)
    )
    outputs.send(alert("early"))
    outputs.send(status(replay=True), replay=True)
    with bridge() as command:
        with Client(command.wait_to_say(OPCUA_ENDPOINT), timeout=60) as client:
            live = client.nodes.objects.get_child(["2:driftwarden", "2:live"])
            assert sorted(node.read_browse_name().Name for node in live.get_children()) == [
                "fan",
                "pump",
                "pump%2FState",
            ]
            values = [
                read(client, f"live/pump/{name}").Value.Value for name in ("State", "Severity", "LikelyFault")
            ]
            assert values == ["fault", 600, "leak"]
            assert read(client, "replay/pump/Message").Value.Value == "[REPLAY] It is healthy."
            assert read(client, "live/fan/State").StatusCode.name == "BadNoCommunication"
            outputs.send(status("fan"))
            wait_for(lambda: read(client, "live/fan/State").Value.Value == "healthy")
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                client.get_node("ns=2;s=live/pump/State").write_value("healthy")
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                live.add_object(2, "mine")

            plant = OpcUaEvents(client, client.nodes.server)
            fan, replays = (
                OpcUaEvents(client, client.get_node(f"ns=2;s={path}")) for path in ("live/fan", "replay")
            )
            outputs.send(alert("r"), replay=True)
            outputs.send(alert("a", "fan"), alert("a", "fan"), alert("outage", "*", assets=["fan", "pump"]))
            wait_for(lambda: len(plant.events) >= 3 and fan.events and replays.events)
            assert (sorted(plant.ids()), fan.ids(), replays.ids()) == (["a", "early", "outage"], ["a"], ["r"])
            event = fan.events[0]
            assert (event.SourceName, event.Severity, event.Message.Text) == ("fan", 350, "Alert a.")
            assert (event.Time, event.Onset, event.Active, event.Tag) == (at(100), at(90), True, "flow")
        command.stop()

    outputs.send(alert("a", "fan"), alert("b", "fan"))
    with bridge() as command, Client(command.wait_to_say(OPCUA_ENDPOINT), timeout=60) as client:
        plant = OpcUaEvents(client, client.nodes.server)
        assert wait_for(plant.ids) == ["b"]


def test_a_late_alert_is_a_marked_event_and_leaves_the_variables_alone(kafka, bridge):
    outputs = Outputs(kafka)
    outputs.send(status(state="drift", severity=350))
    with bridge() as command, Client(command.wait_to_say(OPCUA_ENDPOINT), timeout=60) as client:
        plant = OpcUaEvents(client, client.nodes.server)
        outputs.send(alert("a"), alert("b", state="cleared", late=True))
        wait_for(lambda: len(plant.events) == 2)
        assert [(event.Late, event.Active) for event in plant.events] == [(False, True), (True, False)]
        values = [read(client, f"live/pump/{name}").Value.Value for name in ("State", "Severity")]
        assert values == ["drift", 350]


def test_a_certificate_and_a_login(kafka, tmp_path, bridge):
    Outputs(kafka).send(status())
    (own, key), visitor = certificate(tmp_path, "bridge"), certificate(tmp_path, "scada")
    config = f'[bridges.opcua]\ncertificate_file = "{own}"\nkey_file = "{key}"\nusername = "scada"'
    stranger, password = certificate(tmp_path, "stranger"), {"DRIFTWARDEN_OPCUA_PASSWORD": "open-sesame"}
    with bridge(config=config, env=password) as command:
        command.wait_to_say("client_certificates is empty")
    config += f'\nclient_certificates = ["{visitor[0]}"]'

    def state(username=None, password=None, encrypted=True, visitor=visitor):
        client = Client(url, timeout=60)
        client.application_uri = "urn:scada"
        if username:
            client.set_user(username)
            client.set_password(password)
        if encrypted:
            client.set_security_string(f"Basic256Sha256,SignAndEncrypt,{visitor[0]},{visitor[1]},{own}")
        try:
            client.connect()
            return read(client, "live/pump/State").Value.Value
        finally:
            client.disconnect()

    with bridge(config=config, env=password) as command:
        url = command.wait_to_say(OPCUA_ENDPOINT)
        assert state("scada", "open-sesame") == "healthy"
        for refused in [(), ("scada", "wrong"), ("admin", "open-sesame"), ("scada", "open-sesame", False)]:
            with pytest.raises(ua.UaError):
                state(*refused)
        with pytest.raises(ua.uaerrors.BadUserAccessDenied):
            state("scada", "open-sesame", visitor=stranger)
        command.wait_to_say("refused a client whose certificate")
        assert "sesame" not in command.log()
