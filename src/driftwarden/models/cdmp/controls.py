"""What an engineer can say about one tag."""

from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.schemas.section import Section


class TagControl(Section, frozen=True):
    """None of these is part of the baseline, so they can change. Values are in the tag's units."""

    sensitivity: Annotated[float, Meta(gt=0, le=100)] = 1.0  # divides the tag's limits
    smallest_change: Annotated[float, Meta(ge=0)] = 0.0  # a smaller deviation never alerts
    direction: Literal["both", "up", "down"] = "both"
    low: float | None = None  # hard limits, which alert whatever is expected
    high: float | None = None

    def __post_init__(self) -> None:
        if not (self.sensitivity > 0 and self.smallest_change >= 0) or self.direction not in (
            "both",
            "up",
            "down",
        ):
            raise ValueError("give a sensitivity above 0, a smallest change from 0, and both, up or down")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ValueError("`low` must be below `high`")
