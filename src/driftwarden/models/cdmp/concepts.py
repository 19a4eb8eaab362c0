"""The pool of concepts that an asset has drifted to. It adapts, and never decides what is healthy."""

from typing import Annotated, NamedTuple

import numpy as np

from driftwarden.models.cdmp.history import NO_TIME
from driftwarden.schemas.stored import Array, require, stored

_ALIKE = 0.7  # two spells of one random disturbance are seldom less alike
_OPPOSED = -0.75  # nor are their chance shifts more opposed
_SIZE_RATIO = 4  # nor further apart in size
_CERTAIN = 8  # log odds of abruptness that leave no doubt

ENTRY = np.dtype(
    [
        ("id", "i8"),  # 0 for a free place
        ("seen_row", "i8"),
        ("seen_time", "i8"),
        ("abruptness", "i8"),  # of its first coming, up to _CERTAIN either way
    ]
)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between how far each tag is disturbed, or 0 if they are steady shifts in opposite ways.

    Signs say no more than that, since a random disturbance comes back with others.
    """
    (sizes, shifts), (other_sizes, other_shifts) = _profile(first), _profile(second)
    return (sizes * other_sizes).sum(axis=-1) * ((shifts * other_shifts).sum(axis=-1) > _OPPOSED)


@stored()
class ConceptPool(NamedTuple):
    """A concept has two signatures, as a plant takes time to settle: the first seen and the latest."""

    entries: Annotated[np.ndarray, Array(ENTRY, None)]
    signatures: Annotated[np.ndarray, Array(np.float32, "entries", 2, 2, None)]

    def check(self) -> None:
        require(len(self.entries), "the pool has no room")

    def recognise(
        self, signature: np.ndarray, abruptness: float, other_than: int | None = None
    ) -> int | None:
        """The concept most like a signature, if any is alike.

        A step must match in size too, while a ramp passes through many. A drift that surely came more slowly
        than the concept did has another cause, even if it moves the same tags.
        """
        entries, before = self.entries, self.entries["abruptness"][:, None]
        ratios = np.linalg.norm(self.signatures, axis=(2, 3)) / (np.linalg.norm(signature) + 1e-12)
        sized = (ratios < _SIZE_RATIO) & (ratios > 1 / _SIZE_RATIO) | (before < 0)
        as_quick = before - max(abruptness, -_CERTAIN) < _CERTAIN - 1
        scores = likeness(self.signatures, signature) * sized * as_quick
        scores = scores.max(axis=1) * (entries["id"] != other_than)
        return int(entries["id"][scores.argmax()]) if scores.max() >= _ALIKE else None

    def add(self, signature: np.ndarray) -> int:
        """Takes the place of the concept that has been away longest, if the pool is full."""
        place = np.lexsort((self.entries["seen_row"], self.entries["id"] > 0))[0]
        concept = int(self.entries["id"].max()) + 1
        self.entries[place], self.signatures[place] = (concept, 0, NO_TIME, 0), signature
        return concept

    def discard(self, concept: int) -> None:
        """Its id is not used again."""
        self.entries["seen_row"][self._place(concept)], self.signatures[self._place(concept)] = 0, 0

    def follow(self, concept: int, signature: np.ndarray, abruptness: float) -> None:
        """Lets a concept adapt to what it has become, unless that is fading."""
        place = self._place(concept)
        entry, latest = self.entries[place], self.signatures[place, 1]
        entry["abruptness"] = round(np.clip(abruptness, -_CERTAIN, _CERTAIN))
        if np.linalg.norm(signature) >= np.linalg.norm(latest) / 2:
            latest[:] = signature

    def see(self, concept: int, row: int, time: int | None) -> None:
        entry = self.entries[self._place(concept)]
        entry["seen_row"], entry["seen_time"] = row, NO_TIME if time is None else time

    def last_seen(self, concept: int) -> tuple[int, int | None]:
        entry = self.entries[self._place(concept)]
        return int(entry["seen_row"]), None if entry["seen_time"] == NO_TIME else int(entry["seen_time"])

    def _place(self, concept: int) -> int:
        return int(np.argmax(self.entries["id"] == concept))


def new_pool(capacity: int, n_tags: int) -> ConceptPool:
    return ConceptPool(np.zeros(capacity, ENTRY), np.zeros((capacity, 2, 2, n_tags), np.float32))


def _profile(signatures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each tag's share in the disturbance, as a unit vector, and the part of it that is a steady shift."""
    shifts = signatures[..., 0, :]
    whole = np.hypot(shifts, signatures[..., 1, :] + 1)
    sizes = (whole - 1) / (np.linalg.norm(whole - 1, axis=-1, keepdims=True) + 1e-12)
    return sizes, sizes * shifts / whole
