"""A bounded store of an asset's past rows, in pages of consecutive rows.

When it is full, it gives up the page whose loss leaves the smallest hole, so what it keeps stays spread
over the whole time. A page's worth is multiplied by its weight, and can be made to fade with age.
"""

from itertools import pairwise

import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.jit import kernel
from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import State, checked

PAGE = np.dtype(
    [
        ("first", "i8"),  # the number of its first row
        ("rows", "i8"),
        ("weight", "i8"),
        ("place", "i8"),  # its index in the arrays of rows
    ]
)
STAMP = np.dtype([("time", "i8"), ("after_gap", "i1")])
_LEAST_PAGES = 8
_PINNED = 1 << 30
_NO_WEIGHTS = np.zeros(0, np.int64)


class RowStore:
    def __init__(self, asset: str, size: int, page_rows: int, dtype: type, fading: bool) -> None:
        """`size` is in bytes."""
        self._asset, self._size, self._page_rows = asset, size, page_rows
        self._dtype, self._fading = np.dtype(dtype), fading
        self._allocate(())

    def _allocate(self, tags: tuple[str, ...], least_pages: int = _LEAST_PAGES) -> None:
        row_bytes = len(tags) * self._dtype.itemsize + STAMP.itemsize
        count = max(self._size // (row_bytes * self._page_rows), least_pages) if tags else 0
        self.tags, self._used = tags, 0
        self._pages = np.zeros(count, PAGE)  # the first `_used` are in order of arrival
        self._stamps = np.zeros((count, self._page_rows), STAMP)
        self._values = np.zeros((count, self._page_rows, len(tags)), self._dtype)

    def add(self, rows: Rows, weights: np.ndarray = _NO_WEIGHTS) -> None:
        """A page has the highest weight of its rows. An empty `weights` stands for ones."""
        if len(rows.tags) != len(self.tags):
            self._widen(rows.tags)
        self._used = _append(
            self._pages, self._stamps, self._values, self._used, self._fading,
            rows.times, rows.values, rows.after_gap, weights,
        )  # fmt: skip

    def _widen(self, tags: tuple[str, ...]) -> None:
        """New tags come after the old ones. Wider rows leave room for fewer pages."""
        pages, stamps, values = self._pages[: self._used], self._stamps, self._values
        self._allocate(tags)
        while len(pages) > len(self._pages):
            _give_up_page(pages, pages["first"][-1] + self._page_rows, self._fading)
            pages = pages[:-1]
        used = self._used = len(pages)
        self._stamps[:used], self._values[:used] = stamps[pages["place"]], np.nan
        self._values[:used, :, : values.shape[2]] = values[pages["place"]]
        self._pages[:used] = pages
        self._pages["place"][:used] = np.arange(used)

    def pin(self, start: int, end: int) -> None:
        """Keeps for good up to an eighth of the store, spread over the pages that start between two times."""
        firsts = self._stamps["time"][self._pages["place"][: self._used], 0]
        inside = np.flatnonzero((start <= firsts) & (firsts <= end))
        self._pages["weight"][inside[:: len(inside) * 8 // (len(self._pages) + 1) + 1]] = _PINNED

    def between(self, start: int | None, end: int | None, weight: int = 0) -> list[Rows]:
        """The kept stretches between two times, both included. Their pages get at least this weight."""
        pages = self._pages[: self._used]
        stamps = self._stamps[pages["place"]]
        wanted = np.arange(self._page_rows) < pages["rows"][:, None]
        if start is not None:
            wanted &= stamps["time"] >= start
        if end is not None:
            wanted &= stamps["time"] <= end
        pages["weight"] = np.maximum(pages["weight"], weight * wanted.any(axis=1))
        page, row = np.nonzero(wanted)
        times = stamps["time"][page, row]
        values = self._values[pages["place"][page], row].astype(np.float64)
        breaks = (np.diff(pages["first"][page] + row, prepend=-2) != 1) | (
            stamps["after_gap"][page, row] != 0
        )
        return [
            Rows(self._asset, self.tags, times[first:last], values[first:last], True)
            for first, last in pairwise([*np.flatnonzero(breaks), len(times)])
        ]

    def state(self) -> State:
        used = self._used
        arrays = {"values": self._values[:used], "stamps": self._stamps[:used], "pages": self._pages[:used]}
        return {"tags": self.tags, **arrays}

    def restore(self, state: State) -> None:
        pages = checked(state["pages"], PAGE, None)
        used, rows = len(pages), pages["rows"]
        if (
            sorted(pages["place"].tolist()) != list(range(used))
            or ((rows < 0) | (rows > self._page_rows)).any()
        ):
            raise StateError("the saved state is damaged: the pages of past rows do not add up")
        self._allocate(tuple(state["tags"]), max(used, _LEAST_PAGES))
        self._used, self._pages[:used] = used, pages
        self._stamps[:used] = checked(state["stamps"], STAMP, used, self._page_rows)
        self._values[:used] = checked(state["values"], self._dtype, used, self._page_rows, len(self.tags))


@kernel(_nrt=False)
def _append(
    pages: np.ndarray,
    stamps: np.ndarray,
    kept: np.ndarray,
    used: int,
    fading: bool,
    times: np.ndarray,
    values: np.ndarray,
    after_gap: bool,
    weights: np.ndarray,
) -> int:
    for row in range(len(times)):
        if used == 0 or pages[used - 1].rows == kept.shape[1]:
            first = pages[used - 1].first + kept.shape[1] if used else 0
            place = used if used < len(pages) else _give_up_page(pages, first, fading)
            used = min(used + 1, len(pages))
            page = pages[used - 1]
            page.first, page.rows, page.weight, page.place = first, 0, 1, place
        page = pages[used - 1]
        stamp = stamps[page.place, page.rows]
        stamp.time, stamp.after_gap = times[row], after_gap and row == 0
        target = kept[page.place, page.rows]
        for tag in range(len(target)):
            target[tag] = values[row, tag]
        page.rows += 1
        if len(weights):
            page.weight = max(page.weight, weights[row])
    return used


@kernel(_nrt=False)
def _give_up_page(pages: np.ndarray, now: int, fading: bool) -> int:
    """Closes up the list over the least useful page, and gives that page's place. The newest is kept."""
    worst, least = 0, np.inf
    for index in range(0 if fading else 1, len(pages) - 1):
        before = pages[index - 1].first if index else 2 * pages[0].first - now
        worth = float(pages[index + 1].first - before) * pages[index].weight
        if fading:
            worth /= np.sqrt(now - pages[index].first)
        if worth < least:
            worst, least = index, worth
    place = pages[worst].place
    for index in range(worst, len(pages) - 1):
        pages[index] = pages[index + 1]
    return place
