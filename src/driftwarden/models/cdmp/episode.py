"""Follows one drift episode: raises it, types it, tells its news, and clears it.

News is a tag that goes wrong, turns round or grows markedly. Updates that come close together wait ever
longer, so a plant that rings does not chatter.
"""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from driftwarden.models.cdmp.concepts import ConceptPool, new_pool
from driftwarden.models.cdmp.drift_types import moved_on, typed
from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.models.cdmp.evidence import FADED
from driftwarden.models.cdmp.expectation import FIT, LEVEL
from driftwarden.models.cdmp.onset import fit_rise
from driftwarden.models.cdmp.symptoms import Symptoms
from driftwarden.models.cdmp.watch import ESTABLISHED, Loop, open_course
from driftwarden.schemas.stored import stored

GROWTH = 3.0  # of a tag's score, to be news
REVIEW_EVERY = 96  # rows
_FIRST_REVIEW = 40
_TYPING_REVIEWS = 3
_PAUSE = 24  # rows: the least between two updates
_LOOK = 10  # rows between noticing news and telling it, so that its numbers are true
_MOST_TAGS = 5
POOL = 16
_WAYS = {"up": 1, "down": -1, "unsteady": 0}


@stored()
class DriftEpisode(Struct):
    pool: ConceptPool
    latest: DriftEvent | None = None  # the open episode as last reported
    raised: int = 0  # or the row at which it moved to another concept
    earliest: int = 0  # no later onset is before this row
    reviews: int = 0
    pause: int = _PAUSE
    noticed: int | None = None  # the row of news that is yet to be told

    def open(self, loop: Loop, symptoms: Symptoms) -> DriftEvent:
        history = loop.history
        row, left = history.row - 1, history.row - int(history.course["outside"][0])
        wrong = symptoms.wrong(left)
        onset = symptoms.onset(wrong, self.earliest - 8)
        onset = min(fit_rise(loop, self.earliest, row, row).onset if onset is None else onset, left)
        event = DriftEvent("raised", row, history.time_of(row), onset, history.time_of(onset), None, None, ())
        open_course(history.course[0], loop.longest_calm)
        return self.resume(loop, self._told(loop, symptoms, event, wrong, onset))

    def resume(self, loop: Loop, event: DriftEvent) -> DriftEvent:
        self.latest, self.raised, self.pause, self.noticed = event, event.row, _PAUSE, None
        self.reviews = 0 if event.drift_type is None else _TYPING_REVIEWS
        loop.history.course["due"] = event.row + 1 + _FIRST_REVIEW
        loop.history.course["news_from"] = event.row + 2 + _FIRST_REVIEW
        return event

    def has_news(self, loop: Loop) -> bool:
        """A cheap look, before the rows are read again."""
        return self.reviews < _TYPING_REVIEWS or bool((loop.evidence.scores > loop.history.bars).any())

    def pass_time(self, loop: Loop) -> None:
        """At each review. What has eased is slowly forgotten, so that it can be news again."""
        assert self.latest is not None
        history, scores = loop.history, loop.evidence.scores
        eased = np.where(scores < FADED, 0.5, np.where(2 * GROWTH * scores < history.bars, 0.9, 1))
        history.bars[:] = np.maximum(history.bars * eased, 1)
        if self.latest.concept is not None and history.course["outside"][0]:
            self.pool.see(self.latest.concept, history.row - 1, history.time_of(history.row - 1))

    def review(self, loop: Loop, symptoms: Symptoms, is_due: bool) -> list[DriftEvent]:
        """An update, if there is news."""
        assert self.latest is not None
        history, scores, event = loop.history, loop.evidence.scores, self.latest
        course, row = history.course[0], history.row - 1
        if is_due and self.reviews < _TYPING_REVIEWS:
            event, self.reviews = (
                typed(loop, self.pool, event, self.earliest, self.raised, history.row),
                self.reviews + 1,
            )
        since = max(event.onset_row, self.earliest)
        wrong = symptoms.wrong(since)
        news = [j for j in wrong if scores[j] > history.bars[j]]
        if (event.drift_type, event.concept) == (self.latest.drift_type, self.latest.concept):
            if not news or row + 1 < course["news_from"]:
                course["news_from"] = max(course["news_from"], row + _LOOK)
                self.noticed = self.noticed if news else None
                return []
            if self.noticed is None:
                self.noticed, course["news_from"], course["due"] = row, row + _LOOK, row + 1 + _LOOK
                return []
            if (history.bars[news] == 1).any():
                since = self.noticed
            self.pause = 2 * self.pause if row - self.latest.row < 4 * self.pause else _PAUSE
            if (onset := symptoms.onset(news, self.latest.row)) is not None:
                since, joined = onset, (history.bars[news] == 1).any()
                if joined and (moved := moved_on(loop, self.pool, event, self.raised, onset)):
                    event, self.raised, self.earliest, self.reviews = moved, onset, onset, 0
                    course["due"] = row + 1 + _FIRST_REVIEW
            wrong.sort(key=lambda j: j not in news)
        course["news_from"], self.noticed = row + self.pause, None
        event = replace(event, state="updated", row=row, time=history.time_of(row), reason=None)
        self.latest = self._told(loop, symptoms, event, wrong, since)
        return [self.latest]

    def close(self, loop: Loop, reason: str) -> DriftEvent:
        assert self.latest is not None
        history, event = loop.history, self.latest
        course, row = history.course[0], history.row - 1
        last = int(course["last_outside"]) - 1
        if event.drift_type is None:
            event = typed(
                loop, self.pool, event, self.earliest, self.raised, min(last + history.cell, row + 1)
            )
        assert event.concept is not None
        self.pool.see(event.concept, last, history.time_of(last))
        if course["weight"] >= ESTABLISHED or history.bars.max() > 1.5 * GROWTH:
            self.earliest = last + 1
        elif event.drift_type != "recurrent":
            self.pool.discard(event.concept)  # a brush with a limit, perhaps the start of a ramp
        self.latest, history.bars[:], history.ways[:], course["pressure"] = None, 1, 0, 0
        return replace(event, state="cleared", row=row, time=history.time_of(row), reason=reason)

    def _told(
        self, loop: Loop, symptoms: Symptoms, event: DriftEvent, wrong: list[int], since: int
    ) -> DriftEvent:
        """The event with its tags. Those beyond the first few count as told too."""
        scores, bars, ways = loop.evidence.scores, loop.history.bars, loop.history.ways
        tags = tuple(symptoms.tag(j, since) for j in wrong[:_MOST_TAGS])
        is_in_doubt = bars[wrong[0]] == 1 or any(tag.is_rival for tag in event.tags)
        # The slow views are still filling, and that is no growth.
        sizes = np.maximum(loop.evidence.sizes, np.abs(loop.scales.signals[: FIT + 1]))
        settled = np.maximum(
            (sizes / [loop.limits.slowest(LEVEL), loop.limits.slowest(FIT)]).max(axis=0), scores
        ).clip(1)
        bars[wrong], ways[wrong] = np.maximum(bars, GROWTH * settled)[wrong], 0
        ways[wrong[:_MOST_TAGS]] = [_WAYS[tag.direction] for tag in tags]
        if len(wrong) == 1 and is_in_doubt and (rival := symptoms.rival(wrong[0], since)):
            tags += (rival,)
        return replace(event, tags=tags, score=float(loop.history.course["score"][0]))


def new_episode(symptoms: int) -> DriftEpisode:
    return DriftEpisode(new_pool(POOL, symptoms))
