import msgspec
import pytest

from driftwarden.connectors.files.labels import read_labels, read_truth
from driftwarden.connectors.files.settings import FileSettings
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Reject
from driftwarden.schemas.times import iso
from driftwarden.schemas.truth import Truth
from tests.connectors.files.support import TIMES, write

LEAK = ("WO-1", "pump", "seal leak", "2024-03-14T08:30:00Z", "2024-03-15T23:59:59.999999Z")


def read(tmp_path, text, name="labels.csv", **settings):
    return [
        (label.offset, label.reason)
        if isinstance(label, Reject)
        else (
            label.id,
            label.asset,
            label.label,
            label.start and iso(label.start),
            label.end and iso(label.end),
        )
        for label in read_labels(write(tmp_path, text, name), FileSettings(**settings))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "id,asset,start,end,label\nWO-1,pump,2024-03-14T08:30:00Z,2024-03-15,seal leak\n",
        "\ufeffWork orders\n\nWork Order;Equipment;From;To;Failure mode;Notes\n"
        "WO-1;pump;14.03.2024 08:30;15.03.2024;seal leak\n;;;\n",
        "Label,Start Date,Start Time,End Date,End Time,Machine,WO,Text\n"
        'seal leak,3/14/24,8:30 AM,3/15/24,,pump,WO-1,"a,\nb"\n',
        "id\tasset\tstart\tend\tlabel\n WO-1 \tpump\t45365.354166667\t45366\t seal  leak \n",
        '{"id":"WO-1","asset":"pump","start":"2024-03-14T09:30:00+01:00",'
        '"end":"2024-03-15","label":"seal leak"}',
    ],
)
def test_one_work_order_as_people_write_it(tmp_path, text):
    assert read(tmp_path, text) == [LEAK]


def test_a_bare_end_date_ends_with_the_local_day(tmp_path):
    [label] = read(tmp_path, "start,end,label\n2024-03-31,2024-03-31,Normal\n", zone="Europe/Berlin")
    assert label[1:] == ("", "normal", "2024-03-30T23:00:00Z", "2024-03-31T21:59:59.999999Z")


def test_reported_times_and_withdrawals(tmp_path):
    text = "id,asset,start,end,label,reported,withdrawn\n1,a,2024-03-14,,leak,2024-03-20,\n"
    text += "1,a,,,,2024-03-21,\n2,a,,,leak,,yes\n"
    labels = read_labels(write(tmp_path, text), FileSettings())
    assert [(label.id, label.label, label.reported and iso(label.reported)[:10]) for label in labels] == [
        ("1", "leak", "2024-03-20"),
        ("1", None, "2024-03-21"),
        ("2", None, None),
    ]


def test_rows_without_times_label_whole_files(tmp_path):
    labels = read(tmp_path, "file,label,rpm\nrig/97.wav,normal,1797\nv1\\0.csv,leak,0\nv2\\0.csv,ball,0\n")
    assert [label[1:] for label in labels] == [
        (asset, label, None, None) for asset, label in (("97", "normal"), ("v1/0", "leak"), ("v2/0", "ball"))
    ]


def test_names_keep_their_quotes(tmp_path):
    assert read(tmp_path, 'asset,label\n"pipe, 6""",leak\n')[0][1] == 'pipe, 6"'


def test_each_faulty_row_is_reported_and_the_rest_are_read(tmp_path):
    rows = ["a,soon,2024-03-15,x", "a,2024-03-16,2024-03-15,x", "a,2024-03-14,,", ",2024-03-14,,x", "a,,,x"]
    *rejects, label = read(tmp_path, "\n".join(["asset,start,end,label", *rows, "a,2024-03-14,,x"]))
    assert rejects == [
        (2, "the start time cannot be read"),
        (3, "the label ends before it starts"),
        (4, "the row has no label"),
        (5, "the row names no asset"),
        (6, "the row has no start and no end"),
    ]
    assert label[1:] == ("a", "x", "2024-03-14T00:00:00Z", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("asset,start,end,label\na,01/02/2024,03/02/2024,x\n", "--day-first"),
        ("asset,strat,end,label\na,2024-03-14,2024-03-15,x\n", "'strat' holds dates"),
        ("asset,start,end,label\na,160,960,x\n", "'160' in column 'start' is not a date"),
        ("asset,start,end\na,2024-03-14,2024-03-15\n", "needs a header with `label`"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_truth_from_json_lines_and_from_labels(tmp_path):
    truth = Truth("pump", TIMES[0], TIMES[9], "abrupt", "leak", "made up")
    assert read_truth(write(tmp_path, msgspec.json.encode(truth).decode(), "truth.jsonl")) == [truth]
    rows = [
        f"{id},pump,{TIMES[0]},{TIMES[9]},{label}\n" for id, label in ("1a", "2b", (3, "normal"), (2, ""))
    ]
    assert read_truth(write(tmp_path, "id,asset,start,end,label\n" + "".join(rows))) == [
        Truth("pump", TIMES[0], TIMES[9], label="a")
    ]
    with pytest.raises(UserError, match="line 2"):
        read_truth(write(tmp_path, msgspec.json.encode(truth).decode() + "\n{", "truth.jsonl"))
