"""Shelving: an asset's alerts are held back for a time, and what is still open then is published."""

import msgspec

from driftwarden.schemas.outputs import Alert, Kind
from driftwarden.schemas.state import State


class Shelf:
    def __init__(self) -> None:
        self.until: int | None = None
        self._held: dict[Kind, list[Alert]] = {}  # an open episode's raise and latest update

    def holds(self, alert: Alert) -> bool:
        """The clear of an episode that operators have seen is never held."""
        if self.until is None:
            return False
        raised = [held for held in self._held.pop(alert.kind, []) if held.state == "raised"]
        if alert.state == "cleared":
            return bool(raised)
        self._held[alert.kind] = [*raised, alert]
        return True

    def end(self) -> list[Alert]:
        held, self._held, self.until = self._held, {}, None
        return [alert for alerts in held.values() for alert in alerts]

    def state(self) -> State:
        return {"until": self.until, "held": msgspec.to_builtins(self._held)}

    def restore(self, state: State) -> None:
        self.until, self._held = state["until"], msgspec.convert(state["held"], dict[Kind, list[Alert]])
