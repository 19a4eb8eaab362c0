import numpy as np
import pytest

from driftwarden.models.kernn.conformal_kernel import gaps, gaussian, optimise, separability
from driftwarden.models.kernn.neighbours import make_bag, ratios
from tests.models.kernn.plant import blobs


def kernel_matrix(points, shape):
    """Eqs. 5 and 6."""
    points = points.astype(float)
    to_anchors = ((points[:, None] - shape.anchors.T) ** 2).sum(axis=2)
    q = np.maximum(shape.weights[0] + np.exp(-shape.gamma1 * to_anchors) @ shape.weights[1:], 0.05)
    return np.outer(q, q) * np.exp(-shape.gamma0 * ((points[:, None] - points) ** 2).sum(axis=2))


def kernel_distances(points, shape):
    k = kernel_matrix(points, shape)
    return np.sqrt(np.maximum(np.diag(k)[:, None] + np.diag(k) - 2 * k, 0))


@pytest.fixture(scope="module")
def sample():
    X, y = blobs([60, 50, 40])
    order = np.argsort(y, kind="stable")
    return X[order].astype(np.float32), y[order]


def test_the_series_equals_the_exponential_at_every_scale():
    others = np.geomspace(1e-6, 1e3, 500, dtype=np.float32)[None]
    out = np.empty(500, np.float32)
    gaps(np.zeros(1, np.float32), others, 0.7, out)
    np.testing.assert_allclose(out, -np.expm1(-0.7 * others[0].astype(float) ** 2), rtol=2e-6)


def test_separability_is_the_ratio_of_scatters_in_the_kernels_space(sample):
    points, labels = (part[sample[1] < 2] for part in sample)
    shape = optimise(points, labels, 0.1, 0.3)
    values, vectors = np.linalg.eigh(kernel_matrix(points, shape))
    mapped = vectors * np.sqrt(np.maximum(values, 0))
    means = np.array([mapped[labels == label].mean(axis=0) for label in (0, 1)])[labels]
    expected = ((means - mapped.mean(axis=0)) ** 2).sum() / ((mapped - means) ** 2).sum()
    assert separability(points, labels, shape) == pytest.approx([expected], rel=1e-4)


def test_optimisation_raises_the_worst_pair_on_other_rows_too(sample):
    shape = optimise(*sample, 0.02, 0.1)
    X, y = blobs([200, 200, 200], seed=1)
    for points, labels in (sample, (X.astype(np.float32), y)):
        base = separability(points, labels, gaussian(4, 0.02))
        assert separability(points, labels, shape).min() > 1.05 * base.min()


@pytest.mark.parametrize("k", [1, 5, 45])
def test_scores_equal_the_obvious_ones(sample, k):
    points, labels = sample
    shape = optimise(points, labels, 0.05, 0.3)
    queries = blobs([20, 20], seed=2)[0].astype(np.float32)
    distances = kernel_distances(np.vstack([queries, points]), shape)[:40, 40:]
    blur = 0.1 / np.cosh(np.linalg.norm(queries, axis=1) / 5)

    def nearest(rows):
        return np.sort(distances[:, rows])[:, :k].mean(axis=1) + blur

    expected = np.column_stack([nearest(labels == label) / nearest(labels != label) for label in range(3)])
    np.testing.assert_allclose(
        ratios(queries, make_bag(points, labels, 3, shape, k, 0.1, 5.0)), expected, rtol=1e-4
    )
