"""What bench_kafka stands on: simulated data, a namespace with workers, and the peer's environment."""

import subprocess
import time
import uuid
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np
import psutil
from confluent_kafka import Producer

from benchmarks.harness import peer_python
from driftwarden.connectors.kafka.clients import connect, producer_config
from driftwarden.connectors.kafka.publisher import Publisher
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.schemas.records import Samples
from driftwarden.schemas.times import iso
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Scenario
from tests.kafka.support import Worker

QUIX = "quixstreams==3.28.1"


def simulated(machine):
    """One `Samples` for each asset, with the six digits that a gateway might send."""
    blocks = {}
    for block in stream(Scenario((machine,), seed=7)):
        blocks.setdefault(block.asset, []).append(block)
    records = []
    for asset, own in blocks.items():
        values = np.vstack([block.values for block in own])
        scale = 10 ** (5 - np.floor(np.log10(np.abs(values).max(axis=0)))).clip(0)
        times = np.concatenate([block.times for block in own])
        records.append(Samples(asset, own[0].tags, times, np.round(values * scale) / scale))
    return records


def blocks(records, start, end, rows):
    return [
        Samples(one.asset, one.tags, one.times[part], one.values[part])
        for first in range(start, end, rows)
        for part in [slice(first, min(first + rows, end))]
        for one in records
    ]


def json_steps(records, start, end):
    """For each time, one (key, value) for each asset."""
    return [
        [
            (one.asset, msgspec.json.encode({"asset": one.asset, "time": when, "values": values}))
            for one in records
            for values in [dict(zip(one.tags, one.values[row].tolist(), strict=True))]
        ]
        for row in range(start, end)
        for when in [iso(records[0].times[row])]
    ]


class Rig:
    def __init__(self, kafka, folder, config):
        self.kafka, self.topics, self._folder, self._config = kafka, Topics(kafka.namespace), folder, config
        self.workers = []
        ensure_topics(kafka)
        self._producer = Producer(producer_config(kafka))

    def start(self, count=1):
        new = [Worker(self.kafka, self._folder / uuid.uuid4().hex, (), self._config) for _ in range(count)]
        self.workers += new
        shares = [self.kafka.partitions / len(self.workers)] * len(self.workers)
        self.wait(lambda: [one.metric("partitions") * one.metric("ready") for one in self.workers] == shares)

    def stop(self):
        while self.workers:
            self.workers.pop().stop()

    def wait(self, condition):
        while not condition():
            if stopped := [one for one in self.workers if one.process.poll() is not None]:
                raise SystemExit(stopped[0].log())
            time.sleep(0.25)

    def total(self, metric):
        return sum(one.metric(metric) for one in self.workers)

    def cpu(self):
        return sum(sum(psutil.Process(one.process.pid).cpu_times()[:2]) for one in self.workers)

    def produce(self, step):
        for key, value in step:
            while len(self._producer) > 90_000:
                self._producer.poll(0.01)
            self._producer.produce(self.topics.sensors, value, key)
        self._producer.poll(0)

    def send_json(self, steps, seconds_apart=0):
        def send():
            started = time.monotonic()
            for number, step in enumerate(steps):
                time.sleep(max(0, started + number * seconds_apart - time.monotonic()))
                self.produce(step)
            self._producer.flush()

        return self.timed(send, "rows_total", sum(map(len, steps)))

    def send_avro(self, records):
        def send():
            with Publisher(self.kafka) as publisher:
                for record in records:
                    publisher.publish(record)

        if isinstance(records[0], Samples):
            return self.timed(send, "rows_total", sum(len(one.times) for one in records))
        return self.timed(send, "waveform_samples_total", sum(len(one.samples) for one in records))

    def timed(self, send, metric, count):
        """The count for each CPU-second of the workers, until the last stage has nothing left to read."""
        wanted, cpu = self.total(metric) + count, self.cpu()
        send()
        if self.workers:
            self.wait(lambda: self.total(metric) >= wanted)
            time.sleep(2.1)  # the lag is measured at each tick
            self.wait(lambda: self.total("lag_messages") == 0)
            return count / (self.cpu() - cpu)
        return None


@contextmanager
def rig(brokers, folder, config):
    own = Rig(KafkaSettings(brokers, f"bench-{uuid.uuid4().hex[:8]}"), folder, config)
    try:
        yield own
    finally:
        for worker in own.workers:
            worker.kill()
        admin = connect(own.kafka)
        names = [
            name for name in admin.list_topics(timeout=60).topics if name.startswith(own.kafka.namespace)
        ]
        for outcome in admin.delete_topics(names).values():
            outcome.result()


def quix_rows_per_cpu_second(brokers, folder, warm, *phases):
    """Each phase is a list of steps and the seconds between them. Returns a figure for each."""
    phases = [(warm, 0), *phases]
    counts = [sum(map(len, steps)) for steps, _ in phases]
    with rig(brokers, folder, {}) as own:
        script = Path(__file__).with_name("quix_adwin.py")
        python = peer_python(QUIX, f"river=={version('river')}")  # it pins another confluent-kafka
        command = [python, "-I", script, brokers, own.topics.sensors, *map(str, np.cumsum(counts))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=folder) as peer:
            seconds = []
            for phase in phases:
                own.send_json(*phase)
                seconds.append(float(peer.stdout.readline()))
    return counts[1:] / np.diff(seconds)
