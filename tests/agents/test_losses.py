"""What cannot be recovered stops the worker with a way forward, and --accept-loss takes that way."""

import asyncio
import json

import pytest

from driftwarden.agents.cluster import Address, Bookmark
from driftwarden.agents.partitions import InputPartition, commit_inputs
from driftwarden.errors import StateError
from driftwarden.pipeline.settings import settings_from
from tests.agents import fleet
from tests.agents.memory import TOPICS, Kafka, Link, load_partitions, take

SENSORS, LOG, TABLE = (Address(topic, 0) for topic in (TOPICS.sensors, TOPICS.drift_log, TOPICS.drift_state))
RECORDS = fleet.recording(assets=2, rows=900)
MESSAGES = fleet.json_messages(RECORDS)
HALF = 800


def work(kafka, messages=(), config=fleet.CONFIG, accept_loss=False):
    """Starts a worker, lets it catch up, and stops it cleanly."""

    async def run():
        link = Link(kafka)
        partitions = await load_partitions(link, settings_from(config), accept_loss=accept_loss)
        for key, value in messages:
            kafka.append(SENSORS, key, value)
        for one in partitions:
            await take(one, kafka.fetch(one, 10_000))
            await (commit_inputs(link, [one]) if isinstance(one, InputPartition) else one.checkpoint())

    asyncio.run(run())


def largest_entry(kafka):
    return max(kafka.tables[TABLE], key=lambda key: len(kafka.tables[TABLE][key]))


def empty_the_table(kafka):
    kafka.tables[TABLE].clear()


def lose_an_entry(kafka):
    del kafka.tables[TABLE][largest_entry(kafka)]


def flip_a_bit(kafka):
    key = largest_entry(kafka)
    value = bytearray(kafka.tables[TABLE][key])
    value[len(value) // 2] ^= 1
    kafka.tables[TABLE][key] = bytes(value)


def lose_the_bookmark(kafka):
    del kafka.committed[LOG]


def expire_unread_input(kafka):
    for _ in range(7):
        kafka.append(SENSORS, None, b"{}")
    kafka.first[SENSORS] = len(kafka.logs[SENSORS])


def truncate_the_input(kafka):
    del kafka.logs[SENSORS][100:]


def recreate_the_log(kafka):
    kafka.topic_ids[TOPICS.drift_log], kafka.logs[LOG], kafka.first[LOG] = "second", [], 0


def write_junk_to_the_log(kafka):
    kafka.append(LOG, None, b"hello")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (empty_the_table, "checkpoint in plant.internal.drift-state/0 is missing"),
        (lose_an_entry, r"state of 'pump-\d' cannot be used .*missing"),
        (flip_a_bit, r"state of 'pump-\d' cannot be used .*damaged"),
        (lose_the_bookmark, "checkpoint is missing"),
        (expire_unread_input, "7 messages expired"),
        (truncate_the_input, "ends at offset 100 but was read up to 800"),
        (recreate_the_log, "internal topics had .* id first, and now have .* id second"),
        (write_junk_to_the_log, "not written by driftwarden"),
    ],
)
def test_a_loss_stops_the_worker_until_it_is_accepted(damage, message, caplog):
    kafka = Kafka()
    work(kafka, MESSAGES[:HALF])
    damage(kafka)
    for _ in range(2):
        with pytest.raises(StateError, match=f"{message}.*--accept-loss"):
            work(kafka)
    work(kafka, accept_loss=True)
    assert "Going on, as --accept-loss was given" in caplog.text

    before = len(kafka.lines(TOPICS.status))
    work(kafka, MESSAGES[HALF:])
    later = {json.loads(line)["asset"] for line in kafka.lines(TOPICS.status)[before:]}
    assert later == {"pump-0", "pump-1"}


@pytest.mark.parametrize("damage", [expire_unread_input, truncate_the_input, write_junk_to_the_log])
def test_accepting_a_loss_of_messages_keeps_the_state(damage):
    kafka = Kafka()
    work(kafka, MESSAGES[:HALF])
    damage(kafka)
    work(kafka, MESSAGES[HALF:], accept_loss=True)
    assert fleet.by_id(kafka.lines(TOPICS.alerts)) == fleet.file_run(RECORDS)


def test_accepting_the_loss_of_one_asset_keeps_the_other():
    kafka = Kafka()
    work(kafka, MESSAGES[:HALF])
    lose_an_entry(kafka)
    work(kafka, MESSAGES[HALF:], accept_loss=True)
    live = set(fleet.by_id(kafka.lines(TOPICS.alerts)).items())
    assert sorted(set(fleet.file_run([one]).items()) <= live for one in RECORDS) == [False, True]


def test_a_recreated_input_topic_is_not_mistaken_for_repeats():
    kafka = Kafka()
    work(kafka, MESSAGES[:HALF])
    kafka.topic_ids[TOPICS.sensors], kafka.logs[SENSORS] = "second", []
    work(kafka, MESSAGES[HALF:])
    assert fleet.by_id(kafka.lines(TOPICS.alerts)) == fleet.file_run(RECORDS)


def test_settings_that_the_state_cannot_follow_are_refused():
    kafka = Kafka()
    work(kafka, MESSAGES[:HALF])
    with pytest.raises(StateError, match=r"pump-0.*drift.baseline.*--accept-loss"):
        work(kafka, config={"drift": {"baseline": 300}})
    work(kafka, MESSAGES[HALF:])
    assert fleet.by_id(kafka.lines(TOPICS.alerts)) == fleet.file_run(RECORDS)


def test_the_table_holds_no_more_than_twice_the_state():
    kafka = Kafka()
    for start in range(0, len(MESSAGES), 40):
        work(kafka, MESSAGES[start : start + 40])
    at_once = Kafka()
    work(at_once, MESSAGES)
    size, least = (sum(map(len, one.tables[TABLE].values())) for one in (kafka, at_once))
    assert size < 2.1 * least
    assert fleet.by_id(kafka.lines(TOPICS.alerts)) == fleet.file_run(RECORDS)


def test_bookmarks_of_other_tools_and_later_releases():
    stored = '{"offset":7,"topic_id":"a","epoch":"b","layout":"c","snapshot":"d","version":1}'
    assert Bookmark.decode(stored) == Bookmark(7, "a", "b", "c", "d")
    assert Bookmark.decode(Bookmark.decode(stored).encode()) == Bookmark.decode(stored)
    assert [Bookmark.decode(text) for text in ("", "7", '{"offset":1}', b"\xff")] == [None] * 4
    with pytest.raises(StateError, match="later release"):
        Bookmark.decode('{"@version":3}')
