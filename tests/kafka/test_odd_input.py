"""What Kafka accepts from a gateway, and a worker must survive."""

import asyncio
import base64
import json
import re
import time
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.producer import message_accumulator, producer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from driftwarden.cli import main
from driftwarden.connectors.kafka.clients import connect, producer_config
from driftwarden.connectors.kafka.topics import Topics, ensure_topics, protect_backfills
from driftwarden.schemas.gateways.settings import GatewaySettings
from tests.kafka.plant import QUICK
from tests.kafka.support import PATIENCE, produce, read_json, read_topic, wait_for


def row(second, asset="pump"):
    return json.dumps(
        {"asset": asset, "time": 1_700_000_000 + second, "values": {"a": second, "b": 1}}
    ).encode()


class Latin1(str):
    def encode(self, *_):
        return super().encode("latin-1")


def test_a_header_key_that_is_not_utf8_costs_nothing(kafka, start_worker, monkeypatch, capsys):
    topics = Topics(kafka.namespace)
    ensure_topics(kafka)
    for module in (message_accumulator, producer):  # no other client lets Python send such a key
        monkeypatch.setattr(module, "DefaultRecordBatchBuilder", _DefaultRecordBatchBuilderPy)

    async def send(codec):
        async with AIOKafkaProducer(
            bootstrap_servers=kafka.brokers, compression_type=codec, linger_ms=500
        ) as to:
            for second in range(10):
                headers = [(Latin1("Gerät"), b"1")] * (second in (4, 7)) + [("driftwarden-replay", b"1")]
                await to.send(topics.sensors, row(second, str(codec)), partition=0, headers=headers)

    codecs = [None, "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        asyncio.run(send(codec))
    worker = start_worker(config={"worker": QUICK}).wait_ready()
    wait_for(lambda: worker.metric("rows_total") == 10 * len(codecs), "every row")
    wait_for(lambda: len(read_topic(kafka, topics.status)) >= len(codecs), "every asset's status")
    assert all(status["replay"] for status in read_json(kafka, topics.status))
    assert not read_topic(kafka, topics.rejects)
    main(["inspect", "--topic", topics.sensors, "--brokers", kafka.brokers, "--namespace", kafka.namespace])
    assert "a=7" in capsys.readouterr().out


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the worker's peak memory in /proc")
def test_a_backlog_that_compresses_well_is_unpacked_a_little_at_a_time(kafka, start_worker):
    def peak():
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.process.pid}/status").read_text())[1]) << 10
        )

    topics, samples = Topics(kafka.namespace), base64.b64encode(bytes(4 * 102_400)).decode()
    worker = start_worker(config={"worker": QUICK}).wait_ready()
    idle = peak()
    assert worker.stop() == 0
    waveforms = (
        json.dumps({"asset": "fan", "start": 1_700_000_000 + n, "rate": 102_400, "samples": samples})
        for n in range(1500)
    )
    zstd = {"compression.type": "zstd"}
    produce(kafka, topics.sensors, ((b"fan", one) for one in waveforms), **zstd)
    produce(kafka, topics.sensors, [(b"fan", bytes(100 << 20))], **zstd, **{"message.max.bytes": 200 << 20})
    produce(kafka, topics.sensors, [(b"fan", row(0))])
    worker = start_worker(config={"worker": QUICK}).wait_ready()
    wait_for(lambda: worker.metric("rows_total") == 1, "the row after the backlog")
    wait_for(lambda: worker.metric("waveform_samples_total") == 1500 * 102_400, "the backlog")
    (reject,) = read_json(kafka, topics.rejects)
    assert "unpacks to more than 64 MiB" in reject["reason"] and reject["offset"] == 1500
    assert peak() < idle + (400 << 20)


def test_a_backfill_is_kept_from_its_arrival_in_new_and_old_namespaces(kafka, caplog):
    def is_stamped_on_arrival(topic):
        sender = Producer(producer_config(kafka))
        sender.produce(topic, row(0), partition=0, timestamp=1_700_000_000_000)
        sender.flush(PATIENCE)
        return read_topic(kafka, topic)[-1].timestamp()[1] > 1000 * (time.time() - 86_400)

    topics, plant, admin = Topics(kafka.namespace), f"{kafka.namespace}-plant", connect(kafka)
    for outcome in admin.create_topics([NewTopic(topics.sensors, 1), NewTopic(plant, 1)]).values():
        outcome.result()
    ensure_topics(kafka)
    assert is_stamped_on_arrival(topics.labels) and not is_stamped_on_arrival(topics.sensors)
    protect_backfills(kafka, [GatewaySettings(plant)])
    wait_for(lambda: is_stamped_on_arrival(topics.sensors))
    assert not is_stamped_on_arrival(plant) and f"{plant} can expire" in caplog.text
    protect_backfills(kafka, [GatewaySettings(topics.sensors, time="@timestamp")])
    wait_for(lambda: not is_stamped_on_arrival(topics.sensors))
