"""The `[vibration]` table of the settings."""

from driftwarden.schemas.geometry import Geometry, Positive
from driftwarden.schemas.section import Section
from driftwarden.schemas.times import MINUTE, SECOND, Duration


class VibrationSettings(Section, frozen=True):
    window: Duration | None = None  # None follows the shaft's speed
    rpm: Positive | None = None  # for messages that give none
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        if self.window is not None and not SECOND // 20 <= self.window <= 2 * MINUTE:
            raise ValueError("`window` must be from 50ms to 2min")
