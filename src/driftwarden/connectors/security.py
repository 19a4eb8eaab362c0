"""Secrets and TLS for every connection. A secret is never in the settings, which can be printed."""

import ipaddress
import os
import ssl
from pathlib import Path

from driftwarden.errors import UserError


def read_secret(file: Path | None, variable: str) -> str | None:
    """From the file if one is named, or else from the environment."""
    return file.read_text(encoding="utf-8-sig").rstrip("\r\n") if file else os.environ.get(variable)


def read_password(table: str, file: Path | None, variable: str) -> str:
    """The password that goes with the `username` in this table of the settings."""
    password = read_secret(file, variable)
    if not password:
        raise UserError(f"{table}.username needs a password: set {variable} or {table}.password_file")
    return password


def client_tls_context(
    table: str,
    ca_file: Path | None,
    certificate_file: Path | None,
    key_file: Path | None,
    key_password: str | None,
) -> ssl.SSLContext:
    """Checks the server's certificate and name, and presents the client's certificate if there is one."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UserError(f"{table}.ca_file {ca_file} is not a readable PEM file: {error}") from error
    if certificate_file:
        try:
            # With None for the password, OpenSSL would ask at the terminal.
            context.load_cert_chain(certificate_file, key_file, key_password or "")
        except OSError as error:
            raise UserError(
                f"cannot use {table}.certificate_file {certificate_file} with its key: both must be "
                f"readable PEM, belong together, and have the right key password ({error})"
            ) from error
    return context


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
