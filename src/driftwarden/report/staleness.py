"""When a live status may no longer be taken for the present."""

from datetime import datetime, timedelta

from driftwarden.schemas.outputs import Status

STALE_AFTER = timedelta(seconds=90)
"""Three heartbeats."""


def is_stale(status: Status, now: datetime, after: timedelta = STALE_AFTER) -> bool:
    """A heartbeat far in the future says as little about the present as one far in the past."""
    return status.heartbeat is None or abs(now - status.heartbeat) > after
