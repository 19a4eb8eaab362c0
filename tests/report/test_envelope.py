import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.report.envelope import Envelope


def slow_envelope(times, values, limit):
    size = 1
    while len(times) > size * limit:
        size *= 2
    cuts = range(size, len(times), size)
    blocks = np.split(values, cuts)
    return (
        [(part[0], part[-1]) for part in np.split(times, cuts)],
        [np.fmin.reduce(block) for block in blocks],
        [np.fmax.reduce(block) for block in blocks],
        [block[0] for block in blocks],
    )


@given(st.integers(1, 300), st.integers(1, 40), st.integers(1, 40), st.lists(st.integers(0, 300)))
def test_it_equals_the_obvious_way_however_the_rows_are_cut(rows, limit, thinner, cuts):
    random = np.random.default_rng(rows)
    times, values = np.cumsum(random.integers(1, 9, rows)), random.normal(size=(rows, 2))
    values[random.random(values.shape) < 0.4] = np.nan
    envelope = Envelope(limit)
    for part in np.split(np.arange(rows), sorted(cuts)):
        envelope.add(("a", "b"), times[part], values[part])
    for found, most in ((envelope.thinned(thinner), min(limit, thinner)), (envelope, limit)):
        parts = found.spans, found.low, found.high, found.first_rows
        for part, expected in zip(parts, slow_envelope(times, values, most), strict=True):
            np.testing.assert_array_equal(part, expected)
        assert found.counts.tolist() == np.isfinite(values).sum(axis=0).tolist()


def test_columns_are_bound_by_name():
    everything, chosen = Envelope(8), Envelope(8, ["c", "a"])
    for envelope in (everything, chosen):
        envelope.add(("a", "b"), np.array([0]), np.array([[1.0, 2.0]]))
        envelope.add(("c", "a"), np.array([1]), np.array([[3.0, 4.0]]))
    np.testing.assert_array_equal(everything.low, [[1, 2, np.nan], [4, np.nan, 3]])
    np.testing.assert_array_equal(chosen.low, [[np.nan, 1], [3, 4]])
