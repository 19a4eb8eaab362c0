"""After each fault the outputs, taken once by id, equal a file run's."""

import signal
import threading

import msgspec
import numpy as np
import psutil
from confluent_kafka import OFFSET_END, Consumer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from driftwarden.connectors.kafka.broker import free_port, local_broker
from driftwarden.connectors.kafka.clients import client_config, connect
from driftwarden.connectors.kafka.publisher import Publisher
from driftwarden.connectors.kafka.settings import KafkaSettings
from driftwarden.connectors.kafka.topics import ensure_topics
from driftwarden.schemas.records import Label, Samples
from driftwarden.schemas.times import MINUTE
from tests.agents import fleet
from tests.kafka.crashing import STEPS
from tests.kafka.plant import Plant, last_line, wait_until_saved
from tests.kafka.support import PATIENCE, produce, read_topic, wait_for


def crashing(plant, step, name):
    env = {"CRASH_AT": step, "CRASH_SIGNAL": name}
    return plant.worker(env=env, module="tests.kafka.crashing", worker={"session_timeout": "3s"})


def configure(kafka, topic, config):
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in config.items()
    ]
    admin = connect(kafka)
    for outcome in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=entries)]
    ).values():
        outcome.result()


def test_kill_at_every_step_of_a_checkpoint(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path, assets=6, rows=1200, with_model=True)
    plant.send(0.15)
    for step in STEPS:
        plant.send(0.1)
        assert crashing(plant, step, "SIGKILL").wait() == -signal.SIGKILL, step
    plant.send()
    plant.assert_same_as_file_run(plant.worker())


def test_workers_join_and_leave_under_load(kafka, start_worker, tmp_path):
    plant = Plant(msgspec.structs.replace(kafka, partitions=4), start_worker, tmp_path, assets=12, rows=1500)
    done = threading.Event()

    def feed():
        while not done.wait(0.2) and len(plant.unsent) > plant.total / 5:
            plant.send(0.005)

    def shares(*workers):
        return sorted(worker.metric("partitions") * worker.metric("ready") for worker in workers)

    first = plant.worker().wait_ready()
    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        second = plant.worker()
        wait_for(lambda: shares(first, second) == [2, 2])
        third = plant.worker()
        wait_for(lambda: shares(first, second, third) == [1, 1, 2])
        assert first.stop() == 0
        wait_for(lambda: shares(second, third) == [2, 2])
        second.kill()
    finally:
        done.set()
        feeder.join()
    plant.send()
    plant.assert_same_as_file_run(third)


def test_a_paused_worker_wakes_after_losing_its_partitions(kafka, start_worker, tmp_path):
    """It sleeps once before a commit, and once just before it would delete entries of the table."""
    plant = Plant(kafka, start_worker, tmp_path, rows=1200)
    plant.send(0.2)
    for step in ("before the commit", "before old entries are deleted"):
        plant.send(0.1)
        sleeper = crashing(plant, step, "SIGSTOP")
        wait_for(lambda: psutil.Process(sleeper.process.pid).status() == psutil.STATUS_STOPPED)  # noqa: B023
        successor = plant.worker()
        plant.send(0.2)
        wait_until_saved(successor, 0.2 * plant.total)
        if step == "before the commit":
            assert successor.stop() == 0  # an empty group would accept a commit from anybody
        sleeper.process.send_signal(signal.SIGCONT)
        wait_for(lambda: sleeper.log().count("ready after") > 1)  # noqa: B023
        assert (sleeper.stop(), successor.stop()) == (0, 0)
    plant.send()
    plant.assert_same_as_file_run(plant.worker())


def test_a_broker_restart(java, start_worker, tmp_path):
    port, folder = free_port(), tmp_path / "kafka ü"
    with local_broker(port, folder) as address:
        plant = Plant(KafkaSettings(address, "plant", partitions=2), start_worker, tmp_path)
        worker = plant.worker()
        plant.send(0.3)
        wait_until_saved(worker, 1)
        plant.send(0.3)
    with local_broker(port, folder):
        plant.send()
        plant.assert_same_as_file_run(worker)
        assert worker.stop() == 0
        worker = plant.worker(worker={"stall_timeout": "6s"}).wait_ready()
    wait_for(lambda: worker.get("/live")[0] == worker.get("/ready")[0] == 503)
    assert "no progress in" in last_line(worker)


def test_a_rejected_send_stops_the_worker_and_loses_nothing(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path)
    for topic in (plant.topics.drift_log, plant.topics.drift_state, plant.topics.alerts):
        configure(kafka, topic, {"max.message.bytes": "300"})  # ticks and tombstones still pass
        plant.send(0.25)
        assert f"Kafka refused a message for {topic}" in last_line(plant.worker())
        configure(kafka, topic, {"max.message.bytes": "1048588"})
    plant.send()
    plant.assert_same_as_file_run(plant.worker())


def test_a_compacted_changelog_and_overwritten_offsets(kafka, start_worker, tmp_path):
    plant = Plant(kafka, start_worker, tmp_path)
    state = plant.topics.drift_state
    configure(
        kafka, state, {"segment.ms": "100", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    )
    worker = plant.worker()
    for tenth in range(1, 6):
        plant.send(0.1)
        wait_until_saved(worker, tenth * plant.total // 10)

    def compacted():
        offsets = [message.offset() for message in read_topic(kafka, state) if message.partition() == 0]
        return len(offsets) < 0.7 * max(offsets, default=0)

    wait_for(compacted, "the log cleaner")
    assert worker.stop() == 0
    plant.send()

    tool = Consumer(client_config(kafka) | {"group.id": plant.topics.group})
    partitions = [
        TopicPartition(topic, n) for topic in (plant.topics.sensors, *plant.topics.logs) for n in (0, 1)
    ]
    ends = [
        TopicPartition(one.topic, one.partition, tool.get_watermark_offsets(one)[1]) for one in partitions
    ]
    assert not any(one.error for one in tool.commit(offsets=ends, asynchronous=False))
    tool.close()
    plant.assert_same_as_file_run(plant.worker())


def test_twenty_megabytes_of_state_for_one_asset(kafka, start_worker, tmp_path):
    """A label for all of its rows then sends them on as one record, far larger than a Kafka message."""

    config = fleet.CONFIG | {"assets": [{"match": "big", "drift": {"history_kib": 32 << 10}}]}
    plant = Plant(kafka, start_worker, tmp_path, config=config)
    rows, tags = 110_000, tuple(f"t{n}" for n in range(50))
    values = np.random.default_rng(0).normal(size=(rows, len(tags)))
    values[-3000:-2000, :5] += 9
    times = fleet.START + np.arange(rows) * MINUTE
    first, rest = (
        Samples("big", tags, times[part], values[part]) for part in np.split(np.arange(rows), [-2500])
    )
    label = Label("big", "order-1", "normal", int(times[0]), int(times[-4000]))
    plant.expected |= fleet.file_run([first, label, rest], None, config)

    worker = plant.worker(worker={"checkpoint_every": "1h"})
    with Publisher(kafka) as publisher:
        publisher.publish(first)
        wait_for(lambda: worker.metric("rows_total") == len(first.times))
        assert worker.stop() == 0
        assert sum(len(one.value() or b"") for one in read_topic(kafka, plant.topics.drift_state)) > 20e6
        publisher.publish(label)
        publisher.publish(rest)
    plant.send()
    plant.assert_same_as_file_run(plant.worker())


def test_hundreds_of_assets_in_a_partition(kafka, start_worker, tmp_path):
    plant = Plant(msgspec.structs.replace(kafka, partitions=1), start_worker, tmp_path, assets=300, rows=300)
    worker = plant.worker(worker={"session_timeout": "3s"})
    plant.send(0.75)
    wait_until_saved(worker, 0.75 * plant.total)
    plant.send(0.1)
    worker.kill()
    plant.send()
    plant.assert_same_as_file_run(plant.worker())


def test_losses_stop_the_worker_with_a_way_forward(kafka, start_worker, tmp_path):
    plant, admin = Plant(kafka, start_worker, tmp_path), connect(kafka)
    plant.send(0.4)
    worker = plant.worker()
    wait_until_saved(worker, 0.4 * plant.total)
    assert worker.stop() == 0

    line = last_line(plant.worker(config={"drift": {"baseline": 300}}))
    assert "drift.baseline" in line and "--accept-loss" in line

    produce(kafka, plant.topics.labels, [("pump-0", b"never read")] * 3)
    for outcome in admin.delete_records([TopicPartition(plant.topics.labels, 0, OFFSET_END)]).values():
        outcome.result()
    assert "3 messages expired" in last_line(plant.worker())
    worker = plant.worker("--accept-loss")
    plant.send(0.2)
    wait_until_saved(worker, 0.2 * plant.total)

    # A recreated input topic starts its offsets again, and must not pass for repeats.
    admin.delete_topics([plant.topics.sensors])[plant.topics.sensors].result()
    assert f"topic {plant.topics.sensors} was deleted" in last_line(worker)
    ensure_topics(kafka)
    plant.send()
    plant.assert_same_as_file_run(worker := plant.worker())
    assert worker.stop() == 0

    admin.delete_topics([plant.topics.drift_state])[plant.topics.drift_state].result()
    wait_for(lambda: plant.topics.drift_state not in admin.list_topics(timeout=PATIENCE).topics)
    assert "is missing or damaged" in last_line(plant.worker())

    for outcome in admin.create_partitions(
        [NewPartitions(name, 3) for name in plant.topics.internal]
    ).values():
        outcome.result()
    assert "had 2 partitions" in last_line(plant.worker())
