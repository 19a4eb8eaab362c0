"""The first stage: from raw messages to batches of records, by asset."""

from driftwarden.schemas.avro import RegistryUnavailable
from driftwarden.stages.ingest.limits import admit
from driftwarden.stages.ingest.stage import Ingest

__all__ = ["Ingest", "RegistryUnavailable", "admit"]
