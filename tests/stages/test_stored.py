"""Each release's model file and saved states must open in every later one, and carry on.

`python -m tests.stages.test_stored FOLDER` stores those of a new release. Never rewrite an older one's.
"""

import gzip
import sys
from pathlib import Path

import pytest

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import FLEET, Label
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.labels.recorded import labelled_runs
from tests.stages.drive import Plant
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
    for name, blob in (blobs | {"model": model.to_bytes()}).items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(blob, mtime=0))


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_model_and_state_carry_on(folder):
    def stored(name):
        return gzip.decompress((folder / f"{name}.gz").read_bytes())

    plant = Plant(FaultModel.from_bytes(stored("model")), live=True, **SETTINGS)
    for name, stage, key in PARTS:
        plant.stages[stage].restore(key, stored(name))
    plant.send(pieces(recording(1), [2000])[1]).finish()
    assert sorted(plant.steps()) == [("drift", "cleared"), ("fault", "cleared")]
    cleared = {alert.kind: alert for alert in plant.of(Alert)}
    assert (cleared["drift"].drift_type, cleared["fault"].fault) == ("recurrent", "leak")
    assert (plant.status.state, plant.status.rows, plant.status.labelled_episodes) == ("healthy", 2600, 2)
    assert plant.status.accuracy > 0.9


if __name__ == "__main__":
    store(Path(sys.argv[1]))
