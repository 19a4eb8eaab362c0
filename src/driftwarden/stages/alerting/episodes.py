"""The alerts of one kind for one asset: a raise, a few updates and a clear for each episode."""

from typing import Any

from msgspec import Struct

from driftwarden.schemas.migrations import alerting as migrations
from driftwarden.schemas.outputs import Alert, DriftType, Kind, Step, stable_id
from driftwarden.schemas.stored import stored
from driftwarden.schemas.times import to_datetime


@stored(migrations.episode_from_1)
class EpisodeState(Struct):
    episode: str | None = None  # the id of the open one
    onset: int = 0
    last_time: int = 0  # of the last alert
    steps_then: list[Step] = []  # of the alerts with that time
    turns: int = 0  # how often time has gone back between two alerts


class EpisodeAlerts:
    def __init__(
        self, asset: str, kind: Kind, severity: int, state: EpisodeState, late: bool = False
    ) -> None:
        self.asset, self.kind, self.severity, self.state = asset, kind, severity, state
        self._late = late

    @property
    def onset(self) -> int:
        return self.state.onset

    @property
    def is_open(self) -> bool:
        return self.state.episode is not None

    def report(
        self, time: int, onset: int, message: str, drift_type: DriftType | None = None, **fields: Any
    ) -> Alert:
        """Raises an episode, or updates the open one. `fields` are those of `Alert`."""
        state = self.state
        step: Step = "updated" if self.is_open else "raised"
        state.onset = int(onset)
        return self._alert(step, int(time), message, drift_type, fields)

    def clear(
        self, time: int, reason: str, message: str, drift_type: DriftType | None = None, **fields: Any
    ) -> Alert:
        alert = self._alert("cleared", int(time), message, drift_type, {"reason": reason, **fields})
        self.state.episode = None
        return alert

    def _alert(
        self, step: Step, time: int, message: str, drift_type: DriftType | None, fields: dict[str, Any]
    ) -> Alert:
        state = self.state
        # Commands can repeat a step between two rows, and each alert needs an id of its own.
        if time != state.last_time:
            state.turns += bool(state.steps_then) and time < state.last_time
            state.last_time, state.steps_then = time, []
        stream = ("late",) * self._late + (state.turns,) * bool(state.turns)
        id = stable_id(self.asset, self.kind, step, time, state.steps_then.count(step), *stream)
        state.steps_then.append(step)
        state.episode = state.episode or stable_id("episode", id)
        return Alert(
            id=id,
            episode=state.episode,
            asset=self.asset,
            time=to_datetime(time),
            onset=to_datetime(min(state.onset, time)),
            kind=self.kind,
            state=step,
            drift_type=drift_type,
            message=f"In late data: {message}" if self._late else message,
            late=self._late,
            **{"severity": self.severity, **fields},
        )
