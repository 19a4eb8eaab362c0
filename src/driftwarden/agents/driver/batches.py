"""Kafka's record batches, read so that none can stop a worker or fill its memory.

aiokafka unpacks a batch whatever its size, and gives up on all of one if a header's key is not UTF-8.
"""

import mmap
from collections.abc import Iterator
from typing import Any, NamedTuple

import cramjam
from aiokafka.codec import snappy_decode
from aiokafka.errors import CorruptRecordException
from aiokafka.record.default_records import DefaultRecordBase, DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

from driftwarden.schemas.gateways.messages import UNREADABLE_HEADER

LARGEST_BATCH = 64 << 20
"""Unpacked. Producers make batches of 1 MB at most, unless they are told otherwise."""

_MESSAGE_BYTES = 128  # what a message takes in memory beside its content
_HEADER = DefaultRecordBase.HEADER_STRUCT
_LENGTH, _MAGIC, _CODEC, _COUNT = slice(8, 12), 16, 22, slice(57, 61)  # places in a batch's header
_CODECS: dict[int, Any] = {1: cramjam.gzip, 3: cramjam.lz4, 4: cramjam.zstd}
_SNAPPY = 2  # which cannot shrink anything to less than a twentieth


class Unreadable(NamedTuple):
    """Stands for a whole batch, and becomes a reject."""

    offset: int
    headers: list[tuple[str, bytes]]
    key: None = None
    value: bytes = b""
    timestamp: None = None


class Batches:
    """As aiokafka's `MemoryRecords`, but it ends with the batch that takes its `size` past `room`."""

    def __init__(self, data: bytes, room: int) -> None:
        self._rest, self._room = memoryview(data), room
        self.size = 0

    def has_next(self) -> bool:
        return self.size < self._room and self._length() <= len(self._rest)

    def _length(self) -> int:
        return _LENGTH.stop + int.from_bytes(self._rest[_LENGTH], "big")

    def next_batch(self) -> Any:
        length = self._length()
        data, self._rest = bytes(self._rest[:length]), self._rest[length:]
        batch: Any = MemoryRecords(data).next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException("a batch does not match its checksum")
        if data[_MAGIC] < 2 or batch.is_control_batch:  # the formats before Kafka 0.11 have no headers
            self.size += length
            return batch
        return _Batch(batch, self._messages(data, batch.base_offset))

    def _messages(self, data: bytes, offset: int) -> Iterator[Any]:
        count = int.from_bytes(data[_COUNT], "big")
        plain = _unpacked(data, LARGEST_BATCH - count * _MESSAGE_BYTES)
        self.size += LARGEST_BATCH if plain is None else len(plain) + count * _MESSAGE_BYTES
        if plain is None:
            reason = (
                f"a batch of {count:,} messages is damaged or unpacks to more than "
                f"{LARGEST_BATCH >> 20} MiB: lower the producer's batch.size"
            )
            yield Unreadable(offset, [(UNREADABLE_HEADER, reason.encode())])
            return
        try:
            yield from DefaultRecordBatch(plain)
        except UnicodeDecodeError:  # `Records` skips the offsets that it has had
            yield from DefaultRecordBatch(_with_text_keys(plain))


class _Batch:
    """aiokafka's, with other messages."""

    is_control_batch = False

    def __init__(self, batch: Any, messages: Iterator[Any]) -> None:
        self.base_offset, self.next_offset = batch.base_offset, batch.next_offset
        self.producer_id, self.is_transactional = batch.producer_id, batch.is_transactional
        self._messages = messages

    def __iter__(self) -> Iterator[Any]:
        return self._messages


def _unpacked(data: bytes, room: int) -> bytes | None:
    """The batch without compression, if its messages fit."""
    if not (codec := data[_CODEC] & DefaultRecordBase.CODEC_MASK):
        return data
    header, packed = bytearray(data[: _HEADER.size]), data[_HEADER.size :]
    try:
        if codec == _SNAPPY:
            body = snappy_decode(packed)
        else:
            with mmap.mmap(-1, max(room, 1)) as space:  # takes memory only where it is written
                body = space[: _CODECS[codec].decompress_into(packed, space)]
    except cramjam.DecompressionError:
        return None
    header[_CODEC] -= codec
    header[_LENGTH] = (len(header) + len(body) - _LENGTH.stop).to_bytes(4, "big")
    return bytes(header) + body


def _with_text_keys(plain: bytes) -> bytes:
    """Puts a question mark for each byte of a header's key that is not UTF-8, as the broker lets them in."""
    data, at = bytearray(plain), _HEADER.size

    def number() -> int:
        nonlocal at
        value, at = decode_varint(data, at)
        return value

    def field() -> slice:
        nonlocal at
        length = max(number(), 0)
        at += length
        return slice(at - length, at)

    while at < len(data):
        for _ in ("length", "attributes", "time", "offset"):
            number()
        for _ in ("key", "value"):
            field()
        for _ in range(number()):
            key, _value = field(), field()
            data[key] = data[key].decode(errors="surrogateescape").encode(errors="replace")
    return bytes(data)
