"""What a bridge has to pass on: alerts in order and once each, and every asset's present status."""

import time
from collections import deque
from typing import NamedTuple

from driftwarden.connectors.bridges.settings import BridgeSettings
from driftwarden.connectors.kafka.reader import Start
from driftwarden.connectors.kafka.subscriber import Received, Subscriber
from driftwarden.report.staleness import is_stale, supersedes
from driftwarden.schemas.outputs import Alert, Status

MOST_WAITING = 50_000
_CHECK_SECONDS = 0.5


class Present(NamedTuple):
    status: Status
    replay: bool
    stale: bool


def starts(settings: BridgeSettings) -> dict[type, Start]:
    """What a bridge's `Subscriber` reads."""
    return {Alert: Start(age=settings.backlog, resume=True), Status: Start()}


class Feed:
    def __init__(self, subscriber: Subscriber, settings: BridgeSettings) -> None:
        self.subscriber, self._settings = subscriber, settings
        self.alerts: deque[Received] = deque()  # the bridge takes them, and commits them once delivered
        self.fleet: dict[tuple[str, bool], Present] = {}
        self._changed: dict[tuple[str, bool], None] = {}
        self._checked = 0.0

    def pull(self, timeout: float) -> None:
        if len(self.alerts) >= MOST_WAITING:  # the rest waits in Kafka
            time.sleep(timeout)
            return
        for received in self.subscriber.poll(timeout):
            if received.replay and not self._settings.replays:
                continue
            if isinstance(received.record, Status):
                self._note(received.record, received.replay)
            else:
                self.alerts.append(received)

    def take_changes(self) -> list[Present]:
        """The latest status of each asset that has sent one or gone stale. The past is never given."""
        if not self.subscriber.caught_up:
            return []
        if time.monotonic() - self._checked > _CHECK_SECONDS:
            self._checked = time.monotonic()
            for present in self.fleet.values():
                if present.stale != is_stale(present.status, self._settings.stale_after):
                    self._note(present.status, present.replay)
        changed, self._changed = self._changed, {}
        return [self.fleet[key] for key in changed]

    def repeat_all(self) -> None:
        self._changed = dict.fromkeys(self.fleet)

    def _note(self, status: Status, replay: bool) -> None:
        key, after = (status.asset, replay), self._settings.stale_after
        if supersedes(status, self.fleet[key].status if key in self.fleet else None, after):
            self.fleet[key] = Present(status, replay, is_stale(status, after))
            self._changed[key] = None
