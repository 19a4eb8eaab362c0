"""Conditions, controls, scores and what the alerts say of them."""

import logging
import re

import numpy as np
import pytest

from driftwarden.schemas.outputs import Alert, Reject, Status
from driftwarden.schemas.records import Command, Rows
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.stages.drive import Plant
from tests.stages.streams import noise, pieces, wide

LOAD = {"conditions": ["t0"]}


def loaded(rows=2000, extra_load=0.0):
    """t0 is the load. t1 and t3 follow it."""
    values = noise(rows)
    values[1000:, 0] += extra_load
    values[:, [1, 3]] += 3 * (values[:, :1] - 10)
    return values


def run(values, **drift):
    return Plant(drift=drift).send(wide(values)).finish()


def learned(plant):
    return [note for note in plant.status.notes if note.startswith("Learned a region")]


@pytest.mark.parametrize(
    ("conditions", "context"),
    [
        (["t0"], "at this t0"),
        (["t0", "t2"], "at this t0 and t2"),
        (["t0", "t2", "t3"], "in these conditions"),
    ],
)
def test_an_alert_says_what_is_expected(conditions, context):
    values = loaded()
    values[1500:, 1] += 10
    raised = run(values, conditions=conditions).of(Alert)[0]
    assert re.fullmatch(rf"Drift: t1 is [\d.]+, where [\d.]+ is expected {context}\.", raised.message)
    assert raised.tags[0].value - raised.tags[0].baseline == pytest.approx(10, abs=3)


def test_a_condition_never_alerts_for_a_late_tag_either():
    values = loaded(3000)
    values[:600, 3] = np.nan
    values[2000:2020, [0, 1, 3]] += 5, 15, 15
    values[2500:, 3] += 10
    alerts = run(values, **LOAD).of(Alert)
    assert {tag.name for alert in alerts for tag in alert.tags} == {"t3"}
    assert (alerts[0].message.endswith("at this t0."), alerts[0].time.minute) == (True, 2500 // 60)


@pytest.mark.parametrize(
    ("name", "why"),
    [("lod", "is not one of the tags (t0, t1, t2 and 1 more)"), ("t2", "has too few healthy values")],
)
def test_without_a_condition_the_asset_is_still_watched(name, why):
    values = loaded()
    values[10:600, 2] = np.inf
    values[1500:, 1] += 10
    plant, problem = (
        run(values, conditions=["t0", name]),
        f"condition {name} {why}, so the asset is watched without it",
    )
    assert [reject.reason for reject in plant.of(Reject)] == [f"the {problem}"]
    assert f"The {problem}." in plant.status.notes
    assert plant.steps("drift") == [("drift", "raised")]


def test_a_model_brings_the_conditions_that_it_was_trained_with():
    samples = wide(loaded(900) + np.outer(np.arange(900) >= 600, [0, 10, 0, 0]))
    rows = Rows("pump", samples.tags, samples.times, samples.values, True, ["normal"] * 600 + ["leak"] * 300)
    model = FaultModel.fit([rows], DiagnosisSettings(), None, ("t0",))
    alerts = Plant(model).send(samples).finish().of(Alert)
    assert next(alert for alert in alerts if alert.kind == "drift").message.endswith("at this t0.")


def test_updates_say_what_is_new_and_severity_follows_the_score():
    values = noise(5000)
    for row, tag, step in [(1000, 1, 6), (1600, 1, 300), (2200, 1, -300), (2800, 2, 8), (3400, 2, -16)]:
        values[row:4000, tag] += step
    alerts = run(values).of(Alert)
    news = [found[1] for alert in alerts if (found := re.search(r", ((now|growing) .*?):", alert.message))]
    assert list(dict.fromkeys(news)) == ["growing in t1", "now also in t2", "now the other way in t2"]
    severities = [alert.severity for alert in alerts]
    assert severities[0] == 350 < severities[1] < severities[3] < severities[2] == 590


def test_the_next_episode_starts_afresh():
    values = noise(3000)
    values[1000:1200, 1] += 300
    values[2000:, 2] += 5
    first, second = (alert for alert in run(values).of(Alert) if alert.state == "raised")
    assert (first.severity > 350, second.severity, "also" in second.message) == (True, 350, False)


def test_rows_alerts_and_the_status_have_the_score():
    values = noise(1200)
    values[1000:, 1] += 8
    plant = run(values)
    scores = np.concatenate([r.scores for r in plant.between if isinstance(r, Rows) and r.scores is not None])
    assert (len(scores), scores[:500].max() < 1, scores[-100:].min() > 1) == (700, True, True)
    assert plant.status.score == pytest.approx(scores[-1], abs=1e-3)
    first = next(status for status in plant.of(Status) if status.state == "drift")
    assert first.score == plant.of(Alert)[0].score > 1
    assert plant.of(Status)[0].score is None


def test_controls_apply_at_a_restart_with_no_new_baseline():
    values = noise(1500)
    values[1000:, 1] += 8
    before, after = pieces(wide(values), [900])
    blob = Plant().send(before).stages[0].save("pump")

    def alerts(**tags):
        plant = Plant(drift={"tags": tags})
        plant.stages[0].restore("pump", blob)
        return plant.send(after).finish().of(Alert)

    assert alerts()
    assert not alerts(**{"t*": {"direction": "down"}})
    assert not alerts(t1={"smallest_change": 20})
    assert alerts(**{"t*": {"direction": "down"}, "t1": {}})
    assert re.match(r"Drift: t2 is [\d.]+, above its limit of 25[.;]", alerts(t2={"high": 25})[0].message)


def test_a_control_that_can_have_no_effect_is_pointed_out():
    notes = run(loaded(), **LOAD, tags={name: {"sensitivity": 2} for name in ("t0", "t9", "t*")}).status.notes
    assert [note for note in notes if "drift.tags" in note] == [
        'The setting drift.tags."t0" has no effect: a condition never alerts.',
        'The setting drift.tags."t9" has no effect: no tag has such a name.',
    ]


def test_new_conditions_are_told_and_learned_however_the_rows_are_cut(caplog):
    caplog.set_level(logging.INFO)
    samples = wide(loaded(2500, extra_load=12))
    whole = Plant(drift=LOAD).send(samples)
    outside = [any("conditions are new" in note for note in status.notes) for status in whole.of(Status)]
    assert (np.count_nonzero(np.diff(outside)), whole.of(Alert)) == (2, [])
    assert len(whole.of(Status)) <= 6
    logged = caplog.messages.copy()
    assert logged == [f"'pump': l{note[1:-1]}" for note in learned(whole)] != []
    assert re.fullmatch(
        r"Learned a region at 2025-\S+Z, for new conditions around t0 2\d\.?\d*\.", learned(whole)[0]
    )
    caplog.clear()
    cut = Plant(drift=LOAD, restart=True).send(*pieces(samples, range(7, 2500, 171)))
    assert (learned(cut), caplog.messages) == (learned(whole), logged)


def test_learned_regions_can_be_forgotten(caplog):
    plant = Plant(drift=LOAD, restart=True).send(wide(loaded(2500, extra_load=12)))
    caplog.set_level(logging.INFO)
    assert learned(plant)
    assert not learned(plant.send(forget := Command("pump", "forget_regions", 0)))
    assert "dropped the region that was learned at 2025-" in caplog.text
    assert [one.reason for one in plant.send(forget).of(Reject)] == ["there is no learned region to forget"]
