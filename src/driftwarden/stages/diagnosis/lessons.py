"""What an asset's own labels have taught: the rows that are kept, and when to rebuild from them."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Struct, field

from driftwarden.errors import StateError
from driftwarden.models.arrays import columns_of, take_columns
from driftwarden.models.kernn.examples import CHUNK, Examples
from driftwarden.schemas.migrations import diagnosis as migrations
from driftwarden.schemas.records import Rows
from driftwarden.schemas.stored import Array, require, stored
from driftwarden.stages.cuts import select
from driftwarden.stages.diagnosis.classifier import Classifier
from driftwarden.stages.diagnosis.issued import SLOTS
from driftwarden.stages.diagnosis.model import FaultModel, usable
from driftwarden.stages.diagnosis.rebuild import Rebuild, RebuildState
from driftwarden.stages.labels.overlaps import INLINE

_REVIEW = 32  # rows between two looks at such labels
_KEPT_VALUES, _KEPT_ROWS = 96_000, 8192
_LONGEST_WAIT = 20_000


@stored(migrations.lessons_from_1)
class LessonsState(Struct):
    # The open chunk of rows with inline labels. Its values are allocated with the first of them.
    times: Annotated[np.ndarray, Array(np.int64, None)]
    values: Annotated[np.ndarray, Array(np.float32, None, "tags")]
    slots: Annotated[np.ndarray, Array(np.int8, "times")]
    # Such rows of each class, before the last rebuild and since.
    rows_before: Annotated[np.ndarray, Array(np.int64, SLOTS)]
    rows_since: Annotated[np.ndarray, Array(np.int64, SLOTS)]
    tags: tuple[str, ...] = ()
    gathered: int = 0  # rows in the open chunk
    slot_before: int = -1  # the last in the chunk before it
    drift_onset: int | None = None  # of the last model drift
    changed: bool = False  # the classifier is out of date
    row: int = 0  # rows since the first label
    last_rebuild: int = 0  # the row at which it started
    rebuilds: int = 0  # in quick succession
    examples: Examples = field(default_factory=Examples)
    rebuild: RebuildState | None = None

    @classmethod
    def new(cls) -> "LessonsState":
        chunk = np.zeros(CHUNK, np.int64), np.zeros((0, 0), np.float32), np.zeros(CHUNK, np.int8)
        return cls(*chunk, np.zeros(SLOTS, np.int64), np.zeros(SLOTS, np.int64))

    def check(self) -> None:
        allocated = len(self.values) == len(self.times) or len(self.values) == self.gathered == 0
        require(allocated and 0 <= self.gathered < len(self.times), "the labelled rows do not add up")


class Lessons:
    def __init__(
        self,
        model: FaultModel | None,
        names: list[str],
        learning: bool,
        state: LessonsState,
        same_model: bool = True,
    ) -> None:
        """`names` is the asset's list of classes. Without `learning`, rows are gathered only to be scored.

        Under another shared model, the kept rows are bound to its tags and a rebuild starts at once.
        """
        known = (state.slots >= -1) & (state.slots < len(names))
        if not (known[: state.gathered].all() and state.examples.fit_into(len(state.tags), len(names))):
            raise StateError("the saved state is damaged: a kept row has no known class")
        self._model, self._names, self._learning, self.state = model, names, learning, state
        self._retag(model.tags if model else state.tags)
        if not same_model:
            state.changed, state.rebuilds, state.drift_onset, state.rebuild = learning, 0, None, None
        self._rebuild = Rebuild(model, state.rebuild) if state.rebuild else None

    def replace(self, id: str, slot: int, stretches: Sequence[Rows]) -> None:
        """Keeps a late label's rows in place of those that it had."""
        if self._learning:
            self.state.changed |= self.state.examples.remove(id) or bool(stretches)
            for rows in stretches:
                self._widen(rows.tags)
            for rows in stretches:
                values, slots = select(rows, self.state.tags), np.full(len(rows.times), slot)
                self._keep(self.state.examples, id, rows.times, values, slots)

    def confirm_drift(self, onset: int) -> None:
        self.state.drift_onset, self.state.changed = onset, self._learning
        self.state.rows_before[:] = 0

    def room(self, times: np.ndarray) -> int:
        """How many of these rows can pass before a review, or the start or end of a rebuild."""
        state, rows = self.state, len(times)
        if state.gathered:
            rows = min(_REVIEW - state.gathered % _REVIEW, len(state.times) - state.gathered)
        if self._rebuild:
            return min(rows, self._rebuild.rows_left(state.row, times))
        return max(min(rows, state.last_rebuild + self._wait - state.row), 0) if state.changed else rows

    @property
    def _wait(self) -> int:
        """Each rebuild waits longer than the last, until labels pause."""
        return min(4 * self.state.rebuilds**2, _LONGEST_WAIT)

    def start_rebuild(self, time: int) -> None:
        state, gathered = self.state, slice(self.state.gathered)
        paused = state.row > state.last_rebuild + 2 * self._wait
        state.rebuilds = (state.rebuilds // 2 if paused else state.rebuilds) + 1
        examples = state.examples.copy()
        self._keep(examples, INLINE, state.times[gathered], state.values[gathered], state.slots[gathered])
        state.rebuild = RebuildState(
            state.tags, list(self._names), examples, state.drift_onset, state.row, time
        )
        self._rebuild = Rebuild(self._model, state.rebuild)
        state.changed, state.last_rebuild = False, state.row
        state.rows_before += state.rows_since
        state.rows_since[:] = 0

    def finish_rebuild(self) -> Classifier | None:
        """Waits for the result."""
        assert self._rebuild
        classifier = self._rebuild.result()
        self._rebuild = self.state.rebuild = None
        return classifier

    def passed(self, rows: int) -> None:
        self.state.row += rows

    def gather(self, rows: Rows, slots: Sequence[int]) -> bool:
        """Takes rows with inline labels, no more than there is `room` for. Says whether to `review` now."""
        state = self.state
        self._widen(rows.tags)
        if not len(state.values):
            state.values = np.zeros((len(state.times), len(state.tags)), np.float32)
        part = slice(state.gathered, state.gathered + len(slots))
        state.times[part], state.slots[part] = rows.times, slots
        state.values[part] = select(rows, self.state.tags).clip(-3e38, 3e38)
        state.gathered = part.stop
        return state.gathered % _REVIEW == 0 or state.gathered == len(state.times)

    def review(self) -> tuple[str, np.ndarray, np.ndarray, int]:
        """The open chunk's id, times, slots and number of episodes. A full chunk joins the examples."""
        state = self.state
        times, slots = state.times[: state.gathered], state.slots[: state.gathered]
        latest, labelled = slots[(len(slots) - 1) // _REVIEW * _REVIEW :], slots[slots >= 0]
        state.rows_since += np.bincount(latest[latest >= 0], minlength=SLOTS)
        known = state.rows_before.copy()
        if self._model and state.drift_onset is None:
            known[columns_of(self._model.classes, self._names)] += self._model.classifier.model.held_out_rows
        outgrown = state.rows_since > np.minimum(2 * known, _LONGEST_WAIT)
        state.changed |= self._learning and bool(outgrown.any())
        episodes = int(labelled[0] != state.slot_before) + int((labelled[1:] != labelled[:-1]).sum())
        if state.gathered == len(state.times):
            if self._learning:
                self._keep(state.examples, INLINE, times, state.values, slots)
            state.gathered, state.slot_before = 0, int(labelled[-1])
        return f"{INLINE}{times[0]}", times, slots, episodes

    def holds(self, slot: int) -> bool:
        state = self.state
        pending = state.rebuild is not None and state.rebuild.examples.counts[slot] > 0
        return bool(pending or state.examples.counts[slot] or (state.slots[: state.gathered] == slot).any())

    def _keep(
        self, examples: Examples, id: str, times: np.ndarray, values: np.ndarray, slots: np.ndarray
    ) -> None:
        used = self._model.classifier.used if self._model else np.isfinite(values).any(axis=0)
        budget = min(_KEPT_VALUES // max(len(self.state.tags), 1), _KEPT_ROWS)
        examples.add(id, times, values, np.where(usable(values, used), slots, -1), budget, recent=True)

    def _widen(self, tags: tuple[str, ...]) -> None:
        """Without a shared model, every tag that a labelled row has had is used."""
        if not self._model and tags != self.state.tags:
            self._retag(tuple(dict.fromkeys(self.state.tags + tags)))

    def _retag(self, tags: tuple[str, ...]) -> None:
        state = self.state
        if tags != state.tags:
            columns = columns_of(tags, state.tags)
            state.examples.rebind(columns)
            state.values, state.tags = take_columns(state.values, columns), tags
