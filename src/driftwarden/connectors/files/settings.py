"""The `[files]` table of the settings."""

from driftwarden.schemas.section import Section


class FileSettings(Section, frozen=True):
    pass
