"""The `[bridges]` table of the settings."""

from driftwarden.schemas.section import Section


class BridgeSettings(Section, frozen=True):
    pass
