"""An exception inside a model, and settings that change between two starts."""

import pytest

from driftwarden.errors import StateError
from driftwarden.schemas.outputs import Alert, Reject
from driftwarden.stages.diagnosis.faults import Faults
from driftwarden.stages.drift.detectors import Detectors
from tests.stages.drive import Plant
from tests.stages.streams import noise, pieces, wide
from tests.stages.test_plant_life import EPISODE, late_tag, run, says


def break_for_pump(monkeypatch, kind):
    process = kind.process
    monkeypatch.setattr(
        kind,
        "process",
        lambda own, rows, **more: [][0] if rows.asset == "pump" else process(own, rows, **more),
    )


def test_a_defect_in_one_assets_detector_spares_the_others_and_is_not_healthy(monkeypatch):
    first, *blocks, last = pieces(wide(noise(800)), range(600, 720, 5))
    plant = Plant(live=True, restart=True).send(first)
    with monkeypatch.context() as patch:
        break_for_pump(patch, Detectors)
        for block in blocks:
            plant.send(block).wait(5)
        assert plant.status.state == "silent"
        assert "IndexError" in plant.of(Reject)[0].reason
        assert plant.send(wide(noise(600), asset="fan")).status.state == "healthy"
    assert (plant.send(last).status.asset, plant.status.state) == ("pump", "healthy")


def test_a_defect_in_the_fault_model_spares_the_drift_alerts(monkeypatch):
    break_for_pump(monkeypatch, Faults)
    plant = run(*pieces(late_tag(), range(0, 5000, 50)))
    assert plant.steps() == EPISODE
    assert 0 < len(plant.of(Reject)) < 10
    assert says(plant, "Diagnosis has failed")


def restarted(plant, **tables):
    again = Plant(**tables)
    for before, after in zip(plant.stages, again.stages, strict=True):
        after.restore("pump", before.save("pump"))
    return again


def test_changed_row_settings_apply_after_a_restart_or_are_refused():
    values = noise(2000)
    values[1000:, 1] += 8
    first, second = pieces(wide(values), [900])
    plant = Plant().send(first)
    again = restarted(plant, rows={"ignore": ["t1"], "lateness": "1min"}).send(second).finish()
    assert (again.of(Alert), again.status.rows) == ([], 2000)
    with pytest.raises(StateError, match=r"rows\.period has changed"):
        restarted(plant, rows={"period": "1min"})
