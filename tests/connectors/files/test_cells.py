"""Numbers, quality and damage."""

import gzip
import math

import pytest

from driftwarden.errors import UserError
from driftwarden.schemas.records import BAD
from tests.connectors.files.support import FLOW, TEMP, Read, expected, lines, write

CLEAN = "time,temp,flow\n" + lines("{t:%Y-%m-%d %H:%M:%S},{a},{b}")


def column(tmp_path, cells, **settings):
    rows = "".join(f"2024-03-14 10:{row:02}:00\t{cell}\t1\n" for row, cell in enumerate(cells))
    return Read(write(tmp_path, "time\tx\ty\n" + rows), **settings)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *[(cell, BAD) for cell in ("Bad", "I/O Timeout", "#DIV/0!", "[-11059] No Good Data", "inf", "-inf")],
        *[(cell, math.nan) for cell in ("", " ", "null", "NaN", "n/a", "-")],
        *[(cell, 1) for cell in ("true", "TRUE", "On", "1.0D+00", "\uff11", "+ 1")],
        *[(cell, 0) for cell in ("False", "off")],
        ("\u22122.5", -2.5),
        ("1,234.5", 1234.5),
        ("1'234.5", 1234.5),
        ("1\u00a0234.5", 1234.5),
        ("1,234", 1234),
        ("2,5", 2.5),
    ],
)
def test_a_cell_among_decimal_points(tmp_path, cell, value):
    read = column(tmp_path, [1.5, 2.5, cell, 3.5])
    assert read.blocks[0].values[:, 0].tolist() == pytest.approx([1.5, 2.5, value, 3.5], nan_ok=True)
    assert not read.rejects


@pytest.mark.parametrize(
    ("mark", "cell", "value"),
    [
        (",", "1.234", 1234),
        (",", "Bad", BAD),
        (".", "1,234", 1234),
        (".", "on", 1),
        (".", "1e", BAD),
        (".", "7 8", BAD),
    ],
)
def test_an_odd_cell_long_after_plain_numbers(tmp_path, small_chunks, mark, cell, value):
    rows = [f"{1_710_000_000 + row};{row}{mark}5;{cell if row == 400 else 7}\n" for row in range(450)]
    read = Read(write(tmp_path, "time;x;y\n" + "".join(rows)))
    assert read.values("x") == [row + 0.5 for row in range(450)]
    assert read.values("y") == [7] * 400 + [value] + [7] * 49


def test_points_among_decimal_commas_mark_thousands(tmp_path):
    assert column(tmp_path, ["999,5", "1.234", "1.234,5", "7"]).values("x") == [999.5, 1234, 1234.5, 7]


def test_one_typed_comma_does_not_make_points_thousands(tmp_path):
    assert column(tmp_path, ["1.234"] * 20 + ["1,5"]).values("x") == [1.234] * 20 + [1.5]


def test_a_comma_that_can_be_read_either_way_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"'1,234' in column 'x'.*--decimal"):
        column(tmp_path, ["1,234", "5,678"])
    assert column(tmp_path, ["1,234", "5,678"], decimal=",").values("x") == [1.234, 5.678]
    assert column(tmp_path, ["1,234", "5,678"], decimal=".").values("x") == [1234, 5678]


def test_a_value_in_another_unit_is_not_taken_for_a_number(tmp_path):
    read = column(tmp_path, ["1.2 kW", "1.1 kW", "900 W", "1.3 kW"])
    assert read.values("x") == [1.2, 1.1, BAD, 1.3]
    assert [reject.offset for reject in read.rejects] == [4]


def test_a_tag_that_begins_bad_is_a_tag_and_text_is_not(tmp_path):
    assert column(tmp_path, ["Bad"] * 50 + [7]).values("x") == [BAD] * 50 + [7]
    assert column(tmp_path, ["shift A", "shift B"] * 10).blocks[0].tags == ("y",)


@pytest.mark.parametrize("line", [2, 3, 17, 31])
@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.rpartition(",")[0],
        lambda text: text[:13],
        lambda text: text + ",7",
        lambda text: text.replace("-03-", "-13-"),
        lambda text: text.replace(",", ',"', 1),
        lambda text: text + text,
    ],
)
def test_a_damaged_line_is_reported_and_the_rest_is_read(tmp_path, damage, line):
    rows = CLEAN.splitlines()
    rows[line - 1] = damage(rows[line - 1])
    read = Read(write(tmp_path, "\n".join(rows)))
    assert [(reject.topic, reject.offset) for reject in read.rejects] == [("pump.csv", line)]
    assert read.values("temp") == TEMP[: line - 2] + TEMP[line - 1 :]


def test_a_damaged_number_costs_only_its_cell(tmp_path):
    read = Read(write(tmp_path, CLEAN.replace(",20.25,", ",20.2x5,", 1)))
    assert (read.values("temp"), read.values("flow")) == ([BAD, *TEMP[1:]], FLOW)
    assert [(reject.offset, reject.excerpt) for reject in read.rejects] == [(2, "20.2x5")]


def test_line_numbers_count_the_lines_of_a_cell(tmp_path):
    rows = ["time,temp,note", '2024-03-14 10:00,1,"two', 'lines"', "2024-03-14 10:01,2,", "soon,3,"]
    read = Read(write(tmp_path, "\n".join([*rows, "2024-03-14 10:03,4,x"])))
    assert (read.values("temp"), [reject.offset for reject in read.rejects]) == ([1, 2, 4], [5])


def test_files_joined_end_to_end(tmp_path):
    header, *rows = CLEAN.splitlines(keepends=True)
    read = Read(write(tmp_path, "".join([header, *rows[:20], "\n# resumed\n", header, *rows[20:]])))
    assert read.series == expected() and not read.rejects
    with pytest.raises(UserError, match="line 22 begins a table with other columns"):
        Read(write(tmp_path, "".join([header, *rows[:20], "time,flow,temp\n", *rows[20:]])))


def test_a_row_of_totals_is_not_data_even_without_times(tmp_path):
    read = Read(write(tmp_path, "temp,flow\n" + lines("{a},{b}") + "Total,99999\n"))
    assert (read.values("flow"), [reject.offset for reject in read.rejects]) == (FLOW, [32])


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("quality", "Good", "Bad_CommunicationError"),
        ("quality", "Good_LocalOverride", "Uncertain"),
        ("quality", "192", "0"),
        ("quality", "216", "64"),
        ("StatusCode", "0", "0x80050000"),
        ("StatusCode", "0", "-2147483648"),
        ("Quality", "0", "1"),
        ("Validity", "1", "2"),
        ("q", "true", "false"),
    ],
)
def test_quality_outranks_the_value(tmp_path, name, good, bad):
    rows = "".join(f"x,2024-03-14 10:0{row},{row},{bad if row == 2 else good}\n" for row in range(4))
    assert Read(write(tmp_path, f"tag,time,value,{name}\n{rows}")).values("x") == [0, 1, BAD, 3]


def test_good_quality_by_setting(tmp_path):
    rows = "".join(f"x,2024-03-14 10:0{row},{row},{code}\n" for row, code in enumerate("7737"))
    read = Read(write(tmp_path, f"tag,time,value,quality\n{rows}"), good_quality=(3,))
    assert read.values("x") == [BAD, BAD, 2, BAD]


def test_quality_of_one_tag_leaves_the_others(tmp_path):
    text = "time,a,a quality,b,quality\n2024-03-14 10:00,1,Good,2,6.5\n2024-03-14 10:01,1,Bad,2,7.5\n"
    read = Read(write(tmp_path, text))
    assert [read.values(tag) for tag in ("a", "b", "quality")] == [[1, BAD], [2, 2], [6.5, 7.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"time,temp\n", "no rows of data"),
        (b"name,town\nAda,Leeds\nBo,York\n", "no column holds numbers"),
        (bytes(range(256)) * 9, "is not CSV"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (("time,temp\n" + lines("{t:%Y-%m-%d %H:%M},{B}")).encode(), "3 cells but the header has 2"),
        ("".join(f"time,{tag}\n" + lines("{s},{a}") for tag in "ab").encode(), "line 32 begins a table"),
        (b"PK\3\4....", "archive"),
        (b"PAR1....", "cannot be read"),
        (b"Obj\1....", "cannot be read"),
        (gzip.compress(CLEAN.encode())[:-30], "ended before"),
    ],
)
def test_an_unusable_file_gets_one_message_with_its_name(tmp_path, content, message):
    (tmp_path / "pump.csv").write_bytes(content)
    with pytest.raises(UserError, match=f"pump.csv.*{message}"):
        Read(tmp_path / "pump.csv")
