"""The `[kafka]` table of the settings."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.connectors.security import Security

_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")


class RegistrySettings(Security, frozen=True):
    """A Schema Registry. Its `url` says whether it uses TLS."""

    table = "kafka.registry"
    not_applicable = ("tls",)

    url: str
    register: bool = True  # False only looks up the output schemas, for sites that forbid registering

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(re.fullmatch(r"https?://[^@\s]+", url.strip()) for url in self.url.split(",")):
            raise ValueError("`url` must start with http:// or https://, and hold no user name or password")


class KafkaSettings(Security, frozen=True):
    table = "kafka"

    brokers: str = "127.0.0.1:9092"
    namespace: str = "driftwarden"
    partitions: Annotated[int, Meta(ge=1, le=1000)] = 12  # of the topics that are still to be created
    replication: Annotated[int, Meta(ge=1)] | None = None  # None follows the cluster
    output_format: Literal["json", "avro"] = "json"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    registry: RegistrySettings | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(_ADDRESS.fullmatch(address.strip()) for address in self.brokers.split(",")):
            raise ValueError("`brokers` must be host:port, or several with commas between them")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.namespace):
            raise ValueError("`namespace` starts topic names, so it takes only A-Z, a-z, 0-9, . _ and -")

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.username else "") + ("SSL" if self.uses_tls else "PLAINTEXT")
