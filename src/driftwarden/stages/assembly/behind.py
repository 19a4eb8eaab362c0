"""The updates from before an asset's clock: a resend, a backlog, or the true time after a wrong one.

New samples are held here until they are judged as late. If they come in a run that no live row breaks,
and the clock is less credible than they are, they are the live ones, and the clock is set back to them.
"""

from typing import Annotated

import numpy as np
from msgspec import Struct, field

from driftwarden.schemas.records import Samples
from driftwarden.schemas.stored import Array, stored
from driftwarden.schemas.times import DAY, NEVER
from driftwarden.stages.assembly.ledger import Ledger
from driftwarden.stages.assembly.ordering import ASIDE, DELAYED, UNUSED, USED
from driftwarden.stages.assembly.silences import SILENT_PERIODS

MOST_HELD = 250_000  # values
_FAR = 30 * DAY
_FAR_ROWS = 20  # in a run, to set back a clock that is that far ahead of it
_YOUNG_ROWS = 500  # in a run, to set back any clock that has had fewer
_WAIT_PERIODS = 5  # by the wall clock, to set back a clock that is ahead of that
_COMPARED_ROWS = 32
_MISSED_MARKS = 3


def _nothing() -> np.ndarray:
    return np.zeros(0, ASIDE)


@stored()
class Run(Struct):
    """Updates with no live row between them."""

    begun: int  # how many live rows had been begun before it
    start: int  # the earliest time
    latest: int  # the time of the last to arrive
    is_resend: bool = False
    since: int | None = None  # the first tick in it


@stored()
class Behind(Struct):
    new: Annotated[np.ndarray, Array(ASIDE, None)] = field(default_factory=_nothing)
    # The latest stretch whose times have been used, until it reaches enough marks.
    doubtful: Annotated[np.ndarray, Array(ASIDE, None)] = field(default_factory=_nothing)
    labels: list[str] = []  # that those two refer to
    run: Run | None = None
    now: int = NEVER  # the latest tick

    def add(self, aside: np.ndarray, names: list[str], clock: np.void, ledger: Ledger) -> None:
        """`names` are the labels that `aside` refers to."""
        if len(labelled := np.flatnonzero(aside["label"] >= 0)):
            index_of = {name: index for index, name in enumerate(self.labels)}
            aside["label"][labelled] = [
                index_of.setdefault(names[label], len(index_of)) for label in aside["label"][labelled]
            ]
            self.labels = list(index_of)
        if len(times := aside["time"][aside["verdict"] != DELAYED]):
            self.run = run = self._present_run(clock) or Run(_begun(clock), int(times[0]), 0)
            run.start, run.latest = min(run.start, int(times.min())), int(times[-1])
        is_used = aside["verdict"] == USED
        self._hold(aside[~is_used])
        if is_used.any():
            self._compare(aside[is_used], clock, ledger)

    def _hold(self, updates: np.ndarray) -> None:
        if len(updates):
            self.new = np.concatenate([self.new, updates])

    def limit(self, clock: np.void) -> None:
        """For samples that cannot be judged yet."""
        clock["late"] += len(self.new[MOST_HELD:])
        self.new = self.new[:MOST_HELD]

    def _compare(self, used: np.ndarray, clock: np.void, ledger: Ledger) -> None:
        """A dense stretch that misses the marks is no resend, but other samples under the same times."""
        assert self.run
        updates, self.doubtful = _sorted(np.concatenate([self.doubtful, used])), _nothing()
        breaks = np.flatnonzero(np.diff(updates["time"]) > SILENT_PERIODS * clock["period"]) + 1
        for stretch in np.split(updates, breaks):
            met, missed = ledger.compare(stretch)
            if met and 4 * met >= missed:
                self.run.is_resend = True
            elif missed >= _MISSED_MARKS and _rows(stretch) >= _COMPARED_ROWS:
                clock["repeated"] -= len(stretch)
                ledger.free(stretch)
                stretch["verdict"] = UNUSED
                self._hold(stretch)
            elif stretch["time"][0] <= used["time"][-1] <= stretch["time"][-1]:
                self.doubtful = stretch[-MOST_HELD:]

    def _present_run(self, clock: np.void) -> Run | None:
        return self.run if self.run and self.run.begun == _begun(clock) else None

    def _in_run(self, updates: np.ndarray) -> np.ndarray:
        assert self.run
        return (updates["time"] >= self.run.start) & (updates["verdict"] != DELAYED)

    def outruns(self, clock: np.void) -> bool:
        """Whether the data alone shows the clock to be wrong. One near the wall clock is never far off."""
        if not (run := self._present_run(clock)):
            return False
        is_far = min(clock["last"] - run.latest, abs(clock["last"] - self.now)) > _FAR
        if not is_far and clock["rows"] >= _YOUNG_ROWS:
            return False
        return _rows(self.new[self._in_run(self.new)]) >= (_FAR_ROWS if is_far else _YOUNG_ROWS)

    def tick(self, now: int, clock: np.void) -> bool | None:
        """Whether the wall clock shows the clock to be wrong, or None while that is open."""
        self.now = now
        run = self._present_run(clock)
        if not run or run.is_resend or 2 * abs(run.latest - now) >= clock["last"] - now:
            return False
        run.since = run.since or now
        if now - run.since < _WAIT_PERIODS * clock["period"]:
            return None
        return bool(run.latest - run.start >= 2 * clock["period"])

    def take_run(self, asset: str, tags: tuple[str, ...], clock: np.void) -> Samples | None:
        doubtful, in_run = self.doubtful[self._in_run(self.doubtful)], self._in_run(self.new)
        clock["repeated"] -= len(doubtful)
        updates = np.concatenate([self.new[in_run], doubtful])
        self.new, self.doubtful, self.run = self.new[~in_run], _nothing(), None
        return self._samples(asset, tags, updates)

    def take_new(self, asset: str, tags: tuple[str, ...]) -> Samples | None:
        updates, self.new = self.new, _nothing()
        return self._samples(asset, tags, updates)

    def _samples(self, asset: str, tags: tuple[str, ...], updates: np.ndarray) -> Samples | None:
        if not len(updates):
            return None
        updates, names = _sorted(updates), [*self.labels, ""]
        labels = [names[label] for label in updates["label"].tolist()] if self.labels else None
        values, columns = updates["value"].copy()[:, None], updates["tag"].astype(np.int32)
        return Samples(asset, tags, updates["time"].copy(), values, columns, labels)


def _begun(clock: np.void) -> int:
    return int(clock["rows"] + clock["waiting"])


def _sorted(updates: np.ndarray) -> np.ndarray:
    return updates[np.argsort(updates["time"], kind="stable")]


def _rows(updates: np.ndarray) -> int:
    return len(np.unique(updates["time"]))
