"""The bytes of a model file or a checkpoint: a structure (see stored.py), with a version and a checksum.

    magic | arrays, little-endian | index, JSON | index length (u64), version (u32) | CRC-32 of all before

The arrays come first so that a changed counter does not move them, and unchanged stretches of a
checkpoint need not be written again.
"""

import json
import struct
import zlib
from typing import Any, TypeVar

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from driftwarden.errors import StateError
from driftwarden.schemas.stored import from_state, to_state

T = TypeVar("T")
VERSION = 2  # of this wrapping. In 1, no structure had a version of its own
_MAGIC = b"DRFTWRDN"
_TRAILER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_ARRAY = "\0array"


def pack(kind: str, structure: object) -> bytes:
    """Equal states give equal bytes."""
    parts = [_MAGIC]

    def store(value: object) -> object:
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"cannot store {value!r}")
        array = value.astype(value.dtype.newbyteorder("<"), copy=False)
        parts.append(array.tobytes())
        return {_ARRAY: [dtype_to_descr(array.dtype), array.shape]}

    state = to_state(structure)
    index = json.dumps({"kind": kind, "state": state}, default=store, separators=(",", ":")).encode()
    body = b"".join([*parts, index, _TRAILER.pack(len(index), VERSION)])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def unpack(kind: str, blob: bytes, structure: type[T]) -> T:
    """Gives back what `pack` took, with arrays that can be written to."""
    if not blob.startswith(_MAGIC):
        raise StateError(f"this is not a driftwarden {kind}")
    body = memoryview(blob)[: -_CHECKSUM.size]
    if len(body) < len(_MAGIC) + _TRAILER.size or _CHECKSUM.pack(zlib.crc32(body)) != blob[len(body) :]:
        raise StateError(f"the {kind} is damaged: its checksum does not match")
    length, version = _TRAILER.unpack(body[-_TRAILER.size :])
    if version > VERSION:
        raise StateError(f"the {kind} has format {version}, from a later release: upgrade driftwarden")
    offset = len(_MAGIC)

    def fetch(node: dict[str, Any]) -> object:
        nonlocal offset
        if not isinstance(node.get(_ARRAY), list):  # a key may be any text, such as a label's id
            return node
        descr, shape = node[_ARRAY]
        array = np.ndarray(shape, _dtype(descr), body, offset)
        offset += array.nbytes
        return array.copy()

    try:
        index = json.loads(bytes(body[-_TRAILER.size - length : -_TRAILER.size]), object_hook=fetch)
        found, state = index["kind"], index["state"]
    except (ValueError, TypeError, KeyError) as error:
        raise StateError(f"the {kind} is damaged: {error}") from error
    if found != kind:
        raise StateError(f"this is a driftwarden {found}, not a {kind}")
    return from_state(structure, state)


def _dtype(descr: Any) -> np.dtype:
    dtype = descr_to_dtype(descr)
    if dtype.hasobject:
        raise TypeError("an array holds objects")
    return dtype
