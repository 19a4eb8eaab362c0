"""The `[ingest]` table of the settings."""

from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.schemas.section import Section

TimeUnit = Literal["auto", "s", "ms", "us", "ns"]


class IngestSettings(Section, frozen=True):
    max_message_bytes: Annotated[int, Meta(ge=1024, le=1 << 21)] = 1 << 20
    max_tags: Annotated[int, Meta(ge=1)] = 2000
    max_name_length: Annotated[int, Meta(ge=16, le=4096)] = 256
    max_nesting: Annotated[int, Meta(ge=4, le=100)] = 16
