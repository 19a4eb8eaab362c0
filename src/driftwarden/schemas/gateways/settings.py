"""The `[ingest]` table of the settings."""

from driftwarden.schemas.section import Section


class IngestSettings(Section, frozen=True):
    pass
