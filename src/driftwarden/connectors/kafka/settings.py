"""The `[kafka]` table of the settings."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.connectors.security import read_password, read_secret
from driftwarden.schemas.gateways.settings import RegistrySettings
from driftwarden.schemas.section import Section

PASSWORD_VARIABLE = "DRIFTWARDEN_KAFKA_PASSWORD"
KEY_PASSWORD_VARIABLE = "DRIFTWARDEN_KAFKA_KEY_PASSWORD"
_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?")


class KafkaSettings(Section, frozen=True):
    """No field holds a secret, so the table can be printed or logged."""

    brokers: str = "127.0.0.1:9092"
    namespace: str = "driftwarden"
    partitions: Annotated[int, Meta(ge=1, le=1000)] = 12  # of the topics that are still to be created
    replication: Annotated[int, Meta(ge=1)] | None = None  # None follows the cluster
    output_format: Literal["json", "avro"] = "json"
    tls: bool | None = None  # None is on if any of the following is set
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    registry: RegistrySettings | None = None

    def __post_init__(self) -> None:
        if not all(_ADDRESS.fullmatch(address.strip()) for address in self.brokers.split(",")):
            raise ValueError("`brokers` must be host:port, or several with commas between them")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.namespace):
            raise ValueError("`namespace` starts topic names, so it takes only A-Z, a-z, 0-9, . _ and -")
        if self.key_file and not self.certificate_file:
            raise ValueError("`key_file` needs `certificate_file`")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs `username`")
        if self.tls is False and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are given, but `tls` is false")

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.brokers.split(",")]

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.certificate_file or self.username) if self.tls is None else self.tls

    @property
    def protocol(self) -> str:
        return ("SASL_" if self.username else "") + ("SSL" if self.uses_tls else "PLAINTEXT")

    def password(self) -> str:
        return read_password("kafka", self.password_file, PASSWORD_VARIABLE)

    def key_password(self) -> str | None:
        return read_secret(self.key_password_file, KEY_PASSWORD_VARIABLE)
