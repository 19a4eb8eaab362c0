import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.connectors.files.audit import Audit
from driftwarden.schemas.records import BAD, Samples
from driftwarden.schemas.times import SECOND, iso

ROWS = np.arange(1000)
NOISE = np.random.default_rng(0).normal(50, 5, 1000)


def audited(values, size=170):
    audit, times = Audit(), np.arange(len(values)) * SECOND
    for at in range(0, len(values), size):
        audit.add(
            Samples("a", ("x",), times[at : at + size], np.array(values[at : at + size], float)[:, None])
        )
    return next(audit.results())


@pytest.mark.parametrize(
    ("values", "findings"),
    [
        (NOISE, []),
        (np.where(ROWS % 10, np.nan, NOISE), []),
        (np.where(ROWS % 200 < 100, 0, NOISE), []),
        (np.where(ROWS % 200 < 100, 0, 100), []),
        (np.minimum(NOISE, 55), []),
        (ROWS * np.nan, ["dead"]),
        (NOISE * BAD, ["dead"]),
        (ROWS * 0, ["constant"]),
        (ROWS * 3 % 2000, ["counter"]),
        (np.where(abs(ROWS - 500) < 100, np.nan, NOISE), ["gappy"]),
        (np.where(ROWS > 500, np.nan, NOISE), ["gappy"]),
        (np.where(ROWS % 5, NOISE, BAD), ["bad"]),
        (np.where(ROWS == 700, -9999, NOISE), ["no_data"]),
        (np.where(ROWS % 90, NOISE * 20, -200), ["no_data"]),
    ],
)
def test_findings(values, findings):
    assert list(audited(values).findings) == findings


def test_markers_on_both_sides():
    assert audited(np.where(ROWS == 5, 32767, np.where(ROWS == 900, -9999, NOISE))).no_data == [-9999, 32767]


@given(st.lists(st.sampled_from([np.nan, BAD, -999, 0, 1.5, 2]), min_size=1, max_size=60), st.integers(1, 60))
def test_the_figures_are_those_of_the_good_values_however_they_are_cut(values, size):
    result, whole = audited(values, size), audited(values, len(values))
    rows = [row for row, value in enumerate(values) if np.isfinite(value)]
    assert (result.count, result.bad, result.no_data) == (len(rows), values.count(BAD), whole.no_data)
    if rows:
        good = [values[row] for row in rows]
        assert (result.min, result.max, result.mean) == (min(good), max(good), pytest.approx(np.mean(good)))
        assert (result.first, result.last) == (iso(rows[0] * SECOND), iso(rows[-1] * SECOND))
        assert result.longest_step == max(np.diff(rows), default=None)
