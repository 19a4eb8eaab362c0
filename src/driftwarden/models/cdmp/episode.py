"""Follows one drift episode: raises it, types it, notices when it moves to another concept, and clears it."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from driftwarden.errors import StateError
from driftwarden.models.cdmp.accepted import Accepted
from driftwarden.models.cdmp.change import Change, time_of
from driftwarden.models.cdmp.concepts import ConceptPool, likeness, unsigned
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.watch import RECENT, History, is_blind
from driftwarden.schemas.state import State, checked

_TYPING_REVIEWS = (40, 128, 256)  # rows after a raise: the type is given, and may be corrected
_REVIEW_EVERY = 96
_QUIET = 256  # rows between updates that only name other tags; doubles with each
_UNMISTAKABLE = 3.0  # in limits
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
        self._renamed = 0  # updates that only named other tags
        self._signature = np.zeros((3, len(names)))  # at the last review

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

    def resume(self, history: History, event: DriftEvent, involved: np.ndarray) -> DriftEvent:
        history.tracks["involved"] = involved.T
        self.latest, self._raised, self._renamed = event, event.row, 0
        self._reviews = 0 if event.drift_type is None else len(_TYPING_REVIEWS)
        history.course["due"] = event.row + 1 + _TYPING_REVIEWS[0]
        return event

    def review(self, accepted: Accepted, history: History) -> list[DriftEvent]:
        """An update, if there is news."""
        assert self.latest is not None
        course, news = history.course[0], self.latest
        row = int(course["row"])
        if not course["outside"] or is_blind(history.tracks, accepted.readings[course["mode"]]):
            course["due"] = row + 8
            return []
        typing = self._reviews < len(_TYPING_REVIEWS)
        change = Change(accepted, history, row, row - self._raised + 64 if typing else _REVIEW_EVERY)
        if typing:
            news = self._typed(news, change, history)
        elif (jump := self._jump(accepted, history, change)) is not None:
            self._raised, self._cleared, self._reviews = jump, jump - 32, 0
            news = replace(news, drift_type=None, concept=None, last_seen_row=None, last_seen_time=None)
            news = self._typed(news, change, history)
        self._reviews += 1
        typed_by = (
            self._raised + _TYPING_REVIEWS[self._reviews] if self._reviews < len(_TYPING_REVIEWS) else 0
        )
        course["due"] = max(typed_by, row + _REVIEW_EVERY // 2) if typed_by else row + _REVIEW_EVERY
        assert news.concept is not None
        since = max(news.onset_row, self._cleared)
        self._signature[:] = change.signature(since)
        if news.drift_type != "recurrent":
            self.pool.follow(news.concept, self._signature)
        self.pool.see(news.concept, row - 1, time_of(history, row - 1))
        involved, tags = change.tags(since, self._names)
        history.tracks["involved"] = involved.T
        if (news.drift_type, news.concept) == (self.latest.drift_type, self.latest.concept):
            named = tags[0].name in [tag.name for tag in self.latest.tags]
            if named or row - self.latest.row < _QUIET << self._renamed:
                return []
            self._renamed += 1
        time = time_of(history, row - 1)
        self.latest = replace(news, state="updated", row=row - 1, time=time, tags=tags, reason=None)
        return [self.latest]

    def close(self, accepted: Accepted, history: History, reason: str) -> DriftEvent:
        assert self.latest is not None
        course, event = history.course[0], self.latest
        row = int(course["row"]) - 1
        last = max(int(course["last_outside"]) - 1, row - RECENT + 8)
        if event.drift_type is None:
            event = self._typed(event, Change(accepted, history, last + 1), history)
        assert event.concept is not None
        self.pool.see(event.concept, last, time_of(history, last))
        history.tracks["involved"] = 0
        self.latest, self._cleared = None, last + 1
        course["open"], course["due"] = 0, -1
        return replace(event, state="cleared", row=row, time=time_of(history, row), reason=reason)

    def _typed(self, event: DriftEvent, change: Change, history: History) -> DriftEvent:
        if (
            event.drift_type == "abrupt"
            and np.abs(self._signature).max() > _UNMISTAKABLE
            and self._reviews == 1
        ):
            self._reviews = len(_TYPING_REVIEWS)  # what follows is the plant's answer to the step
            return event
        shape = change.shape(
            change.signature(max(event.onset_row, self._cleared)), self._cleared, self._raised
        )
        if self._cleared <= event.onset_row:  # not after a jump within the episode
            event = replace(event, onset_row=shape.onset, onset_time=time_of(history, shape.onset))
        signature = change.signature(shape.onset)
        if event.drift_type == "recurrent":
            assert event.concept is not None
            if shape.abrupt or self.pool.could_ramp(event.concept):
                return event
            event = replace(event, concept=None, last_seen_row=None, last_seen_time=None)
        known = self.pool.recognise(signature, shape.abrupt, other_than=event.concept)
        if known is not None:
            if event.concept is not None:
                self.pool.discard(event.concept)
            row, time = self.pool.last_seen(known)
            return replace(
                event, drift_type="recurrent", concept=known, last_seen_row=row, last_seen_time=time
            )
        concept = event.concept or self.pool.add(signature)
        self.pool.follow(concept, signature, shape.abrupt)
        return replace(event, drift_type="abrupt" if shape.abrupt else "incremental", concept=concept)

    def _jump(self, accepted: Accepted, history: History, change: Change) -> int | None:
        """The row at which the machine jumped to another concept since the last review, if it did."""
        row = int(history.course["row"][0])
        signature = change.signature(row - 16)
        step = signature - self._signature
        if likeness(unsigned(signature), unsigned(self._signature)) > 0.7 or np.abs(step).max() < 1.5:
            return None
        if np.linalg.norm(signature) < np.linalg.norm(self._signature) / 2 and np.abs(signature).max() < 1.5:
            return None
        shape = Change(accepted, history, row, 2 * _REVIEW_EVERY).shape(
            step, row - 2 * _REVIEW_EVERY, row - 4
        )
        return shape.onset if shape.abrupt else None

    def state(self) -> State:
        return {
            "pool": [self.pool.entries, self.pool.signatures],
            "signature": self._signature,
            "counts": [self._raised, self._cleared, self._reviews, self._renamed],
            "latest": msgspec.to_builtins(self.latest),
        }

    def restore(self, state: State) -> None:
        self.pool.restore(state["pool"])
        self._signature = checked(state["signature"], np.float64, *self._signature.shape)
        self._raised, self._cleared, self._reviews, self._renamed = map(int, state["counts"])
        self.latest = restore_event(state["latest"])


def restore_event(saved: object) -> DriftEvent | None:
    try:
        return None if saved is None else msgspec.convert(saved, DriftEvent)
    except msgspec.ValidationError as error:
        raise StateError(f"the saved state is damaged: {error}") from error
