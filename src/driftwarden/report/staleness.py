"""Which live status stands for the present, and when it no longer does."""

import time

from driftwarden.schemas.outputs import Status
from driftwarden.schemas.times import SECOND, Duration, to_micros

STALE_AFTER = Duration(90 * SECOND)
"""Three heartbeats."""


def is_stale(status: Status, after: int) -> bool:
    """A heartbeat far in the future says as little about the present as one far in the past."""
    return status.heartbeat is None or abs(time.time() * SECOND - to_micros(status.heartbeat)) > after


def supersedes(status: Status, known: Status | None, after: int) -> bool:
    """False for the older statuses that a worker repeats after a crash, which would make a state flicker."""
    if known is None or known.heartbeat is None or status.heartbeat is None:
        return True
    from_the_future = to_micros(known.heartbeat) > time.time() * SECOND + after
    return status.heartbeat >= known.heartbeat or from_the_future


def stale_message(status: Status) -> str:
    return f"No recent heartbeat, so the present state is unknown. Last report: {status.message}"
