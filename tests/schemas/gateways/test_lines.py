import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.errors import UserError
from driftwarden.schemas.gateways.lines import parse_lines
from driftwarden.schemas.records import BAD
from tests.stages.ingest.support import T0, through

INFLUX = {"format": "influx", "tag": "@field"}
names = st.text('ab,= "\\°i', min_size=1, max_size=5)
values = st.one_of(
    st.floats(allow_nan=False), st.integers(-(2**53), 2**53), st.booleans(), st.text('a,= "\\')
)


def escaped(text, special):
    return re.sub(f"([\\\\{special}])", r"\\\1", text)


def written(value):
    if isinstance(value, str):
        return '"' + escaped(value, '"') + '"'
    return f"{value}i" if type(value) is int else str(value)


@given(
    names,
    st.dictionaries(names, names),
    st.dictionaries(names, values, min_size=1),
    st.integers(-(2**63), 2**63),
)
def test_a_written_point_is_read_back(name, tags, fields, timestamp):
    series = escaped(name, ", ") + "".join(
        f",{escaped(k, ',= ')}={escaped(v, ',= ')}" for k, v in tags.items()
    )
    pairs = ",".join(f"{escaped(key, ',= ')}={written(value)}" for key, value in fields.items())
    point = {"name": name, "tags": tags, "fields": fields, "timestamp": timestamp}
    assert parse_lines(f"{series} {pairs} {timestamp}\n".encode()) == [point]


keys = st.sampled_from(["a", "pi", "°", "", "a=", "1", "\t"])
texts = st.sampled_from(
    ["1", "-2i", "3u", "1.5e3", "1.5i", ".5", "true", "T", "null", "", "1=2", "[1]", "i", "1}"]
)


@given(st.lists(st.lists(st.tuples(keys, texts).map("=".join) | keys, min_size=1, max_size=2), min_size=20))
def test_the_quick_parser_agrees_with_the_full_one(many):
    """Only the full one takes several spaces."""
    for fields in many:
        line = f"m,t=1 {','.join(fields)} 5"
        [quick], [full] = (parse_lines(text.encode()) for text in (line, line.replace(" ", "  ")))
        assert quick == full or (isinstance(quick, UserError) and str(quick) == str(full))


def test_a_message_of_several_lines():
    sent = (
        f"# a comment\r\nm,asset=p\\ 1 a=1i,b=2u,c=t,d=oops {T0 * 1000 + 1000}\r\n\n"
        'opcua,asset=p2,id=ns\\=3;s\\=T temp=79.0,Quality="Bad (0x80000000)"\n'
    )
    first = [("p 1", tag, 1, value) for tag, value in zip("abcd", (1, 2, 1, BAD), strict=True)]
    assert through(INFLUX, sent) == ([*first, ("p2", "temp", 0, BAD)], [])


@pytest.mark.parametrize(
    "line", [b"m", b"m a", b"m a=1 soon", b"m,t a=1 5", b'm a="open 5', b"m a=1,b 5", b"\xff a=1"]
)
def test_a_damaged_line_is_reported_with_its_number(line):
    assert isinstance(parse_lines(line)[0], UserError)
    found, (reason,) = through(INFLUX, b"m,asset=p a=1\n" + line + b"\nm,asset=p a=2")
    assert [value for *_, value in found] == [1, 2] and reason.startswith("line 2 ")
