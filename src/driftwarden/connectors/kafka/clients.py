"""Connecting to the cluster: one set of settings for confluent-kafka and for the agents' client."""

import logging
import re
import time
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient

from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.security import Security
from driftwarden.errors import UserError

_library_log = logging.getLogger("driftwarden.librdkafka")
_library_log.addHandler(logging.NullHandler())


def client_config(kafka: KafkaSettings) -> dict[str, Any]:
    """What every confluent-kafka client needs. It holds the secrets, so never log it."""
    config: dict[str, Any] = {
        "bootstrap.servers": ",".join(kafka.addresses),
        "client.id": "driftwarden",
        "security.protocol": kafka.protocol,
        "logger": _library_log,
    }
    if kafka.uses_tls:
        config |= tls_config(kafka)
    if kafka.username:
        config |= {
            "sasl.mechanism": kafka.sasl_mechanism,
            "sasl.username": kafka.username,
            "sasl.password": kafka.password(),
        }
    return config


def tls_config(security: Security) -> dict[str, str]:
    """As confluent-kafka's clients take it, that of the Schema Registry included."""
    security.tls_context()  # for its clear errors
    given = {
        "ssl.ca.location": security.ca_file,
        "ssl.certificate.location": security.certificate_file,
        "ssl.key.location": security.key_file or security.certificate_file,
        "ssl.key.password": security.certificate_file and security.key_password(),
    }
    return {key: str(value) for key, value in given.items() if value}


def producer_config(kafka: KafkaSettings) -> dict[str, Any]:
    """Keeps the order through retries, and puts each key where a Java producer would."""
    return client_config(kafka) | {"enable.idempotence": True, "partitioner": "murmur2_random"}


def check_reachable(kafka: KafkaSettings, timeout: float = 10) -> None:
    """Raises one `UserError` that says why the cluster cannot be used."""
    connect(kafka, timeout)


def connect(kafka: KafkaSettings, timeout: float = 10) -> AdminClient:
    """An admin client that the cluster has answered."""
    errors: list[KafkaError] = []
    options: dict[str, Any] = {"error_cb": errors.append, "reconnect.backoff.max.ms": 500}
    admin = AdminClient(client_config(kafka) | options)
    deadline = time.monotonic() + timeout
    patience = 0.5
    while True:
        try:
            admin.list_topics(timeout=patience)
            return admin
        except KafkaException:
            admin.poll(0)
        refusals = [error for error in errors if error.code() == KafkaError._AUTHENTICATION]
        patience = min(2 * patience, deadline - time.monotonic())
        if len(refusals) >= len(kafka.addresses) or patience <= 0:
            raise UserError(_explain(kafka, refusals or errors))


def _explain(kafka: KafkaSettings, errors: list[KafkaError]) -> str:
    causes = [error for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
    detail = re.sub(r"^\S+: | \(after \d+ms.*", "", causes[0].str()) if causes else "no answer"
    codes = {error.code() for error in causes}
    if KafkaError._AUTHENTICATION in codes:
        advice = "check kafka.username, the password and kafka.sasl_mechanism"
    elif KafkaError._SSL in codes or "SSL routines" in detail:
        advice = "check kafka.ca_file, the broker's name and, if it demands one, kafka.certificate_file"
    elif KafkaError._RESOLVE in codes or "refused" in detail:
        advice = "check --brokers, or start a local one with `driftwarden broker`"
    else:
        advice = (
            f"check --brokers, and that this listener speaks {kafka.protocol} (kafka.tls, kafka.username)"
        )
    return f"cannot connect to Kafka at {kafka.brokers} ({' '.join(detail.split())}): {advice}"
