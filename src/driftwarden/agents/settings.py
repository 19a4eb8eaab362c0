"""The `[worker]` table of the settings."""

from driftwarden.schemas.section import Section


class WorkerSettings(Section, frozen=True):
    pass
