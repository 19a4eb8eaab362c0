"""Health is progress: each of the worker's loops must keep coming round."""

import logging
import time

log = logging.getLogger(__name__)
_WORTH_A_WARNING = 15


class Health:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._last: dict[str, float] = {}
        self._warned = False
        self.loading: str | None = "joining the group"
        self.waits: dict[
            str, str
        ] = {}  # as in a tick. A fresh worker would wait as well, so this one is live

    def progress(self, duty: str, at: float | None = None) -> None:
        """`duty` completes the sentence "no progress in ..."."""
        self._last[duty] = time.monotonic() if at is None else at

    def stall(self, seconds: float | None = None) -> str | None:
        duty, last = min(self._last.copy().items(), key=lambda item: item[1], default=("", time.monotonic()))
        idle = time.monotonic() - last
        return f"no progress in {duty} for {idle:.0f} s" if idle > (seconds or self._stall_seconds) else None

    def unready(self) -> str | None:
        waits = "; ".join(f"{source}: {cause}" for source, cause in self.waits.items())
        return self.stall() or self.loading or waits or None

    def check(self) -> str | None:
        """Logs when a stall starts and ends. Returns it once it has lasted three times the limit."""
        stall = self.stall(min(self._stall_seconds, max(_WORTH_A_WARNING, self._stall_seconds / 4)))
        if stall and not self._warned:
            log.warning("%s", stall)
        elif self._warned and not stall:
            log.info("making progress again")
        self._warned = bool(stall)
        return self.stall(3 * self._stall_seconds)
