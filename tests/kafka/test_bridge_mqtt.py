import subprocess
from urllib.parse import unquote

import pytest

from tests.kafka.readers import Command, Mosquitto, MqttListener, Outputs, certificate
from tests.kafka.support import PATIENCE
from tests.outputs import alert, status

ODD = "line 1/pump #2 + ü\x07"


@pytest.fixture
def bridge(kafka, tmp_path):
    def start(broker, config="", env=None):
        return Command(kafka, tmp_path, "bridge", "mqtt", "--port", broker.port, config=config, env=env)

    return start


def test_events_retained_status_and_the_last_will(kafka, tmp_path, bridge):
    outputs, prefix = Outputs(kafka), kafka.namespace
    outputs.send(status(state="fault", age=20), status(state="drift", severity=350), status("fan", age=600))
    with Mosquitto(tmp_path) as broker, MqttListener(broker.port) as scada, bridge(broker) as command:
        scada.wait(f"{prefix}/bridge/main", online=True, assets=2, stale_assets=1)
        outputs.send(alert("a"), alert("a"), alert("b", state="cleared"), alert("c", ODD))
        outputs.send(alert("r"), status(state="fault", replay=True), replay=True)
        assert scada.wait("/replay/alerts/pump", id="r", replay=True)["message"].startswith("[REPLAY]")
        scada.wait("/replay/status/pump", state="fault")
        scada.wait("/live/alerts/", id="c")
        assert [(each["id"], each["active"]) for each in scada.heard("/live/alerts/pump")] == [
            ("a", True),
            ("b", False),
        ]
        assert [each["state"] for each in scada.heard("/live/status/pump")] == ["drift"]
        assert ODD in {unquote(message.topic.split("/")[-1]) for message in scada.messages}

        command.process.kill()
        scada.wait("/bridge/main", online=False)
        with MqttListener(broker.port) as late:
            late.wait("/bridge/main", online=False)
            late.wait("/live/status/pump", state="drift", severity=350, stale=False)
            late.wait("/live/status/fan", state="stale", state_code=0)
            assert not late.heard("/alerts/")


def test_a_late_alert_has_a_topic_of_its_own_and_leaves_the_status_alone(kafka, tmp_path, bridge):
    outputs = Outputs(kafka)
    outputs.send(status(state="drift"))
    with Mosquitto(tmp_path) as broker, MqttListener(broker.port) as scada, bridge(broker):
        scada.wait("/live/status/pump", state="drift")
        outputs.send(alert("a"), alert("b", state="cleared", late=True))
        scada.wait("/live/late/pump", id="b", active=False)
        outputs.send(status("fan"))
        scada.wait("/live/status/fan")
        assert [(each["id"], each["active"]) for each in scada.heard("/live/alerts/pump")] == [("a", True)]
        assert {each["state"] for each in scada.heard("/live/status/pump")} == {"drift"}


def test_nothing_is_lost_or_repeated_when_the_broker_or_the_bridge_restarts(kafka, tmp_path, bridge):
    outputs = Outputs(kafka)
    outputs.send(alert("0"))
    keeps_sessions = f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    with Mosquitto(tmp_path, keeps_sessions) as broker, MqttListener(broker.port, "scada") as scada:
        with bridge(broker) as command:
            scada.wait("/alerts/", id="0")
            outputs.send(status())
            scada.wait("/status/")  # so the alert's round has been acknowledged
            broker.stop()
            outputs.send(*(alert(str(number)) for number in range(1, 600)))
            command.wait_to_say("connection is lost")
            broker.start()
            scada.wait("/alerts/", id="599")
            command.stop()
        outputs.send(alert("599"), alert("600"))
        with bridge(broker):
            scada.wait("/alerts/", id="600")
        assert [each["id"] for each in scada.heard("/alerts/")] == [str(number) for number in range(601)]


def test_a_broker_that_forgot_gets_the_status_again_and_a_status_goes_stale(kafka, tmp_path, bridge):
    outputs = Outputs(kafka)
    outputs.send(status("fan", "fault"))
    config = 'bridges = {stale_after = "1h", mqtt = {version = "3.1.1", prefix = "plant/health"}}'
    with Mosquitto(tmp_path) as broker, bridge(broker, config):
        with MqttListener(broker.port) as scada:
            scada.wait("plant/health/live/status/fan", state="fault")
        broker.stop()
        broker.start()
        with MqttListener(broker.port) as scada:
            scada.wait("plant/health/live/status/fan", state="fault")
            outputs.send(status(age=3597))
            scada.wait("/live/status/pump", state="stale", stale=True)
            scada.wait("/bridge/", stale_assets=1)


def test_tls_a_login_and_refusals(kafka, tmp_path, bridge):
    outputs, (own, key) = Outputs(kafka), certificate(tmp_path, "broker")
    outputs.send(alert("a"))
    users, rights = tmp_path / "users", tmp_path / "rights"
    users.write_text("bridge:open-sesame\nviewer:open-sesame\n")
    subprocess.run(["mosquitto_passwd", "-U", users], check=True)
    rights.write_text("user bridge\ntopic readwrite #\nuser viewer\ntopic read #\n")
    settings = f"certfile {own}\nkeyfile {key}\npassword_file {users}\nacl_file {rights}"

    def start(username="bridge", password="open-sesame", trusted=f'ca_file = "{own}"'):
        config = f'[bridges.mqtt]\nusername = "{username}"\n{trusted}'
        return bridge(broker, config, {"DRIFTWARDEN_MQTT_PASSWORD": password})

    def refusal(**options):
        with start(**options) as command:
            assert command.process.wait(PATIENCE) == 1
            assert "sesame" not in command.log() and "Traceback" not in command.log()
            return command.log()

    with Mosquitto(tmp_path, settings) as broker:
        assert "cannot trust" in refusal(trusted="")
        assert "Not authorized" in refusal(password="shut-sesame")
        assert "refused a message" in refusal(username="viewer")
        with MqttListener(broker.port, ca_file=own, login=("viewer", "open-sesame")) as scada, start():
            scada.wait("/live/alerts/pump", id="a")  # the refused alert was not counted as delivered
