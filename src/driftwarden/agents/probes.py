"""The worker's only listening socket: /metrics, /ready and /live. It has a thread of its own."""

import errno
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from driftwarden.errors import UserError
from driftwarden.pipeline.worker_settings import DEFAULT_PORT, WorkerSettings

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""


def serve(settings: WorkerSettings, registry: CollectorRegistry, probes: dict[str, Probe]) -> int:
    """Returns the port. Without a set one, several workers on a machine each take the next that is free."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, kind = self.path.partition("?")[0], "text/plain; charset=utf-8"
            if path == "/metrics":
                status, body, kind = 200, generate_latest(registry), CONTENT_TYPE_LATEST
            elif path in probes:
                problem = probes[path]()
                status, body = 503 if problem else 200, f"{problem or 'ok'}\n".encode()
            else:
                status, body = 404, f"try /metrics, {', '.join(probes)}\n".encode()
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET

        def handle_error(self, *_: object) -> None:
            """A client that hangs up is not worth a traceback."""

    ports = [settings.http_port] if settings.http_port else range(DEFAULT_PORT, DEFAULT_PORT + 256)
    for port in ports:
        try:
            server = Server((settings.http_host, port), Handler)
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                raise UserError(
                    f"cannot serve metrics on {settings.http_host}:{port} ({error.strerror}): "
                    "change --http-host or --http-port"
                ) from error
    threading.Thread(target=server.serve_forever, args=(60,), daemon=True).start()
    return port
