import time

from driftwarden.connectors.kafka.reader import Start
from driftwarden.connectors.kafka.subscriber import Subscriber, present_status
from driftwarden.schemas.outputs import Alert, Status
from driftwarden.schemas.times import HOUR
from tests.kafka.readers import Outputs
from tests.kafka.support import produce, wait_for
from tests.outputs import alert, status


def backlog(subscriber):
    received = []
    wait_for(lambda: received.extend(subscriber.poll(0.1)) or subscriber.caught_up)
    return received


def ids(received):
    return [each.record.id for each in received]


def test_repeats_tombstones_and_garbage_are_skipped_but_a_replay_is_no_repeat(kafka, caplog):
    outputs = Outputs(kafka)
    outputs.send(alert("a"), alert("a"))
    produce(kafka, outputs.topics[Alert], [("pump", None), ("pump", b"\x1b[2J not json")])
    outputs.send(alert("b"), format="avro")
    outputs.send(alert("a"), replay=True)
    with Subscriber(kafka, {Alert: Start()}) as subscriber:
        found = [(each.record, each.replay) for each in backlog(subscriber)]
    assert found == [(alert("a"), False), (alert("b"), False), (alert("a"), True)]
    assert "skipped offset 3" in caplog.text


def test_it_resumes_after_the_commit_and_knows_the_ids_from_before(kafka):
    outputs, starts = Outputs(kafka), {Alert: Start(age=HOUR, resume=True)}
    outputs.send(alert("old"), timestamp=int(time.time() - 7200) * 1000)
    outputs.send(alert("a"), alert("b"), alert("c"))
    with Subscriber(kafka, starts, "bridge") as subscriber:
        received = backlog(subscriber)
        assert ids(received) == ["a", "b", "c"]
        subscriber.commit(received[:2])
    outputs.send(alert("b"), alert("c"), alert("d"))  # as a worker does after a crash
    with Subscriber(kafka, starts, "bridge") as subscriber:
        assert ids(backlog(subscriber)) == ["c", "d"]


def test_a_first_start_is_remembered_before_anything_is_delivered(kafka):
    outputs, starts = Outputs(kafka), {Alert: Start(age=1, resume=True)}
    with Subscriber(kafka, starts, "bridge") as subscriber:
        assert backlog(subscriber) == []
    outputs.send(alert("while stopped"))
    with Subscriber(kafka, starts, "bridge") as subscriber:
        assert ids(backlog(subscriber)) == ["while stopped"]


def test_a_topic_that_appears_later_is_read_from_its_start(kafka):
    with Subscriber(kafka, {Alert: Start(last=0)}) as subscriber:
        assert subscriber.missing == {f"{kafka.namespace}.alerts"}
        Outputs(kafka).send(alert("a"))
        assert ids(wait_for(lambda: subscriber.poll(0.1))) == ["a"]
        assert not subscriber.missing


def test_present_status_is_the_latest_of_each_asset_that_was_not_deleted(kafka):
    assert present_status(kafka) == {}
    outputs = Outputs(kafka)
    produce(kafka, outputs.topics[Status], [("pump", None)])
    outputs.send(status(), status("fan"), status(state="drift"))
    produce(kafka, outputs.topics[Status], [("fan", None)])
    assert {asset: latest.state for asset, latest in present_status(kafka).items()} == {"pump": "drift"}
