"""A worker's ordinary life."""

import asyncio
import json
import select
import socket
import time

import msgspec
import psutil
import pytest
from aiokafka import AIOKafkaClient
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from driftwarden.agents.cluster import Address
from driftwarden.connectors.kafka.broker import HOST, free_port
from driftwarden.connectors.kafka.clients import connect, producer_config
from driftwarden.schemas.encoding import decode_output
from driftwarden.schemas.gateways.messages import REPLAY_HEADER
from driftwarden.schemas.outputs import Alert
from tests.agents import fleet
from tests.kafka.plant import Plant, last_line
from tests.kafka.support import PATIENCE, produce, read_json, read_topic, wait_for


def test_outputs_equal_a_file_run_and_a_clean_stop_repeats_nothing(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path, with_model=True)
    plant.send(0.5)
    produce(kafka, plant.topics.sensors, [("pump-0", b"{")])
    worker = plant.worker(worker={"checkpoint_every": "1h"}).wait_ready()
    wait_for(lambda: worker.metric("rows_total") == plant.total / 2 and worker.metric("assets") == 4)
    wait_for(lambda: worker.metric("latency_seconds_count") and worker.metric("checkpoint_age_seconds"))
    assert (worker.metric("rejects_total"), worker.metric("partitions"), worker.metric("ready")) == (1, 2, 1)
    assert 'driftwarden_lag_messages{partition="0"' in worker.get("/metrics")[1]
    assert (worker.get("/live")[0], worker.get("/table/")[0]) == (200, 404)
    listening = [one.laddr for one in psutil.Process(worker.process.pid).net_connections() if not one.raddr]
    assert listening == [(HOST, worker.port)]
    assert worker.stop() == 0
    assert [line.split()[1] for line in worker.log().splitlines()] == ["INFO"] * 5

    plant.send()
    plant.assert_same_as_file_run(plant.worker())
    lines = [line for line in plant.lines() if b'"silence"' not in line]
    assert len(lines) == len(plant.expected)
    assert any(b"p_values" in line for line in lines)
    assert [(one["topic"], one["excerpt"]) for one in plant.rejects()] == [(plant.topics.sensors, "{")]


def test_tombstones_transactions_and_every_compression(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path)
    worker = plant.worker()
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        plant.send(0.1, **{"compression.type": codec})
        produce(kafka, plant.topics.sensors, [("pump-0", None), ("pump-1", None)])
    produce(kafka, plant.topics.drift_log, [("junk", None)])
    producer = Producer(producer_config(kafka) | {"transactional.id": kafka.namespace})
    producer.init_transactions(PATIENCE)
    aborted = fleet.json_messages(fleet.recording(4, 900, seed=1))
    while plant.unsent:
        ends = (producer.abort_transaction, producer.commit_transaction)
        for messages, end in zip((aborted[-len(plant.unsent) :][:200], plant.take(0.2)), ends, strict=True):
            producer.begin_transaction()
            for key, value in messages:
                producer.produce(plant.topics.sensors, value, key)
            producer.flush(PATIENCE)
            end(PATIENCE)
    plant.assert_same_as_file_run(worker)
    wait_for(lambda: worker.metric(f'lag_messages{{partition="0",topic="{plant.topics.sensors}"') == 0)
    assert plant.rejects() == []


def test_silence_replay_headers_and_avro(kafka, start_worker, tmp_path):
    kafka = msgspec.structs.replace(kafka, output_format="avro")
    plant = Plant(kafka, start_worker, tmp_path, assets=1, rows=300)
    worker = plant.worker(config={"assets": [{"match": "fan", "rows": {"silence": "2s"}}]}).wait_ready()
    producer = Producer(producer_config(kafka))
    for key, value in plant.take(1):
        producer.produce(plant.topics.sensors, value, key, headers=[REPLAY_HEADER])
    for second in range(-20, 0):
        row = {"asset": "fan", "time": int(time.time()) + second, "values": {"speed": second}}
        producer.produce(plant.topics.sensors, json.dumps(row), "fan")
    producer.flush(PATIENCE)

    def alerts():
        messages = read_topic(kafka, plant.topics.alerts)
        return {(decode_output(Alert, one.value()).kind, one.key(), bool(one.headers())) for one in messages}

    wait_for(lambda: alerts() >= {("drift", b"pump-0", True), ("silence", b"fan", False)})
    wait_for(lambda: worker.metric("open_episodes") >= 1)


def test_a_gateway_topic_with_other_partitions_and_keys(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path)
    topic = f"{kafka.namespace}-gateway"
    config = {"ingest": {"gateways": [{"topic": topic, "format": "influx", "tag": "{@field}"}]}}
    assert f"topic {topic} does not exist" in last_line(plant.worker(config=config))

    admin = connect(kafka)
    admin.create_topics([NewTopic(topic, 5)])[topic].result()
    workers = [plant.worker(config=config) for _ in range(2)]
    lines = [
        (f"host-{one.asset}", f"plant,asset={one.asset} {fields} {time * 1000}")
        for one in plant.records
        for time, values in zip(one.times.tolist(), one.values.tolist(), strict=True)
        for fields in [",".join(f"{tag}={value}" for tag, value in zip(one.tags, values, strict=True))]
    ]
    wait_for(lambda: [worker.metric("partitions") for worker in workers] == [1, 1])
    produce(kafka, topic, lines)
    plant.assert_same_as_file_run(*workers)
    assert {one["asset"] for one in read_json(kafka, plant.topics.status)} >= {"pump-0", "pump-3"}


def test_a_table_gives_each_assets_present_state(kafka, start_worker, tmp_path):
    """With no checkpoint yet, so it cannot have come from the changelog."""
    plant = Plant(kafka, start_worker, tmp_path)
    worker = plant.worker(module="tests.kafka.tables", worker={"checkpoint_every": "1h"})
    plant.send(0.5)
    wait_for(lambda: worker.metric("rows_total") == plant.total / 2)

    def tables():
        before = worker.log().count("tables: ")
        wait_for(lambda: worker.log().count("tables: ") > before + 1)
        return json.loads(worker.log().split("tables: ")[-2].splitlines()[0])

    first = tables()
    plant.send()
    plant.assert_same_as_file_run(worker)
    last = tables()
    assert worker.metric("checkpoint_bytes_total") == 0
    for name, kind in {plant.topics.drift_state: "Drift", plant.topics.diagnosis_state: "Diagnosis"}.items():
        assert sorted(last[name]) == [one.asset for one in plant.records]
        for asset, (structure, digest) in last[name].items():
            assert structure.startswith(kind) and [structure, digest] != first[name].get(asset)


def test_the_producer_is_idempotent(kafka, start_worker, tmp_path):
    """Only such a producer's batches carry an id, by which the broker drops a retry."""
    plant = Plant(msgspec.structs.replace(kafka, partitions=1), start_worker, tmp_path, assets=1, rows=400)
    plant.send()
    worker = plant.worker()
    plant.assert_same_as_file_run(worker)
    assert worker.stop() == 0

    async def producer_id(topic):
        client = AIOKafkaClient(bootstrap_servers=kafka.brokers)
        await client.bootstrap()
        await client.add_topic(topic)
        request = FetchRequest(0, 1, 1 << 20, 0, [(topic, [(0, 0, 1 << 20)])], rack_id="")
        response = await client.send(client.cluster.leader_for_partition(Address(topic, 0)), request)
        await client.close()
        ((_, (partition,)),) = response.topics
        return MemoryRecords(partition[-1]).next_batch().producer_id

    assert all(asyncio.run(producer_id(one)) >= 0 for one in (plant.topics.alerts, plant.topics.drift_state))


def test_the_environment_neither_redirects_nor_stops_a_worker(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path, assets=1, rows=400)
    plant.send()
    with socket.create_server((HOST, 0)) as decoy:
        address = f"{HOST}:{decoy.getsockname()[1]}"
        env = dict.fromkeys(["WEB_PORT", "FAUST_WEB_PORT", "F_CONSOLE_PORT"], f"tcp://{address}")
        env |= dict.fromkeys(["BROKER_URL", "BROKER_PRODUCER_URL"], f"kafka://{address}")
        plant.assert_same_as_file_run(plant.worker(env=env | {"APP_VERSION": "2", "APP_WEB_ENABLED": "1"}))
        assert select.select([decoy], [], [], 0)[0] == []


def test_a_failure_in_an_agent_or_in_faust_stops_the_worker(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path)
    plant.send()
    for place in ("an agent", "a service of Faust"):
        worker = plant.worker(module="tests.kafka.failing", env={"FAIL_IN": place})
        assert worker.wait() == 1
        assert worker.log().splitlines()[-1] == f"RuntimeError: a defect in {place}"
    plant.assert_same_as_file_run(plant.worker())


def test_an_unreachable_broker_gives_one_line(kafka, start_worker):
    worker = start_worker(kafka=msgspec.structs.replace(kafka, brokers=f"{HOST}:{free_port()}"))
    assert "cannot connect to Kafka" in last_line(worker)
    assert len(worker.log().splitlines()) == 1


@pytest.mark.parametrize(
    ("partitions", "policy", "message"),
    [(3, "compact", "need equal numbers of partitions"), (2, "delete", "set it to compact")],
)
def test_internal_topics_that_would_lose_state_are_refused(kafka, start_worker, partitions, policy, message):
    admin, prefix = connect(kafka), f"{kafka.namespace}.internal"
    state = NewTopic(f"{prefix}.drift-state", partitions, config={"cleanup.policy": policy})
    for outcome in admin.create_topics([NewTopic(f"{prefix}.drift-log", 2), state]).values():
        outcome.result()
    assert message in last_line(start_worker())
