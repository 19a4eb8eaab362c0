"""A cache for results about lists of names, whose sizes differ too much to bound it by counting them."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MOST_NAMES = 250_000
_ENTRY_NAMES = 4  # an entry itself takes about as much memory as so many names


class Memo(dict[K, V]):
    """`memo[key]` is `make(key)`. It starts afresh when its keys hold more than MOST_NAMES names in all."""

    def __init__(self, make: Callable[[K], V], count_names: Callable[[K], int]) -> None:
        self._make, self._count_names = make, count_names
        self._names = 0

    def __missing__(self, key: K) -> V:
        value = self._make(key)
        if self._names > MOST_NAMES:
            self.clear()
            self._names = 0
        self._names += _ENTRY_NAMES + self._count_names(key)
        self[key] = value
        return value
