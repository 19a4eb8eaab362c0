"""A fitted detector's moving parts: the loop over rows, its episodes, and accepting a drift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from driftwarden.errors import StateError, UserError
from driftwarden.models.arrays import rows_needed, rows_with_values
from driftwarden.models.cdmp import accepted as concepts
from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.baseline import allow_transits
from driftwarden.models.cdmp.change import recent_rows, time_of
from driftwarden.models.cdmp.episode import DriftEpisode
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.modes import find_modes
from driftwarden.models.cdmp.watch import (
    LEFT,
    LONG_AGO,
    NOTHING,
    RECENT,
    RETURNED,
    History,
    is_blind,
    new_history,
    watch,
)
from driftwarden.models.healthy import without_glitches
from driftwarden.schemas.state import State, checked

_MOST_CONCEPTS = 8


class Monitor:
    def __init__(
        self,
        names: Sequence[str | int],
        accepted: Accepted,
        history: History,
        budget_rows: float,
        fuzzy: bool,
    ) -> None:
        self.history, self.episodes = history, DriftEpisode(names)
        self.accepting = False  # an accept waits for rows
        self._names, self._budget_rows, self._fuzzy = names, budget_rows, fuzzy
        self._undo: list[DriftEvent] = []  # the clear of each accepted drift, oldest first
        self._use(accepted)

    def process(self, rows: np.ndarray, times: np.ndarray) -> Detection:
        active, done = np.empty(len(rows), np.bool_), 0
        events: list[DriftEvent] = []
        while True:
            done, why = watch(self._arrays, rows, times, active, done)
            if why == NOTHING:
                return Detection(active, events)
            events += self._attend(why)
            active[done - 1] = self.episodes.latest is not None

    def accept(self) -> list[DriftEvent]:
        if self.episodes.latest is None:
            raise UserError("there is no open drift episode to accept")
        course, self.accepting = self.history.course[0], True
        row, start = int(course["row"]), self._settled_since(self.episodes.latest.onset_row)
        new = self._learn(start, self.accepted) if course["outside"] or self.is_blind() else None
        if new is None:
            course["due"] = max(start + rows_needed(len(self._names)), row + 8)
            return []
        event, kept = self.episodes.close(self.accepted, self.history, "accepted"), self.accepted
        if len(kept.tags) == _MOST_CONCEPTS:
            kept = concepts.without(kept, _MOST_CONCEPTS - len(self._undo))
            del self._undo[0]
        self._undo.append(event)
        self._use(concepts.joined([kept, new]))
        course["mode"], course["mode_since"] = len(kept.tags), row
        course["outside"], course["pressure"], course["last_outside"] = 0, 0, LONG_AGO
        course["due"] = start + RECENT if row - start < RECENT else -1  # for `_refit`
        self.accepting = False
        return [event]

    def undo_accept(self) -> list[DriftEvent]:
        if self.accepting:
            self.accepting = False
            return []
        if not self._undo:
            raise UserError("there is no accepted drift to undo")
        event, course, last = self._undo.pop(), self.history.course[0], len(self.accepted.tags) - 1
        self._use(concepts.without(self.accepted, last))
        if course["mode"] != last:
            return []
        gauges = self.accepted.gauge[:, 0]
        course["mode"] = np.lexsort((gauges["misfit"], -gauges["inside"]))[0]
        course["mode_since"] = course["row"]
        if self.episodes.latest is not None or gauges["inside"].any():
            return []
        row = int(course["row"]) - 1
        course["open"], course["calm"], course["last_outside"] = 1, 0, row + 1
        event = replace(
            event, state="raised", row=row, time=time_of(self.history, row), reason="accept undone"
        )
        involved = np.array([[name == event.tags[0].name for name in self._names]] * 3)
        return [self.episodes.resume(self.history, event, involved)]

    def is_blind(self) -> bool:
        return is_blind(self.history.tracks, self.accepted.readings[self.history.course["mode"][0]])

    def state(self) -> State:
        return {
            "accepted": list(self.accepted),
            "history": list(self.history),
            "episodes": self.episodes.state(),
            "budget_rows": self._budget_rows,
            "accepting": self.accepting,
            "undo": msgspec.to_builtins(self._undo),
        }

    @classmethod
    def from_state(cls, state: State, names: Sequence[str | int], fuzzy: bool) -> Self:
        pairs = zip(state["history"], new_history(len(names)), strict=True)
        history = History(*(checked(saved, new.dtype, *new.shape).copy() for saved, new in pairs))
        accepted = concepts.restore(state["accepted"], len(names))
        self = cls(names, accepted, history, float(state["budget_rows"]), fuzzy)
        self.accepting, self._undo = (
            bool(state["accepting"]),
            msgspec.convert(state["undo"], list[DriftEvent]),
        )
        self.episodes.restore(state["episodes"])
        course = history.course[0]
        if (
            not 0 <= course["mode"] < len(accepted.tags)
            or len(self._undo) >= len(accepted.tags)
            or bool(course["open"]) != (self.episodes.latest is not None)
        ):
            raise StateError("its parts do not agree")
        return self

    def _attend(self, why: int) -> list[DriftEvent]:
        if why == LEFT:
            return [self.episodes.open(self.accepted, self.history)]
        if why == RETURNED:
            self.accepting = False
            return [self.episodes.close(self.accepted, self.history, "returned")]
        if self.episodes.latest is None:
            self._refit()
            return []
        return self.accept() if self.accepting else self.episodes.review(self.accepted, self.history)

    def _refit(self) -> None:
        """A concept accepted from few rows is learned once more, if the machine has stayed in it."""
        course = self.history.course[0]
        last = len(self.accepted.tags) - 1
        if self._undo and (course["mode"], course["mode_since"]) == (last, self._undo[-1].row + 1):
            others = concepts.without(self.accepted, last)
            if new := self._learn(int(course["row"]) - RECENT, others):
                self._use(concepts.joined([others, new]))

    def _settled_since(self, onset: int) -> int:
        """The first of the recent rows that show the present concept: those after its last change of mode."""
        end = int(self.history.course["row"][0])
        start = min(max(onset + 2, end - RECENT), end)
        if end - start < rows_needed(1):
            return start
        modes = find_modes(without_glitches(recent_rows(self.history, start, end)[0]))
        others = np.flatnonzero(modes != modes[-1])
        return start + (int(others[-1]) + 1 if len(others) else 0)

    def _learn(self, start: int, others: Accepted) -> Accepted | None:
        """A concept from the rows since `start`, if there are enough."""
        rows, follows = recent_rows(self.history, start, int(self.history.course["row"][0]))
        if rows_with_values(rows) < rows_needed(len(self._names)):
            return None
        nearest = int(others.gauge["misfit"].argmin())
        new = concepts.learn(rows, follows, self._budget_rows, others.tags["scale"][nearest] / 2, self._fuzzy)
        concepts.inherit(new, others, nearest)
        return new

    def _use(self, accepted: Accepted) -> None:
        self.accepted, self._arrays = accepted, (*accepted, *self.history)
        allow_transits(accepted, self.history)
