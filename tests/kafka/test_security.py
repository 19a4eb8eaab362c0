"""Both clients against a broker that demands TLS, certificates, passwords and access rights."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from confluent_kafka import admin as kafka_admin
from cryptography.hazmat.primitives import serialization
from msgspec.structs import replace

from driftwarden.connectors.kafka.broker import HOST, free_port, local_broker
from driftwarden.connectors.kafka.clients import check_reachable, connect
from driftwarden.connectors.kafka.publisher import publish_paced
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.subscriber import present_status
from driftwarden.errors import UserError
from tests.kafka.plant import Plant, last_line
from tests.kafka.readers import certificate
from tests.kafka.support import PATIENCE, wait_for

PASSWORD = 'tr0ub4dor =,"3'
KEY_PASSWORD = "open-sesame"
USERS = ("worker", "publisher", "subscriber", "nobody")


@pytest.fixture(scope="module")
def secured(java, tmp_path_factory):
    """The plain listener is the administrator's."""
    folder = tmp_path_factory.mktemp("secured")
    (server, server_key), (client, client_key) = certificate(folder, "broker"), certificate(folder, "worker")
    (folder / "keystore.pem").write_text(server_key.read_text() + server.read_text())
    locked = serialization.load_pem_private_key(client_key.read_bytes(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(KEY_PASSWORD.encode()),
    )
    client_key.write_bytes(locked)
    (folder / "password").write_text(PASSWORD + "\n")
    ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", "TLS", "MUTUAL", "LOGIN")}
    at = {name: f"{HOST}:{port}" for name, port in ports.items()}
    modules = "org.apache.kafka.common.security"
    accounts = " ".join(f"user_{user}={json.dumps(PASSWORD)}" for user in USERS)
    scram = f"{modules}.scram.ScramLoginModule required;"
    plain = f"{modules}.plain.PlainLoginModule required {accounts};"
    protocols = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,LOGIN:SASL_SSL"
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in at.items()),
        "controller.quorum.voters": f"1@{at['CONTROLLER']}",
        "listener.security.protocol.map": protocols,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "keystore.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(client),
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/,DEFAULT",
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with local_broker(ports["PLAINTEXT"], folder / "kafka", properties) as address:
        open_door = KafkaSettings(address, "plant", partitions=2)
        admin = connect(open_door, PATIENCE)
        for mechanism in (kafka_admin.ScramMechanism.SCRAM_SHA_256, kafka_admin.ScramMechanism.SCRAM_SHA_512):
            info = kafka_admin.ScramCredentialInfo(mechanism, 4096)
            logins = [
                kafka_admin.UserScramCredentialUpsertion(user, info, PASSWORD.encode()) for user in USERS
            ]
            for outcome in admin.alter_user_scram_credentials(logins).values():
                outcome.result()
        tls = replace(open_door, brokers=at["TLS"], ca_file=server)
        yield SimpleNamespace(
            admin=open_door,
            tls=tls,
            mutual=replace(tls, brokers=at["MUTUAL"], certificate_file=client, key_file=client_key),
            login=replace(tls, brokers=at["LOGIN"], username="worker", password_file=folder / "password"),
        )


def grant_what_the_command_prints(kafka):
    words = [sys.executable, "-m", "driftwarden", "topics", "--namespace", kafka.namespace, "--json"]
    bindings = [
        kafka_admin.AclBinding(
            right["resource"],
            name,
            "prefixed" if right["prefixed"] else "literal",
            f"User:{right['role']}",
            "*",
            operation.replace("Configs", "_configs"),
            "allow",
        )
        for right in json.loads(subprocess.check_output(words))["acls"]
        for name in right["names"]
        for operation in right["operations"]
    ]
    admin = connect(kafka)
    for outcome in admin.create_acls(bindings).values():
        outcome.result()


def test_every_way_in_works_with_just_the_printed_rights(secured, start_worker, tmp_path):
    plant = Plant(secured.admin, start_worker, tmp_path)
    grant_what_the_command_prints(secured.admin)
    ways = [
        secured.tls,
        secured.mutual,
        replace(secured.login, sasl_mechanism="PLAIN"),
        replace(secured.login, sasl_mechanism="SCRAM-SHA-256", password_file=None),
        secured.login,
    ]
    env = {"DRIFTWARDEN_KAFKA_KEY_PASSWORD": KEY_PASSWORD, "DRIFTWARDEN_KAFKA_PASSWORD": PASSWORD}
    for kafka in ways:
        plant.send(0.2)
        worker = plant.worker("--verbose", kafka=kafka, env=env).wait_ready()
        wait_for(lambda: worker.metric("checkpoint_bytes_total") and worker.metric("rows_total"))  # noqa: B023
        if not plant.unsent:
            plant.assert_same_as_file_run(worker)
        assert worker.stop() == 0
        assert not any(text in worker.log() for text in (PASSWORD, KEY_PASSWORD, "no right"))

    assert "pump-0" in present_status(replace(secured.login, username="subscriber"))
    with pytest.raises(UserError, match="has live assets"):
        publish_paced(plant.records, replace(secured.login, username="publisher"), None)

    line = last_line(plant.worker(kafka=replace(secured.login, namespace="elsewhere")))
    assert "cannot be created" in line and "driftwarden topics" in line
    line = last_line(plant.worker(kafka=replace(secured.login, username="nobody")))
    assert "driftwarden topics" in line


def test_a_wrong_password_gives_one_line_without_it(secured, start_worker):
    worker = start_worker(
        kafka=replace(secured.login, password_file=None), env={"DRIFTWARDEN_KAFKA_PASSWORD": "guess-1"}
    )
    assert "check kafka.username, the password" in last_line(worker)
    assert len(worker.log().splitlines()) == 1 and "guess-1" not in worker.log()


@pytest.mark.parametrize(
    ("way", "change", "advice"),
    [
        ("tls", {"ca_file": None, "tls": True}, "kafka.ca_file"),
        ("tls", {"ca_file": None}, "kafka.tls"),
        ("mutual", {"certificate_file": None, "key_file": None}, "kafka.certificate_file"),
        ("mutual", {}, "key password"),
        ("login", {"password_file": None}, "DRIFTWARDEN_KAFKA_PASSWORD"),
        ("login", {"username": None, "password_file": None}, "kafka.username"),
    ],
)
def test_a_failed_connection_names_the_setting(secured, way, change, advice):
    def explained():
        with pytest.raises(UserError) as failure:
            check_reachable(replace(getattr(secured, way), **change), timeout=1)
        assert "\n" not in str(failure.value)
        return advice in str(failure.value)

    wait_for(explained, f"advice on {advice}")
