"""The fleet's table as plain data for the pages' scripts. Times are milliseconds since 1970."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from driftwarden.report.recorder import Recorder
from driftwarden.report.staleness import stale_message
from driftwarden.report.story import Episode, Story
from driftwarden.schemas.times import to_micros
from driftwarden.schemas.truth import Truth
from driftwarden.stages.wording import reject_place

View = dict[str, Any]

_CALM = ("healthy", "off", "learning")
_NO_STATUS = "No status has been reported for this asset."


def milliseconds(time: datetime) -> float:
    return to_micros(time) / 1000


def asset_row(
    asset: str, story: Story, truth: Sequence[Truth] = (), stale: bool = False, latest: int | None = None
) -> View:
    """With `latest`, only so many episodes are listed, and those that are open."""
    status = story.status
    first = len(story.episodes) - latest if latest else 0
    episodes = [
        episode_outline(own) for n, own in enumerate(story.episodes.values()) if n >= first or own.is_open
    ]
    times = [time for episode in episodes for time in (episode["onset"], episode["latest"])]
    times += [milliseconds(status.time)] if status else []
    for envelope in (story.curves, story.diagnoses):
        if envelope.rows:
            times += [int(envelope.spans[0, 0]) / 1000, int(envelope.spans[-1, 1]) / 1000]
    return {
        "asset": asset,
        "state": "unknown" if status is None else "stale" if stale else status.state,
        "severity": status.severity if status else 0,
        "message": _NO_STATUS if status is None else stale_message(status) if stale else status.message,
        "fault": status.fault if status else None,
        "shelved": bool(status and status.shelved_until),
        "span": [min(times), max(times)] if times else None,
        "episodes": episodes,
        "unlisted": story.forgotten_episodes + len(story.episodes) - len(episodes),
        "truth": [
            {
                "start": milliseconds(known.start),
                "end": milliseconds(known.end),
                "text": known.description or ", ".join(filter(None, (known.label, known.drift_type))),
            }
            for known in truth
        ],
    }


def episode_outline(episode: Episode) -> View:
    last = episode.steps[-1]
    return {
        "id": last.episode,
        "message": episode.message,
        "kind": last.kind,
        "onset": milliseconds(last.onset),
        "detected": milliseconds(episode.steps[0].time),
        "latest": milliseconds(last.time),
        "open": episode.is_open,
        "severity": max(step.severity for step in episode.steps),
    }


def worst_first(rows: Iterable[View]) -> list[View]:
    """By the present state, then by what has happened before. Replays follow the live plant."""

    def rank(row: View) -> tuple[object, ...]:
        calm = row["state"] in _CALM
        worst_episode = max((episode["severity"] for episode in row["episodes"]), default=0)
        present = 0 if calm else row["severity"]
        past = (-worst_episode, -len(row["episodes"]))
        return row.get("replay", False), calm, -present, *past, row["state"] == "healthy", row["asset"]

    return sorted(rows, key=rank)


def outages(story: Story | None) -> list[View]:
    """`story` is that of the asset `FLEET`."""
    return [
        episode_outline(own) | {"assets": sorted({asset for step in own.steps for asset in step.assets})}
        for own in (story.episodes.values() if story else ())
    ]


def rejects(recorder: Recorder) -> View:
    reasons = [
        {"count": count, "first": (first := recorder.examples[reason]), "place": reject_place(first)}
        for reason, count in recorder.reasons.most_common()
    ]
    return {"count": recorder.rejects, "reasons": reasons}
