import numpy as np
import pandas as pd
import polars as pl
import pytest

from driftwarden.errors import UserError
from driftwarden.models.arrays import as_rows, as_times, bind, column_names, frame_rows

NAN = np.nan


@pytest.mark.parametrize(
    "table",
    [
        [[1, None], [3, 4]],
        np.asfortranarray([[1, NAN], [3, 4]], np.float32),
        np.broadcast_to([[1, NAN], [3, 4]], (2, 2)),
        pd.DataFrame({"a": [1, 3], "b": pd.array([pd.NA, 4], "Int64")}),
        pl.DataFrame({"a": [1, 3], "b": [None, 4]}),
    ],
    ids=["lists", "by columns", "read-only", "pandas", "polars"],
)
def test_any_table_becomes_rows_that_kernels_take(table):
    rows = as_rows(table, 2)
    np.testing.assert_array_equal(rows, np.array([[1, NAN], [3, 4]]), strict=True)
    assert rows.flags.c_contiguous and rows.flags.writeable


@pytest.mark.parametrize(
    ("values", "width", "shape"),
    [([1, 2], 2, (1, 2)), ([1, 2], 1, (2, 1)), ([1, 2], None, (2, 1)), ([], 3, (0, 3))],
)
def test_a_plain_sequence_is_a_row_or_a_tag_only_where_that_is_allowed(values, width, shape):
    assert as_rows(values, width, flat=True).shape == shape
    with pytest.raises(UserError, match="expected rows x"):
        as_rows(values, width)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_binds_by_name_and_its_other_columns_are_ignored(library):
    frame = library.DataFrame({"c": [3.0], "remark": ["text"], "a": [1]})
    np.testing.assert_array_equal(frame_rows(frame, column_names(frame), ("a", "b", "c")), [[1, NAN, 3]])
    with pytest.raises(UserError, match="no column is named"):
        frame_rows(frame, column_names(frame), ("x",))
    with pytest.raises(UserError, match="numbers only"):
        frame_rows(frame, column_names(frame), ("a", "remark"))


def test_an_absent_tag_is_missing():
    values = np.array([[1.0, 2.0]])
    np.testing.assert_array_equal(bind(values, ("a", "b"), ("b", "x", "a")), [[2, NAN, 1]])
    np.testing.assert_array_equal(bind(values[:, :0], (), ("a",)), [[NAN]])
    assert values.tolist() == [[1, 2]]


def test_times_are_microseconds():
    assert as_times(np.array([1, 2], "datetime64[s]"), 2).tolist() == [1_000_000, 2_000_000]
    with pytest.raises(UserError, match="whole microseconds"):
        as_times([0.5, 1.5], 2)
