"""The `[files]` table of the settings."""

from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.schemas.section import Section
from driftwarden.schemas.times import SECOND, Duration, check_zone


class FileSettings(Section, frozen=True):
    """What a file does not say about itself. None means: find it in the file."""

    period: Duration = Duration(SECOND)
    zone: str | None = None
    day_first: bool | None = None
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    separator: Annotated[str, Meta(pattern=r"^[\t !#-~]$")] | None = None
    encoding: str | None = None
    sheet: str | None = None
    transposed: tuple[str, ...] = ()
    asset: Annotated[str, Meta(min_length=1)] | None = None
    time_column: str | None = None
    asset_column: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    quality_column: str | None = None
    label_column: str | None = None
    good_quality: tuple[int | str, ...] = ()
    rate: Annotated[float, Meta(ge=1, le=1e8)] | None = None
    channels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_zone(self.zone)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is not a name such as utf-8 or cp1251") from None
