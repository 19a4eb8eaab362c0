"""A gateway outage is one episode, not one for each of its assets.

Silence alerts of the whole fleet meet here and wait a moment. A few go on as they are. Many become
an outage, which takes in those that follow, and clears when its assets are back.
"""

import msgspec

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import FLEET
from driftwarden.schemas.state import State
from driftwarden.schemas.stored import from_state, to_state
from driftwarden.schemas.times import MINUTE, SECOND, to_micros
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.wording import some_of

MANY = 3
_GATHER = 15 * SECOND
_UPDATE = 10 * MINUTE  # between the alerts of an outage
_STRAGGLE = 2 * MINUTE  # the last few assets get this long to return, and then episodes of their own
_MOST_NAMED = 1000


class Outages:
    def __init__(self, severity: int) -> None:
        self.now: int | None = None  # the latest tick
        self.replay = False  # as the latest silent asset
        self._episodes = EpisodeAlerts(FLEET, "silence", severity, EpisodeState())
        self._new: dict[str, Alert] = {}  # raises that wait
        self._members: dict[str, Alert] = {}  # raises that the outage stands for
        self._gathering_since: int | None = None
        self._few_since: int | None = None
        self._announced = 0
        self._time = 0  # the latest of the data's times

    def take(self, alert: Alert, replay: bool) -> list[Alert]:
        self.replay = replay
        self._time = max(self._time, to_micros(alert.time))
        if alert.state == "raised":
            self._new[alert.asset] = alert
            return []
        if self._members.pop(alert.asset, None):
            return []
        raised = self._new.pop(alert.asset, None)
        if raised is None:
            return [alert]
        return [] if self._episodes.is_open else [raised, alert]

    def tick(self, time: int) -> list[Alert]:
        now = self.now = max(self.now or time, time)
        self._gathering_since = (self._gathering_since or now) if self._new else None
        if self._episodes.is_open:
            return self._follow(now)
        if self._gathering_since is None or now - self._gathering_since < _GATHER:
            return []
        if len(self._new) >= MANY:
            return [self._announce(now)]
        new, self._new = self._new, {}
        return list(new.values())

    def _follow(self, now: int) -> list[Alert]:
        silent = len(self._members) + len(self._new)
        self._few_since = (self._few_since or now) if silent < MANY else None
        if not silent or (self._few_since and now - self._few_since >= _STRAGGLE):
            left, self._members, self._new, self._few_since = self._members | self._new, {}, {}, None
            message = (
                f"The outage is over, but for {some_of(sorted(left))}." if left else "The outage is over."
            )
            return [self._episodes.clear(self._time, "returned", message), *left.values()]
        return [self._announce(now)] if self._new and now - self._announced >= _UPDATE else []

    def _announce(self, now: int) -> Alert:
        self._members, self._new, self._announced = self._members | self._new, {}, now
        assets = sorted(self._members)
        return self._episodes.report(
            max(to_micros(alert.time) for alert in self._members.values()),
            min(to_micros(alert.onset) for alert in self._members.values()),
            f"No data from {len(assets):,} assets, as in a gateway outage: {some_of(assets)}.",
            severity=max(alert.severity for alert in self._members.values()),
            assets=assets[:_MOST_NAMED],
        )

    def state(self) -> State:
        return {
            "replay": self.replay,
            "episodes": to_state(self._episodes.state),
            "alerts": msgspec.to_builtins([self._new, self._members]),
            "times": [self.now, self._gathering_since, self._few_since, self._announced, self._time],
        }

    def restore(self, state: State) -> None:
        self.replay = state["replay"]
        self._episodes.state = from_state(EpisodeState, state["episodes"])
        self._new, self._members = msgspec.convert(state["alerts"], list[dict[str, Alert]])
        self.now, self._gathering_since, self._few_since, self._announced, self._time = state["times"]
