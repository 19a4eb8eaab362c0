import numpy as np
import pytest

from driftwarden.models.kernn.calibration import SUBTLE
from driftwarden.schemas.records import Rows
from driftwarden.schemas.times import DAY
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.models.kernn.plant import run
from tests.stages.diagnosis.streams import (
    NAMES,
    alerts,
    cut,
    diagnoses,
    new_pump,
    restored,
    row_of,
    saved,
    steps,
    story,
)


def test_a_fault_raises_one_episode_and_clears_once(model):
    pump, rows = new_pump(model), story(("normal", 200), ("wear", 300), ("normal", 300))
    during = pump.process(cut(rows, 0, 500))
    assert pump.likely_fault == "wear"
    raised, cleared = alerts(during + pump.process(cut(rows, 500)))
    assert 200 <= row_of(raised.onset) < row_of(raised.time) < 225
    assert (raised.kind, raised.state, raised.fault, raised.severity) == ("fault", "raised", "wear", 800)
    assert (cleared.episode, cleared.reason, cleared.fault) == (raised.episode, "returned", "wear")
    assert 500 < row_of(cleared.time) < 580
    assert pump.likely_fault is None
    assert raised.time in [found.time for found in diagnoses(during) if found.classes == ["wear"]]


def test_another_fault_updates_the_episode(model):
    rows = story(("normal", 100), ("leak", 200), ("chatter", 200))
    assert steps(new_pump(model).process(rows)) == [("raised", "leak"), ("updated", "chatter")]


def test_a_fault_that_comes_and_goes_is_one_episode(model):
    rows = story(("normal", 50), *[("chatter", 60), ("normal", 20)] * 10)
    assert steps(new_pump(model).process(rows)) == [("raised", "chatter")]


@pytest.mark.parametrize("other", ["leak", "twin of normal"])
def test_a_healthy_machine_is_quiet(other):
    model = FaultModel.fit(
        [story((name, 400), labelled=True) for name in ("normal", other)], DiagnosisSettings()
    )
    out = new_pump(model, every=1000 * DAY).process(story(("normal", 50_000), seed=1))
    assert not alerts(out)
    assert 1 <= len(out) < 250


def test_an_unknown_fault_is_published_as_unfamiliar_and_raises_nothing(model):
    out = new_pump(model, every=DAY).process(story(("normal", 100), ("blockage", 200)))
    assert [(found.status, found.classes) for found in out] == [("single", ["normal"]), ("unfamiliar", [])]


def test_an_episode_that_nothing_confirms_any_more_ends(model):
    rows = story(("leak", 100), ("wear", 600))
    rows.values[100:, 4:] += 50
    assert [alert.reason for alert in alerts(new_pump(model).process(rows))] == [None, "unconfirmed"]


def test_diagnoses_come_periodically_or_for_every_row(model):
    rows = story(("normal", 200))
    assert [row_of(found.time) for found in new_pump(model).process(rows)] == [0, 60, 120, 180]
    every = new_pump(model, publish="rows").process(rows)
    assert len({found.id for found in every}) == 200
    for found in every:
        ranked = sorted(found.p_values.values())
        assert set(found.classes) == {name for name, p in found.p_values.items() if p > 0.05}
        assert (found.credibility, found.confidence) == (ranked[-1], pytest.approx(1 - ranked[-2]))
        assert found.p_values[found.label] == ranked[-1]


def test_tags_bind_by_name(model):
    rows = story(("normal", 50), ("leak", 50))
    other = Rows(
        "pump", ("extra", *NAMES[::-1]), rows.times, np.column_stack([rows.times, rows.values[:, ::-1]])
    )
    assert new_pump(model).process(other) == new_pump(model).process(rows)


def test_masked_tags_degrade_and_then_abstain_with_a_reason(model):
    pump, rows = new_pump(model, publish="rows"), story(("leak", 150))
    rows.values[:100, 6:], rows.values[50:100, 3:] = np.nan, np.nan
    assert steps(pump.process(cut(rows, 0, 50))) == [("raised", "leak")]
    assert "2 of the fault model's 8 tags have no value" in pump.notes()[0]
    assert pump.process(cut(rows, 50, 100)) == []
    assert pump.notes()[0].startswith("No diagnosis")
    assert len(pump.process(cut(rows, 100))) == 50
    assert (pump.notes(), pump.likely_fault) == ([], "leak")


def test_a_model_of_another_machine_gets_a_note(model):
    pump, rows = new_pump(model), story(("leak", 200), labelled=True)
    assert pump.process(Rows("pump", ("a", "b"), rows.times, rows.values[:, :2], labels=rows.labels)) == []
    assert "lacks 8 of the fault model's 8 tags, such as 'tag0'" in restored(pump, model).notes()[0]


def test_an_asset_keeps_little_of_its_own(model):
    for shared, limit in ((None, 300), (model, 72_000)):
        pump = new_pump(shared)
        pump.process(story(("normal", 2000)))
        assert len(saved(pump)) < limit


def test_an_open_episode_carries_over_to_a_retrained_model(model):
    pump, rows = new_pump(model), story(("leak", 200), ("normal", 200))
    raised = alerts(pump.process(cut(rows, 0, 100)))[0]
    for classes, reason in ((("normal", "leak", "blockage"), "returned"), (("normal", "wear"), "withdrawn")):
        runs = [story((name, 300), seed=7, labelled=True) for name in classes]
        later = restored(pump, FaultModel.fit(runs, DiagnosisSettings())).process(cut(rows, 100))
        assert [(alert.episode, alert.reason) for alert in alerts(later)] == [(raised.episode, reason)]
    assert [alert.reason for alert in restored(pump, None).process(cut(rows, 100))] == ["withdrawn"]


def test_a_healthy_stream_starts_as_healthy(model):
    first = [new_pump(model).process(story(("normal", 1), seed=seed))[0] for seed in range(100)]
    assert [found.classes for found in first].count(["normal"]) >= 95


def test_a_fault_that_differs_only_by_its_runs_slow_noise_stays_in_a_set_with_normal():
    def slow(name, rows, seed):
        values = run(name, rows, seed)
        values[:, :4] += run("drift", rows, seed, phi=0.99)[:, :4]
        return Rows("pump", NAMES, np.arange(rows) * 10**6, values, labels=[name] * rows)

    for seed in range(0, 9, 3):
        model = FaultModel.fit([slow("normal", 500, seed), slow("twin", 500, seed + 1)], DiagnosisSettings())
        assert "twin: too like 'normal'" in model.summary
        out = new_pump(model, publish="rows", learn=False).process(slow("normal", 5000, seed + 2))
        assert not alerts(out)
        assert np.mean(["normal" in found.classes for found in out]) > 0.93


def test_a_subtle_fault_raises_an_episode_only_during_a_drift(model):
    subtle = FaultModel(model.blob)
    subtle.classifier.model.calibration.nearness[subtle.classes.index("leak")] = SUBTLE
    pump, rows = new_pump(subtle), story(("leak", 200))
    assert not alerts(pump.process(cut(rows, 0, 100)))
    assert steps(pump.process(cut(rows, 100), drifting=True)) == [("raised", "leak")]
