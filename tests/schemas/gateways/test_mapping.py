from collections import Counter

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.errors import UserError
from driftwarden.schemas.records import BAD
from driftwarden.schemas.times import HOUR, SECOND
from tests.stages.ingest.support import ISO, MS, T0, Message, ingest, through

TELEGRAF, KEPWARE, UMH = ({"format": name} for name in ("telegraf", "kepware", "umh"))


def metric(fields, name="modbus", **tags):
    return {
        "fields": fields,
        "name": name,
        "tags": {"host": "gw", "asset": "p1", **tags},
        "timestamp": T0 // SECOND,
    }


def kepware(*items):
    return {
        "timestamp": MS + 999,
        "values": [dict(zip(("id", "v", "q", "t"), item, strict=True)) for item in items],
    }


def test_telegraf_alone_and_in_batches():
    batch = {"metrics": [metric({"value": 3}, "flow"), metric({"value": 4}, "level", asset="p2")]}
    assert through(TELEGRAF, metric({"a": 1, "on": True}), batch) == (
        [
            ("p1", "modbus.a", 0, 1),
            ("p1", "modbus.on", 0, 1),
            ("p1", "flow.value", 0, 3),
            ("p2", "level.value", 0, 4),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("quality", "value"),
    [
        ("OK (0x0)", 79), ("Good", 79), ("GoodClamped", 79), (True, 79), ("true", 79), (None, 79),
        ("The operation succeeded. StatusGood (0x0)", 79), ("Uncertain", BAD), (False, BAD), ("false", BAD),
        ("The value is not good. StatusBadNotConnected (0x808A0000)", BAD),
    ],
)  # fmt: skip
def test_quality_outranks_the_value(quality, value):
    sent = metric({"temp": 79.0, "Quality": quality, "DataType": "Float"})
    assert through(TELEGRAF | {"tag": "@field"}, sent) == ([("p1", "temp", 0, value)], [])


def test_a_quality_code_needs_the_list_of_good_ones():
    sent = kepware(("L.P.a", 1, 0, MS), ("L.P.b", 2, 192, MS), ("L.P.c", 3, "192", MS))
    found, (reason,) = through(KEPWARE, sent)
    assert not found and "`good`" in reason and "2 more" in reason
    assert [value for *_, value in through(KEPWARE | {"good": [192]}, sent)[0]] == [BAD, 2, 3]
    assert [value for *_, value in through(KEPWARE | {"good": [0]}, sent)[0]] == [1, BAD, BAD]


def test_a_missing_asset_names_the_setting():
    assert through(TELEGRAF | {"asset": "tags.machine"}, metric({"a": 1})) == (
        [],
        ["the message has no tags.machine, which the gateway's `asset` names"],
    )


def test_kepware_takes_each_items_own_time_and_skips_system_tags():
    sent = kepware(
        ("Line1.P101.Temp", 20.5, True, MS),
        ("Line1.P102.Motor.Amps", "7", True, MS + 1),
        ("_System._Time", "10:00", True, MS),
        ("Line1.P101._System._Error", False, True, MS),
        ("Line1.P101.Flow", None, False, MS + 2),
    )
    assert through(KEPWARE, sent) == (
        [
            ("Line1.P101", "Temp", 0, 20.5),
            ("Line1.P101", "Flow", 2000, BAD),
            ("Line1.P102", "Motor.Amps", 1000, 7),
        ],
        [],
    )


@pytest.mark.parametrize(
    ("item", "reason"),
    [
        ({"id": "Temp", "v": 1, "t": MS}, "does not match"),
        ({"id": "L.P.b", "v": 1, "t": "soon"}, "soon"),
        ({"id": "L.P.b", "v": 1}, "gateway's `time`"),
        ({"id": "L.P.b", "t": MS}, "gateway's `value`"),
        ({"id": ["L.P.b"], "v": 1, "t": MS}, "object or a list"),
        ({"id": "L.Q." + "b" * 300, "v": 1, "t": MS}, "max_name_length"),
        (5, "not an object"),
    ],
)
def test_one_bad_item_does_not_cost_the_others(item, reason):
    good = {"id": "L.P.a", "v": 1, "q": True, "t": MS}
    found, (given,) = through(KEPWARE, {"values": [good, item, good]})
    assert found == [("L.P", "a", 0, 1)] * 2 and reason in given


usual = st.tuples(st.sampled_from(["L.P.", "L.Q."]), st.floats() | st.none() | st.just("Bad"))
unusual = st.tuples(
    st.sampled_from(["L.P.0", "L.P.new", "L._S.x", "odd", None]),
    st.just(1),
    st.sampled_from([True, False, 0]),
    st.sampled_from([MS, MS + 1, None]),
)


@given(st.lists(usual, min_size=8, max_size=12), st.lists(unusual, max_size=1))
def test_a_whole_scan_gives_what_its_items_give_alone(scan, more):
    items = [(f"{device}{index}", value, True, MS) for index, (device, value) in enumerate(scan)] + more
    whole, alone = through(KEPWARE, kepware(*items)), through(KEPWARE, *map(kepware, items))
    assert Counter(whole[0]) == Counter(alone[0]) and whole[1] == alone[1]


def test_umh_names_come_from_the_key():
    keys = b"umh.v1.acme.cologne.cnc_5._pump_v1.axis.x.position", b"umh.v1.acme._raw.temp"
    assert through(UMH, *(Message({"value": 23.5, "timestamp_ms": MS}, key) for key in keys)) == (
        [("acme.cologne.cnc_5", "axis.x.position", 0, 23.5), ("acme", "temp", 0, 23.5)],
        [],
    )


@pytest.mark.parametrize(
    ("gateway", "message", "asset", "tag"),
    [
        ({}, {"asset": "p", "time": ISO, "values": {"x": 1}}, "p", "x"),
        ({"values": ".", "asset": "m.id", "time": "ts"}, {"m": {"id": 7}, "ts": MS, "x": 1}, "7", "x"),
        ({"values": "d.0", "asset": "=p", "time": "@timestamp"}, {"d": [{"x": 1}]}, "p", "x"),
        ({"value": "v", "asset": "@key", "tag": "@topic"}, Message({"v": 1, "time": MS}, b"p"), "p", "plant"),
        (
            {"value": "v", "asset": "{site}/{@header.m}", "tag": "a.b.c", "time": "t|time"},
            Message({"site": "n", "a": {"b.c": "x"}, "v": "1", "time": MS}, headers=[("m", b"p")]),
            "n/p",
            "x",
        ),
        (
            {"items": "readings", "asset": "$.device", "tag": "name", "value": "value", "time": "$.origin"},
            {"device": "p", "origin": T0 * 1000, "readings": [{"name": "x", "value": "1.0e+00"}]},
            "p",
            "x",
        ),
        (
            {"values": ".", "id": "@field", "pattern": r"(?P<asset>\w+)_(?P<tag>\w+)", "skip": "^seq$"},
            [{"time": ISO, "seq": 9, "p_x": 1}],
            "p",
            "x",
        ),
        (
            UMH | {"values": ".", "pattern": r"(?P<asset>.+)\._historian"},
            Message({"timestamp_ms": MS, "x": 1}, b"p._historian"),
            "p",
            "x",
        ),
    ],
)
def test_other_layouts(gateway, message, asset, tag):
    assert through(gateway, message) == ([(asset, tag, 0, 1)], [])


def test_a_row_is_shared_out_among_assets():
    gateway = KEPWARE | {"items": "", "values": "values", "id": "@field", "time": "timestamp"}
    found, reasons = through(
        gateway, {"timestamp": MS, "values": {"L.P.a": 1, "L.Q.a": 2, "odd": 0, "L.P.b": 3}}
    )
    assert found == [("L.P", "a", 0, 1), ("L.P", "b", 0, 3), ("L.Q", "a", 0, 2)] and "'odd'" in reasons[0]


def test_labels_of_rows_and_single_values():
    gateways = [
        {"topic": "t", "value": "v", "tag": "tag"},
        TELEGRAF | {"topic": "u", "label": "fields.state"},
    ]
    single = {"asset": "p", "tag": "x", "v": 1, "time": MS, "label": "seal"}
    for topic, sent in (("t", single), ("u", metric({"x": 1, "state": "seal"}))):
        (block,), _ = ingest(sent, topic=topic, gateways=gateways)
        assert block.labels == ["seal"] and len(block.tags) == 1


def test_the_repeated_autumn_hour_is_settled_by_kafkas_timestamp():
    first = 1_824_942_600 * SECOND  # 2027-10-31 00:30 UTC
    row = {"asset": "p", "time": "2027-10-31 02:30:00", "values": {"x": 1}}
    sent = [Message(row, timestamp=time // 1000 + 800) for time in (first, first + HOUR)]
    found, _ = through({"zone": "Europe/Berlin"}, *sent)
    assert [time + T0 for _, _, time, _ in found] == [first, first + HOUR]


def test_a_given_unit_is_not_guessed():
    assert through({"time_unit": "ms"}, {"asset": "p", "time": 5, "values": {"x": 1}})[0][0][2] == 5000 - T0


@pytest.mark.parametrize("topic", ["ns.sensors", "ns.status.pumps"])
def test_a_topic_of_the_namespace_can_have_a_mapping(topic):
    (block,), _ = ingest(metric({"a": 1}), topic=topic, gateways=[TELEGRAF | {"topic": topic}])
    assert block.tags == ("modbus.a",)


@pytest.mark.parametrize(
    ("gateway", "reason"),
    [
        ({"topic": "a b"}, "`topic`"),
        ({"topic": "ns.alerts"}, "own topics"),
        ({"value": "v", "values": "w"}, "not both"),
        ({"value": "v"}, "give `tag`"),
        ({"value": "v", "tag": "@field"}, "needs `values`"),
        ({"tag": "name"}, "must use it"),
        ({"id": "id"}, "go together"),
        ({"pattern": "("}, "regular expression"),
        ({"zone": "Mars/Olympus"}, "time zone"),
        ({"asset": "@offset"}, "none of @key"),
        ({"time": ""}, "give `time`"),
    ],
)
def test_a_mapping_that_cannot_work_stops_the_start(gateway, reason):
    with pytest.raises((UserError, msgspec.ValidationError), match=reason):
        through(gateway)


@pytest.mark.parametrize(
    ("gateway", "sent", "tags"),
    [
        (
            TELEGRAF,
            [metric({"t": 1}, sensor=one) for one in "aba"],
            ["modbus.t", "modbus.t[sensor=b]", "modbus.t"],
        ),
        (
            TELEGRAF,
            [metric({"t": 1}), metric({"t": 1, "u": 1}, id="7")],
            ["modbus.t", "modbus.t[id=7]", "modbus.u"],
        ),
        (
            TELEGRAF | {"tag": "@field"},
            [metric({"v": 1}, name) for name in ("flow", "level")],
            ["v", "v[level]"],
        ),
        (
            {"format": "influx"},
            ["m,asset=p,s=a t=1\nm,s=b,asset=p t=1\nm,s=a,asset=p t=1"],
            ["m.t", "m.t[s=b]", "m.t"],
        ),
        (
            UMH,
            [
                Message({"value": 1, "timestamp_ms": MS}, key)
                for key in (b"umh.v1.p._raw.t", b"umh.v1.p._pump.t")
            ],
            ["t", "t[umh.v1.p._pump.t]"],
        ),
        (TELEGRAF, [metric({"t": 1}, host=one, slave="1") for one in "ab"], ["modbus.t"] * 2),
        (
            TELEGRAF | {"quality": "tags.q"},
            [metric({"t": 1}, q=one) for one in ("Good", "Bad")],
            ["modbus.t"] * 2,
        ),
        (TELEGRAF | {"series": []}, [metric({"t": 1}, batch=one) for one in "ab"], ["modbus.t"] * 2),
    ],
)
def test_only_a_second_sensor_with_the_same_name_gets_a_longer_one(gateway, sent, tags):
    found, reasons = through(gateway, *sent)
    assert [tag for _, tag, *_ in found] == tags and not reasons


def test_a_bad_quality_with_the_last_good_values_time_is_passed_on():
    sent = [metric({"temp": 79.0, "Quality": quality}) for quality in ("Good", "Bad")]
    assert through(TELEGRAF, *sent) == ([("p1", "modbus.temp", 0, 79), ("p1", "modbus.temp", 0, BAD)], [])
