import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages.cuts import cut
from driftwarden.stages.store import RowStore

PLAIN = np.zeros(0, np.int64)


def numbered(count):
    return Rows("pump", ("row",), np.arange(count), np.arange(count, dtype=float)[:, None])


def store(fading):
    return RowStore("pump", 40 * 10 * 17, 10, np.float64, fading)


@given(st.integers(1, 3000), st.integers(0, 3000), st.booleans())
def test_it_keeps_true_stretches_within_its_bound_across_a_restart(count, stop, fading):
    rows, stop = numbered(count), min(stop, count)
    whole, first, second = store(fading), store(fading), store(fading)
    whole.add(rows, PLAIN)
    first.add(cut(rows, 0, stop), PLAIN)
    second.restore(unpack("test", pack("test", first.state())))
    second.add(cut(rows, stop, count), PLAIN)
    assert pack("test", second.state()) == pack("test", whole.state())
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
