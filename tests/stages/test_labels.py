import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.records import Label, Labelled, Rows
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.labels.book import LabelBook, LabelBookState
from driftwarden.stages.labels.overlaps import owned, rivals
from driftwarden.stages.labels.recorded import labelled_runs
from tests.stages.drive import Plant
from tests.stages.streams import at, noise, settings, wide


def labelled(plant):
    """Each label that went on, as (id, class, first row, last row)."""
    return [
        (record.id, record.label, *([] if not record.stretches else ends(record.stretches)))
        for record in plant.between
        if isinstance(record, Labelled) and record.id != "baseline"
    ]


def ends(stretches):
    return [int(time - at(0)) // 1_000_000 for time in (stretches[0].times[0], stretches[-1].times[-1])]


def test_a_late_label_is_applied_amended_and_withdrawn():
    plant = Plant(restart=True).send(
        wide(noise(2000)),
        Label("pump", "wo-1", "seal", at(700), at(899)),
        Label("pump", "wo-1", "bearing", at(750), at(899)),
        Label("pump", "wo-1", None),
    )
    assert labelled(plant) == [("wo-1", "seal", 700, 899), ("wo-1", "bearing", 750, 899), ("wo-1", None)]
    assert not plant.of(Reject)


def test_the_first_label_brings_the_baseline_as_normal():
    plant = Plant().send(wide(noise(2000)), Label("pump", "wo-1", "seal", at(700), at(899)))
    baseline = next(record for record in plant.between if isinstance(record, Labelled))
    assert (baseline.label, ends(baseline.stretches)) == ("normal", [0, 499])


def test_a_label_is_not_used_before_it_was_reported():
    plant = Plant().send(
        Label("pump", "wo-1", "seal", at(700), at(899), reported=at(1500)), wide(noise(1500))
    )
    assert not labelled(plant)
    assert labelled(plant.send(wide(noise(1), [1500]))) == [("wo-1", "seal", 700, 899)]


def test_a_label_with_no_end_follows_the_stream():
    plant = Plant().send(Label("pump", "wo-1", "seal", at(700)), wide(noise(2000))).finish()
    assert labelled(plant)[-1] == ("wo-1", "seal", 700, 1999)
    assert len(labelled(plant)) < 10


@pytest.mark.parametrize("classes", [["seal"], ["seal", "normal", "rub"]])
@pytest.mark.parametrize("order", [1, -1])
def test_hundreds_of_labels_with_no_end_share_the_rows(classes, order):
    labels = [Label("pump", f"wo-{n}", classes[n % len(classes)], at(600 + 2 * n)) for n in range(300)]
    plant = Plant(live=True).send(wide(noise(2000)), *labels[::order]).wait(5)
    assert {id: rest for id, *rest in labelled(plant)} == {
        label.id: [label.label, 600 + 2 * n, 601 + 2 * n if n < 299 else 1999]
        for n, label in enumerate(labels)
    }
    sent = [rows for record in plant.between if isinstance(record, Labelled) for rows in record.stretches]
    assert sum(len(rows.times) for rows in sent) < 20 * 2000
    assert len(plant.of(Reject)) < 10 * len(labels)


def test_the_labels_that_share_a_time_are_limited(monkeypatch):
    monkeypatch.setattr("driftwarden.stages.labels.book._MOST_OVERLAPS", 5)
    labels = [Label("pump", f"wo-{n}", "seal", at(600 + n)) for n in range(7)]
    plant = Plant().send(wide(noise(1000)), *labels).finish()
    assert [reject.reason.split(":")[0] for reject in plant.of(Reject)] == [
        f"label wo-{n} overlaps 5 others" for n in (5, 6)
    ]
    assert labelled(plant)[-1] == ("wo-4", "seal", 604, 999)


@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from(["seal", "rub", None]), *[st.integers(0, 5)] * 2),
        max_size=25,
    )
)
def test_what_went_on_adds_up_to_the_labels_that_stand(steps):
    book, times = LabelBook("pump", 1 << 16, LabelBookState()), np.arange(12)
    book.remember(Rows("pump", ("a",), times, np.zeros((12, 1)), True), None)
    standing, sent = {}, {}
    for number, (id, name, start, length) in enumerate(steps):
        standing[id] = Label("pump", id, name, start, start + length)
        book.add(standing[id])
        if number % 3 or number == len(steps) - 1:
            sent |= {one.id: one for one, _ in book.resolve(11, False) if isinstance(one, Labelled)}
    labels = [label for label in standing.values() if label.label]
    assert {(time, one.label) for one in sent.values() for rows in one.stretches for time in rows.times} == {
        (time, label.label) for label in labels for time in times[owned(label, rivals(label, labels), times)]
    }


def test_the_rows_of_an_episode_are_still_there_days_later():
    values = noise(3 * 86_400)
    values[5000:6800, 1] += 8
    plant = Plant().send(wide(values), Label("pump", "wo-1", "seal", at(5000), at(6799)))
    record = [record for record in plant.between if isinstance(record, Labelled)][-1]
    assert sum(len(rows.times) for rows in record.stretches) > 500


def test_labels_that_match_nothing_are_reported():
    plant = Plant().send(
        wide(noise(100)),
        Label("pump", "early", "seal", at(-900), at(-800)),
        Label("pump", "backwards", "seal", at(90), at(10)),
        Label("pump", "unknown", None),
        Label("pump", "future", "seal", at(900), at(990)),
        Label("pmup", "typo", "seal", at(10), at(90)),
    )
    reasons = [reject.reason for reject in plant.finish().of(Reject)]
    assert sorted(reason.split()[1] for reason in reasons) == [
        "backwards",
        "early",
        "future",
        "typo",
        "unknown",
    ]
    assert not labelled(plant)


def test_a_live_label_for_an_asset_that_never_reports_is_rejected():
    plant = Plant(live=True).send(Label("pmup", "wo-1", "seal", at(10), at(90)))
    assert not plant.wait(30).of(Reject)
    assert "no samples of this asset" in plant.wait(60).of(Reject)[0].reason


def test_overlapping_labels_leave_out_what_they_dispute_until_one_is_withdrawn():
    plant = Plant(restart=True).send(
        wide(noise(2000)),
        Label("pump", "wo-1", "seal", at(700), at(899)),
        Label("pump", "wo-2", "bearing", at(850), at(999)),
        Label("pump", "wo-2", None),
    )
    assert labelled(plant)[1:] == [
        ("wo-2", "bearing", 900, 999),
        ("wo-1", "seal", 700, 849),
        ("wo-2", None),
        ("wo-1", "seal", 700, 899),
    ]
    assert ["wo-1 and wo-2 disagree" in reject.reason for reject in plant.of(Reject)] == [True]


def test_a_label_inside_another_wins():
    plant = Plant().send(
        wide(noise(2000)),
        Label("pump", "wo-1", "seal", at(1500), at(1999)),
        Label("pump", "month", "normal", at(600), at(1999)),
    )
    assert labelled(plant) == [("wo-1", "seal", 1500, 1999), ("month", "normal", 600, 1499)]


def test_the_baseline_is_still_there_for_a_first_label_long_after():
    plant = Plant(drift={"history_kib": 64}).send(wide(noise(100_000)))
    plant.send(Label("pump", "wo-1", "seal", at(99_900), at(99_999)))
    baseline = next(record for record in plant.between if isinstance(record, Labelled))
    assert sum(len(rows.times) for rows in baseline.stretches) >= 256


def test_a_label_may_have_any_id():
    plant = Plant(restart=True).send(wide(noise(1000)), Label("pump", "\0array", "seal", at(700), at(899)))
    assert labelled(plant.send(Label("pump", "\0array", None)))[-1] == ("\0array", None)


def classes_by_row(*stretches):
    names = [""] * 2000
    for name, start, end in stretches:
        names[start:end] = [name] * (end - start)
    return names


@pytest.mark.parametrize("order", [1, -1])
def test_training_and_a_stream_give_each_row_the_same_class(order, monkeypatch):
    column = classes_by_row(("rub", 100, 150), ("rub", 600, 700), ("normal", 700, 800), ("rub", 1040, 1060))
    labels = [
        Label("pump", id, name, at(start), at(end - 1))
        for id, name, start, end in (
            ("across the healthy range", "seal", 450, 550),
            ("over a fault in the column", "normal", 650, 700),
            ("over normal in the column", "seal", 750, 800),
            ("first", "seal", 900, 1100),
            ("second", "bearing", 1000, 1200),
            ("outer", "seal", 1300, 1600),
            ("inner", "normal", 1400, 1500),
        )
    ][::order]
    expected = classes_by_row(
        *[("normal", 0, 450), ("rub", 100, 150), ("seal", 450, 550)],
        *[("rub", 600, 650), ("normal", 650, 750), ("seal", 750, 800)],
        *[("seal", 900, 1000), ("rub", 1040, 1060), ("bearing", 1100, 1200)],
        *[("seal", 1300, 1600), ("normal", 1400, 1500)],
    )
    values, tables = noise(2000), {"drift": {"baseline": 500}}
    (run,), problems = labelled_runs([*labels, wide(values, labels=column)], settings(**tables).for_asset)
    assert run.labels == expected

    fits, fit = [], Classifier.fit
    monkeypatch.setattr(Classifier, "fit", lambda *given: fits.append(given) or fit(*given))
    plant = Plant(**tables).send(wide(values, labels=column), *labels)
    plant.send(wide(noise(1000, seed=1), range(2000, 3000)))
    _, classes, runs = fits[-1]
    taught = {
        row.tobytes(): classes[label]
        for run in runs
        for row, label in zip(run.values, run.labels, strict=True)
        if label >= 0
    }
    assert [taught.get(row.tobytes(), "") for row in values.astype(np.float32)] == expected
    assert plant.of(Reject) == problems
    assert len(problems) == 2
