"""A bounded store of an asset's past rows, in pages of consecutive rows.

When it is full, it gives up the page whose loss leaves the smallest hole, so what it keeps stays spread
over the whole time. A page's worth is multiplied by its weight, and can be made to fade with age.
"""

from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Struct, field

from driftwarden.models.jit import kernel
from driftwarden.schemas.records import Rows
from driftwarden.schemas.stored import Array, require, stored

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


@stored()
class RowStoreState(Struct):
    """The pages in use."""

    tags: tuple[str, ...] = ()
    values: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0)))  # places x rows x tags
    stamps: Annotated[np.ndarray, Array(STAMP, "pages", None)] = field(
        default_factory=lambda: np.zeros((0, 0), STAMP)
    )
    pages: Annotated[np.ndarray, Array(PAGE, None)] = field(default_factory=lambda: np.zeros(0, PAGE))

    def check(self) -> None:
        rows, page_rows = self.pages["rows"], self.stamps.shape[1]
        require(
            self.values.shape == (*self.stamps.shape, len(self.tags))
            and self.values.dtype.kind == "f"
            and sorted(self.pages["place"].tolist()) == list(range(len(self.pages)))
            and ((rows > 0) & (rows <= page_rows)).all(),
            "the pages of past rows do not add up",
        )


class RowStore:
    def __init__(
        self, asset: str, size: int, page_rows: int, dtype: type, fading: bool, state: RowStoreState
    ) -> None:
        """`size` is in bytes. A state that has pages keeps them all, and their length."""
        self._asset, self._size, self._dtype, self._fading = asset, size, np.dtype(dtype), fading
        self.state, used = state, len(state.pages)
        self._page_rows = state.stamps.shape[1] if used else page_rows
        self._allocate(max(used, _LEAST_PAGES))
        if used:
            self._pages[:used], self._stamps[:used] = state.pages, state.stamps
            self._values[:used] = state.values
        self._use(used)

    def _allocate(self, least_pages: int) -> None:
        tags = len(self.state.tags)
        row_bytes = tags * self._dtype.itemsize + STAMP.itemsize
        count = max(self._size // (row_bytes * self._page_rows), least_pages) if tags else 0
        self._pages = np.zeros(count, PAGE)  # those in use come first, in order of arrival
        self._stamps = np.zeros((count, self._page_rows), STAMP)
        self._values = np.zeros((count, self._page_rows, tags), self._dtype)

    def _use(self, used: int) -> None:
        """The state's arrays are views of the store's."""
        state = self.state
        state.pages, state.stamps, state.values = self._pages[:used], self._stamps[:used], self._values[:used]

    def add(self, rows: Rows, weights: np.ndarray = _NO_WEIGHTS) -> None:
        """A page has the highest weight of its rows. An empty `weights` stands for ones."""
        if len(rows.tags) != len(self.state.tags):
            self._widen(rows.tags)
        before = len(self.state.pages)
        used = _append(
            self._pages, self._stamps, self._values, before, self._fading,
            rows.times, rows.values, rows.after_gap, weights,
        )  # fmt: skip
        if used != before:
            self._use(used)

    def _widen(self, tags: tuple[str, ...]) -> None:
        """New tags come after the old ones. Wider rows leave room for fewer pages."""
        pages, stamps, values = self.state.pages, self._stamps, self._values
        self.state.tags = tags
        self._allocate(_LEAST_PAGES)
        while len(pages) > len(self._pages):
            _give_up_page(pages, pages["first"][-1] + self._page_rows, self._fading)
            pages = pages[:-1]
        used = len(pages)
        self._stamps[:used], self._values[:used] = stamps[pages["place"]], np.nan
        self._values[:used, :, : values.shape[2]] = values[pages["place"]]
        self._pages[:used] = pages
        self._pages["place"][:used] = np.arange(used)
        self._use(used)

    def pin(self, start: int, end: int) -> None:
        """Keeps for good up to an eighth of the store, spread over the pages that start between two times."""
        firsts = self._stamps["time"][self.state.pages["place"], 0]
        inside = np.flatnonzero((start <= firsts) & (firsts <= end))
        self._pages["weight"][inside[:: len(inside) * 8 // (len(self._pages) + 1) + 1]] = _PINNED

    def favour(self, start: int | None, end: int | None, weight: int) -> None:
        """Gives at least this weight to the pages with rows between two times."""
        pages = self.state.pages
        pages["weight"] = np.maximum(pages["weight"], weight * self._within(start, end).any(axis=1))

    def _within(self, start: int | None, end: int | None) -> np.ndarray:
        """For each page, which of its rows lie between two times."""
        pages = self.state.pages
        times = self._stamps["time"][pages["place"]]
        wanted = np.arange(self._page_rows) < pages["rows"][:, None]
        if start is not None:
            wanted &= times >= start
        if end is not None:
            wanted &= times <= end
        return wanted

    def times(self, start: int | None, end: int | None) -> np.ndarray:
        """Those of the rows that `between` gives."""
        return self._stamps["time"][self.state.pages["place"]][self._within(start, end)]

    def between(self, start: int | None, end: int | None) -> list[Rows]:
        """The kept stretches between two times, both included."""
        pages = self.state.pages
        page, row = np.nonzero(self._within(start, end))
        stamps = self._stamps[pages["place"][page], row]
        times, values = stamps["time"].copy(), self._values[pages["place"][page], row].astype(np.float64)
        breaks = (np.diff(pages["first"][page] + row, prepend=-2) != 1) | (stamps["after_gap"] != 0)
        return [
            Rows(self._asset, self.state.tags, times[first:last], values[first:last], True)
            for first, last in pairwise([*np.flatnonzero(breaks), len(times)])
        ]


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
