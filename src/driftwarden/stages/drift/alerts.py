"""The detector's events in an operator's words."""

import math

from driftwarden.models.cdmp.events import DriftEvent
from driftwarden.schemas.outputs import Alert, TagChange
from driftwarden.schemas.times import to_datetime
from driftwarden.stages.alerting.episodes import EpisodeAlerts
from driftwarden.stages.wording import number, some_of


def report(episodes: EpisodeAlerts, event: DriftEvent, time: int, onset: int) -> Alert:
    tags = _changes(event)
    last_seen = None if event.last_seen_time is None else to_datetime(event.last_seen_time)
    opening = f"{event.drift_type.capitalize()} drift" if event.drift_type else "Drift"
    if last_seen:
        opening += f", last seen {last_seen:%Y-%m-%d %H:%M} UTC"
    moved = some_of([_describe(tag) for tag in tags[:3]])
    message = f"{opening}: {moved}." if moved else f"{opening}."
    return episodes.report(time, onset, message, event.drift_type, tags=tags, last_seen=last_seen)


def clear(episodes: EpisodeAlerts, event: DriftEvent, time: int, accepted_by: str) -> Alert:
    accepted = event.reason == "accepted"
    message = f"Accepted as a new baseline{accepted_by}." if accepted else "Back to its baseline behaviour."
    return episodes.clear(time, event.reason or "returned", message, event.drift_type, tags=_changes(event))


def _changes(event: DriftEvent) -> list[TagChange]:
    return [
        TagChange(str(tag.name), _finite(tag.baseline), _finite(tag.value), tag.direction)
        for tag in event.tags
    ]


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _describe(tag: TagChange) -> str:
    if tag.direction == "unsteady" or tag.baseline is None or tag.value is None:
        return f"{tag.name} is {tag.direction}"
    before, now = number(tag.baseline, tag.value), number(tag.value, tag.baseline)
    return f"{tag.name} is {tag.direction} from {before} to {now}"
