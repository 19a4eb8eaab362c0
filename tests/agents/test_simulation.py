"""Seeded schedules of crashes, refused sends and stale workers, over the real stages and protocol."""

import asyncio
import math
import random
from collections import Counter

import pytest

from driftwarden.agents import checkpoints, snapshots
from driftwarden.agents.cluster import Address, Fenced
from driftwarden.agents.partitions import InputPartition, commit_inputs
from driftwarden.pipeline.settings import settings_from
from driftwarden.stages import relay
from tests.agents import fleet
from tests.agents.memory import TOPICS, Kafka, Link, load_partitions, take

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


async def simulate(seed, messages, model):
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
