"""A fit holds up its own partition, and nothing else. The outputs still equal a file run's."""

import json

import pytest

from driftwarden.stages.relay import partition_of
from tests.agents import fleet
from tests.kafka.plant import Plant, wait_until_saved
from tests.kafka.support import read_json, wait_for


@pytest.mark.parametrize("is_stopped", [False, True], ids=["finished", "given up"])
def test_the_worker_goes_on_during_a_fit(kafka, start_worker, tmp_path, is_stopped):
    plant, gate = Plant(kafka, start_worker, tmp_path, assets=6), tmp_path / "gate"
    worker = plant.worker(env={"FIT_GATE": str(gate)}, module="tests.kafka.slow_fits").wait_ready()
    plant.send(0.3)
    wait_for(gate.with_suffix(".reached").exists, "the fit")

    plant.send()
    others = {one.asset for one in plant.records if partition_of(one.asset, 2) != partition_of("pump-0", 2)}
    expected = {id for id, line in plant.expected.items() if json.loads(line)["asset"] in others}
    assert expected
    wait_for(lambda: expected <= fleet.by_id(plant.lines()).keys(), "the other partition's alerts")
    wait_until_saved(worker, 0)

    def heartbeats():
        return {one["heartbeat"] for one in read_json(kafka, plant.topics.status) if one["asset"] in others}

    before = heartbeats()
    wait_for(lambda: heartbeats() - before, "a heartbeat")
    assert (worker.get("/ready")[0], worker.get("/live")[0]) == (200, 200)

    if is_stopped:
        assert worker.stop() == 0
        worker = plant.worker()
    gate.touch()
    plant.assert_same_as_file_run(worker)
