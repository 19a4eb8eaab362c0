"""A gateway outage is one episode, not one for each of its assets.

Silence alerts of the whole fleet meet here and wait a moment. A few go on as they are. Many become
an outage, which takes in those that follow, and clears when its assets are back.
"""

from msgspec import Struct, field

from driftwarden.schemas.migrations import alerting as migrations
from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.records import FLEET
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import MINUTE, SECOND, to_micros
from driftwarden.stages.alerting.episodes import EpisodeAlerts, EpisodeState
from driftwarden.stages.wording import some_of

MANY = 3
_GATHER = 15 * SECOND
_UPDATE = 10 * MINUTE  # between the alerts of an outage
_STRAGGLE = 2 * MINUTE  # the last few assets get this long to return, and then episodes of their own
_MOST_NAMED = 1000


@stored(migrations.outages_from_1)
class OutagesState(Struct):
    now: int | None = None  # the latest tick
    time: int = 0  # the latest of the data's times
    replay: bool = False  # as the latest silent asset
    new: dict[str, Alert] = {}  # raises that wait
    members: dict[str, Alert] = {}  # raises that the outage stands for
    gathering_since: int | None = None
    few_since: int | None = None
    announced: int = 0
    episodes: EpisodeState = field(default_factory=EpisodeState)


class Outages:
    def __init__(self, severity: int, state: OutagesState) -> None:
        self.state = state
        self._episodes = EpisodeAlerts(FLEET, "silence", severity, state.episodes)

    def take(self, alert: Alert, replay: bool) -> list[Alert]:
        state = self.state
        state.replay = replay
        state.time = max(state.time, to_micros(alert.time))
        if alert.state == "raised":
            state.new[alert.asset] = alert
            return []
        if state.members.pop(alert.asset, None):
            return []
        raised = state.new.pop(alert.asset, None)
        if raised is None:
            return [alert]
        return [] if self._episodes.is_open else [raised, alert]

    def tick(self, time: int) -> list[Alert]:
        state = self.state
        now = state.now = max(state.now or time, time)
        state.gathering_since = (state.gathering_since or now) if state.new else None
        if self._episodes.is_open:
            return self._follow(now)
        if state.gathering_since is None or now - state.gathering_since < _GATHER:
            return []
        if len(state.new) >= MANY:
            return [self._announce(now)]
        new, state.new = state.new, {}
        return list(new.values())

    def _follow(self, now: int) -> list[Alert]:
        state = self.state
        silent = len(state.members) + len(state.new)
        state.few_since = (state.few_since or now) if silent < MANY else None
        if not silent or (state.few_since and now - state.few_since >= _STRAGGLE):
            left, state.members, state.new, state.few_since = state.members | state.new, {}, {}, None
            message = (
                f"The outage is over, but for {some_of(sorted(left))}." if left else "The outage is over."
            )
            return [self._episodes.clear(state.time, "returned", message), *left.values()]
        return [self._announce(now)] if state.new and now - state.announced >= _UPDATE else []

    def _announce(self, now: int) -> Alert:
        state = self.state
        state.members, state.new, state.announced = state.members | state.new, {}, now
        assets = sorted(state.members)
        return self._episodes.report(
            max(to_micros(alert.time) for alert in state.members.values()),
            min(to_micros(alert.onset) for alert in state.members.values()),
            f"No data from {len(assets):,} assets, as in a gateway outage: {some_of(assets)}.",
            severity=max(alert.severity for alert in state.members.values()),
            assets=assets[:_MOST_NAMED],
        )
