"""The `[kafka]` table of the settings."""

from driftwarden.schemas.section import Section


class KafkaSettings(Section, frozen=True):
    brokers: str = "127.0.0.1:9092"
    namespace: str = "driftwarden"
