"""The pool of concepts that an asset has drifted to. It adapts, and never decides what is healthy."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.history import NO_TIME
from driftwarden.schemas.stored import Array, require, stored

_ALIKE = 0.85  # cosine between signatures of one concept
_SIZE_RATIO = 2.5

ENTRY = np.dtype(
    [
        ("id", "i8"),  # 0 for a free place
        ("seen_row", "i8"),
        ("seen_time", "i8"),
        ("abrupt", "i8"),  # how it first came
        ("swings", "i8"),  # its signs change, as under a random disturbance
    ]
)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between signatures, without their small entries, which are mostly noise."""
    return (_direction(first) * _direction(second)).sum(axis=(-2, -1))


def unsigned(signatures: np.ndarray) -> np.ndarray:
    """How much each tag's residual is disturbed, whichever way."""
    return np.hypot(signatures[..., 1:2, :], signatures[..., 2:, :])


@stored()
class ConceptPool(NamedTuple):
    """A concept has two signatures, as a plant takes time to settle: the first seen and the latest."""

    entries: Annotated[np.ndarray, Array(ENTRY, None)]
    signatures: Annotated[np.ndarray, Array(np.float32, "entries", 2, 3, None)]

    def check(self) -> None:
        require(len(self.entries), "the pool has no room")

    def recognise(self, signature: np.ndarray, abrupt: bool, other_than: int | None = None) -> int | None:
        """The concept most like a signature, if any is alike.

        A step must match in size too. A ramp passes through many sizes, and matches only an earlier ramp.
        """
        entries, swings = self.entries, self.entries["swings"][:, None] != 0
        ratios = np.linalg.norm(self.signatures, axis=(2, 3)) / (np.linalg.norm(signature) + 1e-12)
        sized = swings | ((ratios < _SIZE_RATIO) & (ratios > 1 / _SIZE_RATIO))
        scores = np.maximum(
            likeness(self.signatures, signature),
            swings * likeness(unsigned(self.signatures), unsigned(signature)),
        )
        scores *= sized if abrupt else swings | (entries["abrupt"][:, None] == 0)
        scores = scores.max(axis=1) * (entries["id"] != other_than)
        return int(entries["id"][scores.argmax()]) if scores.max() >= _ALIKE else None

    def add(self, signature: np.ndarray) -> int:
        """Takes the place of the concept that has been away longest, if the pool is full."""
        place = np.lexsort((self.entries["seen_row"], self.entries["id"] > 0))[0]
        concept = int(self.entries["id"].max()) + 1
        self.entries[place], self.signatures[place] = (concept, 0, NO_TIME, True, False), signature
        return concept

    def discard(self, concept: int) -> None:
        """Its id is not used again."""
        self.entries["seen_row"][self._place(concept)], self.signatures[self._place(concept)] = 0, 0

    def follow(self, concept: int, signature: np.ndarray, abrupt: bool) -> None:
        """Lets a concept adapt to what it has become, unless that is fading."""
        place = self._place(concept)
        entry, latest = self.entries[place], self.signatures[place, 1]
        entry["abrupt"] = abrupt
        turned = likeness(latest[1:2], signature[1:2]) < 0.3
        if likeness(unsigned(latest), unsigned(signature)) > 0.7 and (turned or _is_unsteady(signature)):
            entry["swings"] = True
        if np.linalg.norm(signature) >= np.linalg.norm(latest) / 2:
            latest[:] = signature

    def swings(self, concept: int) -> bool:
        return bool(self.entries["swings"][self._place(concept)])

    def could_ramp(self, concept: int) -> bool:
        entry = self.entries[self._place(concept)]
        return bool(entry["swings"] or not entry["abrupt"])

    def see(self, concept: int, row: int, time: int | None) -> None:
        entry = self.entries[self._place(concept)]
        entry["seen_row"], entry["seen_time"] = row, NO_TIME if time is None else time

    def last_seen(self, concept: int) -> tuple[int, int | None]:
        entry = self.entries[self._place(concept)]
        return int(entry["seen_row"]), None if entry["seen_time"] == NO_TIME else int(entry["seen_time"])

    def _place(self, concept: int) -> int:
        return int(np.argmax(self.entries["id"] == concept))


def new_pool(capacity: int, n_tags: int) -> ConceptPool:
    return ConceptPool(np.zeros(capacity, ENTRY), np.zeros((capacity, 2, 3, n_tags), np.float32))


def _is_unsteady(signature: np.ndarray) -> bool:
    return bool(signature[2].max() > max(np.abs(signature[1]).max() / 2, 0.7))


def _direction(signatures: np.ndarray) -> np.ndarray:
    sizes = np.abs(signatures)
    floor = np.minimum(0.25, sizes.max(axis=(-2, -1), keepdims=True) / 3)
    kept = np.sign(signatures) * (sizes - floor).clip(0)
    return kept / (np.sqrt((kept**2).sum(axis=(-2, -1), keepdims=True)) + 1e-12)
