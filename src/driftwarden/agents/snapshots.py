"""The layout of one partition's snapshots in its Faust table. Nothing here does any I/O.

A snapshot is a manifest that lists, for each asset, a chain of items: a whole state and the patches on
it. An item is compressed and cut into table entries "NAME/0", "NAME/1"... Names are random and never used
twice, so a worker that has lost the partition cannot overwrite what its successor needs.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

import cramjam
from msgspec import Struct

from driftwarden.agents.patches import Outline, apply_patch, make_patch, outline
from driftwarden.errors import StateError
from driftwarden.schemas.state import pack, unpack
from driftwarden.schemas.stored import stored
from driftwarden.stages.relay import PIECE_BYTES

INBOX = ""
"""The key of the inbox, which no asset can have."""

MOST_PATCHES = 24
Entries = list[tuple[str, bytes]]


@stored()
class Manifest(Struct):
    chains: dict[str, list[str]]  # the names of each key's items


@dataclass
class _Chain:
    items: list[str]
    outline: Outline
    room: int  # bytes of patches that may follow before the state is written whole again


class Snapshots:
    """Knows what the table holds, and what must be written and deleted to bring it up to date."""

    def __init__(self, table: Mapping[str, bytes]) -> None:
        self._unread = table
        self._stored = set(table)
        self._chains: dict[str, _Chain] = {}
        self._manifest = ""

    def keys(self) -> set[str]:
        return self._chains.keys() - {INBOX}

    def read_manifest(self, name: str) -> dict[str, list[str]]:
        return unpack("manifest", self._read(name)[0], Manifest).chains

    def read_state(self, key: str, items: list[str]) -> bytes:
        state, room = self._read(items[0])
        for item in items[1:]:
            patch, size = self._read(item)
            state, room = apply_patch(state, patch), room - size
        self._chains[key] = _Chain(items, outline(state), room)
        return state

    def forget(self, key: str) -> None:
        self._chains.pop(key, None)

    def end_reading(self) -> None:
        """The stage is the only copy in memory from here on."""
        self._unread = {}

    def write_state(self, key: str, state: bytes) -> Entries:
        """Writes a patch, unless the patches have come to weigh as much as the state itself."""
        chain = self._chains.get(key)
        if chain and len(chain.items) <= MOST_PATCHES:
            patch, chain.outline = make_patch(chain.outline, state)
            packed = _compress(patch)
            if len(packed) < chain.room:
                name, entries = self._write(packed)
                chain.items.append(name)
                chain.room -= len(packed)
                return entries
        packed = _compress(state)
        name, entries = self._write(packed)
        self._chains[key] = _Chain([name], outline(state), len(packed))
        return entries

    def write_manifest(self) -> tuple[str, Entries]:
        chains = {key: chain.items for key, chain in self._chains.items()}
        self._manifest, entries = self._write(_compress(pack("manifest", Manifest(chains))))
        return self._manifest, entries

    def take_obsolete(self) -> set[str]:
        """The entries that the last manifest does not need, those of unfinished checkpoints included."""
        needed = {self._manifest, *(item for chain in self._chains.values() for item in chain.items)}
        obsolete = {entry for entry in self._stored if entry.partition("/")[0] not in needed}
        self._stored -= obsolete
        return obsolete

    def _write(self, packed: bytes) -> tuple[str, Entries]:
        name = secrets.token_urlsafe(9)
        starts = enumerate(range(0, len(packed), PIECE_BYTES))
        entries = [(f"{name}/{index}", packed[start : start + PIECE_BYTES]) for index, start in starts]
        self._stored.update(entry for entry, _ in entries)
        return name, entries

    def _read(self, name: str) -> tuple[bytes, int]:
        """An item, and its size in the table."""
        pieces: list[bytes] = []
        while piece := self._unread.get(f"{name}/{len(pieces)}"):
            pieces.append(piece)
        if not pieces:
            raise StateError(f"entry {name} is missing")
        try:
            return bytes(cramjam.zstd.decompress(b"".join(pieces))), sum(map(len, pieces))
        except cramjam.DecompressionError as error:
            raise StateError(f"entry {name} is damaged: {error}") from error


def _compress(data: bytes) -> bytes:
    return bytes(cramjam.zstd.compress(data, level=1))
