"""What the Kafka tests share: worker processes, reading and writing topics, and waiting for a condition."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from driftwarden.connectors.kafka.broker import HOST, free_port
from driftwarden.connectors.kafka.clients import client_config, producer_config

PATIENCE = int(os.environ.get("DRIFTWARDEN_TEST_PATIENCE", 240))


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.1)
    return result


def produce(kafka, topic, messages, **options):
    """Sends (key, value) pairs and waits for the broker."""
    producer = Producer(producer_config(kafka) | options)
    failures = []
    for key, value in messages:
        producer.produce(topic, value, key, on_delivery=lambda error, _: error and failures.append(error))
    assert producer.flush(PATIENCE) == 0 and not failures, failures


def read_topic(kafka, topic):
    """All that the topic holds now, as confluent-kafka messages."""
    options = {"group.id": "unused", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer(client_config(kafka) | options | {"fetch.wait.max.ms": 10})
    try:
        unread = set(consumer.list_topics(topic, PATIENCE).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        messages, deadline = [], time.monotonic() + PATIENCE
        while unread:
            assert time.monotonic() < deadline, f"could not read {topic} to its end"
            for message in consumer.consume(1000, 0.05):
                if message.error():
                    unread.discard(message.partition())
                else:
                    messages.append(message)
        return messages
    finally:
        consumer.close()


def read_json(kafka, topic):
    return [json.loads(message.value()) for message in read_topic(kafka, topic)]


class Worker:
    """A `driftwarden worker` process. `config` has the tables of its settings file."""

    def __init__(self, kafka, folder, words, config=None, env=None, module="driftwarden"):
        self.folder, self.port = folder, free_port()
        folder.mkdir()
        tables = dict(config or {})
        tables["kafka"] = {key: getattr(kafka, key) for key in kafka.__struct_fields__} | tables.get(
            "kafka", {}
        )
        tables["worker"] = {"http_port": self.port} | tables.get("worker", {})
        settings = folder / "settings.toml"
        settings.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in tables.items()))
        command = [sys.executable, "-m", module, "worker", "--config", str(settings), *words]
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | (env or {}))

    def log(self):
        return (self.folder / "log").read_text()

    def get(self, path):
        """The status and text of a page; status 0 if nothing listens."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{HOST}:{self.port}{path}", timeout=30) as page:
                return page.status, page.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def metric(self, name):
        """The sum over the series that start with this text."""
        lines = self.get("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"driftwarden_{name}"))

    def wait_ready(self):
        wait_for(lambda: self.process.poll() is not None or self.get("/ready")[0] == 200, "a ready worker")
        assert self.process.poll() is None, self.log()
        return self

    def wait(self):
        """The exit status."""
        return self.process.wait(PATIENCE)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()


def _toml(value):
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items() if item is not None)
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, default=str)
