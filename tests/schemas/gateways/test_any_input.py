"""Whatever a message holds, ingest raises nothing, and all that it gives can be sent on."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.gateways.presets import PRESETS
from driftwarden.schemas.gateways.settings import GatewaySettings, IngestSettings
from driftwarden.schemas.inputs import encode_input
from driftwarden.stages.ingest import Ingest, admit
from tests.schemas.examples import inputs
from tests.stages.ingest.support import ISO, MS, Message, messages

SETTINGS = IngestSettings(
    tuple(
        GatewaySettings(name, name, zone="Asia/Tokyo", label="label" * (name != "kepware"))
        for name in PRESETS
    )
)
ROW = {"asset": "a", "time": ISO, "values": {"x": 1.5, "y": 2}, "label": "seal"}
METRIC = {"name": "m", "tags": {"asset": "a"}, "fields": {"x": 1, "Quality": "Good"}, "timestamp": MS}
SEEDS = {
    "ns.sensors": [ROW, {"asset": "a", "start": ISO, "rate": 5, "samples": [1, 2], "rpm": 3, "channel": "x"}],
    "ns.labels": [{"asset": "a", "id": "1", "label": "seal", "start": ISO, "end": ISO, "reported": MS}],
    "ns.commands": [
        {"asset": "a", "action": "shelve", "duration": "8h", "time": ISO, "by": "me", "note": ""}
    ],
    "json": [[ROW]],
    "telegraf": [METRIC, {"metrics": [METRIC]}],
    "kepware": [{"values": [{"id": f"L.P.{n}", "v": 1, "q": True, "t": MS} for n in range(8)]}],
    "umh": [{"value": 1, "timestamp_ms": MS}],
    "influx": [b'm,asset=a x=1i,y="a b" 1800000000\nm,asset=a x=2 1800000001'],
}
ODD = [
    None, True, 0, -1, 10**400, 1e308, -1e308, float("nan"), float("-inf"), "", " ", "*", "\ud800", "\0",
    "²", "9" * 5000, "0001-01-01T00:00:00", "9999-12-31T23:59:59-23:59",
    [], [[]], [None], {}, {"\ud800": 1}, {"a": {"b": {}}},
]  # fmt: skip


def variants(document):
    """The document with each of its parts replaced by each odd value, or left out."""
    yield from ODD
    if isinstance(document, dict):
        for key, value in document.items():
            yield {name: item for name, item in document.items() if name != key}
            yield from (document | {key: variant} for variant in variants(value))
    elif isinstance(document, list):
        yield from ([variant, *document[1:]] for variant in variants(document[0]))


def assert_all_can_be_sent_on(topic, values):
    sent = messages([Message(value, b"umh.v1.a._raw.x") for value in values])
    batches, rejects = Ingest(SETTINGS, "ns").process(topic, 0, sent, lambda asset: 0)
    for _, batch in batches:
        assert all(admit(record, SETTINGS) is None for record in decode_batch(encode_batch(batch)).records)
    assert all(encode_output(reject, "json") and encode_output(reject, "avro") for reject in rejects)
    return batches, rejects


@pytest.mark.parametrize("topic", [topic for topic in SEEDS if topic != "influx"])
def test_any_value_in_any_place(topic):
    assert not assert_all_can_be_sent_on(topic, SEEDS[topic])[1]
    changed = [json.dumps(variant) for seed in SEEDS[topic] for variant in variants(seed)]
    batches, rejects = assert_all_can_be_sent_on(topic, changed)
    assert batches and rejects


@pytest.mark.parametrize("topic", SEEDS)
@given(random=st.randoms(use_true_random=True))
def test_any_damage_to_the_bytes(topic, random):
    seeds = [message.value for message in messages(SEEDS[topic])] + list(map(encode_input, inputs().values()))
    damaged = []
    for seed in seeds * 10:
        start = random.randrange(len(seed))
        damaged.append(
            seed[:start] + random.randbytes(random.randrange(3)) + seed[start + random.randrange(3) :]
        )
    assert_all_can_be_sent_on(topic, damaged)
