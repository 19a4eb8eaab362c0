"""The `[bridges]` table of the settings."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from driftwarden.connectors.security import Security, is_loopback
from driftwarden.report.staleness import STALE_AFTER
from driftwarden.schemas.section import Section
from driftwarden.schemas.times import MINUTE, Duration

Port = Annotated[int, Meta(ge=1, le=65535)]


class Endpoint(Security, frozen=True):
    """What both bridges have."""

    name: str = "main"  # bridges of one kind with different names each deliver every alert
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", self.name):
            raise ValueError("`name` takes up to 40 of A-Z, a-z, 0-9, _ and -")
        if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F.]*:[0-9a-fA-F:.]*", self.host):
            raise ValueError("`host` is a name or an address alone, with no scheme or port")


class MqttSettings(Endpoint, frozen=True):
    table = "bridges.mqtt"

    port: Port | None = None  # None is 8883 with TLS, and 1883 without
    prefix: str | None = None  # None is the namespace
    version: Literal["5", "3.1.1"] = "5"

    def __post_init__(self) -> None:
        super().__post_init__()
        usable = r"[^/+#$][^/+#]*(/[^/+#]+)*"
        if self.prefix is not None and not (re.fullmatch(usable, self.prefix) and self.prefix.isprintable()):
            raise ValueError("`prefix` is one or more topic levels, such as plant/health, with no + or #")

    @property
    def uses_tls(self) -> bool:
        return super().uses_tls or (self.tls is None and self.port == 8883)


class OpcUaSettings(Endpoint, frozen=True):
    table = "bridges.opcua"
    not_applicable = ("tls", "ca_file")  # a server, with the encryption of OPC UA itself

    port: Port = 4840
    client_certificates: tuple[Path, ...] = ()  # the only clients that an encrypted server admits

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.certificate_file and not self.key_file:
            raise ValueError("`certificate_file` needs `key_file`")
        if self.client_certificates and not self.certificate_file:
            raise ValueError("`client_certificates` needs `certificate_file` and `key_file`")
        if self.username and not self.certificate_file:
            raise ValueError("a login needs `certificate_file` and `key_file`, to protect the password")
        if not is_loopback(self.host) and not self.username:
            raise ValueError("beyond loopback the server needs `certificate_file`, `key_file` and `username`")


class BridgeSettings(Section, frozen=True):
    stale_after: Duration = STALE_AFTER
    backlog: Duration = Duration(10 * MINUTE)  # how far back a bridge's very first start reaches
    replays: bool = True
    mqtt: MqttSettings = MqttSettings()
    opcua: OpcUaSettings = OpcUaSettings()
