import threading
from itertools import pairwise

import numpy as np
import pytest

from driftwarden.schemas.records import Labelled, Rows
from driftwarden.schemas.times import MINUTE
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.issued import NEVER, Scoreboard, new_issued, record
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.diagnosis.settings import DiagnosisSettings
from tests.stages.diagnosis.streams import (
    NAMES,
    alerts,
    cut,
    diagnoses,
    label,
    new_watch,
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
    """A watch that has seen a fault, and then got its work order."""
    watch, rows = new_watch(model), story(("normal", 300), ("blockage", 200), ("normal", 100))
    assert steps(watch.process(rows)) == []
    watch.learn(label("baseline", "normal", rows, 0, 300))
    watch.learn(label("WO-1", name, rows, 300, 500))
    return watch


def again(watch, start=600):
    return watch.process(story(("normal", 100), ("blockage", 100), seed=1, start=start))


@pytest.mark.parametrize("shared", [True, False])
def test_a_late_label_teaches_a_new_class(model, shared):
    watch = taught(model if shared else None)
    assert steps(again(watch)) == [("raised", "blockage")]
    known = diagnoses(watch.process(story(("blockage", 61), start=800)))[0].p_values
    assert ("leak" in known) == shared


def test_an_amended_label_renames_the_class_and_a_withdrawn_one_removes_it(model):
    watch = taught(model, "blokage")
    watch.learn(label("WO-1", "blockage", story(("normal", 300), ("blockage", 200)), 300, 500))
    out = again(watch)
    assert steps(out) == [("raised", "blockage")]
    assert "blokage" not in diagnoses(out)[-1].p_values
    watch.learn(Labelled("pump", "WO-1", None, []))
    out = watch.process(story(("blockage", 100), seed=2, start=800))
    assert [alert.reason for alert in alerts(out)] == ["withdrawn"]
    assert diagnoses(out)[-1].status == "unfamiliar"


def test_one_class_is_not_enough_and_the_notes_say_so():
    watch, rows = new_watch(None), story(("normal", 100), ("leak", 10), ("normal", 50))
    watch.learn(label("baseline", "normal", rows, 0, 100))
    assert watch.process(cut(rows, 0, 110)) == []
    assert "two classes" in watch.notes()[0]
    watch.learn(label("WO-1", "leak", rows, 100, 110))
    assert watch.process(cut(rows, 110))
    assert watch.notes() == [
        "The class 'leak' is uncalibrated: it needs 9 more labelled rows for 95% confidence."
    ]


def test_late_labels_score_the_sets_that_were_issued_then(model):
    watch, rows = (
        new_watch(model, publish="rows", learn=False),
        story(("normal", 100), ("leak", 200), ("normal", 100)),
    )
    issued = diagnoses(watch.process(rows))
    assert (watch.coverage, watch.labelled_episodes) == (None, 0)
    watch.learn(label("WO-1", "leak", rows, 80, 300))
    assert watch.coverage == np.mean(["leak" in found.classes for found in issued[80:300]])
    watch.learn(label("WO-2", "wear", rows, 0, 50))
    watch.learn(label("WO-3", "never heard of", rows, 300, 400))
    assert watch.labelled_episodes == 2
    assert "confidence is raised to 97" in watch.notes()[0]
    watch.learn(label("WO-1", "leak", rows, 130, 300))
    watch.learn(Labelled("pump", "WO-2", None, []))
    assert (watch.coverage, watch.labelled_episodes, watch.notes()) == (1.0, 1, [])


def test_misses_widen_the_sets_but_do_not_silence_a_fault(model):
    plain, corrected = (new_watch(model, publish="rows", learn=False, confidence=0.8) for _ in range(2))
    rows = story(("normal", 500), ("leak", 100))
    for watch in (plain, corrected):
        watch.process(cut(rows, 0, 200))
    for number in range(4):
        corrected.learn(label(f"WO-{number}", "wear", rows, 50 * number, 50 * number + 50))
    outputs = [watch.process(cut(rows, 200)) for watch in (plain, corrected)]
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
    kept = np.sort(issued["time"][issued["time"] != NEVER])
    assert kept[-512:].tolist() == list(range(99_489, 100_001))
    assert (np.diff(kept, prepend=0) <= np.maximum((100_000 - kept) / 200, 1) * 2).all()


def test_inline_labels_are_used_only_after_their_rows_are_predicted():
    rows = story(("normal", 300), ("leak", 300), ("normal", 300), ("leak", 100), labelled=True)
    other = story(("normal", 300), ("leak", 300), ("normal", 300), ("leak", 100), labelled=True)
    other.labels[700:] = ["wear"] * 300
    first, second = (new_watch(None, publish="rows").process(version) for version in (rows, other))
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
        watch = new_watch(model, publish="rows")
        watch.process(rows)
        watch.learn(label("WO-1", "wear", rows, 0, 400))
        watch.learn(label("WO-2", "leak", rows, 400, 800))
        if confirmed:
            watch.notice(
                EpisodeAlerts("pump", "model_drift", 250, EpisodeState()).report(
                    900 * MINUTE, 0, "Accuracy fell."
                )
            )
        later = diagnoses(watch.process(story(("normal", 50), ("leak", 150), seed=1, start=900)))
        verdicts.append(np.mean([found.classes == ["wear"] for found in later[100:]]))
    assert verdicts[0] < 0.2
    assert verdicts[1] > 0.9


def test_a_rebuild_runs_beside_the_rows(model, fits):
    watch = taught(model)
    watch.process(story(("normal", 1), start=600))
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
    watch = new_watch(None)
    watch.process(rows)
    assert 2 <= len(fits) <= 20
    assert len(saved(watch)) < 1_000_000


def test_too_many_classes_get_a_note_and_a_withdrawn_class_frees_its_place():
    watch, rows = new_watch(None), story(("normal", 100))
    for number in range(65):
        watch.learn(label(f"WO-{number}", f"class {number}", rows, number, number + 1))
    assert "Labels such as 'class 64' are ignored" in watch.notes()[-1]
    watch.learn(Labelled("pump", "WO-3", None, []))
    watch.learn(label("WO-64", "class 64", rows, 64, 65))
    assert "class 64" in diagnoses(watch.process(story(("normal", 10), start=100)))[0].p_values


def test_a_tag_that_appears_later_is_learned_from():
    watch, first = new_watch(None), story(("normal", 200))
    watch.learn(
        Labelled("pump", "baseline", "normal", [Rows("pump", NAMES[1:], first.times, first.values[:, 1:])])
    )
    rows = story(("normal", 300), ("leak", 200), start=200, seed=1)
    watch.learn(label("WO-1", "normal", rows, 0, 300))
    watch.learn(label("WO-2", "leak", rows, 300, 500))
    assert steps(watch.process(story(("normal", 100), ("leak", 100), start=700, seed=2))) == [
        ("raised", "leak")
    ]


def test_an_assets_own_labels_carry_over_to_a_retrained_model(model):
    runs = [story((name, 300), seed=7, labelled=True) for name in ("normal", "wear")]
    runs = [Rows("pump", NAMES[::-1], rows.times, rows.values[:, ::-1], labels=rows.labels) for rows in runs]
    watch = taught(model)
    watch.process(story(("normal", 50), start=600))
    watch = restored(watch, FaultModel.fit(runs, DiagnosisSettings()))
    assert steps(again(watch, 650)) == [("raised", "blockage")]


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
        watch, out = new_watch(model, publish="rows"), []
        for start, end in pairwise(sorted({0, 450, 700, *calls, *edges})):
            if start in calls:
                out += watch.learn(calls[start])
            part = cut(rows, start, end)
            part.after_gap = start == 450
            out += watch.process(part)
            watch = restored(watch, model, publish="rows") if restore else watch
        return out, saved(watch), watch.notes(), watch.coverage

    whole = feed([], restore=False)
    assert ("raised", "blockage") in steps(whole[0])
    assert feed(range(700), restore=False) == whole
    assert feed([63, 64, 223, 224, 401, 561, *range(0, 700, 37)], restore=True) == whole
