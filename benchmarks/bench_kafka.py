"""A worker on real Apache Kafka, beside Quix Streams and beside the same stages with no broker.

Arguments choose sections: rows, fleet, vibration. DRIFTWARDEN_TEST_BROKERS names a broker to use.
"""

import json
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import closing, nullcontext
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
from confluent_kafka import OFFSET_END, Consumer, TopicPartition
from msgspec.structs import replace

from benchmarks.harness import cpu_seconds, table
from benchmarks.kafka_rig import QUIX, blocks, json_steps, quix_rows_per_cpu_second, rig, simulated
from driftwarden.agents.snapshots import MOST_PATCHES
from driftwarden.connectors.kafka.broker import KAFKA_VERSION, local_broker
from driftwarden.connectors.kafka.clients import client_config
from driftwarden.pipeline.models import models_for
from driftwarden.pipeline.settings import settings_from
from driftwarden.pipeline.training import train
from driftwarden.schemas.times import SECOND, to_micros
from driftwarden.simulators import stream
from driftwarden.simulators.presets import training_runs
from driftwarden.simulators.scenario import Bearing, Drift, Scenario, Tep
from driftwarden.stages.chain import Chain

BASELINE, WARM, TIMED, PACED = 500, 600, 5000, 5000
ASSETS, FLEET, FLEET_ROWS, SENSORS = 48, 1000, 3700, 50


def plant_config(folder):
    model = folder / "plant.model"
    if not model.exists():
        train(stream(Scenario(training_runs(Tep("plant")), 1, labelled=True)), settings_from({}), model)
    return {"model": str(model), "drift": {"baseline": BASELINE}}


def rows(brokers, folder):
    config, end = plant_config(folder), WARM + TIMED
    records = [
        simulated(Tep(f"plant-{n}", length=end + PACED, drifts=(fault,)))[0]
        for n in range(ASSETS)
        for fault in [Drift(WARM + 12 * n, "recurrent", length=100, every=600, times=16, fault="idv4")]
    ]
    warm, steps = blocks(records, 0, WARM, WARM), json_steps(records, WARM, end)
    timed = blocks(records, WARM, end, 500)

    with rig(brokers, folder, config) as own:
        own.start()
        own.send_avro(warm)
        as_json = own.send_json(steps)
        waits = latencies(own, records, end, as_json / 2)
    (peer,) = quix_rows_per_cpu_second(brokers, folder, json_steps(records, 0, WARM), (steps, 0))
    with rig(brokers, folder, config) as own:
        own.start()
        own.send_avro(warm)
        as_avro = own.send_avro(timed)
    settings = settings_from(config)
    chain = Chain(settings.for_asset, models_for(settings))
    chain.process(warm)
    alone = ASSETS * TIMED / cpu_seconds(lambda: [chain.process([block]) for block in timed])
    with rig(brokers, folder, config) as own:
        own.start(2)
        own.send_avro(warm)
        shared = own.send_json(steps)
        shares = [(one.metric("partitions"), one.metric("rows_total") / ASSETS / end) for one in own.workers]

    table(
        "Throughput",
        f"Rows of 52 tags for each CPU-second of the worker, on Apache Kafka {KAFKA_VERSION} with 12 "
        f"partitions. {ASSETS} simulated plants send {TIMED:,} rows each after their baselines, flat out, "
        "and are faulty a sixth of the time. The drift detector and the fault model are both on. The peer, "
        f"{QUIX.replace('==', ' ')}, only runs river's ADWIN on each tag, and saves no state.",
        ["Input", "Worker", "Compared with", "That", "Ratio"],
        [
            ["One JSON row a message", as_json, "Quix Streams with ADWIN", peer, as_json / peer],
            ["Avro blocks of 500 rows", as_avro, "The same stages with no broker", alone, as_avro / alone],
            ["JSON, two workers", shared, "One worker", as_json, shared / as_json],
        ],
    )
    table("Two workers", "How they shared that run.", ["Worker", "Partitions", "Share of the rows"],
          [[number + 1, *share] for number, share in enumerate(shares)])  # fmt: skip
    table(
        "Latency",
        "From producing the JSON row that sets off an alert to receiving the alert, at half that load.",
        ["Rows a second", "Alerts", "Median, ms", "99th percentile, ms", "Longest, ms"],
        [[round(as_json / 2), len(waits), *np.percentile(waits, [50, 99, 100]).round()]],
    )


def latencies(own, records, start, rate):
    steps, sent, waits = json_steps(records, start, start + PACED), {}, []
    options = {"group.id": own.kafka.namespace, "enable.auto.commit": False, "fetch.wait.max.ms": 100}
    with closing(Consumer(client_config(own.kafka) | options)) as consumer:
        consumer.assign(
            [TopicPartition(own.topics.alerts, n, OFFSET_END) for n in range(own.kafka.partitions)]
        )

        def listen(until):
            while message := consumer.poll(max(0, until - time.monotonic())):
                alert = json.loads(message.value())
                if at := alert["kind"] != "silence" and sent.get(
                    to_micros(datetime.fromisoformat(alert["time"]))
                ):
                    waits.append(1000 * (time.monotonic() - at))

        started = time.monotonic() + 1
        for number, step in enumerate(steps):
            listen(started + number * ASSETS / rate)
            sent[int(records[0].times[start + number])] = time.monotonic()
            own.produce(step)
        listen(time.monotonic() + 3)
    return waits


def fleet(brokers, folder):
    config, flat_out, paced = plant_config(folder), 60, 10
    plants = simulated(Tep("plant", count=20, length=FLEET_ROWS + flat_out + paced + 330))
    records = [replace(plants[n % len(plants)], asset=f"plant-{n}") for n in range(FLEET)]
    steps = json_steps(records, FLEET_ROWS, FLEET_ROWS + flat_out + paced)
    done = FLEET_ROWS + len(steps)
    trickle = [step[start : start + 10] for step in steps[flat_out:] for start in range(0, FLEET, 10)]
    phases = (steps[:flat_out], 0), (trickle, 10 / FLEET)
    peer = quix_rows_per_cpu_second(
        brokers, folder, json_steps(records, FLEET_ROWS - 40, FLEET_ROWS), *phases
    )

    with rig(brokers, folder, config | {"worker": {"checkpoint_every": "1h"}}) as own:
        own.start()
        own.send_avro(blocks(records, 0, FLEET_ROWS, 500))
        speeds = np.array([own.send_json(*phase) for phase in phases])
        resident = psutil.Process(own.workers[0].process.pid).memory_info().rss
        whole, _ = checkpoint(own)
        recoveries, costs = [], []
        for count in (30, 300):
            own.start()
            recoveries.append(float(re.search(r"ready after ([\d.]+)", own.workers[0].log())[1]))
            own.send_avro(blocks(records, done, done + count, count))
            size, seconds = checkpoint(own)
            patches = min(MOST_PATCHES, whole // size)
            hourly = 12 * (whole + patches * size) / (1 + patches)
            costs.append(
                [
                    f"A row every {300 // count} s",
                    round(size / 1e6),
                    round(seconds, 1),
                    round(hourly / 1e9, 1),
                ]
            )
            done += count
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024

    table(
        "A fleet of slow assets",
        f"{FLEET:,} healthy plants of 52 tags on one worker, after {FLEET_ROWS:,} rows each, which "
        "fill the history kept for labels. Each sends one JSON row in turn. Rows for each CPU-second:",
        ["Pace", "Worker", "Quix Streams with ADWIN", "Ratio"],
        zip(
            ["Flat out", "A row a second from each, spread evenly"], speeds, peer, speeds / peer, strict=True
        ),
    )
    table(
        "Memory and recovery",
        "The same fleet. Recovery is from being given the partitions to being ready, with no compaction yet. "
        "The peak covers checkpoints and recoveries.",
        ["Resident, MB", "Peak, MB", "A whole snapshot, MB", "Recovery, s"],
        [[round(resident / 1e6), round(peak / 1e6), round(whole / 1e6), max(recoveries)]],
    )
    table(
        "Changelog",
        "What one checkpoint of that fleet writes after five minutes of rows. The last column is worked out "
        "from that, and includes writing each state whole again whenever its patches have added up.",
        ["Pace", "A checkpoint, MB", "Seconds to write", "GB an hour"],
        costs,
    )


def checkpoint(own):
    """Stops the worker. Returns the bytes that its last checkpoint wrote, and the seconds that it took."""
    options = {"group.id": own.kafka.namespace, "enable.auto.commit": False, "enable.partition.eof": True}
    with closing(Consumer(client_config(own.kafka) | options | {"fetch.wait.max.ms": 10})) as consumer:
        unread = {(topic, n) for topic in own.topics.states for n in range(own.kafka.partitions)}
        ends = [
            TopicPartition(*one, consumer.get_watermark_offsets(TopicPartition(*one))[1]) for one in unread
        ]
        started, size = time.monotonic(), 0
        own.stop()
        seconds = time.monotonic() - started
        consumer.assign(ends)
        while unread:
            for message in consumer.consume(100, 0.1):
                if message.error():
                    unread.discard((message.topic(), message.partition()))
                else:
                    size += len(message.key()) + len(message)
    return size, seconds


def vibration(brokers, folder):
    bearing, seconds = Bearing("fan", length=8), 12
    signal = list(stream(Scenario((bearing,), seed=7)))
    records = [replace(one, asset=f"fan-{n}", replay=False) for one in signal for n in range(SENSORS)]
    warm = len(records) - SENSORS * seconds * SECOND // bearing.record
    with rig(brokers, folder, {}) as own:
        own.start()
        own.send_avro(records[:warm])
        speed = own.send_avro(records[warm:])
    table(
        "Vibration",
        f"{SENSORS} sensors at {bearing.rate / 1000} kHz send {seconds} s of signal in Avro messages of 2 s, "
        "which the worker turns into rows of features for the baseline.",
        ["Samples for each CPU-second", "Cores that the 50 sensors take"],
        [[speed, SENSORS * bearing.rate / speed]],
    )


def main():
    sections = {section.__name__: section for section in (rows, fleet, vibration)}
    with tempfile.TemporaryDirectory() as name:
        folder, address = Path(name), os.environ.get("DRIFTWARDEN_TEST_BROKERS")
        with nullcontext(address) if address else local_broker(0, folder / "kafka") as brokers:
            for section in sys.argv[1:] or sections:
                sections[section](brokers, folder)


if __name__ == "__main__":
    main()
