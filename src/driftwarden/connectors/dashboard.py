"""The dashboard's web server. It answers GET for the page and its data, and has no way to change anything."""

import re
import socket
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import parse_qs, urlsplit

import msgspec

from driftwarden.connectors.security import is_loopback
from driftwarden.errors import UserError
from driftwarden.report.live import LiveFleet
from driftwarden.report.page import html


class Dashboard(ThreadingHTTPServer):
    def __init__(self, fleet: LiveFleet, host: str, port: int) -> None:
        self.fleet, self.is_private = fleet, is_loopback(host)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except (OSError, OverflowError) as error:
            raise UserError(
                f"cannot listen on {host}, port {port} ({error}): choose another --port"
            ) from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own asks DNS for the host's name


class _Handler(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def do_GET(self) -> None:
        address, fleet = urlsplit(self.path), self.server.fleet
        query = parse_qs(address.query)
        if self.server.is_private and not is_loopback(self._named_host()):
            # Else any web site could read the fleet, by pointing a name of its own at this machine.
            self.send_error(HTTPStatus.FORBIDDEN, "Open the dashboard as localhost or 127.0.0.1")
        elif address.path == "/":
            self._send(html(fleet.overview()), "text/html; charset=utf-8")
        elif address.path == "/fleet.json":
            self._send(msgspec.json.encode(fleet.overview()))
        elif address.path == "/asset.json" and (
            view := fleet.asset(query.get("asset", [""])[0], "replay" in query)
        ):
            self._send(msgspec.json.encode(view))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        with suppress(ConnectionError):  # the reader closed the page
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Each open page asks every few seconds."""

    def _named_host(self) -> str:
        return re.sub(r":\d+$", "", self.headers.get("Host", "")).strip("[]")

    def _send(self, body: bytes, kind: str = "application/json") -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
