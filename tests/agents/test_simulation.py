"""Seeded schedules of crashes, refused sends and stale workers, over the real stages and protocol."""

import asyncio
import json
import math
import random
from collections import Counter
from datetime import datetime

import numpy as np
import pytest

from driftwarden.agents import checkpoints, snapshots
from driftwarden.agents.cluster import Address, Fenced
from driftwarden.agents.partitions import InputPartition, commit_inputs
from driftwarden.pipeline.settings import settings_from
from driftwarden.schemas.records import Batch, Tick
from driftwarden.schemas.times import MINUTE, iso, to_micros
from driftwarden.stages import relay
from tests.agents import fleet
from tests.agents.memory import TOPICS, Kafka, Link, load_partitions, take
from tests.stages import upsets

YEAR = 365 * 1440  # rows
SETTINGS = settings_from(fleet.CONFIG)


class SimulatedWorker:
    def __init__(self, link, partitions):
        self.link, self.partitions = link, partitions
        self.tasks = {}

    def start(self, name, work):
        if name not in self.tasks:
            self.tasks[name] = asyncio.create_task(work())

    def save(self, partition):
        if isinstance(partition, InputPartition):
            return commit_inputs(self.link, [partition])
        return partition.checkpoint()

    def failure(self):
        done = [self.tasks.pop(name) for name, task in list(self.tasks.items()) if task.done()]
        return next(filter(None, [task.exception() for task in done]), None)

    def die(self, dice):
        """Some of what it had sent still arrives."""
        for task in self.tasks.values():
            task.cancel()
        for address, queue in self.link.queues.items():
            for _ in range(dice.randint(0, len(queue))):
                self.link.deliver(address)


async def simulate(seed, messages, model, last_tick=None):
    dice, kafka, faults = random.Random(seed), Kafka(inputs=3, partitions=2), Counter()
    for key, value in messages:
        kafka.append(Address(TOPICS.sensors, sum(key) % 3), key, value)
    workers = []

    async def start_worker():
        link = Link(kafka, held=True)
        workers.append(SimulatedWorker(link, await load_partitions(link, SETTINGS, model)))

    def finished():
        owner = workers[-1]
        unread = any(one.offset < len(kafka.logs[one.address]) for one in owner.partitions)
        return not (unread or owner.tasks or any(owner.link.queues.values()))

    await start_worker()
    for step in range(1_000_000):
        if last_tick and finished():
            [value], last_tick = relay.seal(Batch("", [Tick(last_tick, ())], [])), None
            for partition in range(2):
                kafka.append(Address(TOPICS.drift_log, partition), None, value)
        if finished():
            return kafka, faults
        worker, stormy = dice.choice(workers), step < 6000
        partition, roll = dice.choice(worker.partitions), dice.random()
        waiting = [address for address, queue in worker.link.queues.items() if queue]
        if stormy and roll < 0.004:
            faults["crash"] += 1
            worker.die(dice)
            workers.remove(worker)
        elif stormy and roll < 0.008 and len(workers) < 3:
            faults["stale worker"] += 1
            await start_worker()
        elif stormy and roll < 0.012 and waiting:
            faults["refused send"] += 1
            worker.link.deliver(dice.choice(waiting), refuse=True)
        elif stormy and roll < 0.1:
            worker.start(("save", partition.address), lambda w=worker, p=partition: w.save(p))
        elif roll < 0.5 and (fetched := kafka.fetch(partition, dice.randint(1, 25))).messages:
            worker.start(("take", partition.address), lambda p=partition, f=fetched: take(p, f))
        elif waiting:
            address = dice.choice(waiting)
            for _ in range(dice.randint(1, len(worker.link.queues[address]))):
                worker.link.deliver(address)
        await asyncio.sleep(0)
        if worker in workers and (error := worker.failure()):
            if not (isinstance(error, Fenced | ConnectionError) or "Kafka refused" in str(error)):
                raise error
            faults["fenced"] += isinstance(error, Fenced)
            worker.die(dice)
            workers.remove(worker)
        if not workers or workers[-1].link.generation != kafka.generation:
            await start_worker()
    raise AssertionError("the run did not end")


@pytest.fixture(scope="module")
def plant():
    records = fleet.recording(assets=4, rows=620)
    return fleet.json_messages(records), fleet.file_run(records, fleet.fault_model())


@pytest.mark.parametrize("seed", range(12))
def test_any_schedule_of_faults_gives_the_outputs_of_a_file_run(plant, seed, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONGEST_STALL", math.inf)  # the clock has no say in the schedule
    if seed % 2:
        monkeypatch.setattr(relay, "PIECE_BYTES", 400)
        monkeypatch.setattr(snapshots, "PIECE_BYTES", 20_000)
    messages, expected = plant
    kafka, faults = asyncio.run(simulate(seed, messages, fleet.fault_model()))
    assert faults.total() >= 5
    assert fleet.by_id(kafka.lines(TOPICS.alerts, TOPICS.diagnoses)) == expected
    assert not kafka.lines(TOPICS.rejects)


def upset_messages(samples, kind, dice):
    """The asset's second fault lies between rows 410 and 510."""
    rows, whole = len(samples.times), slice(None)
    if kind == "delay":
        every, start = dice.randint(8, 15), dice.randint(20, 100)
        sent = [(row, row, whole if row < start else slice(2)) for row in range(rows)]
        sent += [(row, row, slice(2, None)) for row in range(start, rows)]
        sent.sort(key=lambda one: (one[0] // every, one[2].start or 0))
    else:
        order, stamps = {
            "resend": upsets.resend(rows, dice.randint(250, rows), dice.randint(1, 250)),
            "backlog": upsets.backlog(
                rows, dice.randint(360, 390), 580, dice.choice([2, 9, 300]), dice.randint(7, 12)
            ),
            "clock": upsets.wrong_clock(rows, dice.choice([0, 150, 355]), dice.randint(365, 385), YEAR),
        }[kind]
        sent = [(row, stamp, whole) for row, stamp in zip(order.tolist(), stamps.tolist(), strict=True)]
    for row, stamp, tags in sent:
        values = dict(zip(samples.tags[tags], samples.values[row, tags].tolist(), strict=True))
        message = {"asset": samples.asset, "time": iso(fleet.START + stamp * MINUTE), "values": values}
        yield samples.asset.encode(), json.dumps(message).encode()


def raises(lines, asset):
    """The true row of each raised drift, and whether it was late."""
    alerts = [json.loads(line) for line in lines.values()]
    return sorted(
        ((to_micros(datetime.fromisoformat(alert["time"])) - fleet.START) // MINUTE % YEAR, alert["late"])
        for alert in alerts
        if (alert["asset"], alert["kind"], alert["state"]) == (asset, "drift", "raised")
    )


@pytest.mark.parametrize("seed", range(6))
def test_upset_gateways_and_faults_give_the_drifts_of_the_same_samples_in_order(seed, monkeypatch):
    monkeypatch.setattr(checkpoints, "_LONGEST_STALL", math.inf)
    dice, records = random.Random(seed), fleet.recording(assets=4, rows=720, seed=seed)
    kinds = dice.sample(["resend", "backlog", "delay", "clock"], 4)
    messages = [
        one for own, kind in zip(records, kinds, strict=True) for one in upset_messages(own, kind, dice)
    ]
    kafka, faults = asyncio.run(simulate(seed, messages, None, int(records[0].times[-1])))
    lines, expected = fleet.by_id(kafka.lines(TOPICS.alerts)), fleet.file_run(records)
    assert faults.total() >= 5
    assert not kafka.lines(TOPICS.rejects)
    for own, kind in zip(records, kinds, strict=True):
        (rows, late), (wanted, _) = (zip(*raises(one, own.asset), strict=True) for one in (lines, expected))
        np.testing.assert_allclose(rows, wanted, rtol=0, atol=0 if kind == "resend" else 3, err_msg=kind)
        assert late == (False, kind == "backlog", False)
