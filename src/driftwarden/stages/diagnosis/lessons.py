"""What an asset's own labels have taught: the rows that are kept, and when to rebuild from them."""

from collections.abc import Sequence

import numpy as np

from driftwarden.models.kernn.examples import (
    CHUNK,
    MAX_CLASSES,
    Examples,
    checked_run,
    columns_of,
    take_columns,
)
from driftwarden.schemas.records import Rows
from driftwarden.schemas.state import State, checked
from driftwarden.stages.diagnosis.model import FaultModel, usable
from driftwarden.stages.diagnosis.rebuild import Rebuild

INLINE = "\0rows"
"""Starts the ids of labels that came with their rows."""

_REVIEW = 32  # rows between two looks at such labels
_KEPT_VALUES, _KEPT_ROWS = 96_000, 8192
_LONGEST_WAIT = 20_000


class Lessons:
    def __init__(self, model: FaultModel | None, names: list[str], learning: bool) -> None:
        """`names` is the asset's list of classes. Without `learning`, rows are gathered only to be scored."""
        self._model, self._names, self._learning = model, names, learning
        self.tags: tuple[str, ...] = model.tags if model else ()
        self.examples = Examples(self._budget(), recent=True)
        self.rebuild: Rebuild | None = None
        self.drift: int | None = None
        self.changed = False  # the classifier is out of date
        self._counts = np.zeros((2, MAX_CLASSES), np.int64)  # inline rows: before the last rebuild, and since
        self._row = self._last_rebuild = self._rebuilds = 0
        self._times, self._slots = np.zeros(CHUNK, np.int64), np.zeros(CHUNK, np.int8)
        self._values = np.zeros((0, len(self.tags)), np.float32)  # allocated with the first inline label
        self.gathered = 0
        self._slot_before = -1

    def _budget(self) -> int:
        return min(_KEPT_VALUES // max(len(self.tags), 1), _KEPT_ROWS)

    def replace(self, id: str, slot: int, stretches: Sequence[Rows]) -> None:
        """Keeps a late label's rows in place of those that it had."""
        if self._learning:
            self.changed |= self.examples.remove(id) or bool(stretches)
            for rows in stretches:
                self._widen(rows.tags)
            for rows in stretches:
                self._keep(
                    self.examples,
                    id,
                    rows.times,
                    self._bind(rows.tags, rows.values),
                    np.full(len(rows.times), slot),
                )

    def confirm_drift(self, onset: int) -> None:
        self.drift, self.changed = onset, self._learning
        self._counts[0] = 0

    def advance(self, times: np.ndarray) -> int:
        """Starts a rebuild if one is due, and says how many of these rows can pass before the next step."""
        rows = _REVIEW - self.gathered % _REVIEW if self.gathered else len(times)
        if self.changed and not self.rebuild:
            # Each rebuild waits longer than the last, until labels pause.
            wait = min(4 * self._rebuilds**2, _LONGEST_WAIT)
            if self._row < self._last_rebuild + wait:
                return min(rows, self._last_rebuild + wait - self._row)
            self._rebuilds = (
                self._rebuilds // 2 + 1 if self._row > self._last_rebuild + 2 * wait else self._rebuilds + 1
            )
            self._start(int(times[0]))
        return min(rows, self.rebuild.rows_left(self._row, times)) if self.rebuild else rows

    def _start(self, time: int) -> None:
        examples, open_rows = self.examples.copy(), slice(self.gathered)
        self._keep(examples, INLINE, self._times[open_rows], self._values[open_rows], self._slots[open_rows])
        self.rebuild = Rebuild(
            self._model, self.tags, list(self._names), examples, self.drift, self._row, time
        )
        self.changed, self._last_rebuild = False, self._row
        self._counts[0] += self._counts[1]
        self._counts[1] = 0

    def passed(self, rows: int) -> None:
        self._row += rows

    def gather(
        self, tags: tuple[str, ...], times: np.ndarray, values: np.ndarray, slots: Sequence[int]
    ) -> bool:
        """Takes rows with inline labels, no more than `advance` allowed. Says whether to `review` now."""
        self._widen(tags)
        if not len(self._values):
            self._values = np.zeros((CHUNK, len(self.tags)), np.float32)
        part = slice(self.gathered, self.gathered + len(times))
        self._times[part], self._slots[part] = times, slots
        self._values[part] = self._bind(tags, values).clip(-3e38, 3e38)
        self.gathered = part.stop
        return self.gathered % _REVIEW == 0

    def review(self) -> tuple[str, np.ndarray, np.ndarray, int]:
        """The open chunk's id, times, slots and number of episodes. A full chunk joins the examples."""
        times, slots = self._times[: self.gathered], self._slots[: self.gathered]
        latest, labelled = slots[-_REVIEW:], slots[slots >= 0]
        before, since = self._counts
        since += np.bincount(latest[latest >= 0], minlength=MAX_CLASSES)
        known = before.copy()
        if self._model and self.drift is None:
            known[columns_of(self._model.classes, self._names)] += self._model.classifier.model.held_out_rows
        self.changed |= self._learning and bool((since > np.minimum(2 * known, _LONGEST_WAIT)).any())
        episodes = int(labelled[0] != self._slot_before) + int((labelled[1:] != labelled[:-1]).sum())
        if self.gathered == CHUNK:
            if self._learning:
                self._keep(self.examples, INLINE, times, self._values, slots)
            self.gathered, self._slot_before = 0, int(labelled[-1])
        return f"{INLINE}{times[0]}", times, slots, episodes

    def holds(self, slot: int) -> bool:
        pending = self.rebuild is not None and self.rebuild.examples.counts[slot] > 0
        return bool(pending or self.examples.counts[slot] or (self._slots[: self.gathered] == slot).any())

    def _keep(
        self, examples: Examples, id: str, times: np.ndarray, values: np.ndarray, slots: np.ndarray
    ) -> None:
        used = self._model.classifier.used if self._model else np.isfinite(values).any(axis=0)
        examples.add(id, times, values, np.where(usable(values, used), slots, -1))

    def _bind(self, tags: tuple[str, ...], values: np.ndarray) -> np.ndarray:
        return values if tags == self.tags else take_columns(values, columns_of(self.tags, tags))

    def _widen(self, tags: tuple[str, ...]) -> None:
        """Without a shared model, every tag that a labelled row has had is used."""
        if not self._model and tags != self.tags:
            self._retag(tuple(dict.fromkeys(self.tags + tags)))

    def _retag(self, tags: tuple[str, ...]) -> None:
        if tags != self.tags:
            columns = columns_of(tags, self.tags)
            self.examples.rebind(columns)
            self._values, self.tags = take_columns(self._values, columns), tags
        self.examples.budget = self._budget()

    def state(self) -> State:
        job = self.rebuild
        return {
            "tags": self.tags,
            "open": [self._times, self._values, self._slots, self.gathered, self._slot_before],
            "counts": self._counts,
            "schedule": [self.drift, self.changed, self._row, self._last_rebuild, self._rebuilds],
            "examples": self.examples.state(),
            "rebuild": job and [job.tags, job.names, job.examples.state(), job.drift, job.row, job.time],
        }

    def restore(self, state: State, same_model: bool) -> None:
        """Under another shared model, the kept rows are bound to its tags and a rebuild starts at once."""
        self.tags = tuple(state["tags"])
        times, values, slots, self.gathered, self._slot_before = state["open"]
        self._times, self._slots = (
            checked(times, np.int64, CHUNK).copy(),
            checked(slots, np.int8, CHUNK).copy(),
        )
        self._values = checked(values, np.float32, None, len(self.tags)).copy()
        if self.gathered:
            checked_run(self._values, self._slots, len(self.tags), len(self._names))
        self._counts = checked(state["counts"], np.int64, 2, MAX_CLASSES).copy()
        self.drift, self.changed, self._row, self._last_rebuild, self._rebuilds = state["schedule"]
        self.examples.restore(state["examples"], len(self.tags), len(self._names))
        self._retag(self._model.tags if self._model else self.tags)
        if not same_model:
            self.changed, self._rebuilds, self.drift = self._learning, 0, None
        elif state["rebuild"]:
            tags, names, saved, drift, row, time = state["rebuild"]
            examples = Examples(0, recent=True)
            examples.restore(saved, len(tags), len(names))
            self.rebuild = Rebuild(self._model, tuple(tags), names, examples, drift, row, time)
