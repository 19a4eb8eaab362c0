"""Fixtures for the tests on real Apache Kafka.

The broker is the one named by DRIFTWARDEN_TEST_BROKERS, else a container, else the local broker.
"""

import os
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from driftwarden.connectors.kafka import broker
from driftwarden.connectors.kafka.clients import check_reachable, connect
from driftwarden.connectors.kafka.settings import KafkaSettings
from tests.kafka.support import PATIENCE, Worker


def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.kafka)


@pytest.fixture(scope="session")
def brokers(request, tmp_path_factory):
    """The address of a running broker."""
    if address := os.environ.get("DRIFTWARDEN_TEST_BROKERS"):
        yield address
    elif docker_runs():
        with container_broker() as address:
            yield address
    else:
        request.getfixturevalue("java")
        with broker.local_broker(0, tmp_path_factory.mktemp("kafka")) as address:
            yield address


@pytest.fixture(scope="session")
def java():
    """For tests that start a local broker of their own."""
    if missing := broker.missing_programs():
        pytest.skip(
            f"no {' or '.join(missing)}: install Java 17 and Maven (most Kafka tests also run on Docker)"
        )


@pytest.fixture
def namespace(brokers):
    """A new namespace. Its topics are deleted after the test."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    yield name
    admin = connect(KafkaSettings(brokers), PATIENCE)
    if topics := [topic for topic in admin.list_topics(timeout=PATIENCE).topics if topic.startswith(name)]:
        for outcome in admin.delete_topics(topics).values():
            outcome.result()


@pytest.fixture
def kafka(brokers, namespace):
    return KafkaSettings(brokers, namespace, partitions=2)


@pytest.fixture
def start_worker(kafka, tmp_path):
    """`start_worker("--baseline", "200", config={"rows": {...}})` gives a `Worker`, killed after the test."""
    workers = []

    def start(*words, **options):
        workers.append(
            Worker(options.pop("kafka", kafka), tmp_path / f"worker-{len(workers)}", words, **options)
        )
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        print(f"--- {worker.folder.name} ---\n{worker.log()}")


def docker_runs():
    import docker

    with suppress(Exception):
        return docker.from_env(timeout=5).ping()
    return False


@contextmanager
def container_broker():
    from testcontainers.core.container import DockerContainer

    port = broker.free_port()
    address = f"{broker.HOST}:{port}"
    properties = broker.SINGLE_NODE | {
        "listeners": f"PLAINTEXT://:{port},CONTROLLER://:9093",
        "advertised.listeners": f"PLAINTEXT://{address}",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": "1@localhost:9093",
    }
    container = DockerContainer(f"apache/kafka:{broker.KAFKA_VERSION}")
    container.with_bind_ports(port, (broker.HOST, port))
    for key, value in properties.items():
        container.with_env("KAFKA_" + key.upper().replace(".", "_"), value)
    with container:
        check_reachable(KafkaSettings(address), PATIENCE)
        yield address
