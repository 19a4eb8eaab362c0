"""Secrets and TLS for every connection. A secret is never in the settings, which can be printed."""

import ipaddress
import os
import ssl
from pathlib import Path
from typing import ClassVar

from driftwarden.errors import UserError
from driftwarden.schemas.section import Section


class Security(Section, frozen=True, kw_only=True):
    """The keys for TLS and a login, in the table of every connection."""

    table: ClassVar[str]  # its place in the settings
    not_applicable: ClassVar[tuple[str, ...]] = ()

    tls: bool | None = None  # None is on with a certificate or a login
    ca_file: Path | None = None
    certificate_file: Path | None = None
    key_file: Path | None = None
    key_password_file: Path | None = None
    username: str | None = None
    password_file: Path | None = None

    def __post_init__(self) -> None:
        for key in self.not_applicable:
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` has no meaning in this table")
        if self.key_file and not self.certificate_file:
            raise ValueError("`key_file` needs `certificate_file`")
        if self.password_file and not self.username:
            raise ValueError("`password_file` needs `username`")
        if self.tls is False and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are given, but `tls` is false")

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or self.certificate_file or self.username) if self.tls is None else self.tls

    def password(self) -> str:
        """The one that goes with `username`."""
        variable = self._variable("PASSWORD")
        if password := _secret(self.password_file, variable):
            return password
        raise UserError(
            f"{self.table}.username needs a password: set {variable} or {self.table}.password_file"
        )

    def key_password(self) -> str | None:
        return _secret(self.key_password_file, self._variable("KEY_PASSWORD"))

    def tls_context(self) -> ssl.SSLContext:
        """Checks the server's certificate and name, and presents the client's certificate if there is one."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise UserError(
                f"{self.table}.ca_file {self.ca_file} is not a readable PEM file: {error}"
            ) from error
        if self.certificate_file:
            password = self.key_password() or ""  # with None, OpenSSL would ask at the terminal
            try:
                context.load_cert_chain(self.certificate_file, self.key_file, password)
            except OSError as error:
                raise UserError(
                    f"cannot use {self.table}.certificate_file {self.certificate_file} with its key: "
                    f"both must be readable PEM, belong together, and have the right key password ({error})"
                ) from error
        return context

    def _variable(self, secret: str) -> str:
        """Such as DRIFTWARDEN_MQTT_PASSWORD for `bridges.mqtt`."""
        return f"DRIFTWARDEN_{self.table.rpartition('.')[2].upper()}_{secret}"


def _secret(file: Path | None, variable: str) -> str | None:
    """From the file if one is named, or else from the environment."""
    return file.read_text(encoding="utf-8-sig").rstrip("\r\n") if file else os.environ.get(variable)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
