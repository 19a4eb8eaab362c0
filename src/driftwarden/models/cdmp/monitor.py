"""Runs a stream against its baseline: the loop over rows, its episodes, and accepting a drift."""

from dataclasses import replace

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp import accepted as concepts
from driftwarden.models.cdmp.accepted import Accepted, rows_needed, rows_with_values
from driftwarden.models.cdmp.change import recent_rows, time_of
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.history import LONG_AGO, History
from driftwarden.models.cdmp.modes import find_modes
from driftwarden.models.cdmp.stream import DetectorState
from driftwarden.models.cdmp.watch import LEFT, NOTHING, RETURNED, is_blind, watcher
from driftwarden.models.healthy import without_glitches

_MOST_CONCEPTS = 8


class Monitor:
    def __init__(self, state: DetectorState) -> None:
        self.state, self._stream, self._episode = state, state.stream, state.stream.episode
        self._bind()

    def process(self, rows: np.ndarray, times: np.ndarray) -> Detection:
        active, done = np.zeros(len(rows), np.bool_), 0
        events: list[DriftEvent] = []
        while True:
            start, is_open = done, self._episode.latest is not None
            done, why = self._watch(rows, times, start, is_open)
            if is_open:
                active[start:done] = True
            if why == NOTHING:
                return Detection(active, events)
            events += self._attend(why)
            active[done - 1] = self._episode.latest is not None

    def accept(self) -> list[DriftEvent]:
        if self._episode.latest is None:
            raise UserError("there is no open drift episode to accept")
        baseline, stream, history = self.state.baseline, self._stream, self._stream.history
        course, kept, stream.accepting = history.course[0], baseline.accepted, True
        row, start = int(course["row"]), self._settled_since(self._episode.latest.onset_row)
        new = self._learn(start, kept, history) if course["outside"] or self.is_blind() else None
        if new is None:
            course["due"] = max(start + rows_needed(len(baseline.tags)), row + 8)
            return []
        event = self._episode.close(baseline, history, "accepted")
        if len(kept.tags) >= _MOST_CONCEPTS:  # the oldest that is not a mode gives way
            kept, history = concepts.without(kept, baseline.modes), history.without(baseline.modes)
        stream.undo = [*stream.undo, event][baseline.modes - len(kept.tags) - 1 :]
        self._use(concepts.joined([kept, new]), history.with_new_concept())
        course["mode"], course["mode_since"] = len(kept.tags), row
        course["outside"], course["pressure"], course["last_outside"] = 0, 0, LONG_AGO
        course["due"] = start + len(history.rows) if row - start < len(history.rows) else -1  # for `_refit`
        stream.accepting = False
        return [event]

    def undo_accept(self) -> list[DriftEvent]:
        baseline, stream = self.state.baseline, self._stream
        if stream.accepting:
            stream.accepting = False
            return []
        if not stream.undo:
            raise UserError("there is no accepted drift to undo")
        event, course, last = stream.undo.pop(), stream.history.course[0], len(baseline.accepted.tags) - 1
        self._use(concepts.without(baseline.accepted, last), stream.history.without(last))
        if course["mode"] != last:
            return []
        gauges = stream.history.gauge[:, 0]
        course["mode"] = np.lexsort((gauges["misfit"], -gauges["inside"]))[0]
        course["mode_since"] = course["row"]
        if self._episode.latest is not None or gauges["inside"].any():
            return []
        row = int(course["row"]) - 1
        course["calm"], course["last_outside"] = 0, row + 1
        event = replace(
            event, state="raised", row=row, time=time_of(stream.history, row), reason="accept undone"
        )
        involved = np.array([[name == event.tags[0].name for name in baseline.tags]] * 3)
        return [self._episode.resume(stream.history, event, involved)]

    def is_blind(self) -> bool:
        history = self._stream.history
        return is_blind(history.tracks, history.readings[history.course["mode"][0]])

    def _attend(self, why: int) -> list[DriftEvent]:
        baseline, stream = self.state.baseline, self._stream
        if why == LEFT:
            return [self._episode.open(baseline, stream.history)]
        if why == RETURNED:
            stream.accepting = False
            return [self._episode.close(baseline, stream.history, "returned")]
        if self._episode.latest is None:
            self._refit()
            return []
        return self.accept() if stream.accepting else self._episode.review(baseline, stream.history)

    def _refit(self) -> None:
        """A concept accepted from few rows is learned once more, if the machine has stayed in it."""
        accepted, history, undo = self.state.baseline.accepted, self._stream.history, self._stream.undo
        course, last = history.course[0], len(accepted.tags) - 1
        if undo and (course["mode"], course["mode_since"]) == (last, undo[-1].row + 1):
            others, history = concepts.without(accepted, last), history.without(last)
            if new := self._learn(int(course["row"]) - len(history.rows), others, history):
                self._use(concepts.joined([others, new]), history.with_new_concept())

    def _settled_since(self, onset: int) -> int:
        """The first of the recent rows that show the present concept: those after its last change of mode."""
        history = self._stream.history
        end = int(history.course["row"][0])
        start = min(max(onset + 2, end - len(history.rows)), end)
        if end - start < rows_needed(1):
            return start
        modes = find_modes(without_glitches(recent_rows(history, self.state.baseline.gap, start, end)[0]))
        others = np.flatnonzero(modes != modes[-1])
        return start + (int(others[-1]) + 1 if len(others) else 0)

    def _learn(self, start: int, others: Accepted, history: History) -> Accepted | None:
        """A concept from the rows since `start`, if there are enough."""
        baseline = self.state.baseline
        rows, follows = recent_rows(history, baseline.gap, start, int(history.course["row"][0]))
        if rows_with_values(rows) < rows_needed(len(baseline.tags)):
            return None
        nearest = int(history.gauge["misfit"].argmin())
        scale = others.tags["scale"][nearest] / 2
        new = concepts.learn(rows, follows, baseline.budget_rows, scale, baseline.options.fuzzy)
        concepts.inherit(new, others, nearest)
        return new

    def _use(self, accepted: Accepted, history: History) -> None:
        self.state.baseline, self._stream.history = self.state.baseline.with_concepts(accepted), history
        self._bind()

    def _bind(self) -> None:
        baseline, history = self.state.baseline, self._stream.history
        self._watch = watcher(baseline.accepted, history, baseline.corridor(), baseline.transit, baseline.gap)
