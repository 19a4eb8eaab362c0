"""How records travel between the stages, so that each takes effect once however often it is sent.

A sender gives each record a position that follows from the input offset alone, so after a crash the same
record has the same position. The receiver keeps the highest position from each sender, its mark, and
drops what is not above it. A batch too large for one Kafka message travels in pieces, and counts only
when all have come.
"""

import hashlib
import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from driftwarden.errors import StateError
from driftwarden.schemas.batches import decode_batch, encode_batch
from driftwarden.schemas.migrations.agents import inbox_from_1
from driftwarden.schemas.records import Batch, Command, Label, Origin, Record, Samples, Waveform
from driftwarden.schemas.stored import stored

VERSION = 1
PIECE_BYTES = 768 * 1024
"""Below Kafka's default limit for a message."""

_RESULT_BITS = 22  # one message gives at most 4 million results, and a log can have 2 trillion messages
_MAGIC = b"DWR"


@stored()
class Envelope(Struct, array_like=True):
    """A message on the topics between the stages: "DWR" | version (u8) | this, in MessagePack."""

    sender: str  # whose positions these are; "" for a batch without any
    highest: int  # position in the whole batch
    since: int  # the Kafka time, in ms, of the oldest input behind the batch; 0 for none
    digest: bytes  # of the whole batch, if it is in pieces
    index: Annotated[int, Meta(ge=0)]
    count: Annotated[int, Meta(ge=1)]
    piece: bytes


_decode = msgspec.msgpack.Decoder(Envelope).decode


def partition_of(asset: str, partitions: int) -> int:
    """Where Kafka's Java producer would put this key."""
    return (_murmur2(asset) & 0x7FFFFFFF) % partitions


@lru_cache(maxsize=1 << 16)
def _murmur2(text: str) -> int:
    data, factor, mask = text.encode(), 0x5BD1E995, 0xFFFFFFFF
    whole = len(data) // 4 * 4
    state = 0x9747B28C ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * factor & mask
        state = (state * factor ^ (word ^ word >> 24) * factor) & mask
    if data[whole:]:
        state = (state ^ int.from_bytes(data[whole:], "little")) * factor & mask
    state = (state ^ state >> 13) * factor & mask
    return state ^ state >> 15


class Outbox:
    """Gathers one batch for each partition of the next stage."""

    def __init__(self, source: str, epoch: str) -> None:
        """A source whose offsets start again, or whose results change, needs a new `epoch`."""
        self._source, self._sender = source, f"{source}@{epoch}"
        self._batches: dict[int, Batch] = {}

    def add(self, partition: int, records: Iterable[Record], positions: Iterable[np.ndarray]) -> None:
        if partition not in self._batches:
            self._batches[partition] = Batch(self._source, [], [])
        self._batches[partition].records += records
        self._batches[partition].positions += positions

    def add_results(self, results: list[Record], offset: int, home: int, partitions: int) -> None:
        """The results of the message at `offset`. Those without an asset stay in partition `home`."""
        if len(results) >> _RESULT_BITS:
            raise OverflowError(f"{len(results)} results of one message are more than positions can count")
        positions = np.arange(len(results))[:, None] + (offset << _RESULT_BITS)
        for record, position in zip(results, positions, strict=True):
            asset = getattr(record, "asset", None)
            self.add(home if asset is None else partition_of(asset, partitions), (record,), (position,))

    def messages(self, since: int) -> list[tuple[int, bytes]]:
        return [
            (partition, message)
            for partition, batch in self._batches.items()
            for message in seal(batch, self._sender, since)
        ]


def seal(batch: Batch, sender: str = "", since: int = 0) -> list[bytes]:
    """The messages that carry a batch."""
    whole = encode_batch(batch)
    highest = int(np.concatenate(batch.positions).max(initial=-1)) if batch.positions else -1
    starts = range(0, len(whole), PIECE_BYTES)
    digest = hashlib.sha256(whole).digest() if len(starts) > 1 else b""
    pieces = (whole[start : start + PIECE_BYTES] for start in starts)
    envelopes = (
        Envelope(sender, highest, since, digest, n, len(starts), one) for n, one in enumerate(pieces)
    )
    return [_MAGIC + bytes([VERSION]) + msgspec.msgpack.encode(envelope) for envelope in envelopes]


def unseal(message: bytes) -> Envelope:
    if len(message) < 4 or not message.startswith(_MAGIC):
        raise StateError("it was not written by driftwarden")
    if message[3] > VERSION:
        raise StateError(f"it has format {message[3]}, from a later release: upgrade driftwarden")
    try:
        return _decode(memoryview(message)[4:])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StateError(f"it is damaged: {error}") from error


@stored(inbox_from_1)
class Inbox(Struct):
    """The receiving end for one partition. It is saved together with the stage that it feeds."""

    marks: dict[str, int] = {}  # by sender
    pieces: list[Envelope] = []  # of batches that are not whole yet

    def receive(self, envelope: Envelope) -> list[Record]:
        """The records that are new."""
        mark = self.marks.get(envelope.sender, -1)
        if envelope.sender and envelope.highest <= mark:
            return []
        whole = self._joined(envelope)
        if whole is None:
            return []
        batch = decode_batch(whole)
        if not envelope.sender:
            return batch.records
        self.marks[envelope.sender] = envelope.highest
        self.pieces = [one for one in self.pieces if one.highest > self.marks.get(one.sender, -1)]
        return _above(mark, batch)

    def _joined(self, envelope: Envelope) -> bytes | None:
        if envelope.count == 1:
            return envelope.piece
        own = {one.index: one for one in [*self.pieces, envelope] if one.digest == envelope.digest}
        self.pieces = [one for one in self.pieces if one.digest != envelope.digest]
        if len(own) < envelope.count:
            self.pieces += own.values()
            return None
        return b"".join(own[index].piece for index in sorted(own))


def _above(mark: int, batch: Batch) -> list[Record]:
    """Also tells each input record which message it came from."""
    topic, _, number = batch.source.rpartition("/")
    partition, records = int(number), []
    repeats = np.concatenate(batch.positions).min() <= mark
    for record, positions in zip(batch.records, batch.positions, strict=True):
        if repeats:
            new = positions > mark
            if not new.any():
                continue
            if isinstance(record, Samples):
                record, positions = _rows(record, new), positions[new]
        if isinstance(record, Samples | Waveform | Label | Command) and len(positions):
            record.origin = record.origin or Origin(topic, partition, positions.item(0))
        records.append(record)
    return records


def _rows(samples: Samples, chosen: np.ndarray) -> Samples:
    return msgspec.structs.replace(
        samples,
        times=samples.times[chosen],
        values=samples.values[chosen],
        columns=None if samples.columns is None else samples.columns[chosen],
        labels=samples.labels and [samples.labels[row] for row in np.flatnonzero(chosen)],
        origin=None,
    )
