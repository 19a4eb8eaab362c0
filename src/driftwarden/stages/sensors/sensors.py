"""A bad sensor is not a bad machine: it is masked, and gets an episode of its own kind."""

from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from msgspec import Struct, field

from driftwarden.schemas.migrations import assembly as migrations
from driftwarden.schemas.outputs import Alert, TagChange
from driftwarden.schemas.records import Rows
from driftwarden.schemas.stored import Array, stored
from driftwarden.schemas.times import NEVER, Span
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.cuts import cut
from driftwarden.stages.healthy_range import without
from driftwarden.stages.sensors import health
from driftwarden.stages.settings import AssetSettings
from driftwarden.stages.wording import number, some_of

_LEAST_LEARNED = 100
_MOST_NAMED = 20
_TROUBLE: dict[int, Literal["frozen", "missing", "bad"]] = {
    health.FROZEN: "frozen",
    health.MISSING: "missing",
    health.BAD_QUALITY: "bad",
}


@stored(migrations.sensors_from_1)
class SensorsState(Struct):
    names: tuple[str, ...] = ()
    screening: Annotated[np.ndarray, Array(health.SCREENING, 1)] = field(
        default_factory=lambda: np.zeros(1, health.SCREENING)
    )
    tags: Annotated[np.ndarray, Array(health.TAG, "names")] = field(
        default_factory=lambda: health.new_tags(0)
    )
    resumed: bool = False  # the next row is the first since the machine was off
    episodes: EpisodeState = field(default_factory=EpisodeState)


class Sensors:
    def __init__(self, asset: str, settings: AssetSettings, default_rows: int, state: SensorsState) -> None:
        """It learns for as long as the healthy range that the settings give, or else for `default_rows`."""
        given = settings.drift.baseline
        self._settings, self._learn_rows = settings, (given.rows or 0) if given else default_rows
        self._episodes = EpisodeAlerts(asset, "sensor", settings.severity.sensor, state.episodes)
        self.state = state
        self.off = bool(state.screening["off"][0])  # as of the rows given out, which the kernel is ahead of
        self._configure()

    @property
    def masked(self) -> tuple[str, ...]:
        return tuple(self.state.names[tag] for tag in np.flatnonzero(self.state.tags["flag"]))

    def seldom_sent(self, time: int) -> set[str]:
        """The tags that had been sent only a few times by then."""
        return {self.state.names[tag] for tag in np.flatnonzero(self.state.tags["known_time"] > time)}

    def move_clock(self, last: int, time: int) -> None:
        """The clock went from `last` to `time` by a fault. Tags learn for as long as they would have."""
        first = self.state.tags["first_time"]
        is_learning = first + self.state.screening["learn_time"] > last
        first[first > time if time < last else is_learning] += time - last
        for name in ("sent_time", "changed_time", "known_time"):
            times = self.state.tags[name]
            times[times <= last] += time - last

    def process(self, rows: Rows) -> Iterator[Rows | Alert | None]:
        """Rows with held values and NaN where masked, alerts in their places, and None when `off` changes.

        Rows from while the machine is off are left out.
        """
        state = self.state
        if len(rows.tags) != len(state.names):
            state.tags = np.hstack([state.tags, health.new_tags(len(rows.tags) - len(state.names))])
            state.names = rows.tags
            self._configure()
        while True:
            done, event = health.screen(state.screening, state.tags, self._doubted, rows.times, rows.values)
            if done and not self.off:
                part = cut(rows, 0, done)
                part.after_gap |= state.resumed
                state.resumed = False
                yield part
            if event == health.SWITCHED:
                self.off, state.resumed = not self.off, True
                yield None
            elif event != health.END:
                yield self._alert(event, int(rows.times[done - 1]))
            if done == len(rows.times):
                return
            rows = cut(rows, done, len(rows.times))

    def _configure(self) -> None:
        state = self.state
        screening, rows, given = state.screening, self._settings.rows, self._settings.drift.baseline
        screening["learn_rows"] = max(self._learn_rows, _LEAST_LEARNED)
        spans = given.spans if given else ()
        screening["learn_time"] = (given and given.duration) or sum(span.end - span.start for span in spans)
        screening["learn_until"] = until = spans[-1].end if spans else NEVER
        doubted = (
            [*without([Span(NEVER, until)], spans), *self._settings.drift.exclude]
            if spans
            else self._settings.drift.exclude
        )
        self._doubted = np.array([(span.start, span.end) for span in doubted], np.int64).reshape(-1, 2)
        state.tags["ignored"] = [not rows.wants(name) for name in state.names]
        screening["max_age"] = rows.max_age or 0
        screening["off_tag"] = -1
        if rows.off and rows.off.tag in state.names:
            screening["off_tag"] = state.names.index(rows.off.tag)
            screening["off_below"] = -np.inf if rows.off.below is None else rows.off.below
            screening["off_above"] = np.inf if rows.off.above is None else rows.off.above
        else:
            screening["off"] = self.off = False

    def _alert(self, event: int, time: int) -> Alert:
        tags = self.state.tags
        if event == health.RECOVERED:
            tags["announced"] = 0
            return self._episodes.clear(time, "returned", "All sensors report again.")
        flagged = np.flatnonzero(tags["flag"])
        flagged = flagged[np.argsort(tags["announced"][flagged], kind="stable")]
        tags["announced"][flagged] = 1
        changes = [self._change(tag) for tag in flagged[:_MOST_NAMED]]
        named = some_of([_describe(change) for change in changes], len(flagged))
        working = np.count_nonzero(tags["low"] <= tags["high"])
        rest = "no tag is left to watch" if len(flagged) == working else "the other tags are still watched"
        since = np.where(tags["flag"] == health.MISSING, tags["sent_time"], tags["changed_time"])
        message = f"Sensor trouble: {named}; {rest}."
        if sum(change.value == 0 for change in changes) > 1:
            message += (
                " If the machine has stopped, give it an off-condition or a baseline that holds a stop."
            )
        return self._episodes.report(time, since[flagged].min(), message, tags=changes)

    def _change(self, index: int) -> TagChange:
        tag = self.state.tags[index]
        value = float(tag["value"]) if tag["flag"] == health.FROZEN and np.isfinite(tag["value"]) else None
        middle = float(tag["low"] / 2 + tag["high"] / 2)
        return TagChange(self.state.names[index], middle, value, _TROUBLE[int(tag["flag"])])


def _describe(change: TagChange) -> str:
    if change.value is not None:
        return f"{change.name} is frozen at {number(change.value)}"
    return (
        f"{change.name} has bad quality"
        if change.direction == "bad"
        else f"{change.name} is {change.direction}"
    )
