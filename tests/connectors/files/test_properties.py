import csv
import io
import json
from contextlib import closing, suppress
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driftwarden.connectors.files import dates, spool
from driftwarden.connectors.files.labels import read_labels
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.errors import UserError
from driftwarden.schemas.times import SECOND, iso, to_micros
from tests.connectors.files.support import Read, lines, write

with_files = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
numbers = st.floats(allow_nan=False, allow_infinity=False)
decimals = st.from_regex(r"-?[0-9]{1,25}\.[0-9]{1,25}(e-?[0-9]{1,2})?", fullmatch=True)
FIRST = 1_710_453_600 * SECOND


@with_files
@given(st.lists(decimals | numbers.map(repr), min_size=1, max_size=30), st.sampled_from(".,"))
def test_numbers_are_exactly_those_of_float(tmp_path, small_chunks, cells, mark):
    cells = [*cells, *["0.25"] * 120, *cells]  # later chunks take a faster way
    rows = "".join(f"{iso(FIRST + row)};{cell.replace('.', mark)}\n" for row, cell in enumerate(cells))
    assert Read(write(tmp_path, f"time;x\n{rows}"), decimal=mark).values("x") == list(map(float, cells))


@with_files
@given(
    st.lists(
        numbers | st.integers(-(2**53), 2**53) | st.booleans() | numbers.map(str), min_size=1, max_size=40
    )
)
def test_json_values_of_mixed_types_are_exactly_those_of_float(tmp_path, small_chunks, cells):
    rows = [{"time": iso(FIRST + row), "values": {"x": cell}} for row, cell in enumerate(cells)]
    path = write(tmp_path, "\n".join(map(json.dumps, rows)), "pump.jsonl")
    assert Read(path).values("x") == list(map(float, cells))


@given(
    st.lists(st.datetimes(datetime(1971, 1, 1), datetime(2068, 1, 1)), min_size=1, max_size=20),
    st.sampled_from(
        ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%y", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y"]
    ),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%S.%f", " %I:%M %p", " %H.%M", ""]),
)
def test_written_times_are_those_of_strptime(times, date, clock):
    cells = [time.strftime(date + clock) for time in times]
    wanted = [to_micros(datetime.strptime(cell, date + clock).replace(tzinfo=UTC)) for cell in cells]
    assert dates.parse(pl.Series(cells), "dmy")[0].tolist() == wanted


names = st.text('abZ é温,;"\t|', min_size=1, max_size=6).map(lambda name: " ".join(f"x{name}y".split()))
updates = st.dictionaries(
    st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(0, 25)),
    st.floats(-1e6, 1e6),
    min_size=3,
    max_size=80,
)


@with_files
@given(
    updates,
    st.lists(names, min_size=6, max_size=6, unique=True),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["wide", "long", "json"]),
    st.randoms(use_true_random=False),
)
def test_any_order_and_dialect_gives_the_same_series(
    tmp_path, small_chunks, updates, names, separator, quoting, form, random
):
    assets, tags = names[:3], names[3:]
    wanted, wide = {}, {}
    for (asset, tag, step), value in sorted(updates.items()):
        wanted.setdefault((assets[asset], tags[tag]), []).append((FIRST + step * SECOND, value))
        wide.setdefault((iso(FIRST + step * SECOND), assets[asset]), {})[tags[tag]] = value
    rows = list(wide.items())
    random.shuffle(rows)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    if form == "wide":
        writer.writerows([["time", "asset", *tags], *([*key, *map(own.get, tags)] for key, own in rows)])
    elif form == "long":
        writer.writerow(["time", "asset", "tag", "value"])
        writer.writerows([*key, *update] for key, own in rows for update in own.items())
    else:
        for (time, asset), own in rows:
            print(json.dumps({"asset": asset, "time": time, "values": own}), file=text)
    read = Read(write(tmp_path, text.getvalue()))
    assert read.series == wanted and not read.rejects


@given(st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=300), max_size=8), st.integers(1, 2000))
def test_the_spool_gives_what_a_stable_sort_gives(chunks, cells):
    with pytest.MonkeyPatch.context() as patch, closing(spool.Spool()) as kept:
        patch.setattr(spool, "IN_MEMORY", 3000)
        rows = []
        for times in chunks:
            numbers = np.arange(len(times)) + len(rows)
            rows += zip(times, numbers.tolist(), strict=True)
            kept.add(
                0, spool.Block(np.array(times), numbers, np.zeros((len(times), 0)), numbers[:, None] * 0.5)
            )
        given = []
        for pieces, _ in kept.windows(cells):
            assert all((block.values[:, 0] == block.series * 0.5).all() for _, block in pieces)
            given += sorted(row for _, block in pieces for row in zip(block.times, block.series, strict=True))
    assert given == sorted(rows)


SOUND = [
    "time,asset,temp,flow,label\n" + lines("{t:%d/%m/%Y %H:%M},p,{a},{b},normal"),
    "tag;time;value;quality\n" + lines('"x";{s};{A};192'),
    lines("  {a}  {b}"),
    lines('{{"asset":"p","time":"{t:%Y-%m-%dT%H:%M:%S}Z","values":{{"a":{a},"b":{b}}}}}'),
    "id,asset,start,end,label\n" + lines("{n},p,{t:%Y-%m-%d %H:%M},{t:%Y-%m-%d},leak"),
]
edits = st.tuples(st.integers(0, 400), st.integers(0, 40), st.sampled_from([*'",;\n\t\0 9-:{[é', "", "null"]))


@settings(with_files, max_examples=150)
@given(st.sampled_from(SOUND), st.lists(edits, max_size=6), st.integers(0, 2000))
def test_any_damage_gives_ordered_rows_or_a_clear_error(tmp_path, text, edits, length):
    for at, removed, inserted in edits:
        text = text[:at] + inserted + text[at + removed :]
    path = write(tmp_path, text[:length])
    with suppress(UserError):
        read_labels(path, FileSettings())
    with suppress(UserError):
        for block in Read(path).blocks:
            assert block.asset and all(block.tags) and (np.diff(block.times) >= 0).all()
            assert block.values.shape == (len(block.times), len(block.tags) if block.columns is None else 1)
