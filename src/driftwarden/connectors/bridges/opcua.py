"""A read-only OPC UA server of the fleet's status and alerts."""

import asyncio
import hashlib
import hmac
import logging
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import USER_TYPES, SimpleRoleRuleset, User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding

from driftwarden.connectors.bridges.feed import Feed
from driftwarden.connectors.bridges.opcua_nodes import FleetNodes
from driftwarden.connectors.bridges.settings import OpcUaSettings
from driftwarden.errors import UserError
from driftwarden.schemas.outputs import Alert

log = logging.getLogger(__name__)

MOST_HELD = 1000
"""An event exists only for the clients of that moment, so alerts wait until there is one."""

_SETTLE_SECONDS = 1  # for the first client to make the rest of its subscriptions
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]


class _ReadOnly(SimpleRoleRuleset):
    _ALLOWED = set(USER_TYPES) - {ua.ObjectIds.WriteRequest_Encoding_DefaultBinary}

    def check_validity(self, user: User, action_type_id: ua.NodeId, body: object) -> bool:
        return user.role == UserRole.User and action_type_id.Identifier in self._ALLOWED


class _Login:
    """Nobody is an administrator, whom asyncua would let change the nodes."""

    def __init__(self, settings: OpcUaSettings) -> None:
        self._encrypted, self._username = settings.certificate_file is not None, settings.username
        self._password = self._username and settings.password()
        self._trusted = {one for path in settings.client_certificates for one in _certificates(path)}
        if self._encrypted and not self._trusted:
            raise UserError(
                f"{settings.table}.client_certificates is empty, so no client could connect: "
                "list the file of each client's certificate"
            )

    def get_user(
        self, _server: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> User | None:
        if self._encrypted and not certificate:  # the open channel is for finding the endpoints only
            return None
        if self._encrypted and certificate not in self._trusted:
            log.warning(
                "refused a client whose certificate (thumbprint %s) is not in `client_certificates`",
                hashlib.sha1(certificate, usedforsecurity=False).hexdigest(),
            )
            return None
        if self._password and not (
            hmac.compare_digest((password or "").encode(), self._password.encode())
            and username == self._username
        ):
            return None
        return User(UserRole.User, username)


def _certificates(path: Path) -> list[bytes]:
    """In DER, as a channel presents them. OPC UA clients export either that or PEM."""
    data = path.read_bytes()
    try:
        is_pem = b"-----BEGIN" in data
        found = x509.load_pem_x509_certificates(data) if is_pem else [x509.load_der_x509_certificate(data)]
    except ValueError as error:
        raise UserError(f"the client certificate {path} is neither PEM nor DER") from error
    return [certificate.public_bytes(Encoding.DER) for certificate in found]


def endpoint(settings: OpcUaSettings) -> str:
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    return f"opc.tcp://{host}:{settings.port}/driftwarden"


async def serve(
    feed: Feed, settings: OpcUaSettings, stop: threading.Event, on_ready: Callable[[], None]
) -> None:
    logging.getLogger("asyncua.server.server").setLevel(logging.CRITICAL)  # it logs what it also raises
    server = await _new_server(settings)
    nodes = FleetNodes(server)
    await nodes.create()
    # A client that reconnects must find its nodes again, so they are made before the port opens.
    while not (feed.subscriber.caught_up or stop.is_set()):
        await _refresh(feed, nodes)
    await _refresh(feed, nodes)
    try:
        await server.start()
    except OSError as error:
        raise UserError(f"cannot listen on {endpoint(settings)}: {error.strerror}") from error
    try:
        on_ready()
        unheard = time.monotonic()
        while not stop.is_set():
            await _refresh(feed, nodes)
            if not nodes.has_event_listener():
                unheard = time.monotonic()
            elif time.monotonic() - unheard > _SETTLE_SECONDS:
                await _announce(feed, nodes)
    finally:
        await server.stop()


async def _refresh(feed: Feed, nodes: FleetNodes) -> None:
    if overdue := [feed.alerts.popleft() for _ in range(len(feed.alerts) - MOST_HELD)]:
        feed.subscriber.commit(overdue)
    await asyncio.to_thread(feed.pull, 0.1)
    for present in feed.take_changes():
        await nodes.show(present)
        await asyncio.sleep(0)  # clients are answered during a large fleet's heartbeat


async def _announce(feed: Feed, nodes: FleetNodes) -> None:
    alerts = [feed.alerts.popleft() for _ in range(len(feed.alerts))]
    for received in alerts:
        assert isinstance(received.record, Alert)
        await nodes.announce(received.record, received.replay)
    if alerts:
        feed.subscriber.commit(alerts)


async def _new_server(settings: OpcUaSettings) -> Server:
    server = Server(user_manager=_Login(settings))  # type: ignore[arg-type]
    uri = await _load_identity(server, settings) if settings.certificate_file else "urn:driftwarden:server"
    server.name = server.manufacturer_name = "driftwarden"
    server.product_uri, server.application_type = "urn:driftwarden", ua.ApplicationType.Server
    await server.init()
    await server.set_application_uri(uri)
    await server.get_node(ua.ObjectIds.Server_ServerStatus_BuildInfo_SoftwareVersion).write_value(
        version("driftwarden")
    )
    server.set_endpoint(endpoint(settings))
    policies = _ENCRYPTED if settings.certificate_file else [ua.SecurityPolicyType.NoSecurity]
    server.set_security_policy(policies, _ReadOnly())
    server.set_identity_tokens([ua.UserNameIdentityToken if settings.username else ua.AnonymousIdentityToken])
    return server


async def _load_identity(server: Server, settings: OpcUaSettings) -> str:
    """Gives the application's URI, which clients require to equal the one in the certificate."""
    assert settings.certificate_file and settings.key_file
    files = f"{settings.table}.certificate_file {settings.certificate_file} and its key"
    try:
        await server.load_certificate(settings.certificate_file.read_bytes(), "pem")
        await server.load_private_key(settings.key_file.read_bytes(), settings.key_password() or None, "pem")
    except (ValueError, TypeError) as error:
        raise UserError(f"cannot use {files}: both must be PEM, with the right key password") from error
    certificate: Any = server.iserver.certificate
    key = server.iserver.private_key
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise UserError(f"cannot use {files}: they must be one RSA pair")
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            for uri in extension.value.get_values_for_type(x509.UniformResourceIdentifier):
                return uri
    raise UserError(
        f"{settings.certificate_file} needs a URI in its subjectAltName, as OPC UA clients check it"
    )
