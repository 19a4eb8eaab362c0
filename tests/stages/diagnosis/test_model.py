import numpy as np
import pytest
from numba.extending import is_jitted

from driftwarden.errors import StateError, UserError
from driftwarden.models.kernn import shapes, signatures, temporal
from driftwarden.pipeline.models import compile_kernels
from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.stored import to_state
from driftwarden.stages.diagnosis import issued, lessons
from driftwarden.stages.diagnosis.faults import FaultsState
from driftwarden.stages.diagnosis.model import FaultModel, FaultModelFile
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from driftwarden.stages.diagnosis.tracking import track
from tests.stages.diagnosis.streams import NAMES, cut, new_pump, saved, steps, story

SETTINGS = DiagnosisSettings()


def test_a_model_file_gives_the_same_diagnoses(model):
    loaded, rows = FaultModel(model.blob), story(("normal", 100), ("leak", 100))
    assert new_pump(loaded, publish="rows").process(rows) == new_pump(model, publish="rows").process(rows)
    assert (loaded.fingerprint, loaded.summary, loaded.tags) == (model.fingerprint, model.summary, NAMES)
    np.testing.assert_array_equal(loaded.healthy.values, model.healthy.values)


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["bag"]["starts"].__setitem__(1, 10**9),
        lambda model: model["calibration"]["starts"].__setitem__(-1, 0),
        lambda model: model["metric"].__setitem__("projection", np.zeros((1, 1), np.float32)),
        lambda model: model["features"]["healthy"]["tags"]["slot"].fill(99),
        lambda model: model["bag"].pop("shape"),
        lambda model: model["shapes"].update({name: array[:2] for name, array in model["shapes"].items()}),
    ],
)
def test_a_file_that_would_mislead_a_kernel_is_refused(model, damage):
    state = to_state(unpack("fault model", model.blob, FaultModelFile))
    damage(state["classifier"]["model"])
    with pytest.raises(StateError, match="damaged"):
        FaultModel(pack("fault model", state))


def test_a_cut_or_foreign_file_is_refused(model):
    for blob, message in ((model.blob[:-9], "damaged"), (b"time,a\n", "not a driftwarden fault model")):
        with pytest.raises(StateError, match=message):
            FaultModel(blob)


def test_one_recording_with_several_classes_and_unlabelled_rows():
    rows = story(
        ("normal", 200), ("blockage", 100), ("normal", 400), ("leak", 200), ("wear", 10), labelled=True
    )
    rows.labels[200:350] = [""] * 150
    shares = []
    model = FaultModel.fit([rows], SETTINGS, shares.append)
    assert model.classes == ["leak", "normal", "wear"]
    assert shares == sorted(shares)
    assert shares[-1] == 1
    np.testing.assert_array_equal(model.healthy.times, rows.times[350:700])
    assert "'wear' is uncalibrated: it needs 9 more labelled rows" in model.summary
    line = next(line for line in model.summary.splitlines() if line.startswith("leak"))
    assert line.split()[1:3] == ["200", "1"]


def test_training_files_bind_by_name():
    normal, leak = story(("normal", 300), labelled=True), story(("leak", 300), labelled=True)
    leak = Rows("other", NAMES[::-1], leak.times, leak.values[:, ::-1], labels=leak.labels)
    pump = new_pump(FaultModel.fit([normal, leak], SETTINGS))
    assert steps(pump.process(story(("normal", 100), ("leak", 100), seed=1))) == [("raised", "leak")]


def test_training_says_what_is_wrong_with_the_labels():
    normal, leak = story(("normal", 50), labelled=True), story(("leak", 50), labelled=True)
    foreign = Rows("fan", ("x",), leak.times, leak.values[:, :1], labels=leak.labels)
    for runs, message in (
        ([], "no labels"),
        ([normal], "only the class 'normal'"),
        ([normal, foreign], "lacks most"),
    ):
        with pytest.raises(UserError, match=message):
            FaultModel.fit(runs, SETTINGS)


def test_the_warm_up_compiles_what_real_rows_need(model):
    compile_kernels()
    new_pump(FaultModel(model.blob)).process(story(("leak", 5)))
    own = [
        item for item in vars(temporal).values() if is_jitted(item) and item.__module__ == temporal.__name__
    ]
    assert {len(kernel.signatures) for kernel in (*own, track)} == {1}


def test_a_model_and_a_state_do_not_depend_on_the_tuning_that_opens_them(monkeypatch):
    rows = story(("normal", 150), ("blockage", 200), ("normal", 100), ("blockage", 100), labelled=True)
    with monkeypatch.context() as other:
        for module, name, value in (
            (signatures, "PHASES", 3),
            (shapes, "AXES", 5),
            (issued, "RINGS", 4),
            (issued, "DEPTH", 50),
            (lessons, "CHUNK", 72),
        ):
            other.setattr(module, name, value)
        model = FaultModel.fit([story((name, 300), labelled=True) for name in ("normal", "leak")], SETTINGS)
        pump = new_pump(model, publish="rows", learn=False)
        pump.process(cut(rows, 0, 200))
        blob, expected = saved(pump), pump.process(cut(rows, 200))
    state = unpack("faults", blob, FaultsState)
    later = new_pump(FaultModel(model.blob), state, publish="rows", learn=False)
    assert later.process(cut(rows, 200)) == expected
    assert saved(later) == saved(pump)
