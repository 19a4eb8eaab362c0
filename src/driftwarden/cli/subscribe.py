"""Wiring that `tail`, `dashboard` and `bridge` share."""

from collections.abc import Mapping

from driftwarden.cli.settings import Settings
from driftwarden.connectors.kafka.subscriber import Start, Subscriber


def subscribe(settings: Settings, starts: Mapping[type, Start], group: str = "readers") -> Subscriber:
    return Subscriber(settings.kafka, starts, group)
