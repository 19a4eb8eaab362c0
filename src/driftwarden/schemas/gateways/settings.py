"""The `[ingest]` table of the settings."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.schemas.section import Section
from driftwarden.schemas.times import check_zone

TimeUnit = Literal["auto", "s", "ms", "us", "ns"]


class GatewaySettings(Section, frozen=True):
    """How one topic's messages map to samples. None leaves a key as the format's preset has it."""

    topic: str
    format: Literal["json", "telegraf", "influx", "kepware", "umh"] = "json"
    items: str | None = None
    asset: str | None = None
    tag: str | None = None
    id: str | None = None
    pattern: str | None = None
    skip: str | None = None
    values: str | None = None
    value: str | None = None
    time: str | None = None
    time_unit: TimeUnit | None = None
    zone: str | None = None
    quality: str | None = None
    good: tuple[bool | int | str, ...] | None = None
    label: str | None = None
    series: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.topic):
            raise ValueError("`topic` takes only A-Z, a-z, 0-9, . _ and -")
        if self.value and self.values:
            raise ValueError("give `values` for rows or `value` for single tags, not both")
        for key in ("pattern", "skip"):
            try:
                re.compile(getattr(self, key) or "")
            except re.error as error:
                raise ValueError(f"`{key}` is not a regular expression: {error}") from error
        check_zone(self.zone)


class IngestSettings(Section, frozen=True):
    gateways: tuple[GatewaySettings, ...] = ()
    max_message_bytes: Annotated[int, Meta(ge=1024, le=1 << 22)] = 1 << 20
    max_tags: Annotated[int, Meta(ge=1, le=5000)] = 5000
    max_name_length: Annotated[int, Meta(ge=16, le=1024)] = 256
    max_nesting: Annotated[int, Meta(ge=4, le=100)] = 16

    def __post_init__(self) -> None:
        topics = [gateway.topic for gateway in self.gateways]
        if len(set(topics)) < len(topics):
            raise ValueError("two `gateways` have the same topic")
