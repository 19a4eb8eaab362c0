import threading
from itertools import pairwise

import numpy as np
import pytest

from driftwarden.schemas.records import Labelled, Rows
from driftwarden.schemas.times import FAR_FUTURE, MINUTE
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.issued import Scoreboard, new_issued, record
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.stages.diagnosis.streams import (
    NAMES,
    alerts,
    cut,
    diagnoses,
    label,
    new_pump,
    restored,
    row_of,
    saved,
    steps,
    story,
)


@pytest.fixture
def fits(monkeypatch):
    """The threads on which classifiers are fitted."""
    threads, fit = [], Classifier.fit
    monkeypatch.setattr(
        Classifier, "fit", lambda *args: threads.append(threading.current_thread()) or fit(*args)
    )
    return threads


def taught(model, name="blockage"):
    """A pump that has seen a fault, and then got its work order."""
    pump, rows = new_pump(model), story(("normal", 300), ("blockage", 200), ("normal", 100))
    assert steps(pump.process(rows)) == []
    pump.learn(label("baseline", "normal", rows, 0, 300))
    pump.learn(label("WO-1", name, rows, 300, 500))
    return pump


def again(pump, start=600):
    return pump.process(story(("normal", 100), ("blockage", 100), seed=1, start=start))


@pytest.mark.parametrize("shared", [True, False])
def test_a_late_label_teaches_a_new_class(model, shared):
    pump = taught(model if shared else None)
    assert steps(again(pump)) == [("raised", "blockage")]
    known = diagnoses(pump.process(story(("blockage", 61), start=800)))[0].p_values
    assert ("leak" in known) == shared


def test_an_amended_label_renames_the_class_and_a_withdrawn_one_removes_it(model):
    pump = taught(model, "blokage")
    pump.learn(label("WO-1", "blockage", story(("normal", 300), ("blockage", 200)), 300, 500))
    out = again(pump)
    assert steps(out) == [("raised", "blockage")]
    assert "blokage" not in diagnoses(out)[-1].p_values
    pump.learn(Labelled("pump", "WO-1", None, []))
    out = pump.process(story(("blockage", 100), seed=2, start=800))
    assert [alert.reason for alert in alerts(out)] == ["withdrawn"]
    assert diagnoses(out)[-1].status == "unfamiliar"


def test_one_class_is_not_enough_and_the_notes_say_so():
    pump, rows = new_pump(None), story(("normal", 100), ("leak", 10), ("normal", 50))
    pump.learn(label("baseline", "normal", rows, 0, 100))
    assert pump.process(cut(rows, 0, 110)) == []
    assert "two classes" in pump.notes()[0]
    pump.learn(label("WO-1", "leak", rows, 100, 110))
    assert pump.process(cut(rows, 110))
    assert pump.notes() == [
        "The class 'leak' is uncalibrated: it needs 9 more labelled rows for 95% confidence."
    ]


def test_late_labels_score_the_sets_that_were_issued_then(model):
    pump, rows = (
        new_pump(model, publish="rows", learn=False),
        story(("normal", 100), ("leak", 200), ("normal", 100)),
    )
    issued = diagnoses(pump.process(rows))
    assert (pump.coverage, pump.labelled_episodes) == (None, 0)
    pump.learn(label("WO-1", "leak", rows, 80, 300))
    assert pump.coverage == np.mean(["leak" in found.classes for found in issued[80:300]])
    pump.learn(label("WO-2", "wear", rows, 0, 50))
    pump.learn(label("WO-3", "never heard of", rows, 300, 400))
    assert pump.labelled_episodes == 2
    assert "confidence is raised to 97" in pump.notes()[0]
    pump.learn(label("WO-1", "leak", rows, 130, 300))
    pump.learn(Labelled("pump", "WO-2", None, []))
    assert (pump.coverage, pump.labelled_episodes, pump.notes()) == (1.0, 1, [])


def test_misses_widen_the_sets_but_do_not_silence_a_fault(model):
    plain, corrected = (new_pump(model, publish="rows", learn=False, confidence=0.8) for _ in range(2))
    rows = story(("normal", 500), ("leak", 100))
    for pump in (plain, corrected):
        pump.process(cut(rows, 0, 200))
    for number in range(4):
        corrected.learn(label(f"WO-{number}", "wear", rows, 50 * number, 50 * number + 50))
    outputs = [pump.process(cut(rows, 200)) for pump in (plain, corrected)]
    narrow, wide = (sum(len(found.classes) for found in diagnoses(out)) for out in outputs)
    assert wide > narrow
    assert steps(outputs[1]) == [("raised", "leak")]


def test_the_level_recovers_and_never_passes_the_stated_one():
    board = Scoreboard()
    board.enter("bad", 0, 100, 1)
    levels = []
    for number in range(30):
        levels.append(board.level(0.05))
        board.enter(str(number), 100, 100, 1)
    assert levels == sorted(levels)
    assert levels[0] < 0.03
    assert levels[-1] == 0.05


def test_old_sets_thin_out_and_recent_ones_are_all_kept():
    issued = new_issued()
    for number in range(1, 100_001):
        record(issued, number, number, np.uint64(0))
    kept = np.sort(issued["time"][issued["time"] != FAR_FUTURE])
    assert kept[-512:].tolist() == list(range(99_489, 100_001))
    assert (np.diff(kept, prepend=0) <= np.maximum((100_000 - kept) / 200, 1) * 2).all()


def test_inline_labels_are_used_only_after_their_rows_are_predicted():
    rows = story(("normal", 300), ("leak", 300), ("normal", 300), ("leak", 100), labelled=True)
    other = story(("normal", 300), ("leak", 300), ("normal", 300), ("leak", 100), labelled=True)
    other.labels[700:] = ["wear"] * 300
    first, second = (new_pump(None, publish="rows").process(version) for version in (rows, other))
    assert row_of(first[0].time) > 300
    assert [out for out in first if row_of(out.time) <= 700] == [
        out for out in second if row_of(out.time) <= 700
    ]
    assert steps(first) == [("raised", "leak"), ("cleared", "leak"), ("raised", "leak")]


def test_after_a_confirmed_drift_old_rows_give_way(model):
    """Two classes swap their meanings."""
    rows = story(("leak", 400), ("wear", 400), ("normal", 100))
    verdicts = []
    for confirmed in (False, True):
        pump = new_pump(model, publish="rows")
        pump.process(rows)
        pump.learn(label("WO-1", "wear", rows, 0, 400))
        pump.learn(label("WO-2", "leak", rows, 400, 800))
        if confirmed:
            pump.notice(
                EpisodeAlerts("pump", "model_drift", 250, EpisodeState()).report(
                    900 * MINUTE, 0, "Accuracy fell."
                )
            )
        later = diagnoses(pump.process(story(("normal", 50), ("leak", 150), seed=1, start=900)))
        verdicts.append(np.mean([found.classes == ["wear"] for found in later[100:]]))
    assert verdicts[0] < 0.2
    assert verdicts[1] > 0.9


def test_a_rebuild_runs_beside_the_rows(model, fits):
    pump = taught(model)
    pump.process(story(("normal", 1), start=600))
    for _ in range(6000):
        if fits:
            break
        threading.Event().wait(0.01)
    assert len(fits) == 1
    assert fits[0] is not threading.current_thread()


@pytest.mark.parametrize("period", [1, 700])
def test_a_flood_of_labels_takes_few_rebuilds_and_bounded_memory(period, fits):
    rows = story(("normal", 60_000))
    rows.labels = [("normal", "a", "b")[row // period % 3] for row in range(60_000)]
    pump = new_pump(None)
    pump.process(rows)
    assert 2 <= len(fits) <= 20
    assert len(saved(pump)) < 1_000_000


def test_too_many_classes_get_a_note_and_a_withdrawn_class_frees_its_place():
    pump, rows = new_pump(None), story(("normal", 100))
    for number in range(65):
        pump.learn(label(f"WO-{number}", f"class {number}", rows, number, number + 1))
    assert "Labels such as 'class 64' are ignored" in pump.notes()[-1]
    pump.learn(Labelled("pump", "WO-3", None, []))
    pump.learn(label("WO-64", "class 64", rows, 64, 65))
    assert "class 64" in diagnoses(pump.process(story(("normal", 10), start=100)))[0].p_values


def test_a_tag_that_appears_later_is_learned_from():
    pump, first = new_pump(None), story(("normal", 200))
    pump.learn(
        Labelled("pump", "baseline", "normal", [Rows("pump", NAMES[1:], first.times, first.values[:, 1:])])
    )
    rows = story(("normal", 300), ("leak", 200), start=200, seed=1)
    pump.learn(label("WO-1", "normal", rows, 0, 300))
    pump.learn(label("WO-2", "leak", rows, 300, 500))
    assert steps(pump.process(story(("normal", 100), ("leak", 100), start=700, seed=2))) == [
        ("raised", "leak")
    ]


def test_an_assets_own_labels_carry_over_to_a_retrained_model(model):
    runs = [story((name, 300), seed=7, labelled=True) for name in ("normal", "wear")]
    runs = [Rows("pump", NAMES[::-1], rows.times, rows.values[:, ::-1], labels=rows.labels) for rows in runs]
    pump = taught(model)
    pump.process(story(("normal", 50), start=600))
    pump = restored(pump, FaultModel.fit(runs, DiagnosisSettings()))
    assert steps(again(pump, 650)) == [("raised", "blockage")]


@pytest.mark.parametrize("shared", [True, False])
def test_nothing_depends_on_cuts_or_restores(model, shared):
    model = model if shared else None
    rows = story(
        ("normal", 200), ("blockage", 150), ("normal", 150), ("leak", 100), ("blockage", 100), labelled=True
    )
    rows.labels[:30], rows.labels[330:520] = [""] * 30, [""] * 190
    rows.values[250:260, 5] = np.nan
    calls = {
        400: label("WO-1", "normal", rows, 0, 30),
        402: label("WO-2", "wear", rows, 330, 350),
        560: Labelled("pump", "WO-2", None, []),
    }

    def feed(edges, restore):
        pump, out = new_pump(model, publish="rows"), []
        for start, end in pairwise(sorted({0, 450, 700, *calls, *edges})):
            if start in calls:
                out += pump.learn(calls[start])
            part = cut(rows, start, end)
            part.after_gap = start == 450
            out += pump.process(part)
            pump = restored(pump, model, publish="rows") if restore else pump
        return out, saved(pump), pump.notes(), pump.coverage

    whole = feed([], restore=False)
    assert ("raised", "blockage") in steps(whole[0])
    assert feed(range(700), restore=False) == whole
    assert feed([63, 64, 223, 224, 401, 561, *range(0, 700, 37)], restore=True) == whole
