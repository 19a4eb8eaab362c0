"""A single-node Apache Kafka on loopback, run from Apache's own Maven artifacts."""

import base64
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from driftwarden.errors import UserError

KAFKA_VERSION = "4.4.0"
HOST = "127.0.0.1"
_PATIENCE = 240
_ARTIFACTS = (("org.apache.kafka", "kafka_2.13", KAFKA_VERSION), ("org.slf4j", "slf4j-simple", "1.7.36"))
_JAVA_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)
SINGLE_NODE = {
    "node.id": "1",
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "log.cleaner.dedupe.buffer.size": str(16 << 20),
    "log.cleaner.backoff.ms": "2000",
    "log.index.size.max.bytes": str(1 << 20),
    "num.network.threads": "2",
    "num.io.threads": "2",
}

# Runs a command until standard input closes, which it does however the parent ends, SIGKILL included.
_GUARD = """
import os, subprocess, sys, threading, time
child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
def stop():
    os.read(0, 1)
    child.terminate()
    time.sleep(25)
    child.kill()
threading.Thread(target=stop, daemon=True).start()
sys.exit(child.wait())
"""


@contextmanager
def local_broker(port: int, folder: Path, properties: Mapping[str, str] | None = None) -> Iterator[str]:
    """Gives "host:port" once the broker answers. Port 0 takes a free one. The folder keeps the topics."""
    port = port or free_port()
    with broker_process(port, folder, properties):
        yield f"{HOST}:{port}"


@contextmanager
def broker_process(
    port: int, folder: Path, properties: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """`properties` go before the broker's own, and must keep a listener on `port`."""
    if _answers(port):
        raise UserError(f"port {port} is in use: stop what listens there, or choose another with --port")
    java = [_program("java"), *_JAVA_OPTIONS, "-cp", str(_libraries() / "*")]
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    config, log = folder / "server.properties", folder / "broker.log"
    config.write_text(_properties(port, folder, properties or {}), encoding="utf-8")
    with log.open("wb") as output:
        if not (folder / "data" / "meta.properties").exists():
            cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
            command = [
                *java,
                "kafka.tools.StorageTool",
                "format",
                f"--cluster-id={cluster}",
                "-c",
                str(config),
            ]
            if subprocess.run(command, stdout=output, stderr=output).returncode:
                raise failure(folder)
        command = [sys.executable, "-I", "-S", "-c", _GUARD, *java, "kafka.Kafka", str(config)]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
        ) as process:
            deadline = time.monotonic() + _PATIENCE
            while not _answers(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise failure(folder)
                time.sleep(0.1)
            yield process


def failure(folder: Path) -> UserError:
    log = folder / "broker.log"
    lines = [line for line in log.read_text(errors="replace").splitlines() if line[:1].strip()]
    cause = next((line for line in lines if "Exception" in line or "Error" in line), "".join(lines[-1:]))
    if "UnsupportedClassVersionError" in "".join(lines):
        cause = f"Kafka {KAFKA_VERSION} needs Java 17 or later"
    return UserError(f"the broker stopped: {cause[:300]} (see {log})")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def missing_programs() -> list[str]:
    """Maven is needed only until the broker is in the cache."""
    needed = ["java"] if _cache().is_dir() else ["java", "mvn"]
    return [name for name in needed if not shutil.which(name)]


def _properties(port: int, folder: Path, extra: Mapping[str, str]) -> str:
    controller = f"{HOST}:{free_port()}"
    own = {
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{controller}",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": (folder / "data").as_posix(),
    }
    return "".join(f"{key}={_escaped(value)}\n" for key, value in {**SINGLE_NODE, **own, **extra}.items())


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with UTF-16 escapes."""
    units = value.encode("utf-16-be").hex(" ", 2).split()
    return "".join(chr(int(unit, 16)) if unit < "007f" and unit != "005c" else f"\\u{unit}" for unit in units)


def _answers(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=5):
        return True
    return False


def _program(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise UserError(
            f"the local broker needs Java 17 and Maven, and `{name}` was not found: "
            "`apt install default-jre-headless maven` or `brew install openjdk maven`"
        )
    return path


def _cache() -> Path:
    return user_cache_path("driftwarden") / f"kafka-{KAFKA_VERSION}"


def _libraries() -> Path:
    """The broker's jars, fetched once."""
    cache = _cache()
    if cache.is_dir():
        return cache
    maven = _program("mvn")
    print(f"Fetching Apache Kafka {KAFKA_VERSION} (45 MB) with Maven into {cache}", file=sys.stderr)
    cache.parent.mkdir(parents=True, exist_ok=True)
    coordinates = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>"
    needs = "".join(f"<dependency>{coordinates.format(*artifact)}</dependency>" for artifact in _ARTIFACTS)
    with tempfile.TemporaryDirectory(dir=cache.parent) as work:
        Path(work, "pom.xml").write_text(
            f"<project><modelVersion>4.0.0</modelVersion>{coordinates.format('driftwarden', 'broker', 1)}"
            f"<dependencies>{needs}</dependencies></project>"
        )
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        options = ["--batch-mode", "--quiet", "--strict-checksums", "-DincludeScope=runtime"]
        fetch = subprocess.run(
            [maven, *options, goal, "-DoutputDirectory=jars"], cwd=work, capture_output=True, text=True
        )
        if fetch.returncode:
            cause = (fetch.stdout + fetch.stderr).strip().partition("\n")[0]
            raise UserError(f"Maven could not fetch Kafka {KAFKA_VERSION}: {cause}")
        try:
            Path(work, "jars").rename(cache)
        except OSError:
            if not cache.is_dir():  # else another process was quicker
                raise
    return cache
