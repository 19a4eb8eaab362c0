"""The `[vibration]` table of the settings."""

from driftwarden.schemas.section import Section


class VibrationSettings(Section, frozen=True):
    pass
