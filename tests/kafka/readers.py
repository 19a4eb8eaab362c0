"""What the tests of tail, the dashboard and the bridges share: real servers and clients, on loopback."""

import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest
from confluent_kafka import Producer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from paho.mqtt import client as paho

from driftwarden.connectors.kafka.broker import HOST, free_port
from driftwarden.connectors.kafka.clients import producer_config
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.gateways.messages import REPLAY_HEADER
from driftwarden.schemas.outputs import Alert, Diagnosis, Reject, Status
from tests.kafka.support import PATIENCE, wait_for

OPCUA_ENDPOINT = r"opc\.tcp://\S+driftwarden"


class Outputs:
    """Stands where a worker would, at the writing end of the output topics."""

    def __init__(self, kafka):
        topics = Topics(kafka.namespace)
        ensure_topics(kafka, topics.outputs)
        self.topics = dict(zip((Alert, Diagnosis, Status, Reject), topics.outputs, strict=True))
        self._producer = Producer(producer_config(kafka))

    def send(self, *records, replay=False, format="json", **options):
        for record in records:
            value, headers = encode_output(record, format), [REPLAY_HEADER] if replay else []
            self._producer.produce(self.topics[type(record)], value, record.asset, headers=headers, **options)
        assert self._producer.flush(PATIENCE) == 0


class Command:
    """A driftwarden command in a process of its own, which is killed at the end of a `with`."""

    def __init__(self, kafka, folder, *words, config="", env=None):
        folder = Path(tempfile.mkdtemp(dir=folder))
        self._log = folder / "log"
        (folder / "reader.toml").write_text(config)
        options = [
            "--brokers",
            kafka.brokers,
            "--namespace",
            kafka.namespace,
            "--config",
            folder / "reader.toml",
        ]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "driftwarden", *map(str, [*words, *options])],
                stdout=log,
                stderr=log,
                env=os.environ | (env or {}),
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log())

    def log(self):
        return self._log.read_text()

    def wait_to_say(self, pattern):
        wait_for(lambda: self.process.poll() is not None or re.search(pattern, self.log()), pattern)
        found = re.search(pattern, self.log())
        assert found, self.log()
        return found[0]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log()


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self._program = shutil.which("mosquitto") or shutil.which(
            "mosquitto", path="/usr/sbin:/usr/local/sbin"
        )
        if not self._program:
            pytest.skip("no mosquitto: install it, as with `apt-get install mosquitto`")
        self.port, self._file = free_port(), folder / "mosquitto.conf"
        self._file.write_text(f"user {getpass.getuser()}\nlistener {self.port} {HOST}\n{settings}\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._file])
        wait_for(lambda: self._process.poll() is not None or listens(self.port), "Mosquitto")
        assert self._process.poll() is None

    def stop(self):
        self._process.terminate()
        self._process.wait()


class MqttListener:
    """Hears every topic. With a `session`, the broker keeps messages for it while it is away."""

    def __init__(self, port, session="", ca_file=None, login=None):
        self.messages, subscribed = [], []
        self._client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, clean_session=not session)
        if ca_file:
            self._client.tls_set(str(ca_file))
        if login:
            self._client.username_pw_set(*login)
        self._client.on_connect = lambda client, *_: client.subscribe("#", 1)
        self._client.on_subscribe = lambda *_: subscribed.append(True)
        self._client.on_message = lambda _client, _data, message: self.messages.append(message)
        self._client.reconnect_delay_set(1, 1)
        self._client.connect(HOST, port)
        self._client.loop_start()
        wait_for(lambda: subscribed, "the subscription")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def heard(self, part):
        """The payloads of the topics that hold this text."""
        return [json.loads(message.payload) for message in self.messages if part in message.topic]

    def wait(self, part, **fields):
        def matches():
            return [payload for payload in self.heard(part) if fields.items() <= payload.items()]

        return wait_for(matches, f"{fields} on {part}")[-1]


class OpcUaEvents:
    """Collects the alert events of one node, for asyncua's synchronous client."""

    def __init__(self, client, node):
        self.events = []
        client.create_subscription(50, self).subscribe_events(node, client.get_node("ns=2;s=AlertEventType"))

    def event_notification(self, event):
        self.events.append(event)

    def ids(self):
        return [event.AlertId for event in self.events]


def listens(port):
    with suppress(OSError), socket.create_connection((HOST, port), 1):
        return True
    return False


def certificate(folder, name):
    """The files of a self-signed certificate for loopback, and of its key."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.IPAddress(ip_address(HOST))]
    signed = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    files, pem = (folder / f"{name}.pem", folder / f"{name}-key.pem"), serialization.Encoding.PEM
    files[0].write_bytes(signed.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return files
