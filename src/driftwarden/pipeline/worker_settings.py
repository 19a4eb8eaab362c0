"""The `[worker]` table of the settings."""

from typing import Annotated

from msgspec import Meta

from driftwarden.schemas.section import Section
from driftwarden.schemas.times import MINUTE, SECOND, Duration

DEFAULT_PORT = 8066


class WorkerSettings(Section, frozen=True):
    http_host: str = "127.0.0.1"
    http_port: Annotated[int, Meta(ge=0, le=65535)] | None = None  # None: the first free from 8066; 0: off
    checkpoint_every: Duration = Duration(5 * MINUTE)
    tick_every: Duration = Duration(2 * SECOND)
    session_timeout: Duration = Duration(10 * SECOND)
    stall_timeout: Duration = Duration(2 * MINUTE)

    def __post_init__(self) -> None:
        if not SECOND <= self.session_timeout <= MINUTE:
            raise ValueError("`session_timeout` must be from 1s to 1min")
        if self.stall_timeout < 2 * self.tick_every:
            raise ValueError("`stall_timeout` must be at least twice `tick_every`")
