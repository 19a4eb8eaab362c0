"""The `[diagnosis]` table of the settings."""

from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.schemas.section import Section
from driftwarden.schemas.times import HOUR, Duration


class DiagnosisSettings(Section, frozen=True):
    confidence: Annotated[float, Meta(ge=0.5, le=0.999)] = 0.95
    per_class: bool = False
    sustain: Annotated[int, Meta(ge=1, le=100_000)] = 8
    publish: Literal["changes", "rows"] = "changes"
    every: Duration = Duration(HOUR)
    learn: bool = True
