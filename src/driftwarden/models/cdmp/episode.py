"""Follows one drift episode: raises it, types it, notices when it moves to another concept, and clears it."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.change import Change, time_of
from driftwarden.models.cdmp.concepts import ConceptPool, likeness
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.watch import RECENT, History, is_blind
from driftwarden.schemas.state import State, checked

_FIRST_REVIEW, _SECOND_REVIEW, _LATER_REVIEWS = 64, 128, 256  # rows after the one before
_POOL = 16


class Episodes:
    """`latest` is the open episode as last reported, or None."""

    def __init__(self, names: Sequence[str | int]) -> None:
        self.latest: DriftEvent | None = None
        self.pool = ConceptPool(_POOL, len(names))
        self._names = names
        self._raised = 0
        self._cleared = 0  # no later onset is before this row
        self._reviews = 0
        self._moves = 0  # to another concept, within the episode
        self._moved = 0  # the row of the last
        self._stranger = np.zeros((3, len(names)))  # the last signature, if it was not the concept's

    def open(self, accepted: Accepted, history: History) -> DriftEvent:
        course = history.course[0]
        row = int(course["row"]) - 1
        change = Change(accepted, history, row + 1)
        onset = change.shape(change.first_sign(), self._cleared, row + 1 - int(course["outside"])).onset
        involved, tags = change.tags(onset, self._names)
        event = DriftEvent(
            "raised", row, time_of(history, row), onset, time_of(history, onset), None, None, tags
        )
        return self.resume(history, event, involved)

    def resume(self, history: History, event: DriftEvent, involved: Sequence[int] | np.ndarray) -> DriftEvent:
        _involve(history, involved)
        self.latest, self._raised, self._moved = event, event.row, event.row
        self._reviews, self._moves, self._stranger[:] = 0 if event.drift_type is None else 2, 0, 0
        history.course["due"] = event.row + 1 + _FIRST_REVIEW
        return event

    def review(self, accepted: Accepted, history: History) -> list[DriftEvent]:
        """An update, if there is news."""
        assert self.latest is not None
        course = history.course[0]
        row = int(course["row"])
        if not course["outside"] or is_blind(history.tracks, accepted.readings[course["mode"]]):
            course["due"] = row + _FIRST_REVIEW // 4
            return []
        self._reviews += 1
        course["due"] = row + (_SECOND_REVIEW if self._reviews == 1 else _LATER_REVIEWS)
        change = Change(accepted, history, row)
        news = self._typed(change, history) if self._reviews <= 2 else self._followed(change, row)
        assert news.concept is not None
        self.pool.see(news.concept, row - 1, time_of(history, row - 1))
        involved, tags = change.tags(news.onset_row, self._names)
        _involve(history, involved)
        same = (news.drift_type, news.concept) == (self.latest.drift_type, self.latest.concept)
        if same and (self._reviews > 2 or tags[0].name in [tag.name for tag in self.latest.tags[:2]]):
            return []
        self.latest = replace(
            news, state="updated", row=row - 1, time=time_of(history, row - 1), tags=tags, reason=None
        )
        return [self.latest]

    def close(self, accepted: Accepted, history: History, reason: str) -> DriftEvent:
        assert self.latest is not None
        course, event = history.course[0], self.latest
        row = int(course["row"]) - 1
        last = max(int(course["last_outside"]) - 1, row - RECENT + 8)
        if event.drift_type is None:
            event = self._typed(Change(accepted, history, last + 1), history)
        assert event.concept is not None
        self.pool.see(event.concept, last, time_of(history, last))
        _involve(history, [])
        self.latest, self._cleared = None, last + 1
        course["open"], course["due"] = 0, -1
        return replace(event, state="cleared", row=row, time=time_of(history, row), reason=reason)

    def _typed(self, change: Change, history: History) -> DriftEvent:
        assert self.latest is not None
        event = self.latest
        signature = change.signature(event.onset_row)
        if event.drift_type == "recurrent":
            return event
        if event.concept is None or self.pool.holds(event.concept, signature):
            shape = change.shape(signature, self._cleared, self._raised)
            kind = "abrupt" if shape.abrupt else "incremental"
            event = replace(
                event, drift_type=kind, onset_row=shape.onset, onset_time=time_of(history, shape.onset)
            )
            signature = change.signature(shape.onset)
        known = self.pool.recognise(signature, other_than=event.concept)
        if known is not None:
            return self._recurring(event, known)
        return replace(event, concept=event.concept or self.pool.add(signature))

    def _followed(self, change: Change, row: int) -> DriftEvent:
        """Moves to another concept once two reviews agree on it. Each move makes the next wait twice as long."""
        event = self.latest
        assert event is not None and event.concept is not None
        signature, stranger = change.signature(event.onset_row), self._stranger.copy()
        if self.pool.holds(event.concept, signature):
            self._stranger[:] = 0
            return event
        self._stranger[:] = signature
        if likeness(stranger, signature) < 0.8 or row - self._moved < _LATER_REVIEWS << self._moves:
            return event
        self._moves, self._moved = self._moves + 1, row
        known = self.pool.recognise(signature)
        if known is not None:
            return self._recurring(event, known)
        shape = change.shape(signature, row - 4 * _LATER_REVIEWS, row)
        return replace(
            event,
            drift_type="abrupt" if shape.abrupt else "incremental",
            concept=self.pool.add(signature),
            last_seen_row=None,
            last_seen_time=None,
        )

    def _recurring(self, event: DriftEvent, concept: int) -> DriftEvent:
        row, time = self.pool.last_seen(concept)
        return replace(event, drift_type="recurrent", concept=concept, last_seen_row=row, last_seen_time=time)

    def state(self) -> State:
        return {
            "pool": [self.pool.entries, self.pool.signatures],
            "stranger": self._stranger,
            "counts": [self._raised, self._cleared, self._reviews, self._moves, self._moved],
            "latest": msgspec.to_builtins(self.latest),
        }

    def restore(self, state: State) -> None:
        self.pool.restore(state["pool"])
        self._stranger = checked(state["stranger"], np.float64, *self._stranger.shape)
        self._raised, self._cleared, self._reviews, self._moves, self._moved = map(int, state["counts"])
        self.latest = restore_event(state["latest"])


def restore_event(saved: object) -> DriftEvent | None:
    try:
        return None if saved is None else msgspec.convert(saved, DriftEvent)
    except msgspec.ValidationError as error:
        raise StateError(f"the saved state is damaged: {error}") from error


def _involve(history: History, tags: Sequence[int] | np.ndarray) -> None:
    history.tracks["involved"] = 0
    history.tracks["involved"][np.array(tags, int)] = 1
