"""Each release's model file and saved states must open in every later one, and carry on.

`python -m tests.stages.test_stored FOLDER` stores those of a new release. Never rewrite an older one's.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import FLEET, Label, Rows
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.labels.recorded import labelled_runs
from tests.stages.drive import Plant
from tests.stages.situations import SITUATIONS, restore_situation, store_situations
from tests.stages.streams import at, noise, pieces, settings, wide

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
PARTS = (("drift", 0, "pump"), ("diagnosis", 1, "pump"), ("fleet", 1, FLEET))
SETTINGS = {"drift": {"baseline": 500}}


def recording(seed):
    """A leak, and then a second one, during which the state is saved."""
    values = noise(2600, seed=seed)
    values[800:1200, 1] -= 8
    values[1700:2200, 1] -= 8
    return wide(values)


def store(folder):
    labels = Label("pump", "1", "leak", at(800), at(1199)), Label("pump", "2", "normal", at(0), at(799))
    runs, _ = labelled_runs([*labels, recording(0)], settings().for_asset)
    model = FaultModel.fit(runs, settings().diagnosis, None)
    plant = Plant(model, live=True, **SETTINGS).send(labels[0], pieces(recording(1), [2000])[0]).wait(5)
    blobs = {name: plant.stages[stage].save(key) for name, stage, key in PARTS}
    folder.mkdir(exist_ok=True)
    for name, blob in (blobs | {"model": model.blob}).items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(blob, mtime=0))
    store_situations(folder)


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_model_and_state_carry_on(folder):
    def stored(name):
        return gzip.decompress((folder / f"{name}.gz").read_bytes())

    plant = Plant(FaultModel(stored("model")), live=True, **SETTINGS)
    for name, stage, key in PARTS:
        plant.stages[stage].restore(key, stored(name))
    plant.send(pieces(recording(1), [2000])[1]).finish()
    assert sorted(plant.steps()) == [("drift", "cleared"), ("fault", "cleared")]
    cleared = {alert.kind: alert for alert in plant.of(Alert)}
    assert (cleared["drift"].drift_type, cleared["fault"].fault) == ("recurrent", "leak")
    assert (plant.status.state, plant.status.rows, plant.status.labelled_episodes) == ("healthy", 2600, 2)
    assert plant.status.accuracy > 0.9


@pytest.mark.parametrize("situation", SITUATIONS)
@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_situation_carries_on_as_if_it_had_not_stopped(folder, situation):
    def course(plant):
        rows = [record for record in plant.between if isinstance(record, Rows)]
        times = [time for part in rows for time in part.times.tolist()]
        alerts = [(alert.asset, alert.kind, alert.state, alert.reason) for alert in plant.of(Alert)]
        status = plant.status.state, plant.status.rows, plant.status.dropped
        return np.vstack([part.values for part in rows]), times, alerts, status

    options, before, after = situation()
    unbroken = Plant(**options).send(*before)
    unbroken.outputs, unbroken.between = [], []
    wanted_rows, *wanted = course(unbroken.send(*after).finish())
    resumed = restore_situation(folder / f"{situation.__name__}.zip", Plant(**options))
    rows, *found = course(resumed.send(*after).finish())
    assert found == wanted
    np.testing.assert_allclose(rows, wanted_rows, rtol=1e-4, atol=1e-3)  # FFTs differ between machines


if __name__ == "__main__":
    store(Path(sys.argv[1]))
