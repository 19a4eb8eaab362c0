"""A bearing's dimensions, and the defect frequencies that follow from them."""

import math
from typing import Annotated

from msgspec import Meta

from driftwarden.schemas.section import Section

Positive = Annotated[float, Meta(gt=0, le=1e6)]


class Geometry(Section, frozen=True):
    """A rolling bearing whose inner race turns. The two diameters are in the same unit."""

    balls: Annotated[int, Meta(ge=2, le=200)]
    ball_diameter: Positive
    pitch_diameter: Positive
    contact_angle: Annotated[float, Meta(ge=0, le=90)] = 0.0  # degrees

    def __post_init__(self) -> None:
        if not 0 < self.ball_diameter < self.pitch_diameter:
            raise ValueError("`ball_diameter` must be above 0 and less than `pitch_diameter`")

    def orders(self) -> dict[str, float]:
        """Each defect's impacts per revolution of the shaft. A ball's defect strikes both races."""
        ratio = self.ball_diameter / self.pitch_diameter * math.cos(math.radians(self.contact_angle))
        return {
            "cage": (1 - ratio) / 2,
            "outer_race": self.balls * (1 - ratio) / 2,
            "inner_race": self.balls * (1 + ratio) / 2,
            "ball": self.pitch_diameter / self.ball_diameter * (1 - ratio**2),
        }
