import numpy as np
import pytest

from driftwarden import CPKerNN
from driftwarden.models.kernn.parts import Parts
from driftwarden.models.kernn.ranking import tie_breaks
from driftwarden.models.kernn.transductive import TransductiveModel
from tests.models.kernn.plant import blobs, rates
from tests.models.kernn.test_conformal_kernel import kernel_distances


def brute_force(model, row, label, per_class):
    """Eqs. 15 and 16 as written: put the row into the bag, and score every scored row from scratch."""
    members, k, blur = model.members, model.bag.k, model.bag.blur
    point, strange = model.locate(row[None], np.array([label]))
    labels, strange = np.append(members["label"], label), np.append(members["strange"], strange)
    distances = kernel_distances(np.vstack([members["point"], point]), model.bag.shape)
    scores = []
    for i in np.flatnonzero(np.append(members["scored"], True)):
        if per_class and labels[i] != label:
            continue
        rest = np.arange(len(labels)) != i
        own, others = (
            np.sort(distances[i, rest & side])[:k] for side in (labels == labels[i], labels != labels[i])
        )
        scores.append(np.inf if strange[i] or not len(own) else (own.mean() + blur) / (others.mean() + blur))
    scores, tau = np.array(scores), tie_breaks(row[None], 0)[0]
    return ((scores > scores[-1]).sum() + tau * (scores == scores[-1]).sum()) / len(scores)


@pytest.mark.parametrize(("k", "per_class"), [(1, False), (3, False), (9, True)])
def test_p_values_equal_brute_force_as_rows_and_a_class_are_learned(k, per_class):
    X, y = blobs([40, 40, 6])
    X[::7, 1] = np.nan
    model = TransductiveModel(X, y, per_class, 4096, 0, Parts(k=k, gammas=((0.1, 2.0),)))
    assert np.ptp(model.bag.factors) > 0.01
    later, labels = blobs([3, 3, 2, 4], seed=1)
    later[2, 0], later[5, 0] = np.nan, 40
    for row, label in zip(later, labels, strict=True):
        p_values = model.p_values(row[None])[0][0]
        assert p_values == pytest.approx(
            [brute_force(model, row, c, per_class) for c in range(len(p_values))]
        )
        model.learn(row[None], np.array([label]))


def test_a_full_bag_keeps_rare_classes_and_correct_neighbours():
    X, y = blobs([600, 600, 12])
    model = TransductiveModel(X, y, False, 256, 0, Parts(k=3))
    for row, label in zip(*blobs([30, 30], seed=1), strict=True):
        model.learn(row[None], np.array([label]))
    members = model.members
    assert len(members) <= 256
    assert (members["label"] == 2).sum() == 12
    distances = kernel_distances(members["point"], model.bag.shape) + np.diag([np.inf] * len(members))
    for i in np.flatnonzero(members["scored"]):
        own = members["label"] == members["label"][i]
        expected = [np.sort(distances[i, side])[:3] for side in (own, ~own)]
        np.testing.assert_allclose(members["nearest"][i], expected, rtol=1e-3)


def test_p_values_of_the_true_class_are_uniform():
    p_values = []
    for seed in range(30):
        X, y = blobs([70, 50, 30], seed)
        model = CPKerNN(seed, parts=Parts(metric=False, gammas=((0.1, 0.0),))).fit(X[:100], y[:100])
        p_values += list(model.p_values(X[100:])[np.arange(50), y[100:]])
    for level in (0.05, 0.2, 0.5):
        assert np.mean(np.array(p_values) <= level) == pytest.approx(level, abs=0.04)


def test_coverage_holds_when_the_bound_changes_the_shares_of_the_classes():
    def draw(seed):
        X, y = blobs([9000, 500, 500], seed, gap=3.0)
        X[y == 0] *= 3  # the common class is the hard one
        return X, y

    model = CPKerNN(bag_size=1024).fit(*draw(0))
    X, y = draw(1)
    assert rates(model, model.predict_set(X, confidence=0.8), y)[0] == pytest.approx(0.8, abs=0.06)


def test_per_class_validity_protects_a_rare_class():
    X, y = blobs([2000, 200])
    test, truth = blobs([10, 1000], seed=1)
    plain, guarded = (
        CPKerNN(per_class=flag).fit(X, y).predict_set(test)[truth == 1, 1].mean() for flag in (False, True)
    )
    assert plain < 0.8
    assert guarded > 0.9


def test_the_metric_finds_two_useful_tags_among_forty():
    X, y = blobs([500, 500], tags=40, gap=0)
    X[y == 1, :2] *= 0.05  # the classes differ only in spread
    learned, plain = (CPKerNN(parts=Parts(metric=flag)).fit(X[:700], y[:700]) for flag in (True, False))
    assert (learned.predict(X[700:]) == y[700:]).mean() > 0.95
    assert (plain.predict(X[700:]) == y[700:]).mean() < 0.8


def test_a_new_class_in_a_tag_that_the_metric_ignored_is_learned():
    X, y = blobs([300, 300, 300], tags=10, gap=8.0)
    known = y < 2
    model = CPKerNN().fit(X[known], y[known])
    assert {found.status for found in model.diagnose(X[~known][:50])} == {"unfamiliar"}
    model.learn(X[~known][:5], y[~known][:5])
    assert model.lacking() == {2: 14}
    model.learn(X[~known][5:200], y[~known][5:200])
    assert rates(model, model.predict_set(X[~known][200:]), y[~known][200:])[1] > 0.85


def test_copies_of_a_row_are_not_dropped_together():
    y = np.arange(400) % 2
    for seed in range(20):
        model = CPKerNN(seed, parts=Parts(metric=False)).fit(y[:, None], y)
        assert model.predict_set([[0], [1]], confidence=0.8).tolist() == [[True, False], [False, True]]
