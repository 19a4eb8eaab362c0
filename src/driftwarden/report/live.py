"""The dashboard's data: the recorded outputs of the live plant and of replays, kept apart."""

import threading
import time
from collections.abc import Iterable

import msgspec

from driftwarden.report import fleet
from driftwarden.report.detail import asset_detail
from driftwarden.report.fleet import View
from driftwarden.report.recorder import Recorder
from driftwarden.report.staleness import is_stale, supersedes
from driftwarden.report.story import Story
from driftwarden.schemas.outputs import Reject, Status
from driftwarden.schemas.records import FLEET, Output

MOST_RECENT = 100
_EPISODES_PER_ROW = 20


class LiveFleet:
    """One thread may add while others read."""

    def __init__(self, source: str, stale_after: int) -> None:
        self.source, self._stale_after = source, stale_after
        self.problem: str | None = None  # why the page may not show the present
        self._recorders = {False: Recorder(), True: Recorder()}
        self._lock = threading.Lock()

    def add(self, outputs: Iterable[tuple[Output, bool]]) -> None:
        """Takes records, each with whether it comes of a replay."""
        with self._lock:
            others: dict[bool, list[Output]] = {False: [], True: []}
            for record, replay in outputs:
                recorder = self._recorders[replay]
                if not isinstance(record, Status):
                    others[replay and not isinstance(record, Reject)].append(record)
                elif supersedes(record, recorder.story(record.asset).status, self._stale_after):
                    recorder.add([record])
            for replay, records in others.items():
                self._recorders[replay].add(records)

    def overview(self) -> View:
        with self._lock:
            rows, recent, outages = [], [], []
            for replay, recorder in self._recorders.items():
                marks = {"replay": replay}
                outages += [outage | marks for outage in fleet.outages(recorder.stories.get(FLEET))]
                for asset, story in recorder.stories.items():
                    if asset != FLEET:
                        rows.append(self._row(asset, story, replay, _EPISODES_PER_ROW))
                        for episode in rows[-1]["episodes"]:  # the table's strips need no words
                            recent.append(
                                {"asset": asset, "message": episode.pop("message"), **episode, **marks}
                            )
            recent.sort(key=lambda episode: (episode["replay"], not episode["open"], -episode["detected"]))
            return {
                "live": True,
                "source": self.source,
                "now": time.time() * 1000,
                "lost": self.problem,
                "assets": fleet.worst_first(rows),
                "recent": recent[:MOST_RECENT],
                "outages": outages,
                "rejects": fleet.rejects(self._recorders[False]),
            }

    def asset(self, asset: str, replay: bool) -> View | None:
        with self._lock:
            story = self._recorders[replay].stories.get(asset)
            if story is None:
                return None
            return msgspec.to_builtins(self._row(asset, story, replay) | {"detail": asset_detail(story)})

    def _row(self, asset: str, story: Story, replay: bool, latest: int | None = None) -> View:
        stale = story.status is not None and is_stale(story.status, self._stale_after)
        return fleet.asset_row(asset, story, stale=stale, latest=latest) | {"replay": replay}
