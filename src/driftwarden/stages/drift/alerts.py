"""The detector's events in an operator's words."""

import math
from collections.abc import Sequence

from msgspec import Struct

from driftwarden.models.cdmp.events import DriftEvent, InvolvedTag
from driftwarden.schemas.outputs import Alert, TagChange
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.alerting.episodes import EpisodeAlerts
from driftwarden.stages.wording import number, some_of

_RISE, _DOUBLINGS = 80, 3  # in severity, for each doubling of the score beyond 2
_HIGHEST = 1000
_DESCRIBED = 3  # tags in a sentence
_SETTLING = 64  # rows after the onset: a raise sees only the start of a step, and the rest is no growth
_GROWN = 1.5  # times the deviation that was last told


@stored()
class Told(Struct):
    """What the alerts of the open episode have said."""

    tags: dict[str, TagChange] = {}  # each as it was last told, with a direction if it ever had one


class DriftAlerts:
    def __init__(self, episodes: EpisodeAlerts, told: Told) -> None:
        self._episodes, self._told = episodes, told

    def report(
        self, event: DriftEvent, conditions: Sequence[object], time: int, onset: int, score: float | None
    ) -> Alert:
        told, tags = self._told, _changes(event)
        last_seen = None if event.last_seen_time is None else to_datetime(event.last_seen_time)
        opening = [f"{event.drift_type.capitalize()} drift" if event.drift_type else "Drift"]
        if last_seen:
            opening.append(f"last seen {last_seen:%Y-%m-%d %H:%M} UTC")
        if told.tags and (news := _news(tags[:_DESCRIBED], told.tags, event.row - event.onset_row)):
            opening.append(news)
        told.tags |= {
            tag.name: tag for tag in tags if tag.direction != "unsteady" or tag.name not in told.tags
        }
        message = ": ".join(filter(None, [", ".join(opening), _describe(event.tags, conditions)])) + "."
        return self._episodes.report(
            time,
            onset,
            message,
            event.drift_type,
            tags=tags,
            last_seen=last_seen,
            severity=self._severity(event),
            score=score,
        )

    def clear(self, event: DriftEvent, time: int, accepted_by: str, score: float | None) -> Alert:
        accepted = event.reason == "accepted"
        message = (
            f"Accepted as a new baseline{accepted_by}." if accepted else "Back to its baseline behaviour."
        )
        self._told.tags = {}
        return self._episodes.clear(
            time,
            event.reason or "returned",
            message,
            event.drift_type,
            tags=_changes(event),
            severity=self._severity(event),
            score=score,
        )

    def _severity(self, event: DriftEvent) -> int:
        doublings = min(math.log2(max(event.score / 2, 1)), _DOUBLINGS)
        return min(self._episodes.severity + int(round(_RISE * doublings, -1)), _HIGHEST)


def _changes(event: DriftEvent) -> list[TagChange]:
    return [
        TagChange(str(tag.name), _finite(tag.baseline), _finite(tag.value), tag.direction)
        for tag in event.tags
    ]


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _news(tags: list[TagChange], told: dict[str, TagChange], rows: int) -> str | None:
    if joined := [tag.name for tag in tags if tag.name not in told]:
        return f"now also in {some_of(joined)}"
    if turned := [tag.name for tag in tags if {tag.direction, told[tag.name].direction} == {"up", "down"}]:
        return f"now the other way in {some_of(turned)}"
    grown = [tag.name for tag in tags if _deviation(tag) > _GROWN * _deviation(told[tag.name])]
    if grown and rows > _SETTLING:
        return f"growing in {some_of(grown)}"
    return None


def _deviation(tag: TagChange) -> float:
    if tag.direction == "unsteady" or tag.value is None or tag.baseline is None:
        return math.nan
    return abs(tag.value - tag.baseline)


def _describe(tags: Sequence[InvolvedTag], conditions: Sequence[object]) -> str:
    """The conditions are named once."""
    context = f" at this {some_of([str(name) for name in conditions])}" if conditions else ""
    context = " in these conditions" if len(conditions) > 2 else context
    clauses = []
    for tag in tags[:_DESCRIBED]:
        if tag.limit is not None:
            side = "above" if tag.direction == "up" else "below"
            what = f"{number(tag.value, tag.limit)}, {side} its limit of {number(tag.limit, tag.value)}"
        elif tag.direction == "unsteady" or not math.isfinite(tag.value - tag.baseline):
            what = tag.direction
        else:
            expected = number(tag.baseline, tag.value)
            what, context = f"{number(tag.value, tag.baseline)}, where {expected} is expected{context}", ""
        clauses.append(f"{'or else ' * tag.is_rival}{tag.name} is {what}")
    return "; ".join(clauses)
