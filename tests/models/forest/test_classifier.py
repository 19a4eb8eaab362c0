import doctest
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from river import datasets, evaluate, metrics

from driftwarden import CDMPClassifier
from driftwarden.errors import StateError, UserError
from driftwarden.models.forest import classifier, layout
from driftwarden.models.forest.judge import Judge
from driftwarden.models.forest.state import ForestState
from driftwarden.schemas.state import pack, unpack
from driftwarden.simulators import stream
from driftwarden.simulators.scenario import Drift, RandomTree, Scenario, Sea


def rows_of(machine, seed=0):
    blocks = list(stream(Scenario((machine,), seed=seed)))
    return np.vstack([block.values for block in blocks]), np.hstack([block.labels for block in blocks])


def recurring(spell, spells, seed=0):
    drifts = tuple(Drift(at=spell * n, concept=n % 3) for n in range(1, spells))
    return rows_of(RandomTree("tree", length=spell * spells, drifts=drifts), seed)


def uniform(rows, features=3):
    return np.random.default_rng(0).random((rows, features))


def hits(X, y, **options):
    return CDMPClassifier(**options).predict_learn(X, y) == y


def saved(model):
    return pack("classifier", model.stored)


def restored(model):
    return CDMPClassifier.resume(unpack("classifier", saved(model), ForestState))


def test_the_docstrings_example():
    assert doctest.testmod(classifier) == (0, 3)


def test_sea_ends_near_its_noise_ceiling():
    X, y = rows_of(Sea("sea", length=40_000, noise=0.1, drifts=(Drift(at=20_000, concept=2),)))
    assert hits(X, y)[-10_000:].mean() > 0.885


@pytest.mark.parametrize("seed", range(3))
def test_the_pool_halves_the_errors_when_concepts_return(seed):
    X, y = recurring(4000, 12, seed)
    pooled, forgetful = (1 - hits(X, y, pool_size=size)[12_000:].mean() for size in (None, 0))
    assert pooled < 0.5 * forgetful


def test_a_concept_that_is_new_recalls_no_tree():
    counts = CDMPClassifier().learn(*recurring(4000, 3)).counts
    assert counts["drifts"] >= 20
    assert counts["recalls"] == 0


def test_a_reversed_meaning_is_learned_again():
    X = uniform(24_000, 10)
    y = (X[:, :5].sum(axis=1) > X[:, 5:].sum(axis=1)) ^ (np.arange(len(X)) >= 20_000)
    assert hits(X, y)[21_000:].mean() > 0.95


def test_a_class_of_one_row_in_a_hundred_is_found():
    X = uniform(30_000, 6)
    y = (X[:, 0] > 0.9) & (X[:, 1] > 0.9)
    assert hits(X, y)[20_000:][y[20_000:]].mean() > 0.85


def test_two_telling_features_are_found_among_a_thousand():
    X = uniform(6000, 1000)
    assert hits(X, (X[:, 5] > 0.5) ^ (X[:, 77] > 0.8))[4000:].mean() > 0.95


def test_a_rows_label_has_no_part_in_its_prediction():
    X, y = recurring(1000, 2)
    for row in (0, 1, 500, 1030):
        changed = np.append(y[:row], "other")
        expected = CDMPClassifier().predict_learn(X, y)[: row + 1]
        assert CDMPClassifier().predict_learn(X[: row + 1], changed).tolist() == expected.tolist()


def test_results_do_not_depend_on_calls_or_restores():
    X, y = recurring(1500, 7)
    X[np.random.default_rng(0).random(X.shape) < 0.02] = np.nan
    options = {"pool_size": 15, "window": 512, "max_nodes": 63}
    whole, model, parts = CDMPClassifier(**options), CDMPClassifier(**options), []
    expected = whole.predict_learn(X, y)
    for start, stop in pairwise([0, 0, 1, 2, 33, 1536, 1537, 1568, 4520, 4544, 7000, len(y)]):
        parts += model.predict_learn(X[start:stop], y[start:stop]).tolist()
        model = restored(model)
    assert whole.counts["recalls"] > 0
    assert parts == expected.tolist()
    assert saved(model) == saved(whole)


def test_a_state_carries_on_when_the_size_of_adwins_histogram_has_changed(monkeypatch):
    X, y = recurring(1500, 4)
    model = CDMPClassifier().learn(X[:1520], y[:1520])
    monkeypatch.setattr(layout, "LEVELS", 8)
    monkeypatch.setattr(layout, "MARKS", 32)
    twin = restored(model)
    assert saved(twin.learn(X[1520:], y[1520:])) == saved(model.learn(X[1520:], y[1520:]))


def test_a_frozen_copy_is_stored_and_learns_no_more():
    X, y = recurring(2000, 2)
    model = CDMPClassifier().learn(X[:2000], y[:2000])
    codes = np.array([model.classes_.tolist().index(label) for label in y[:2000]])
    judge = model.freeze()
    before = judge.test(X[:2000], codes)
    judge.settle()
    model.learn(X[2000:], y[2000:])
    twin = unpack("judge", pack("judge", judge), Judge)
    assert twin.sure and (twin.sure, twin.known) == (judge.sure, judge.known)
    assert twin.test(X[:2000], codes).tolist() == judge.test(X[:2000], codes).tolist() == before.tolist()
    with pytest.raises(StateError, match="no known feature"):
        twin.test(X[:2000, :1], codes)


def test_a_state_carries_on_in_a_new_process(tmp_path):
    X, y = recurring(1000, 4)
    model = CDMPClassifier().learn(X[:2010], y[:2010])
    (tmp_path / "state").write_bytes(saved(model))
    np.savez(tmp_path / "rest", X=X[2010:], y=y[2010:])
    script = """
import numpy, pathlib
from driftwarden import CDMPClassifier
from driftwarden.schemas.state import pack, unpack
path = pathlib.Path("state")
model = CDMPClassifier.from_state(unpack("classifier", path.read_bytes(), dict))
model.learn(**numpy.load("rest.npz"))
path.write_bytes(pack("classifier", model.state()))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "state").read_bytes() == saved(model.learn(X[2010:], y[2010:]))


def test_predict_and_learn_apart_equal_predict_learn():
    X, y = recurring(300, 2)
    model, together = CDMPClassifier(), CDMPClassifier()
    predicted = []
    for row, label in zip(X, y, strict=True):
        predicted.append(model.predict([row])[0])
        model.learn([row], [label])
    assert predicted[0] is None
    assert predicted[1:] == together.predict_learn(X, y)[1:].tolist()
    assert saved(model) == saved(together)
    assert model.accuracy == pytest.approx(np.mean(predicted[1:] == y[1:]))
    probabilities = model.predict_proba(X)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    "labels", [("a", "bb"), (7, -1), (False, True), (0.5, 2.0), (("a", 1), ("b", 2)), ("1", 1)]
)
def test_labels_come_back_as_they_were_given(labels):
    X = uniform(500)
    model = CDMPClassifier().learn(X, [labels[high] for high in (X[:, 0] > 0.5).tolist()])
    predicted = restored(model).predict([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


@pytest.mark.parametrize("absent", [None, np.nan, pd.NA])
def test_a_row_without_a_label_is_only_predicted(absent):
    model = CDMPClassifier()
    assert model.predict_learn(uniform(4), ["a", absent, absent, "b"]).tolist() == ["", "a", "a", "a"]
    assert (model.classes_.tolist(), model.counts["rows"]) == (["a", "b"], 2)


def test_classes_and_features_may_appear_late():
    frame = pd.DataFrame(uniform(8000), columns=["a", "b", "c"])
    model = CDMPClassifier().learn(frame[["b", "a"]][:3000], np.where(frame.a[:3000] > 0.5, "high", "low"))
    y = np.where(frame.c > 0.7, "new", np.where(frame.a > 0.5, "high", "low"))
    assert np.mean(model.predict_learn(frame[3000:], y[3000:])[-1000:] == y[-1000:]) > 0.98
    assert model.tags == ("b", "a", "c")
    assert model.predict(frame[["c", "b", "a"]]).tolist() == model.predict(frame).tolist()


def test_missing_and_wild_values_spoil_only_their_own_rows():
    X = uniform(8000)
    y = X[:, 0] + X[:, 1] > 1
    X[::10, 0], X[3::50, 1], X[4::50], X[5::50, 2], X[0] = np.nan, np.inf, -1e300, 1e30, np.nan
    assert hits(X, y)[4001::10].mean() > 0.96


def test_memory_is_bounded_and_a_full_forest_still_adapts():
    X, y = recurring(1000, 12)
    model = CDMPClassifier(pool_size=3, max_nodes=15, window=128).learn(X[:1000], y[:1000])
    model.learn(X, y)
    kept = model.stored.forest
    assert (model.counts["pooled"], len(kept.trees), kept.trees["n_nodes"].max()) == (3, 13, 15)
    assert len(kept.values) == 128
    y = np.where(X[:, 0] > 0.5, "0", "1")
    assert np.mean(model.predict_learn(X, y)[-1000:] == y[-1000:]) > 0.97


def test_only_what_is_in_use_is_saved():
    X = uniform(200)
    assert len(saved(CDMPClassifier().learn(X, X[:, 0] > 0.5))) < 40_000


@pytest.mark.parametrize(("metric", "low"), [(metrics.Accuracy(), 0.87), (metrics.ROCAUC(), 0.9)])
def test_it_runs_in_rivers_evaluation_loop(metric, low):
    assert evaluate.progressive_val_score(datasets.Phishing(), CDMPClassifier(), metric).get() > low


def test_rivers_calls_before_any_label():
    model = CDMPClassifier()
    assert (model.predict_one({"a": 1}), model.predict_proba_one({"a": 1})) == (None, {})
    model.learn_one({}, "x")
    assert model.predict_proba_one({"a": None}) == {"x": 1}


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 2]], ["a"], "rows x 3 tags"),
        ([1, 2, 3], ["a"], r"not the shape \(3,\)"),
        ([[1, 2, "high"]], ["a"], "numbers only"),
        ([[1, 2, 3]], ["a", "b"], "1 rows, but y has 2"),
        ([[1, 2, 3]], [["a"]], "hashable"),
        (uniform(300), range(300), "256 classes"),
        (pd.DataFrame([[1, 2, 3]], columns=list("abc")), ["a"], "no column is named"),
        (pd.DataFrame([[1, 2, 3]], columns=[0, 1, 1]), ["a"], "1 is given twice"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(X, y, message):
    model = CDMPClassifier().learn(uniform(2), ["a", "b"])
    before = saved(model)
    with pytest.raises(UserError, match=message):
        model.learn(X, y)
    assert saved(model) == before


@pytest.mark.parametrize("option", [{"n_trees": 0}, {"window": 1000}, {"max_nodes": 2.5}, {"regions": "no"}])
def test_a_bad_option_is_named(option):
    with pytest.raises(UserError, match=next(iter(option))):
        CDMPClassifier(**option)


@pytest.mark.parametrize(
    ("array", "field", "value"),
    [
        ("nodes", "child", 5000),
        ("nodes", "child", 1),
        ("nodes", "feature", 10),
        ("nodes", "best", -1),
        ("seats", "tree", 59),
        ("seats", "began", -5),
        ("trees", "n_nodes", 5000),
        ("head", "classes", 7),
        ("head", "rows", -1),
        ("labels", ..., 6),
    ],
)
def test_a_state_that_points_outside_itself_is_refused(array, field, value):
    state = CDMPClassifier().learn(*recurring(500, 1)).state()
    state["forest"][array][field] = value
    with pytest.raises(StateError):
        CDMPClassifier.from_state(state)


def test_electricity_beats_the_published_forests(data):
    frame = pd.read_csv(data / "streams" / "elec2.csv.gz")
    assert hits(frame.iloc[:, :-1], frame.iloc[:, -1].to_numpy()).mean() > 0.901
