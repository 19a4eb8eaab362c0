import socket
import subprocess
import sys

import psutil
import pytest

from driftwarden.connectors.kafka.broker import HOST, free_port, local_broker
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.errors import UserError
from tests.kafka.support import wait_for


def test_the_broker_stays_on_loopback_and_ends_with_its_parent(java, tmp_path):
    port = free_port()
    words = [sys.executable, "-m", "driftwarden", "broker", "--port", str(port), "--dir", tmp_path]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as parent:
        try:
            assert f"ready at {HOST}:{port}" in parent.stdout.readline()
            counts = ensure_topics(KafkaSettings(f"{HOST}:{port}", "plant", partitions=3))
            assert set(counts) == set(Topics("plant").all) and counts["plant.sensors"] == 3
            (jvm,) = [one for one in psutil.Process(parent.pid).children(True) if one.name() == "java"]
            assert {one.laddr.ip for one in jvm.net_connections() if not one.raddr} == {HOST}
        finally:
            parent.kill()
    wait_for(lambda: not jvm.is_running(), "the end of the JVM")


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server((HOST, 0)) as taken, pytest.raises(UserError, match=r"port \d+ is in use"):
        local_broker(taken.getsockname()[1], tmp_path).__enter__()


def test_without_java_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="needs Java 17"):
        local_broker(0, tmp_path).__enter__()
