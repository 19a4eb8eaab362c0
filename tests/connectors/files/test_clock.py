from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from driftwarden.errors import UserError
from driftwarden.schemas.times import HOUR, MINUTE, SECOND, UNDATED, Duration, iso, to_micros
from tests.connectors.files.support import Read, write


def read(tmp_path, cells, name="time", **settings):
    rows = "".join(f"{cell}\t{row * row % 7}.5\n" for row, cell in enumerate(cells))
    return Read(write(tmp_path, f"{name}\tx\n{rows}"), **settings)


def days(result):
    return [iso(time)[:10] for time in result.times("x")]


def test_day_and_month_that_can_be_read_either_way_are_refused(tmp_path):
    cells = ["01/02/2024 10:00", "01/02/2024 11:00", "01/03/2024 10:00"]
    with pytest.raises(UserError, match=r"day and month.*01/02/2024.*--day-first or --month-first"):
        read(tmp_path, cells)
    assert days(read(tmp_path, cells, day_first=True)) == ["2024-02-01", "2024-02-01", "2024-03-01"]
    assert days(read(tmp_path, cells, day_first=False)) == ["2024-01-02", "2024-01-02", "2024-01-03"]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024 10:00", "13/02/2024 10:00"], "2024-02-01"),
        (["01/02/2024 10:00", "01/13/2024 10:00"], "2024-01-02"),
        (["01/02/2024 23:50", "02/02/2024 00:00"], "2024-02-01"),
        (["01/02/2024 23:50", "01/03/2024 00:00"], "2024-01-02"),
        (["01.02.2024 10:00", "01.02.2024 11:00"], "2024-02-01"),
        (["14-03-24", "15-03-24", "16-03-24"], "2024-03-14"),
        (["24-03-14", "24-03-15", "24-03-16"], "2024-03-14"),
        (["02/02/2024 10:00", "02/02/2024 11:00"], "2024-02-02"),
    ],
)
def test_the_dates_themselves_can_settle_the_order(tmp_path, cells, first):
    assert days(read(tmp_path, cells))[0] == first


def test_a_date_far_down_the_file_settles_the_order(tmp_path, small_chunks):
    cells = [f"01/02/2024 10:{row // 60:02}:{row % 60:02}" for row in range(300)] + ["13/02/2024 10:00:00"]
    assert days(read(tmp_path, cells))[0] == "2024-02-01"


def test_formats_may_be_mixed_in_a_column(tmp_path):
    cells = ["2024-03-14 23:59:59.5", "2024-03-14 24:00", "15.03.2024", "2024-03-15T02:00:01+02:00"]
    times = read(tmp_path, cells).times("x")
    assert [time - times[0] for time in times] == [0, SECOND // 2, SECOND // 2, 3 * SECOND // 2]


@pytest.mark.parametrize("step", [1, 15, 60])
@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    "day", [datetime(2024, 10, 26, 21, tzinfo=UTC), datetime(2024, 3, 30, 21, tzinfo=UTC)]
)
def test_local_times_through_a_change_of_the_clocks(tmp_path, small_chunks, day, step, newest_first):
    times = [day + timedelta(minutes=minute) for minute in range(0, 480, step)]
    rows = [
        f"{tag},{time.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M},{time.timestamp()}\n"
        for tag in "ab"
        for time in times[:: -1 if newest_first else 1]
    ]
    result = Read(write(tmp_path, "tag,time,value\n" + "".join(rows)), zone="Europe/Berlin")
    for tag in "ab":
        assert result.series["pump", tag] == [(to_micros(time), time.timestamp()) for time in times]


def test_a_time_that_the_zone_skips_is_rejected(tmp_path):
    result = read(tmp_path, [f"2024-03-31 0{hour}:30" for hour in (1, 2, 3)], zone="Europe/Berlin")
    assert [(reject.offset, "Europe/Berlin" in reject.reason) for reject in result.rejects] == [(3, True)]


def test_an_abbreviation_with_several_meanings_needs_the_zone(tmp_path):
    cells = ["2024-01-14 10:00 CST", "2024-01-14 11:00 CST"]
    with pytest.raises(UserError, match=r"CST.*--zone"):
        read(tmp_path, cells)
    assert iso(read(tmp_path, cells, zone="America/Chicago").times("x")[0]) == "2024-01-14T16:00:00Z"


@pytest.mark.parametrize(
    ("name", "cells", "step"),
    [
        ("time", [0, 0.5, 1], SECOND // 2),
        ("t", [0, 2, 4], 2 * SECOND),
        ("Time (min)", [0, 3, 6], 3 * MINUTE),
        ("elapsed_ms", [0, 20, 40], 20_000),
        ("Time [h]", ["0", "0,5", "1,0"], HOUR // 2),
    ],
)
def test_elapsed_time_counts_from_the_fixed_start(tmp_path, name, cells, step):
    assert read(tmp_path, cells, name).times("x") == [UNDATED, UNDATED + step, UNDATED + 2 * step]


def test_times_of_day_run_on_past_midnight(tmp_path):
    times = read(tmp_path, ["11:00:00 PM", "12:00:00 AM", "1:00:00 AM"]).times("x")
    assert times == [UNDATED + hours * HOUR for hours in (23, 24, 25)]


def test_rows_without_times_are_a_period_apart_for_each_asset(tmp_path):
    result = Read(write(tmp_path, "asset,x\na,5\nb,2\na,3\n"), period=Duration(3 * MINUTE))
    assert (result.times("x", "a"), result.times("x", "b")) == ([UNDATED, UNDATED + 3 * MINUTE], [UNDATED])


def test_an_unknown_format_is_refused_and_can_be_given(tmp_path):
    cells = ["2024/074 10:00", "2024/075 10:00"]
    with pytest.raises(UserError, match=r"2024/074.*--time-format"):
        read(tmp_path, cells, "when")
    assert days(read(tmp_path, cells, "when", time_format="%Y/%j %H:%M")) == ["2024-03-14", "2024-03-15"]


def test_one_wild_time_is_reported_and_not_sorted_to_the_front(tmp_path):
    result = read(tmp_path, ["2024-03-14 10:00", "1970-01-01 00:00", "2024-03-14 10:02", "2024-03-14 10:03"])
    assert (days(result), [reject.offset for reject in result.rejects]) == (["2024-03-14"] * 3, [3])
