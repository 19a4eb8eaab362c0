"""Shelving: an asset's alerts are held back for a time, and what is still open then is published."""

from msgspec import Struct

from driftwarden.schemas.outputs import Alert
from driftwarden.schemas.stored import stored


@stored()
class Shelf(Struct):
    until: int | None = None
    held: dict[str, list[Alert]] = {}  # by kind, an open episode's raise and latest update

    def holds(self, alert: Alert) -> bool:
        """The clear of an episode that operators have seen is never held."""
        if self.until is None:
            return False
        kind = f"late {alert.kind}" if alert.late else alert.kind
        raised = [held for held in self.held.pop(kind, []) if held.state == "raised"]
        if alert.state == "cleared":
            return bool(raised)
        self.held[kind] = [*raised, alert]
        return True

    def is_over(self, now: int) -> bool:
        return self.until is not None and self.until <= now

    def end(self) -> list[Alert]:
        held, self.held, self.until = self.held, {}, None
        return [alert for alerts in held.values() for alert in alerts]
