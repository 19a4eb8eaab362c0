"""A new classifier from the shared model's rows and an asset's own (the paper's section 2.3).

It is computed on a thread, and takes effect at a row that does not depend on when the thread finishes.
"""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec import Struct

from driftwarden.models.arrays import columns_of
from driftwarden.models.kernn.examples import Examples
from driftwarden.models.kernn.training import Run
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.stored import require, stored
from driftwarden.schemas.times import SECOND
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.model import FaultModel
from driftwarden.stages.labels import overlaps

_FEWEST_ROWS, _MOST_ROWS, _DELAY = 4, 1000, 30 * SECOND
_ENOUGH_SINCE_DRIFT = 256
_BACKGROUND = ThreadPoolExecutor(1, thread_name_prefix="rebuild")


@stored(migrations.rebuild_from_1)
class RebuildState(Struct, frozen=True):
    """All that a rebuild depends on, as it was at the start. After a restart it is computed again."""

    tags: tuple[str, ...]
    names: list[str]
    examples: Examples
    drift_onset: int | None  # of the last model drift
    row: int  # the asset's row number
    time: int

    def check(self) -> None:
        require(self.examples.fit_into(len(self.tags), len(self.names)), "a kept row has no known class")


class Rebuild:
    def __init__(self, model: FaultModel | None, state: RebuildState) -> None:
        self._model, self.state = model, state
        self._future = _BACKGROUND.submit(_fit, model, state)
        # A rebuild that nobody waits for any more, at the end of a file or after a rebalance, is skipped.
        weakref.finalize(self, self._future.cancel)

    def rows_left(self, row: int, times: np.ndarray) -> int:
        """How many of these rows, the first of which has the number `row`, come before it takes effect."""
        early, passed = int(np.searchsorted(times, self.state.time + _DELAY)), row - self.state.row
        return max(min(max(early, _FEWEST_ROWS - passed), _MOST_ROWS - passed), 0)

    def result(self) -> Classifier | None:
        """One that is still queued behind other assets' rebuilds is computed here."""
        return _fit(self._model, self.state) if self._future.cancel() else self._future.result()


def _fit(model: FaultModel | None, state: RebuildState) -> Classifier | None:
    """None if there is nothing to add to the shared model, or fewer than two classes."""
    if not state.examples.chunks:
        return None
    own, shared = state.examples.runs(overlaps.rank), []
    if model:
        slots = np.append(columns_of(model.classes, state.names), -1)
        shared = [Run(run.values, slots[run.labels]) for _, run in model.examples.runs()]
    runs = shared + [run for _, run in own]
    if state.drift_onset is not None:
        old = [np.zeros(len(run.labels), bool) for run in shared]
        runs = _without_outdated(runs, old + [times >= state.drift_onset for times, _ in own])
    present = np.unique(np.concatenate([run.labels[run.labels >= 0] for run in runs]))
    classes = sorted(state.names[slot] for slot in present)
    if len(classes) < 2:
        return None
    numbers = np.append(columns_of(state.names, classes), -1)
    return Classifier.fit(state.tags, classes, [Run(run.values, numbers[run.labels]) for run in runs])[0]


def _without_outdated(runs: list[Run], recent: list[np.ndarray]) -> list[Run]:
    """A class loses its rows from before the drift once it has enough from after it."""
    since = np.concatenate([run.labels[new] for run, new in zip(runs, recent, strict=True)])
    renewed = np.flatnonzero(np.bincount(since[since >= 0]) >= _ENOUGH_SINCE_DRIFT)
    return [
        Run(run.values, np.where(~new & np.isin(run.labels, renewed), -1, run.labels))
        for run, new in zip(runs, recent, strict=True)
    ]
