import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages.cuts import cut
from driftwarden.stages.store import RowStore, RowStoreState

PLAIN = np.zeros(0, np.int64)


def numbered(count):
    return Rows("pump", ("row",), np.arange(count), np.arange(count, dtype=float)[:, None])


def store(fading, state=None, page_rows=10):
    return RowStore("pump", 40 * 10 * 17, page_rows, np.float64, fading, state or RowStoreState())


@given(st.integers(1, 3000), st.integers(0, 3000), st.booleans())
def test_it_keeps_true_stretches_within_its_bound_across_a_restart(count, stop, fading):
    rows, stop = numbered(count), min(stop, count)
    whole, first = store(fading), store(fading)
    whole.add(rows, PLAIN)
    first.add(cut(rows, 0, stop), PLAIN)
    second = store(fading, unpack("test", pack("test", first.state), RowStoreState), 7 if stop else 10)
    second.add(cut(rows, stop, count), PLAIN)
    assert pack("test", second.state) == pack("test", whole.state)
    kept = whole.between(None, None)
    assert min(count, 391) <= sum(len(part.times) for part in kept) <= 400
    for part in kept:
        np.testing.assert_array_equal(part.values[:, 0], np.arange(part.times[0], part.times[-1] + 1))


def test_a_long_baseline_is_kept_evenly():
    even = store(fading=False)
    even.add(numbered(100_000), PLAIN)
    starts = [part.times[0] for part in even.between(None, None)]
    assert starts[0] == 0
    assert np.diff(starts).max() < 3 * 100_000 / 40


def test_rows_of_an_episode_outlast_plain_ones():
    history, rows = store(fading=True), numbered(100_000)
    history.add(rows, np.where((rows.times >= 30_000) & (rows.times < 31_000), 16, 1))
    assert history.between(30_000, 31_000)
    assert history.between(99_990, None)


def test_favoured_rows_outlast_those_that_were_only_read():
    history, rows = store(fading=True), numbered(100_000)
    history.add(cut(rows, 0, 300))
    before = pack("test", history.state)
    assert history.between(100, 109)
    assert pack("test", history.state) == before
    history.favour(200, 209, 1000)
    history.add(cut(rows, 300, 100_000))
    assert (len(history.between(100, 109)), len(history.between(200, 209))) == (0, 1)
