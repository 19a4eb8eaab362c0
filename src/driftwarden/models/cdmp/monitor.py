"""Runs a stream against its baseline: the loop over rows, and what is done where it stops."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from driftwarden.errors import UserError
from driftwarden.models.cdmp.accepting import Accepted, best_concept, learn_concept, unchanged
from driftwarden.models.cdmp.baseline import Name
from driftwarden.models.cdmp.controls import TagControl
from driftwarden.models.cdmp.episode import GROWTH, REVIEW_EVERY
from driftwarden.models.cdmp.events import Detection, DriftEvent
from driftwarden.models.cdmp.evidence import new_scales
from driftwarden.models.cdmp.expectation import new_expectation
from driftwarden.models.cdmp.fitting import rows_needed
from driftwarden.models.cdmp.history import LONG_AGO
from driftwarden.models.cdmp.rounding import coarser_grains
from driftwarden.models.cdmp.seasons import Seasons
from driftwarden.models.cdmp.stream import DetectorState
from driftwarden.models.cdmp.symptoms import Symptoms
from driftwarden.models.cdmp.watch import (
    DUE,
    GATHERED,
    LEFT,
    NOTHING,
    RETURNED,
    Loop,
    Tuning,
    longest_calm,
    watch,
)
from driftwarden.models.jit import unchecked

_watch = unchecked(watch)
_MOST_ACCEPTED = 7
_ACCEPTED_ROWS = 192
_COMPARED_ROWS = 16


class Monitor:
    def __init__(self, state: DetectorState, controls: Mapping[Name, TagControl]) -> None:
        self.state, self._controls = state, controls
        self._baseline, self._stream, self._episode = state.baseline, state.stream, state.stream.episode
        self._history, self._course = state.stream.history, state.stream.history.course[0]
        self._names = state.baseline.symptoms
        self._bind()

    def process(self, rows: np.ndarray, times: np.ndarray) -> Detection:
        out, done = Detection(np.empty(len(rows), np.bool_), [], np.empty(len(rows)), np.empty(rows.shape)), 0
        while True:
            is_open = self._episode.latest is not None
            done, why = _watch(self._loop, rows, times, out.active, out.score, out.expected, done, is_open)
            if why == NOTHING:
                return out
            out.events.extend(self._attend(why))
            out.active[done - 1] = self._episode.latest is not None

    def accept(self) -> list[DriftEvent]:
        stream, course, latest = self._stream, self._course, self._episode.latest
        if latest is None:
            raise UserError("there is no open drift episode to accept")
        row, stream.accepting = self._history.row, True
        start = max(latest.onset_row + 2, self._episode.earliest, row - _ACCEPTED_ROWS)
        inputs = self._history.recent(start)
        lacking = rows_needed(len(self._baseline.tags)) - np.isfinite(inputs).any(axis=1).sum()
        if lacking > 0 or course["calm"] > 4:  # or it may be going away
            course["due"] = row + max(lacking, 8)
            return []
        concept = learn_concept(self._loop, self._concept, inputs)
        event = self._episode.close(self._loop, "accepted")
        stream.accepted = [*stream.accepted, concept._replace(event=event)][-_MOST_ACCEPTED:]
        stream.accepting, course["last_outside"] = False, LONG_AGO
        self._enter(len(stream.accepted) - 1)
        return [event]

    def undo_accept(self) -> list[DriftEvent]:
        stream, course = self._stream, self._course
        if stream.accepting:
            stream.accepting = False
            return []
        if not stream.accepted:
            raise UserError("there is no accepted drift to undo")
        inputs = self._history.recent(self._history.row - _COMPARED_ROWS)
        was_there = self._best_concept(inputs) == len(stream.accepted) - 1
        event = stream.accepted.pop().event
        if stream.present == len(stream.accepted):
            stream.present = None
            self._enter(self._best_concept(inputs))
        if not was_there or event is None or self._episode.latest is not None:
            return []
        row = self._history.row - 1
        course["calm"], course["last_outside"] = 0, row + 1
        named = [self._names.index(tag.name) for tag in event.tags]
        self._history.bars[named] = GROWTH * event.score
        event = replace(
            event, state="raised", row=row, time=self._history.time_of(row), reason="accept undone"
        )
        return [self._episode.resume(self._loop, event)]

    def forget_regions(self) -> int:
        seasons = self._stream.seasons
        self._use(seasons.only(np.arange(0)))
        return len(seasons.learned)

    def is_blind(self) -> bool:
        """Whether a tag that shows the open episode has no value."""
        missing = np.isnan(self._stream.intake.inputs[self._baseline.layout.given :])
        return self._episode.latest is not None and bool((missing & (self._stream.evidence.scores > 1)).any())

    def _attend(self, why: int) -> list[DriftEvent]:
        episode, loop, row = self._episode, self._loop, self._history.row
        if why == GATHERED:
            self._learn_region()
        elif why == RETURNED:
            self._stream.accepting, self._course["due"] = False, row + REVIEW_EVERY
            return [episode.close(loop, "returned")]
        elif why == LEFT:
            inputs = self._history.recent(row - max(self._course["outside"] + 2, 4))
            if not (self._changed_concept(inputs) or self._changed_rounding()):
                return [episode.open(loop, self._symptoms())]
        elif self._stream.accepting:
            return self.accept() if why == DUE else []
        else:
            return self._review(why == DUE)
        return []

    def _review(self, is_due: bool) -> list[DriftEvent]:
        episode, course, row = self._episode, self._course, self._history.row
        if is_due:
            course["due"] = row + REVIEW_EVERY if episode.latest or self._stream.accepted else -1
            self._changed_concept(self._history.recent(row - _COMPARED_ROWS))
        if episode.latest is None:
            return []
        if is_due and not course["outside"] and episode.latest.drift_type is None:
            course["due"] = row + 8
        events = []
        if course["outside"] and episode.has_news(self._loop):
            events = episode.review(self._loop, self._symptoms(), is_due)
        if is_due:
            episode.pass_time(self._loop)
        return events

    def _symptoms(self) -> Symptoms:
        return Symptoms(self._loop, self._concept, self._names)

    def _learn_region(self) -> None:
        row = self._history.row - 1
        self._use(self._stream.seasons.with_gathered(self._baseline, row, self._history.time_of(row)))

    def _use(self, seasons: Seasons) -> None:
        self._stream.seasons, self._course["novel_rows"] = seasons, 0
        self._bind()

    def _best_concept(self, inputs: np.ndarray) -> int | None:
        stream = self._stream
        if not stream.accepted:
            return None
        concepts = [*stream.accepted, unchanged(len(self._names))]
        best = best_concept(
            self._loop, concepts, len(concepts) - 1 if stream.present is None else stream.present, inputs
        )
        return best if best < len(stream.accepted) else None

    def _changed_concept(self, inputs: np.ndarray) -> bool:
        best = self._best_concept(inputs)
        changed = best != self._stream.present
        if changed:
            self._enter(best)
        return changed

    def _changed_rounding(self) -> bool:
        grains = coarser_grains(self._loop)
        if grains.any():
            np.maximum(self._stream.grains, grains, out=self._stream.grains)
            self._start_afresh()
        return bool(grains.any())

    def _enter(self, concept: int | None) -> None:
        self._stream.present, self._course["due"] = concept, self._history.row + REVIEW_EVERY
        self._start_afresh()
        self._bind()

    def _start_afresh(self) -> None:
        """The evidence so far was weighed in another way."""
        self._stream.evidence.forget()
        self._course["outside"], self._course["pressure"], self._course["novel_rows"] = 0, 0, 0

    @property
    def _concept(self) -> Accepted:
        present = self._stream.present
        return unchanged(len(self._names)) if present is None else self._stream.accepted[present]

    def _bind(self) -> None:
        baseline, stream, concept = self._baseline, self._stream, self._concept
        layout, scales = baseline.layout, new_scales(baseline.limits)
        ease, smallest, lows, highs = (
            np.full(len(self._names), value, np.float32) for value in (1, 0, -np.inf, np.inf)
        )
        for j, (name, tag) in enumerate(zip(self._names, layout.tags[layout.symptoms], strict=True)):
            if control := self._controls.get(name):
                ease[j], smallest[j] = 1 / control.sensitivity, control.smallest_change / tag["scale"]
                scales.sides[j] = {"both": 0, "up": 1, "down": -1}[control.direction]
                scales.limits[:, j] *= ease[j]
                scales.lenient[j] = True
                for bounds, bound in ((lows, control.low), (highs, control.high)):
                    if bound is not None:
                        bounds[j] = (bound - tag["centre"]) / tag["scale"]
        self._loop = Loop(
            layout=layout,
            regions=baseline.regions,
            limits=baseline.limits,
            rare=baseline.rare,
            gap=baseline.gap,
            longest_calm=longest_calm(baseline.budget_rows),
            intake=stream.intake,
            evidence=stream.evidence,
            history=stream.history,
            grains=stream.grains,
            seasons=stream.seasons,
            tuning=Tuning(concept.offsets, concept.gains, concept.noise, ease, smallest, lows, highs),
            room=new_expectation(baseline.regions, layout.turns),
            scales=scales,
            row=np.zeros(len(layout.tags)),
        )
