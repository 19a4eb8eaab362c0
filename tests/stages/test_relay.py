import numpy as np
import pytest
from aiokafka.partitioner import DefaultPartitioner
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.errors import StateError
from driftwarden.schemas.records import Batch, Label, Origin, Samples, Tick
from driftwarden.schemas.state import pack, unpack
from driftwarden.stages import relay
from driftwarden.stages.relay import Inbox, Outbox, partition_of, seal, unseal


def rows(start, end, epoch="a"):
    offsets = np.arange(start, end)
    samples = Samples("pump", ("x",), offsets, offsets[:, None] * 1.0, labels=list(map(str, offsets)))
    outbox = Outbox("plant.sensors/3", epoch)
    outbox.add(0, [samples], [offsets])
    return [unseal(message) for _, message in outbox.messages(since=0)]


def times(inbox, envelopes):
    return [time for envelope in envelopes for one in inbox.receive(envelope) for time in one.times.tolist()]


@given(st.text(), st.integers(1, 50))
def test_an_asset_goes_where_a_java_producer_puts_its_key(asset, count):
    partitions = list(range(count))
    assert partition_of(asset, count) == DefaultPartitioner()(asset.encode(), partitions, partitions)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30))))
def test_repeats_are_dropped_however_they_are_cut(sends):
    inbox, received, reached = Inbox(), [], 0
    for back, length in sends:
        start = max(0, reached - back)
        received += times(inbox, rows(start, start + length))
        reached = max(reached, start + length)
    assert received == list(range(reached))


def test_the_rest_of_a_repeat_keeps_its_labels_and_names_its_message():
    inbox = Inbox()
    times(inbox, rows(0, 5))
    (rest,) = inbox.receive(*rows(3, 7))
    assert (rest.labels, rest.values.tolist()) == (["5", "6"], [[5], [6]])
    assert rest.origin == Origin("plant.sensors", 3, 5)


def test_a_new_epoch_starts_the_positions_again():
    assert times(Inbox(), rows(0, 3) + rows(0, 2, epoch="b")) == [0, 1, 2, 0, 1]


def test_pieces_of_two_senders_may_mix_and_survive_a_restart(monkeypatch):
    monkeypatch.setattr(relay, "PIECE_BYTES", 100)
    stale, fresh = rows(0, 20), rows(0, 30)
    inbox = Inbox()
    assert times(inbox, stale[:2] + fresh[:3] + stale[2:-1] + fresh[:1]) == []
    restored = unpack("inbox", pack("inbox", inbox), Inbox)
    assert times(restored, fresh[3:] + stale[-1:]) == list(range(30))
    clean = Inbox()
    times(clean, fresh)
    assert restored == clean


def test_results_go_to_their_assets_partition_and_ticks_stay():
    outbox = Outbox("log/4", "a")
    outbox.add_results([Label("pump", "1", "leak"), Tick(1, ())], offset=9, home=4, partitions=50)
    received = {to: Inbox().receive(unseal(message)) for to, message in outbox.messages(since=0)}
    assert [type(one) for one in received[partition_of("pump", 50)] + received[4]] == [Label, Tick]


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda _: b"{}", "not written by driftwarden"),
        (lambda message: message[:-3], "damaged"),
        (lambda message: message[:3] + b"\x02" + message[4:], "later release"),
    ],
)
def test_a_message_that_is_no_envelope_is_refused(change, problem):
    with pytest.raises(StateError, match=problem):
        unseal(change(*seal(Batch("", [Tick(1, ())], []))))
