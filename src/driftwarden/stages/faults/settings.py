"""The `[diagnosis]` table of the settings."""

from driftwarden.schemas.section import Section


class DiagnosisSettings(Section, frozen=True):
    pass
