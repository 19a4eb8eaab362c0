import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.models.kernn.examples import CHUNK, Examples
from driftwarden.models.kernn.sampling import PURGE, fair_cap, time_folds


def folds(labels, runs):
    return list(time_folds(np.array(labels), np.array(runs), np.arange(len(labels))))


@given(st.lists(st.integers(0, 500), min_size=1, max_size=8), st.integers(8, 2000))
def test_the_cap_is_the_largest_that_fits(counts, total):
    cap = fair_cap(np.array(counts), total)
    assert np.minimum(counts, cap).sum() <= total
    assert cap >= max(counts) or np.minimum(counts, cap + 1).sum() > total


def test_a_single_run_is_held_out_in_blocks_away_from_the_training_rows():
    found = folds([0] * 400, [0] * 400)
    assert (sum(held.astype(int) for _, held in found) == 1).all()
    for train, held in found:
        assert np.abs(np.flatnonzero(train)[:, None] - np.flatnonzero(held)).min() == PURGE + 1


def test_a_run_is_held_out_whole_with_all_its_classes():
    runs = np.repeat(np.arange(9), 100)
    labels = np.where(np.arange(900) % 100 < 60, 0, np.where(runs < 7, 1, 2))
    for train, held in folds(labels, runs):
        assert not set(runs[train]) & set(runs[held])
        assert set(labels[train]) == {0, 1, 2}


def test_a_tiny_second_run_does_not_have_to_stand_in_for_the_class():
    assert all(train.sum() > 200 for train, _ in folds([0] * 405, [0] * 400 + [1] * 5))


def test_episodes_of_one_run_are_held_out_whole():
    labels = np.tile(np.repeat([0, 1], [200, 90]), 3)
    for _, held in folds(labels, np.zeros(len(labels), int)):
        assert held[labels == 1].reshape(3, 90).sum(axis=1).tolist() in (
            [90, 0, 0],
            [0, 90, 0],
            [0, 0, 90],
            [0, 0, 0],
        )


def test_examples_stay_bounded_and_keep_a_rare_class_and_the_latest_rows():
    labels = np.zeros(100_000, int)
    labels[5000:5040] = 1
    examples = Examples()
    examples.add("", np.arange(100_000), np.arange(100_000.0)[:, None], labels, 2000, recent=True)
    kept = np.concatenate([run.values[:, 0] for _, run in examples.runs()])
    assert len(kept) <= 2000 + CHUNK
    assert examples.counts[1] == 40
    assert (kept.min(), kept.max()) == (0, 99_999)
    assert all((np.diff(run.values[:, 0]) == 1).all() for _, run in examples.runs())


def test_a_row_that_was_added_twice_has_the_class_of_the_higher_source():
    rank = "cab".index
    examples = Examples()
    for source, start, end, label in (("a", 10, 30, 1), ("b", 20, 40, 2), ("c", 0, 50, 0)):
        examples.add(
            source, np.arange(start, end), np.zeros((end - start, 1)), np.full(end - start, label), 2000, True
        )
    assert examples.runs(rank)[0][1].labels.tolist() == [0] * 10 + [1] * 10 + [2] * 20 + [0] * 10
    examples.remove("b")
    assert examples.runs(rank)[0][1].labels.tolist() == [0] * 10 + [1] * 20 + [0] * 20
