from functools import reduce

import numpy as np
import pytest

from driftwarden.models.cdmp import regions
from driftwarden.models.cdmp.regions import OUTSIDE


def blobs(seed, sizes, columns=8):
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(truth), columns)) + 30 * np.eye(columns)[truth], truth


def built(rows, **options):
    space = regions.allocate(rows.shape[1], len(rows), **options)
    return space, regions.build(space, rows)


def test_densities_are_the_hamacher_fold_of_gaussian_similarities():
    rows, _ = blobs(0, [40], 3)
    space, _ = built(rows, width=0.5)
    squares = ((rows[:, None] - rows) ** 2).sum(axis=2) + np.diag(np.full(40, np.inf))
    folds = [
        reduce(lambda a, b: (a + b - 1.5 * a * b) / (1 - 0.5 * a * b), similarities)
        for similarities in np.exp(-squares / (2 * 0.5**2)).clip(0, 0.9)
    ]
    assert 1 - 0.5 / (np.exp(space.members["density"]) - 0.5) == pytest.approx(folds, abs=1e-3)


@pytest.mark.parametrize("fuzzy", [True, False])
def test_small_regions_are_found_beside_large_ones_and_outliers_are_noise(fuzzy):
    rows, truth = blobs(1, [200, 60, 15, 1, 1])
    space, labels = built(rows, fuzzy=fuzzy)
    assert list(labels[-2:]) == [OUTSIDE, OUTSIDE]
    pairs = {(label, blob) for label, blob in zip(labels, truth, strict=True) if label != OUTSIDE}
    assert len(pairs) == space.head["regions"][0] and {blob for _, blob in pairs} == {0, 1, 2}
    assert np.mean(labels == OUTSIDE) < 0.05
    assert space.regions["share"].sum() == pytest.approx(np.mean(labels != OUTSIDE))


def test_a_row_falls_in_the_region_of_its_nearest_member_or_outside():
    rows, _ = blobs(2, [100, 100, 1])
    space, labels = built(rows)
    for row in (rows[:200:10] + 0.2).astype(np.float32):
        distances = np.linalg.norm(rows - row, axis=1)
        assert regions.locate(space, row) == labels[distances.argmin()]
        assert regions.distance(space) == pytest.approx(distances.min(), rel=1e-4)
    for far in (rows[200], (rows[0] + rows[100]) / 2):
        assert regions.locate(space, far.astype(np.float32)) == OUTSIDE


def test_only_regions_that_touch_have_a_border_density():
    line = np.r_[np.linspace(0, 1, 60), np.linspace(1, 2, 20), np.linspace(2, 3, 60), np.linspace(9, 10, 60)]
    space, labels = built(line[:, None], width=0.15)
    left, right, apart = (space.regions[labels[i]] for i in (30, 110, 170))
    assert 0 < left["border"] == right["border"] < left["peak"] and apart["border"] == 0


def test_the_papers_example_of_patience():
    space, labels = built(blobs(3, [180, 20])[0], epsilon=0.01, width=3)
    assert space.regions[labels[-1]]["patience"] == 44


def test_a_drift_drops_only_the_stale_region():
    rng, space = np.random.default_rng(4), regions.allocate(4, 400, width=1.0)
    centres = 30 * np.eye(4, dtype=np.float32)

    def feed(chosen, count):
        picks = rng.choice(chosen, count)
        found = [regions.observe(space, centres[k] + rng.normal(size=4).astype(np.float32)) for k in picks]
        return np.array(found), picks

    before, old = feed([0, 1], 1000)
    after, new = feed([0, 2], 150)
    kept = space.points[:, : space.head["members"][0]].argmax(axis=0)
    assert np.sum(kept == 1) < 10 and np.sum(kept == 0) > 180
    assert set(after[new == 0]) - {OUTSIDE} == {before[old == 0][-1]}
    assert after[new == 2][0] == OUTSIDE and after[new == 2][-1] not in (OUTSIDE, *before)


@pytest.mark.parametrize("rows", [np.zeros((30, 2)), np.ones((1, 2)), np.repeat(np.eye(2), 20, axis=0)])
def test_duplicates_and_single_rows(rows):
    space, labels = built(rows)
    assert OUTSIDE not in labels and regions.locate(space, rows[0].astype(np.float32)) == labels[0]


def test_the_number_of_regions_is_bounded():
    space, labels = built(blobs(5, [20] * 8)[0], max_regions=3)
    assert space.head["regions"][0] <= 3 and labels.max() < 3


def test_a_restored_set_is_checked():
    space, _ = built(blobs(6, [30, 30])[0])
    regions.check(space.head, space.regions, space.members)
    space.members["region"][0] = 99
    with pytest.raises(ValueError, match="points outside itself"):
        regions.check(space.head, space.regions, space.members)
