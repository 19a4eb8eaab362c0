"""The pool of concepts that an asset has drifted to. It adapts by itself, and never decides what is healthy."""

import numpy as np

from driftwarden.models.cdmp.watch import NO_TIME
from driftwarden.schemas.state import checked

_ALIKE = 0.8  # cosine between signatures of one concept
_SIZE_RATIO = 2.0

ENTRY = np.dtype(
    [
        ("id", "i8"),  # 0 for a free place
        ("seen_row", "i8"),
        ("seen_time", "i8"),
        ("smallest", "f8"),  # the sizes at which it has been seen
        ("largest", "f8"),
    ]
)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine between signatures, without their small entries, which are mostly noise."""
    return (_direction(first) * _direction(second)).sum(axis=(-2, -1))


class ConceptPool:
    def __init__(self, capacity: int, n_tags: int) -> None:
        self.entries = np.zeros(capacity, ENTRY)
        self.signatures = np.zeros((capacity, 3, n_tags), np.float32)

    def restore(self, saved: list[np.ndarray]) -> None:
        self.entries = checked(saved[0], ENTRY, len(self.entries))
        self.signatures = checked(saved[1], np.float32, *self.signatures.shape)

    def recognise(self, signature: np.ndarray, other_than: int | None = None) -> int | None:
        """The concept that is most like a signature, if any is alike in direction and size."""
        size, entries = np.linalg.norm(signature), self.entries
        fits = (size * _SIZE_RATIO >= entries["smallest"]) & (size <= entries["largest"] * _SIZE_RATIO)
        scores = likeness(self.signatures, signature) * fits * (entries["id"] != other_than)
        return int(entries["id"][scores.argmax()]) if scores.max() >= _ALIKE else None

    def add(self, signature: np.ndarray) -> int:
        """Takes the place of the concept that has been away longest, if the pool is full."""
        place = np.lexsort((self.entries["seen_row"], self.entries["id"] > 0))[0]
        concept, size = int(self.entries["id"].max()) + 1, np.linalg.norm(signature)
        self.entries[place], self.signatures[place] = (concept, 0, NO_TIME, size, size), signature
        return concept

    def holds(self, concept: int, signature: np.ndarray) -> bool:
        """Whether a signature is still that concept's. If so the concept follows it, unless it is fading."""
        place, size = self._place(concept), np.linalg.norm(signature)
        if likeness(self.signatures[place], signature) < _ALIKE - 0.2:
            return False
        if size >= self.entries["largest"][place] / _SIZE_RATIO:
            self.signatures[place] += (signature - self.signatures[place]) / 2
            self.entries["largest"][place] = max(self.entries["largest"][place], size)
        return True

    def see(self, concept: int, row: int, time: int | None) -> None:
        entry = self.entries[self._place(concept)]
        entry["seen_row"], entry["seen_time"] = row, NO_TIME if time is None else time

    def last_seen(self, concept: int) -> tuple[int, int | None]:
        entry = self.entries[self._place(concept)]
        return int(entry["seen_row"]), None if entry["seen_time"] == NO_TIME else int(entry["seen_time"])

    def _place(self, concept: int) -> int:
        return int(np.argmax(self.entries["id"] == concept))


def _direction(signatures: np.ndarray) -> np.ndarray:
    sizes = np.abs(signatures)
    floor = np.minimum(0.25, sizes.max(axis=(-2, -1), keepdims=True) / 3)
    kept = np.sign(signatures) * (sizes - floor).clip(0)
    return kept / (np.sqrt((kept**2).sum(axis=(-2, -1), keepdims=True)) + 1e-12)
