import base64
import json
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.schemas import avro
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.gateways.messages import REPLAY_HEADER
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.inputs import encode_input, waveform_to_json
from driftwarden.schemas.records import BAD, Command, Label, Origin, Samples, Waveform
from driftwarden.schemas.times import HOUR, SECOND
from driftwarden.stages.ingest import Ingest, admit
from driftwarden.stages.ingest.stage import BATCH_BYTES
from tests.schemas.examples import inputs, plain
from tests.stages.ingest.support import ISO, MS, T0, Message, ingest, messages, updates

ORIGIN = Origin("ns.sensors", 0, 0)


def row(values=None, asset="a", time=ISO, **more):
    return {"asset": asset, "time": time, "values": {"x": 1, "y": 2} if values is None else values, **more}


def run(values, route=lambda asset: 0, stage=None):
    return (stage or Ingest(IngestSettings(), "ns")).process("ns.sensors", 0, messages(values), route)


def test_rows_fold_into_one_wide_block_for_each_asset():
    sent = [row({"y": n, "x": -n}, "ab"[n % 2], MS + n) for n in range(40)]
    batches, rejects = run(sent, "ab".index)
    assert not rejects and [target for target, _ in batches] == [0, 1]
    (block,), (positions,) = batches[1][1].records, batches[1][1].positions
    odd = np.arange(1, 40, 2)
    expected = Samples(
        "b", ("y", "x"), T0 + 1000 * odd, np.c_[odd, -odd] * 1.0, origin=Origin("ns.sensors", 0, 1)
    )
    assert plain(block) == plain(expected) and plain(positions) == plain(odd)
    assert batches[1][1].source == "ns.sensors/0"


def test_single_tags_fold_into_a_long_block():
    (block,), _ = ingest(row({"y": 1}), row({"x": 2}), row({"y": 3}))
    assert (block.tags, block.columns.tolist(), block.values.tolist()) == (
        ("y", "x"),
        [0, 1, 0],
        [[1], [2], [3]],
    )


def test_an_assets_records_keep_the_order_of_their_offsets():
    label = encode_input(Label("a", "1", "seal"))
    ((_, batch),), _ = run([row(), row(asset="b"), label, row(), row({"z": 1}), row(), row(asset="b")])
    own = [
        p.tolist() for record, p in zip(batch.records, batch.positions, strict=True) if record.asset == "a"
    ]
    assert own == [[0], [2], [3], [4], [5]]


def test_an_asset_keeps_its_own_order_of_tags_under_a_shared_key():
    records, _ = ingest(*[row()] * 20, row({"y": 2, "x": 1}, "b"))
    assert [record.tags for record in records] == [("x", "y"), ("y", "x")]


@pytest.mark.parametrize("familiar", [0, 20])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("null", None), ("NaN", None), ('""', None), ('"nan"', None), ("true", 1), ("false", 0),
        ('"True"', 1), ('" 1.5e3 "', 1500), ("12345678901234567890123", 1.2345678901234568e22),
        ("5e-324", 5e-324), ('"I/O Timeout"', BAD), ("-Infinity", BAD), ("1e999", BAD), ("9" * 400, BAD),
        ("[1]", BAD),
    ],
)  # fmt: skip
def test_an_odd_value_does_not_cost_the_other_tags(text, value, familiar):
    odd = f'{{"asset": "a", "time": "{ISO}", "values": {{"x": {text}, "y": 2}}}}'
    records, reasons = ingest(*[row()] * familiar, odd)
    assert not reasons and updates(records)[-2:] == [("a", "x", 0, value), ("a", "y", 0, 2)]


@given(
    st.lists(
        st.from_regex(r"-?(0|[1-9][0-9]{0,25})\.[0-9]{1,25}(e-?[0-9]{1,2})?", fullmatch=True), min_size=2
    )
)
def test_numbers_are_the_floats_that_python_reads(texts):
    fields = ", ".join(f'"t{index}": {text}' for index, text in enumerate(texts))
    (block,), _ = ingest(*[f'{{"asset": "a", "time": "{ISO}", "values": {{{fields}}}}}'] * 12)
    assert block.values.tolist() == [[float(text) for text in texts]] * 12


@pytest.mark.parametrize("familiar", [0, 20])
@pytest.mark.parametrize(
    ("time", "after"),
    [
        ("2027-01-15T09:00:00+01:00", 0), ("2027-01-15 08:00:00.25Z", 250_000), ("20270115T080000Z", 0),
        ("2027-01-15T08:00:00.000001900Z", 2), (T0 // SECOND, 0), (T0 / SECOND + 0.1, 100_000),
        (MS + 1, 1000), (T0 + 1, 1), (T0 * 1000 + 1900, 2), (str(MS), 0),
    ],
)  # fmt: skip
def test_times(time, after, familiar):
    (block,), _ = ingest(*[row()] * familiar, row(time=time))
    assert block.times[-1] == T0 + after


def test_labels_keys_nested_values_and_lists_of_rows():
    keyed = Message({"time": ISO, "values": {"m": {"t": 1}, "y": 2}, "label": 4, "site": "north"}, b"k")
    records, reasons = ingest(*[row()] * 20, row(label="seal"), keyed, [row(asset=7), {}, row(asset=7)])
    assert records[0].labels == [""] * 20 + ["seal"]
    assert (records[1].asset, records[1].tags, records[1].labels) == ("k", ("m.t", "y"), ["4"])
    assert (records[2].asset, len(records[2].times), reasons) == ("7", 2, ["the asset is missing"])


@pytest.mark.parametrize("familiar", [0, 20])
def test_the_words_for_a_healthy_machine_all_mean_normal(familiar):
    words = ["Normal", " OK", 0, False, "Seal", True]
    (rows,), _ = ingest(*[row()] * familiar, *(row(label=word) for word in words))
    assert rows.labels[familiar:] == ["normal"] * 4 + ["Seal", "fault"]
    (rows, label), _ = ingest(block(labels=["Healthy"]), encode_input(Label("a", "1", "Healthy")))
    assert (rows.labels, label.label) == (["normal"], "normal")


def test_the_replay_header_marks_samples():
    replayed = [
        Message(value, headers=[REPLAY_HEADER]) for value in (row(), encode_input(inputs()["Waveform"]))
    ]
    records, _ = ingest(*[row()] * 20, *replayed)
    assert [record.replay for record in records] == [False, True, True]


def block(**changes):
    datum = {"asset": "a", "tags": ["x"], "times": bytes(8), "values": bytes(8)}
    return avro.write("SampleBlock", datum | changes)


@pytest.mark.parametrize("familiar", [0, 20])
@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"", "empty"),
        (b"{", "not JSON"),
        (b"\xff\xfe\x00", "not JSON"),
        (json.dumps(row()).encode().replace(b'"a"', b'"\xff"'), "not JSON"),
        (b"7", "not a JSON object"),
        ({"asset": "x"}, "neither `values`"),
        (row(time="soon"), "'soon' is neither ISO 8601"),
        (row(time=None), "time is missing"),
        (row(time=True), "not a time"),
        (row(time="2027-01-15T08:00:00"), "no zone"),
        (row(time="0001-01-01T00:00:00+01:00"), "outside the years"),
        (row(time=10**30), "outside the years"),
        (row(asset="*"), "reserved"),
        (row(asset=" "), "empty name"),
        (row(asset="\ud800"), "not text"),
        (row(asset="a" * 257), "max_name_length"),
        (row(label="a" * 257), "max_name_length"),
        (row({"t" * 257: 1}), "max_name_length"),
        (row({"a\0": 1, "b": 2}), "not text"),
        (row({}), "no values"),
        (row([1, 2]), "not an object"),
        (row({str(n): n for n in range(5001)}), "max_tags"),
        (json.dumps(row()) + " " * (1 << 20), "max_message_bytes"),
        ("[" * 17 + "]" * 17, "max_nesting"),
        ("[" * 500_000, "max_nesting"),
        ({"asset": "a", "start": ISO, "rate": 0, "samples": [1]}, "rate"),
        ({"asset": "a", "start": ISO, "rate": 1e-300, "samples": [1]}, "outside the years"),
        ({"asset": "a", "start": ISO, "rate": 1, "samples": "AAA="}, "whole number"),
        (block(values=bytes(16)), "2 values for 1 rows"),
        (block(times=bytes(7)), "whole number"),
        (block(times=b"\x7f" * 8), "outside the years"),
        (block(columns=b"\x01\0\0\0"), "not one of its tags"),
        (block(labels=[]), "one entry for each row"),
        (block(tags=["x", "x"], values=bytes(16)), "twice"),
        (encode_input(Command("a", "accept", T0)), "does not belong"),
        (avro.write("Reject", {"reason": "x"}), "not an input"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unusable_message_is_rejected_and_the_stream_goes_on(value, reason, familiar):
    batches, (reject,) = run([*[row()] * familiar, value, None, row()])
    assert reason in reject.reason
    assert (reject.topic, reject.partition, reject.offset) == ("ns.sensors", 0, familiar)
    assert batches[0][1].positions[0].tolist() == [*range(familiar), familiar + 2]


def test_brackets_in_text_are_not_nesting():
    assert ingest(row({"[" * 50: 1, '"{' * 50: 2}))[1] == []


def test_a_block_without_rows_gives_nothing():
    assert ingest(block(times=b"", values=b"")) == ([], [])


def test_waveforms_as_json():
    samples = np.array([0.5, np.nan], np.float32)
    expected = Waveform("a", T0, 100.0, samples, origin=ORIGIN)
    head = {"asset": "a", "start": ISO, "rate": 100}
    forms = head | {"samples": [0.5, None]}, head | {"samples": base64.b64encode(samples).decode()}
    for form in (*forms, waveform_to_json(expected)):
        assert plain(ingest(form)[0]) == plain([expected])


def test_labels_as_json():
    given = {"asset": "a", "label": "seal", "start": ISO}
    sent = given, given | {"label": "ball"}, {"asset": "a", "id": 17, "label": None}
    (first, amended, withdrawn), _ = ingest(*sent, topic="ns.labels")
    assert (first.label, first.start, first.end, amended.id) == ("seal", T0, None, first.id)
    assert (withdrawn.id, withdrawn.label) == ("17", None)


def test_commands_as_json():
    (command,), _ = ingest(
        {"asset": "a", "action": "shelve", "duration": "8h", "by": "me"}, topic="ns.commands"
    )
    assert command == Command("a", "shelve", T0, 8 * HOUR, "me", origin=Origin("ns.commands", 0, 0))


@pytest.mark.parametrize(
    ("topic", "value", "reason"),
    [
        ("labels", {"asset": "a", "label": "seal", "strat": ISO}, "unknown field `strat`"),
        ("labels", {"asset": "a", "id": "1"}, "missing required field `label`"),
        ("labels", {"asset": "a", "label": "seal"}, "needs a `start`"),
        ("labels", {"asset": "a", "label": "seal", "start": MS, "end": MS - 1}, "ends before"),
        ("labels", block(), "does not belong"),
        ("commands", {"asset": "a", "action": "explode"}, "explode"),
        ("commands", {"asset": "a", "action": "shelve"}, "needs a duration"),
        ("commands", {"asset": "a", "action": "shelve", "duration": "long"}, "not a duration"),
        ("commands", {"asset": "a", "action": "accept", "note": "x" * 5000}, "at most 4096"),
    ],
)
def test_unusable_labels_and_commands(topic, value, reason):
    records, (found,) = ingest(value, topic=f"ns.{topic}")
    assert not records and reason in found


def test_admit_names_the_origin():
    samples = Samples("*", ("x",), np.array([T0]), np.ones((1, 1)), origin=Origin("plant.csv", 0, 9))
    refusal = admit(samples, IngestSettings())
    assert (refusal.topic, refusal.offset, refusal.asset) == ("plant.csv", 9, "*")
    assert [admit(record, IngestSettings()) for record in inputs().values()] == [None] * 5


@pytest.mark.parametrize(
    "make",
    [
        lambda n: [row({f"t{tag}": n for tag in range(52)}, f"m{n % 7}")] * 3,
        lambda n: [row({f"{n} {'°' * 100} {tag}": n for tag in range(4)}, f"m{n}", label="ü" * 100)] * 2,
        lambda n: [row({f"{n} {tag} {'t' * 200}": 1}) for tag in range(5)],
        lambda n: encode_input(Waveform("a", T0, 1.0, np.ones(300, np.float32))),
    ],
)
def test_batches_are_bounded_and_cut_between_messages(make):
    batches = [batch for _, batch in run([make(n) for n in range(1000)])[0]]
    assert len(batches) > 1 and max(len(encode_batch(batch)) for batch in batches) < BATCH_BYTES + 5000
    offsets = [np.concatenate(batch.positions) for batch in batches]
    assert all(before.max() < after.min() for before, after in pairwise(offsets))
    assert set(np.concatenate(offsets).tolist()) == set(range(1000))


def test_a_message_that_would_outgrow_a_batch_is_refused():
    line = "m" * 240 + "{},asset=a " + ",".join(f"{n}=1" for n in range(4000)) + " 1"
    sent = "\n".join(line.format(n) for n in range(9))
    records, reasons = ingest(sent, topic="t", gateways=[{"topic": "t", "format": "influx"}])
    assert not records and "more than a batch" in reasons[0]


cells = st.one_of(st.floats(), st.integers(), st.none(), st.booleans(), st.text(max_size=2))
odd_rows = st.fixed_dictionaries(
    {
        "asset": st.sampled_from(["a", "b", "*", "", 7]),
        "time": st.one_of(st.just(ISO), cells),
        "values": st.one_of(
            st.fixed_dictionaries({"x": cells, "y": st.floats()}),
            st.dictionaries(st.sampled_from("xyz"), cells),
        ),
    },
    optional={"label": st.sampled_from(["seal", "", " ", "\0", None, 3]), "other": cells},
)


@given(st.lists(odd_rows, max_size=20))
def test_the_fast_path_and_the_grouping_of_messages_change_nothing(sent):
    def cells_of(batches):
        found = []
        for _, batch in batches:
            batch = decode_batch(encode_batch(batch))
            for record, positions in zip(batch.records, batch.positions, strict=True):
                width = record.values.shape[1]
                labels = np.repeat(record.labels or [""] * len(positions), width).tolist()
                found += zip(np.repeat(positions, width).tolist(), updates([record]), labels, strict=True)
        return sorted(found, key=lambda cell: (cell[0], cell[1][1]))

    practised = Ingest(IngestSettings(), "ns")
    run([row(), row(asset="b")] * 10, stage=practised)
    batches, rejects = run(sent, stage=practised)
    alone = [
        Ingest(IngestSettings(), "ns").process("ns.sensors", 0, [m], lambda _: 0) for m in messages(sent)
    ]
    assert cells_of(batches) == cells_of([batch for own, _ in alone for batch in own])
    assert rejects == [reject for _, own in alone for reject in own]
