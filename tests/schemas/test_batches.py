from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftwarden.errors import StateError
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.records import Batch, Labelled, Record, Rows, Samples, Summary, Tick, Waveform
from driftwarden.schemas.times import Duration
from tests.schemas.examples import TIMES, VALUES, batch, plain

TAGS = tuple(f"a rather long name of tag {index}" for index in range(52))


def fleet(count):
    records = [Samples(f"m{n}", (*TAGS,), np.array([n]), np.full((1, 52), n / 3)) for n in range(count)]
    return Batch("s/0", records, [np.array([n]) for n in range(count)])


def test_every_kind_of_record_comes_back_whole():
    assert {type(record) for record in batch().records} == set(get_args(Record))
    assert plain(decode_batch(encode_batch(batch()))) == plain(batch())


@pytest.mark.parametrize("kind", [Samples, Rows])
def test_the_examples_set_every_field_of_the_records_that_are_stored_in_tables(kind):
    records = [record for record in batch().records if type(record) is kind]
    for name in set(kind.__struct_fields__) - {"scores"}:  # which are never sent
        assert any(getattr(r, name) is not None and getattr(r, name) is not False for r in records), name


def test_ticks_have_no_positions():
    ticks = Batch("", [Tick(5, ("a/0", "a/1"))], [])
    assert plain(decode_batch(encode_batch(ticks))) == plain(ticks)


def test_tags_are_sent_once_and_shared_between_records_and_batches():
    value = encode_batch(fleet(300))
    assert value.count(TAGS[0].encode()) == 1
    first, second = decode_batch(value), decode_batch(encode_batch(fleet(2)))
    assert len({id(record.tags) for record in first.records + second.records}) == 1
    assert plain(first) == plain(fleet(300))


def test_arrays_of_any_layout_come_back_as_kernels_need_them():
    rows = Rows("a", ("x", "y"), np.arange(4)[::2], np.asfortranarray(VALUES).astype(">f8"))
    (found,) = decode_batch(encode_batch(Batch("s/0", [rows], [np.array([0])]))).records
    assert plain(found.values) == plain(VALUES) and found.times.tolist() == [0, 2]
    assert all(
        a.flags.c_contiguous and a.flags.writeable and a.flags.aligned for a in (found.times, found.values)
    )


def test_numpy_numbers_are_sent_as_plain_ones():
    sent = Summary("a", np.int64(3), "off", replay=np.True_, rows=Duration(4), accuracy=np.float64(0.5))
    (found,) = decode_batch(encode_batch(Batch("s/0", [sent], [np.array([0])]))).records
    assert found == Summary("a", 3, "off", replay=True, rows=4, accuracy=0.5)


@pytest.mark.parametrize(
    ("record", "positions"),
    [
        (Samples("a", ("x", "y"), TIMES, VALUES), 1),
        (Samples("a", ("x", "y", "z"), TIMES, VALUES), 2),
        (Samples("a", ("x", "y"), TIMES, VALUES, labels=["one"]), 2),
        (Samples("a", ("x", "y"), TIMES, VALUES[:, :1], np.array([0, 2], np.int32)), 2),
        (Samples("a", ("x", "y"), TIMES, VALUES[:, :1], np.array([0, -1], np.int32)), 2),
        (Waveform("a", 0, 1.0, VALUES), 1),
        (Labelled("a", "id", "seal", [Rows("a", ("x",), TIMES, VALUES)]), 1),
    ],
)
def test_a_record_whose_parts_disagree_is_refused(record, positions):
    with pytest.raises(StateError, match="damaged"):
        decode_batch(encode_batch(Batch("s/0", [record], [np.arange(positions)])))


def test_foreign_bytes_and_later_formats_are_named():
    with pytest.raises(StateError, match="not a driftwarden batch"):
        decode_batch(b'{"asset": "a"}')
    with pytest.raises(StateError, match="later release"):
        decode_batch(b"DWB\x02" + encode_batch(batch())[4:])


def test_a_cut_batch_is_refused():
    value = encode_batch(batch())
    for end in range(len(value)):
        with pytest.raises(StateError):
            decode_batch(value[:end])


@given(st.randoms(use_true_random=True))
def test_a_changed_byte_gives_a_state_error_or_consistent_records(random):
    for _ in range(40):
        value = bytearray(encode_batch(batch()))
        value[random.randrange(len(value))] = random.randrange(256)
        try:
            found = decode_batch(bytes(value))
        except StateError:
            continue
        assert len(found.positions) == len(found.records)
        assert all(len(r.times) == len(r.values) for r in found.records if isinstance(r, Samples | Rows))
