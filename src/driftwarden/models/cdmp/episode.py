"""Follows one drift episode: raises it, types it, notices when it moves to another concept, and clears it."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.baseline import Baseline
from driftwarden.models.cdmp.change import Change, is_steady, time_of
from driftwarden.models.cdmp.concepts import ConceptPool, likeness, new_pool, unsigned
from driftwarden.models.cdmp.events import DriftEvent, InvolvedTag
from driftwarden.models.cdmp.history import History
from driftwarden.models.cdmp.pace import abruptness
from driftwarden.models.cdmp.watch import ESTABLISHED, is_blind
from driftwarden.schemas.outputs import DriftType
from driftwarden.schemas.stored import Array, stored

_FIRST_REVIEW, _REVIEW_EVERY = 40, 96  # rows
_STRETCH = 24
_TYPING_REVIEWS = 3
_THOROUGH = 8  # one review in so many is made even if nothing seems to change
_QUIET = 256  # rows between updates that only name other tags; doubles with each
_CLEAR, _UNMISTAKABLE = 1.5, 3.0  # sizes of a drift, in limits
_DOUBT = 0.02  # how much better the other type must fit to replace the one given
POOL = 16


@stored()
class DriftEpisode(Struct):
    pool: ConceptPool
    signature: Annotated[np.ndarray, Array(float, 3, None)]  # at the last review
    latest: DriftEvent | None = None  # the open episode as last reported. Nothing else says that one is open
    raised: int = 0
    earliest: int = 0  # no later onset is before this row
    reviews: int = 0
    renamed: int = 0  # updates that only named other tags

    def open(self, baseline: Baseline, history: History) -> DriftEvent:
        course = history.course[0]
        row = int(course["row"]) - 1
        change = Change(baseline, history, row + 1)
        onset = change.shape(change.first_sign(), self.earliest, row + 1 - int(course["outside"])).onset
        involved, tags = change.tags(onset, baseline.tags)
        event = DriftEvent(
            "raised", row, time_of(history, row), onset, time_of(history, onset), None, None, tags
        )
        return self.resume(history, event, involved)

    def resume(self, history: History, event: DriftEvent, involved: np.ndarray) -> DriftEvent:
        history.tracks["involved"] = involved.T
        self.latest, self.raised, self.renamed = event, event.row, 0
        self.reviews = 0 if event.drift_type is None else _TYPING_REVIEWS
        history.course["due"] = event.row + 1 + _FIRST_REVIEW
        return event

    def review(self, baseline: Baseline, history: History) -> list[DriftEvent]:
        """An update, if there is news."""
        assert self.latest is not None
        course = history.course[0]
        row = int(course["row"])
        if not course["outside"] or is_blind(history.tracks, history.readings[course["mode"]]):
            course["due"] = row + 8
            return []
        course["due"] = row + _REVIEW_EVERY
        if self.reviews >= _TYPING_REVIEWS and self.reviews % _THOROUGH and is_steady(baseline, history):
            self.reviews += 1
            return []
        news, change = self._reconsidered(self.latest, baseline, history)
        self.reviews += 1
        assert news.concept is not None
        since, time = max(news.onset_row, self.earliest), time_of(history, row - 1)
        self.signature[:] = change.signature(since)
        self.pool.see(news.concept, row - 1, time)
        involved, tags = change.tags(since, baseline.tags)
        history.tracks["involved"] = involved.T
        if (news.drift_type, news.concept) == (self.latest.drift_type, self.latest.concept):
            if _is_told(tags[0], self.latest) or row - self.latest.row < _QUIET << self.renamed:
                return []
            self.renamed += 1
        self.latest = replace(news, state="updated", row=row - 1, time=time, tags=tags, reason=None)
        return [self.latest]

    def close(self, baseline: Baseline, history: History, reason: str) -> DriftEvent:
        assert self.latest is not None
        course, event = history.course[0], self.latest
        row = int(course["row"]) - 1
        last = max(int(course["last_outside"]) - 1, row - len(history.rows) + 8)
        if event.drift_type is None:
            change = Change(baseline, history, last + 1)
            event = self._typed(event, change, baseline, history)
            self.signature[:] = change.signature(event.onset_row)
        assert event.concept is not None
        self.pool.see(event.concept, last, time_of(history, last))
        if course["weight"] >= ESTABLISHED or np.abs(self.signature).max() > _CLEAR:
            self.earliest = last + 1
        elif event.drift_type != "recurrent":
            self.pool.discard(event.concept)  # a brush with the border, perhaps the start of a ramp
        self.latest, history.tracks["involved"] = None, 0
        course["due"] = -1
        return replace(event, state="cleared", row=row, time=time_of(history, row), reason=reason)

    def _reconsidered(
        self, event: DriftEvent, baseline: Baseline, history: History
    ) -> tuple[DriftEvent, Change]:
        """The first reviews give the type and may correct it. Later ones look for a jump."""
        row = int(history.course["row"][0])
        if event.drift_type is None or self.reviews < _TYPING_REVIEWS:
            change = Change(baseline, history, row, row - self.raised + 64)
            return self._typed(event, change, baseline, history), change
        change = Change(baseline, history, row, _REVIEW_EVERY + 2 * _STRETCH)
        jump = self._jump(change, row, event.concept is not None and self.pool.swings(event.concept))
        if jump is None:
            return event, change
        self.raised = self.earliest = jump
        return self._named(replace(event, concept=None), change.signature(jump), abrupt=True), change

    def _typed(self, event: DriftEvent, change: Change, baseline: Baseline, history: History) -> DriftEvent:
        shape = change.shape(change.signature(event.onset_row), self.earliest, self.raised)
        if history.course["row"][0] - self.raised < len(history.rows):
            event = replace(event, onset_row=shape.onset, onset_time=time_of(history, shape.onset))
        pace = abruptness(baseline, history, self.earliest, self.raised, change.end)
        was_ramp = event.drift_type == "incremental"
        # By levels alone, more rows can show that a drift still grows, but not that it came at once.
        abrupt = shape.abrupt and not was_ramp
        if pace is not None:
            abrupt = pace > (_DOUBT if was_ramp else -_DOUBT)
        if event.drift_type == "recurrent":
            assert event.concept is not None
            if abrupt or self.pool.could_ramp(event.concept):
                return event
            event = replace(event, concept=None)
        return self._named(event, change.signature(shape.onset), abrupt)

    def _named(self, event: DriftEvent, signature: np.ndarray, abrupt: bool) -> DriftEvent:
        """The event with its concept, from the pool or new to it."""
        known = self.pool.recognise(signature, abrupt, other_than=event.concept)
        if known is not None:
            if event.concept is not None:
                self.pool.discard(event.concept)
            row, time = self.pool.last_seen(known)
            return replace(
                event, drift_type="recurrent", concept=known, last_seen_row=row, last_seen_time=time
            )
        concept = event.concept or self.pool.add(signature)
        self.pool.follow(concept, signature, abrupt)
        kind: DriftType = "abrupt" if abrupt else "incremental"
        return replace(event, drift_type=kind, concept=concept, last_seen_row=None, last_seen_time=None)

    def _jump(self, change: Change, row: int, swings: bool) -> int | None:
        """The row at which the machine jumped to another concept, if it did between two stretches.

        They are a review apart, so every row comes to lie between them once.
        """
        start, end = row - _STRETCH - _REVIEW_EVERY, row - _STRETCH
        if start - _STRETCH < self.raised:
            return None
        before, now = change.signature(start - _STRETCH, start), change.signature(end)
        if np.any(change.frozen(start - _STRETCH, start) != change.frozen(end)):
            before[1:] = now[1:] = 0  # a tag that hits its stop changes the residuals, and not the concept
        grown = np.abs(now).max() > _UNMISTAKABLE * max(np.abs(before).max(), 1)
        alike = likeness(unsigned(now), unsigned(before)) if swings else likeness(now, before)
        turned = alike < 0.6 and np.abs(now - before).max() > _CLEAR
        if not (grown or turned) or np.abs(now).max() < _CLEAR:
            return None
        shape = change.shape(now - before, start - _STRETCH, row - 4)
        return shape.onset if shape.abrupt and start - 4 <= shape.onset <= end else None


def new_episode(n_tags: int) -> DriftEpisode:
    return DriftEpisode(new_pool(POOL, n_tags), np.zeros((3, n_tags)))


def _is_told(tag: InvolvedTag, event: DriftEvent) -> bool:
    """Whether an event names a tag, and not as moving the other way."""
    return any(
        told.name == tag.name and {told.direction, tag.direction} != {"up", "down"} for told in event.tags
    )
