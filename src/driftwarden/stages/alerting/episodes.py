"""The alerts of one kind for one asset: a raise, a few updates and a clear for each episode."""

from typing import Any

from driftwarden.schemas.outputs import Alert, DriftType, Kind, Step, stable_id
from driftwarden.schemas.state import State
from driftwarden.schemas.times import to_datetime

_FREE_UPDATES = 3


class EpisodeAlerts:
    def __init__(self, asset: str, kind: Kind, severity: int) -> None:
        self.asset, self.kind, self.severity = asset, kind, severity
        self._episode: str | None = None
        self.onset = 0
        self.last_time = 0
        self._steps_then: list[str] = []
        self._raised = self._updates = 0

    @property
    def is_open(self) -> bool:
        return self._episode is not None

    def may_report(self, time: int) -> bool:
        """After its first few updates, an episode gets another only once it has lasted twice as long."""
        doubled = time - self._raised >= 2 * (self.last_time - self._raised)
        return not self.is_open or self._updates < _FREE_UPDATES or doubled

    def report(
        self, time: int, onset: int, message: str, drift_type: DriftType | None = None, **fields: Any
    ) -> Alert:
        """Raises an episode, or updates the open one. `fields` are those of `Alert`."""
        step: Step = "updated" if self.is_open else "raised"
        self._raised, self._updates = (self._raised, self._updates + 1) if self.is_open else (int(time), 0)
        self.onset = int(onset)
        return self._alert(step, int(time), message, drift_type, fields)

    def clear(
        self, time: int, reason: str, message: str, drift_type: DriftType | None = None, **fields: Any
    ) -> Alert:
        alert = self._alert("cleared", int(time), message, drift_type, {"reason": reason, **fields})
        self._episode = None
        return alert

    def _alert(
        self, step: Step, time: int, message: str, drift_type: DriftType | None, fields: dict[str, Any]
    ) -> Alert:
        # Commands can repeat a step between two rows, and each alert needs an id of its own.
        if time != self.last_time:
            self.last_time, self._steps_then = time, []
        id = stable_id(self.asset, self.kind, step, time, self._steps_then.count(step))
        self._steps_then.append(step)
        self._episode = self._episode or stable_id("episode", id)
        return Alert(
            id=id,
            episode=self._episode,
            asset=self.asset,
            time=to_datetime(time),
            onset=to_datetime(self.onset),
            kind=self.kind,
            state=step,
            drift_type=drift_type,
            message=message,
            **{"severity": self.severity, **fields},
        )

    def state(self) -> State:
        return {
            "episode": self._episode,
            "onset": self.onset,
            "last_time": self.last_time,
            "steps_then": self._steps_then,
            "course": [self._raised, self._updates],
        }

    def restore(self, state: State) -> None:
        self._episode, self.onset = state["episode"], state["onset"]
        self._raised, self._updates = state["course"]
        self.last_time, self._steps_then = state["last_time"], list(state["steps_then"])
