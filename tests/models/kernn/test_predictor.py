import doctest

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from driftwarden import CPKerNN
from driftwarden.errors import UserError
from driftwarden.models.kernn import predictor
from driftwarden.models.kernn.calibration import HeldOut, calibrate, rank
from driftwarden.models.kernn.metric import class_moments
from driftwarden.models.kernn.sampling import in_time_order
from driftwarden.models.kernn.shapes import learn_shapes, misfit
from tests.models.kernn.plant import blobs, rates, recording, run, stack


@pytest.fixture(scope="module")
def model():
    return CPKerNN().fit(*recording())


def statuses(model, values):
    return [found.status for found in model.diagnose(values, np.zeros(len(values)))]


def test_the_docstring_example():
    assert doctest.testmod(predictor) == (0, 4)


def test_confidence_holds_on_a_new_run(model):
    X, y, runs = recording(seed=1, rows=1000)
    assert min(rates(model, model.predict_set(X, runs), y)) > 0.95
    assert (model.predict(X, runs) == y).mean() > 0.97


def test_classes_that_differ_only_by_their_runs_noise_stay_in_one_set():
    def runs(seed):
        return stack(
            [(label, run(label, 400, seed + 10 * n, 0.98)) for n in range(3) for label in ("normal", "twin")]
        )

    X, y, ids = runs(0)
    timed = CPKerNN().fit(X, y, ids)
    with pytest.warns(UserWarning, match="pass `runs`"):
        ordered = CPKerNN().fit(X, y)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = CPKerNN().fit(X[order], y[order])
    X, y, ids = runs(1)
    assert rates(timed, timed.predict_set(X, ids), y)[0] > 0.9
    assert rates(ordered, ordered.predict_set(X), y)[0] > 0.9
    assert rates(shuffled, shuffled.predict_set(X), y)[0] < 0.7


def test_ordered_rows_without_runs_still_tell_plain_faults_apart_and_learn():
    with pytest.warns(UserWarning, match="time order"):
        model = CPKerNN().fit(*recording(("normal", "leak"))[:2])
    model.learn(run("wear"), ["wear"] * 300)
    X, y, runs = recording(("normal", "leak", "wear"), seed=1)
    assert min(rates(model, model.predict_set(X), y)) > 0.9
    assert model.lacking() == {}
    np.testing.assert_array_equal(model.p_values(X, runs), model.p_values(X))


def test_only_rows_that_follow_each_other_are_taken_to_be_in_time_order():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 300)
    rows = np.hstack([rng.normal(size=(600, 200)) + labels[:, None], rng.random((600, 200)) < 0.005])
    rows[:200, :50], rows[10:12, -1] = np.nan, 1
    assert not in_time_order(rows, labels)
    rows[:, 60] = run("normal", 600)[:, 0]
    assert in_time_order(rows, labels)


def test_a_fault_left_out_of_training_is_unfamiliar(model):
    assert statuses(model, run("blockage"))[20:].count("unfamiliar") > 270


def test_a_higher_confidence_reaches_beyond_the_limits_but_never_with_one_class(model):
    values = run("leak", 600, seed=1)
    values[:, 6] += np.linspace(0, 15, 600)
    usual, careful = (model.predict_set(values, np.zeros(600), level) for level in (0.95, 0.99))
    regained = ~usual.any(axis=1) & careful[:, model.classes_.tolist().index("leak")]
    assert regained.sum() > 30
    assert (careful[regained].sum(axis=1) > 1).all()


def test_ruling_out_the_nearest_class_does_not_leave_the_next_alone():
    held_out = HeldOut(np.arange(300) % 3, np.tile(np.linspace(0.5, 1.5, 300)[:, None], 3), None)
    calibration, p = calibrate(held_out, np.zeros(3, np.int8), None), np.empty(3)
    rank(np.array([0.8, 1.25, 3.0]), np.array([2.0, 0.5, 0.5]), calibration, False, p)
    assert p[1] > p[0] > 0.05 > p[2]


def test_an_unknown_fault_within_a_wide_class_is_told_by_how_its_tags_move_together():
    def surging(seed, lag):
        values, phases = run("normal", 900, seed), np.arange(900)[:, None] / 40 + lag * (np.arange(8) % 2)
        return values + 10 * (1.3 + np.sin(phases)) ** 2 * np.random.default_rng(seed).normal(size=(900, 8))

    wide = CPKerNN().fit(*stack([("normal", run("normal", 900)), ("surge", surging(1, 0))]))
    assert statuses(wide, surging(2, 0)).count("single") > 800
    assert statuses(wide, surging(2, np.pi)).count("unfamiliar") > 500


def test_misfit_is_the_mahalanobis_distance_and_skips_missing_features():
    rng, labels = np.random.default_rng(0), np.zeros(100, int)
    rows, new = (rng.normal(size=(2, 100, 6)) @ rng.normal(size=(6, 6))).astype(np.float32)
    shapes = learn_shapes(class_moments(rows, labels, 1), labels, None, 6)
    gaps, scatter = new - rows.mean(axis=0), np.cov(rows.T, bias=True) + np.diag(shapes.scales[0] ** -2)
    squares = (gaps @ np.linalg.inv(scatter) * gaps).mean(axis=1)
    scratch = np.empty(6, np.float32)
    np.testing.assert_allclose([misfit(row, shapes, 0, scratch) for row in new], np.sqrt(squares), rtol=1e-3)
    assert misfit(np.nan * new[0], shapes, 0, scratch) == 0


def test_an_unknown_fault_does_not_hide_in_a_class_that_swings_widely():
    def swinging(seed):
        values = run("normal", 600, seed)
        values[:, :6] += 25 * np.sin(np.arange(600)[:, None] / 45 + np.arange(6) / 4)
        return values

    wide = CPKerNN().fit(*stack([("normal", run("normal", 600)), ("surge", swinging(1))]))
    assert statuses(wide, swinging(2)).count("single") > 500
    assert statuses(wide, run("leak"))[30:].count("unfamiliar") > 250


def test_without_the_tag_that_tells_two_classes_apart_both_stay_in_the_set(model):
    values = run("leak", seed=1)
    values[:, 0] = np.nan
    sets = [set(found.classes) for found in model.diagnose(values, np.zeros(300))[30:]]
    assert sets.count({"leak", "normal"}) > 250


def test_a_missing_tag_that_does_not_matter_changes_little(model):
    X, y, runs = recording(seed=1)
    X[:, 7] = np.nan
    assert rates(model, model.predict_set(X, runs), y)[1] > 0.93


def test_a_tag_that_only_one_class_had_is_no_evidence():
    X, y, runs = recording()
    X[y != "normal", 7] = np.nan
    model = CPKerNN().fit(X, y, runs)
    X, y, runs = recording(seed=1)
    other = X.copy()
    other[:, 7] = np.nan
    np.testing.assert_array_equal(model.p_values(X, runs), model.p_values(other, runs))


def test_a_class_with_few_rows_is_uncalibrated_and_says_what_it_needs():
    model = CPKerNN().fit(
        *stack([("normal", run("normal")), ("wear", run("wear")), ("leak", run("leak", 12))])
    )
    assert model.lacking() == {"leak": 7}
    assert model.lacking(0.99) == {"leak": 87}
    assert statuses(model, run("leak", 12, seed=1)).count("uncalibrated") > 6


def test_p_values_do_not_depend_on_batches_or_on_later_rows(model):
    values = np.vstack([run("normal", 300, 1), run("chatter", 300, 1)])
    values[100:140, 2] = np.nan
    whole, stream = model.p_values(values, np.zeros(600)), model.stream()
    pieces = [stream.p_values(part) for part in np.split(values, [0, 1, 2, 9, 280, 599])]
    np.testing.assert_array_equal(np.vstack(pieces), whole)
    X, y = blobs([200, 200])
    exact = CPKerNN().fit(X[:300], y[:300])
    np.testing.assert_array_equal(
        np.vstack([exact.p_values(row[None]) for row in X[300:]]), exact.p_values(X[300:])
    )


def test_runs_may_be_interleaved(model):
    X, _, runs = recording(seed=1, rows=50)
    mixed = np.arange(200).reshape(4, 50).T.ravel()
    np.testing.assert_array_equal(model.p_values(X[mixed], runs[mixed]), model.p_values(X, runs)[mixed])


def test_rows_without_runs_are_judged_without_time_features(model):
    X, y, _ = recording(seed=1)
    order = np.random.default_rng(0).permutation(len(y))
    np.testing.assert_array_equal(model.p_values(X[order]), model.p_values(X)[order])
    assert rates(model, model.predict_set(X), y)[0] > 0.93


def test_learning_a_new_class_in_runs():
    model = CPKerNN().fit(*recording(("normal", "leak")))
    for part in np.split(run("blockage"), 3):
        model.learn(part, ["blockage"] * 100, ["new"] * 100)
    assert model.classes_.tolist() == ["leak", "normal", "blockage"]
    X, y, runs = recording(("normal", "leak", "blockage"), seed=1)
    assert rates(model, model.predict_set(X, runs), y)[1] > 0.93


def test_a_data_frames_columns_bind_by_name():
    X, y, runs = recording()
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = CPKerNN().fit(frame, pd.Series(y), runs)
    X[:, 6] = np.nan
    shuffled = frame[list("hfedcba")].assign(note="text")
    np.testing.assert_array_equal(model.p_values(shuffled, runs), model.p_values(X, runs))
    with pytest.raises(UserError, match="most of the model's tags are absent"):
        model.p_values(frame[["a"]], runs)


@given(st.lists(st.floats(1.0, 3.0, width=32), min_size=1, max_size=150), st.floats(1.0, 3.0, width=32))
def test_a_p_value_is_never_below_the_scores_rank(held_out, score):
    held_out = np.array(held_out)
    calibration = calibrate(
        HeldOut(np.zeros(len(held_out), int), held_out[:, None], None), np.zeros(1, np.int8), None
    )
    share = ((held_out >= score).sum() + 1) / (len(held_out) + 1)
    for per_class in (False, True):
        row = np.empty(1)
        rank(np.array([score]), np.zeros(1), calibration, per_class, row)
        assert share - 1e-6 <= row[0] <= 1.25 * share + 1e-6


@pytest.mark.filterwarnings("error")
@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([1, 2, 5, 30, 120]), min_size=2, max_size=4),
    st.lists(
        st.sampled_from(["noise", "constant", "empty", "holes", "huge", "steps", "label"]),
        min_size=1,
        max_size=4,
    ),
    st.booleans(),
)
def test_odd_data_gives_p_values_between_0_and_1(counts, columns, timed):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    noise = rng.normal(size=len(y))
    kinds = {
        "noise": noise + y,
        "constant": 0 * noise,
        "empty": np.nan * noise,
        "holes": np.where(rng.random(len(y)) < 0.6, np.inf, noise),
        "huge": np.where(rng.random(len(y)) < 0.1, 1e300, noise),
        "steps": np.round(noise),
        "label": y * 1e-9,
    }
    X, runs = np.column_stack([kinds[name] for name in columns]), y if timed else None
    model = CPKerNN().fit(X, np.array(["normal", "a", "b", "c"])[y], runs)
    p_values = model.p_values(X[::-1], runs)
    assert ((p_values >= 0) & (p_values <= 1)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: CPKerNN().p_values([[1.0]]), "call `fit` first"),
        (lambda model: CPKerNN().fit([[1.0], [2.0]], ["a", "a"]), "at least two classes"),
        (lambda model: CPKerNN().fit([[1.0], [2.0]], ["a"]), "one entry for each of the 2 rows"),
        (lambda model: CPKerNN().fit([[1.0], [2.0]], ["a", None]), "missing entries"),
        (lambda model: CPKerNN().fit([[1.0], [2.0]], [1, np.nan]), "missing entries"),
        (lambda model: CPKerNN().fit([["x"], ["y"]], [0, 1]), "numbers only"),
        (lambda model: CPKerNN().fit(np.zeros((99, 1)), np.arange(99)), "at most 64"),
        (lambda model: model.p_values(np.zeros(8)), r"not the shape \(8,\)"),
        (lambda model: model.p_values(np.zeros((1, 3))), "rows x 8 tags"),
        (lambda model: model.predict_set(np.zeros((1, 8)), confidence=95), "between 0 and 1"),
        (lambda model: model.learn(np.zeros((1, 8)), ["leak"]), "needs them too"),
    ],
)
def test_bad_input_gets_a_clear_error(model, call, message):
    with pytest.raises(UserError, match=message):
        call(model)


def test_confidence_holds_on_a_new_tennessee_eastman_run(data):
    names = {0: "normal", 1: "idv1", 4: "idv4", 10: "idv10", 11: "idv11"}
    train = {fault: np.loadtxt(data / "tep" / f"d{fault:02d}.dat") for fault in names}
    model = CPKerNN().fit(
        *stack([(names[fault], rows if fault else rows.T) for fault, rows in train.items()])
    )
    X, y, runs = stack(
        [(name, np.loadtxt(data / "tep" / f"d{fault:02d}_te.dat")) for fault, name in names.items()]
    )
    faulty = np.arange(len(y)) % 960 >= 160
    assert min(rates(model, model.predict_set(X, runs)[faulty], y[faulty])) > 0.95
