"""The publisher, and the commands that publish."""

import time

import numpy as np
import pytest
from confluent_kafka.admin import NewTopic

from driftwarden.cli import main
from driftwarden.connectors.kafka.clients import connect
from driftwarden.connectors.kafka.publisher import Publisher, publish_paced
from driftwarden.connectors.kafka.topics import Topics, ensure_topics
from driftwarden.errors import UserError
from driftwarden.schemas.encoding import encode_output
from driftwarden.schemas.gateways.settings import IngestSettings
from driftwarden.schemas.outputs import Status
from driftwarden.schemas.records import BAD, Label, Samples, Waveform
from driftwarden.schemas.times import DAY, HOUR, SECOND, iso
from driftwarden.stages.ingest import Ingest
from tests.kafka.support import produce, read_topic, wait_for
from tests.schemas.examples import WHEN
from tests.stages.ingest.support import ISO, T0, Message, updates


def received(kafka, name="sensors"):
    """What ingest makes of a topic."""
    topic = getattr(Topics(kafka.namespace), name)
    found = [Message(m.value(), m.key(), m.headers(), offset=m.offset()) for m in read_topic(kafka, topic)]
    batches, rejects = Ingest(IngestSettings(), kafka.namespace).process(topic, 0, found, lambda asset: 0)
    assert not rejects
    return [record for _, batch in batches for record in batch.records]


def report(kafka, *assets, replay=False):
    topic = Topics(kafka.namespace).status
    ensure_topics(kafka, [topic])
    statuses = [Status(asset, WHEN, "healthy", 1, "", replay=replay) for asset in assets]
    produce(kafka, topic, [(status.asset, encode_output(status)) for status in statuses])


def rows(count, tags=3):
    values = np.random.default_rng(0).normal(size=(count, tags))
    return Samples("pump", tuple(f"t{n}" for n in range(tags)), T0 + SECOND * np.arange(count), values)


@pytest.fixture
def command(kafka):
    return lambda *words: main([*map(str, words), "--brokers", kafka.brokers, "--namespace", kafka.namespace])


@pytest.fixture
def export(tmp_path):
    def write(name, count):
        lines = [f"{iso(T0 + row * SECOND)},{row / 2},{row % 7}.5" for row in range(count)]
        (tmp_path / name).write_text("\n".join(["time,flow,level", *lines, ""]))
        return tmp_path / name

    return write


def test_records_of_any_size_arrive_whole_and_in_order(kafka):
    lone, bad, large = rows(1), rows(1), rows(3000, 52)
    lone.values[0, 0], lone.labels, bad.values[0, 0] = np.nan, ["seal"], BAD
    long = Samples("pump", large.tags, large.times[:2], np.ones((2, 1)), np.array([40, 7], np.int32))
    wave = Waveform("rig", T0, 102_400.0, np.arange(500_000, dtype=np.float32))
    with Publisher(kafka) as publisher:
        for record in (lone, bad, large, long, wave):
            publisher.publish(record)
    found = received(kafka)
    samples, waves = ([record for record in found if record.asset == asset] for asset in ("pump", "rig"))
    assert updates(samples) == updates([lone, bad, large, long]) and samples[0].labels == ["seal"]
    assert np.array_equal(np.concatenate([piece.samples for piece in waves]), wave.samples)
    assert waves[1].start == T0 + round(len(waves[0].samples) / wave.rate * SECOND)
    assert not any(record.replay for record in found)


@pytest.mark.parametrize("count", [200, 2_000_000])
def test_a_message_that_the_broker_refuses_is_an_error(kafka, count):
    admin, topic = connect(kafka), Topics(kafka.namespace).sensors
    admin.create_topics([NewTopic(topic, 1, config={"max.message.bytes": "1000"})])[topic].result()
    wait_for(lambda: topic in admin.list_topics(timeout=30).topics)
    with pytest.raises(UserError, match=f"did not store a message for {topic}: .*too large"):
        publish_paced([rows(count)], kafka, None)


def test_replay_flat_out_sends_marked_blocks_with_the_labels_in_place(
    kafka, command, export, tmp_path, capsys
):
    files = export("p1.csv", 20_000), export("p2.csv", 30)
    with files[1].open("a") as file:
        file.write("soon,1,2\n")
    labels = tmp_path / "orders.csv"
    labels.write_text(f"id,asset,start,end,label\nWO-1,p2,{ISO},{ISO},seal\nWO-2,p9,{ISO},{ISO},seal\n")
    command("replay", *files, "--speed", "max", "--labels", labels)
    found = received(kafka)
    label, samples = (record for record in found if record.asset == "p2")
    assert (label.id, label.start, len(samples.times)) == ("WO-1", T0, 30)
    flow = np.concatenate([record.values[:, 0] for record in found if record.asset == "p1"])
    assert (2 * flow).tolist() == list(range(20_000)) and len(found) < 10
    assert all(record.replay for record in found if isinstance(record, Samples))
    out, err = capsys.readouterr()
    assert "20,030 rows" in out and "2 assets" in out and "p2.csv" in err and "'p9'" in err


def test_replay_keeps_the_recorded_pace(kafka, command, export):
    started = time.monotonic()
    command("replay", export("p1.csv", 11), "--speed", "10")
    assert time.monotonic() - started >= 1
    assert [time for _, tag, time, _ in updates(received(kafka)) if tag == "flow"] == [
        n * SECOND for n in range(11)
    ]


def test_a_replay_is_refused_where_the_plant_is_live(kafka, command, export, caplog):
    report(kafka, "p1", replay=True)
    command("replay", export("p1.csv", 5), "--speed", "max")
    assert "'p1' was replayed here before" in caplog.text
    report(kafka, "pump-7")
    with pytest.raises(SystemExit, match=r"live assets \('pump-7'\).*another --namespace"):
        command("replay", export("p2.csv", 5), "--speed", "max")
    assert {record.asset for record in received(kafka)} == {"p1"}


def test_a_label_is_added_amended_and_withdrawn(kafka, command, capsys):
    report(kafka, "pump-7")
    command("label", "pump-7", "seal", "--start", "2027-01-15 09:00", "--zone", "Europe/Berlin")
    id = capsys.readouterr().out.split()[-1]
    command("label", "pump-7", "Normal", "--start", ISO, "--end", "2027-01-15", "--zone", "UTC", "--id", id)
    command("label", "pump-7", "--withdraw", "--id", id)
    found = [(label.id, label.label, label.start, label.end) for label in received(kafka, "labels")]
    assert found == [(id, "seal", T0, None), (id, "normal", T0, T0 + 16 * HOUR - 1), (id, None, None, None)]


def test_a_file_of_labels_loses_only_its_bad_lines(kafka, command, tmp_path, capsys):
    report(kafka, "pump-7")
    orders = tmp_path / "orders.csv"
    lines = [f"1,pump-7,{ISO},{ISO},seal", f"2,pump-7,{ISO},never,seal", f"3,pump7,{ISO},{ISO},seal"]
    orders.write_text("\n".join(["id,asset,start,end,label", *lines]))
    command("label", "--file", orders)
    assert [(type(label), label.id) for label in received(kafka, "labels")] == [(Label, "1")]
    errors = capsys.readouterr().err
    assert "cannot be read" in errors and "did you mean 'pump-7'" in errors


def test_forget(kafka, command):
    report(kafka, "pump-7")
    command("forget", "pump-7")
    assert [(one.asset, one.action) for one in received(kafka, "commands")] == [("pump-7", "forget_regions")]


def test_accept_and_shelve(kafka, command):
    report(kafka, "pump-7")
    command("accept", "pump-7", "--by", "day shift", "--note", "new impeller")
    command("accept", "pump-7", "--undo")
    command("shelve", "pump-7", "2d")
    command("shelve", "pump-7", "--end")
    found = received(kafka, "commands")
    steps = [(record.action, record.duration) for record in found]
    assert steps == [("accept", None), ("undo_accept", None), ("shelve", 2 * DAY), ("unshelve", None)]
    assert (found[0].by, found[0].note) == ("day shift", "new impeller")
    assert abs(found[0].time / SECOND - time.time()) < 300


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("accept pump7", "did you mean 'pump-7'"),
        (f"label pump7 seal --start {ISO}", "did you mean 'pump-7'"),
        ("shelve pump-7 8", "not a duration"),
        ("label pump-7 seal", "give --start"),
        ("label pump-7 --withdraw", "give --id"),
        ("label pump-7 seal --start yesterday", "not a time"),
        ("label pump-7 seal --start 2027-01-15T08:00", "no zone"),
        ("label pump-7 seal --start 2027-10-31T02:30 --zone Europe/Berlin", "clocks change"),
        (f"label pump-7 seal --start {ISO} --end 2020-01-01T00:00Z", "ends before"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_sent(kafka, command, words, reason):
    report(kafka, "pump-7")
    with pytest.raises(SystemExit, match=reason):
        command(*words.split())
    made = {
        topic for topic in connect(kafka).list_topics(timeout=30).topics if topic.startswith(kafka.namespace)
    }
    assert made == {Topics(kafka.namespace).status}
