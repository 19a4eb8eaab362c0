"""A saved state as a patch on the one before it, made without keeping the one before.

A state is cut into stretches at places that its bytes choose, so an array that grows does not move the
cuts behind it. Only a hash of each stretch is remembered. A patch copies the stretches that it finds
again and spells out the rest.
"""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.jit import kernel
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.stored import Array, stored

_SHORTEST, _LONGEST = 256, 4096
_RARE = np.uint64(1 << 55)  # one rolling hash in 512 is below this
_GEAR = np.random.default_rng(0).integers(1 << 64, size=256, dtype=np.uint64)
_NEW = -1


class Outline(NamedTuple):
    """What is remembered of a state. The hashes are Python's, and hold only within this process."""

    hashes: np.ndarray  # sorted
    starts: np.ndarray


@stored()
class Patch(NamedTuple):
    sources: Annotated[np.ndarray, Array(np.int64, "runs")]  # where each starts in the state before, or _NEW
    lengths: Annotated[np.ndarray, Array(np.int64, "runs")]
    new: Annotated[np.ndarray, Array(np.uint8, None)]


def outline(state: bytes) -> Outline:
    return _outline(*_stretches(state))


def make_patch(before: Outline, state: bytes) -> tuple[bytes, Outline]:
    hashes, cuts = _stretches(state)
    nearest = np.searchsorted(before.hashes, hashes).clip(max=len(before.hashes) - 1)
    sources = np.where(before.hashes[nearest] == hashes, before.starts[nearest], _NEW)
    follows = np.where(sources[:-1] == _NEW, _NEW, sources[:-1] + np.diff(cuts)[:-1]) == sources[1:]
    first = np.flatnonzero(np.append(True, ~follows))
    sources, edges = sources[first], np.append(cuts[first], len(state))
    new = b"".join(state[edges[run] : edges[run + 1]] for run in np.flatnonzero(sources == _NEW))
    patch = Patch(sources, np.diff(edges), np.frombuffer(new, np.uint8))
    return pack("patch", patch), _outline(hashes, cuts)


def apply_patch(before: bytes, blob: bytes) -> bytes:
    patch = unpack("patch", blob, Patch)
    old, new = memoryview(before), patch.new.data
    parts, used = [], 0
    for source, length in zip(patch.sources.tolist(), patch.lengths.tolist(), strict=True):
        if source == _NEW:
            parts.append(new[used : used + length])
            used += length
        else:
            parts.append(old[source : source + length])
    state = b"".join(parts)
    if len(state) != patch.lengths.sum():
        raise StateError("a patch does not fit the state before it")
    return state


def _outline(hashes: np.ndarray, cuts: np.ndarray) -> Outline:
    distinct, first = np.unique(hashes, return_index=True)
    return Outline(distinct, cuts[first])


def _stretches(state: bytes) -> tuple[np.ndarray, np.ndarray]:
    cuts = _cuts(np.frombuffer(state, np.uint8), _GEAR)
    return np.array([hash(state[start:end]) for start, end in pairwise(cuts.tolist())], np.int64), cuts


@kernel
def _cuts(data: np.ndarray, gear: np.ndarray) -> np.ndarray:
    """The edges of the stretches. The rolling hash depends on the last 64 bytes alone."""
    cuts = np.zeros(len(data) // _SHORTEST + 2, np.int64)
    count, start = 1, 0
    while start < len(data):
        end, rolling = min(start + _LONGEST, len(data)), np.uint64(0)
        for place in range(start + _SHORTEST - 64, end):
            rolling = (rolling << np.uint64(1)) + gear[data[place]]
            if rolling < _RARE and place >= start + _SHORTEST:
                end = place
                break
        cuts[count] = start = end
        count += 1
    return cuts[:count]
