"""A stand-in for a Schema Registry on loopback: the few calls of Confluent's REST API that are used."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class StandIn(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = []  # a schema's id is its index plus 1
        self.subjects = {}
        self.fault = None  # the status and body that answer every request
        self.requests = []  # method, path and Authorization header

    def add(self, subject, schema, **more):
        self.schemas.append(
            {"schema": schema, "id": len(self.schemas) + 1, "subject": subject, "version": 1, **more}
        )
        self.subjects[subject] = self.schemas[-1]
        return len(self.schemas)

    def answer(self, path, body):
        missing = 404, {"error_code": 40403, "message": "Schema not found"}
        if match := re.fullmatch(r"/schemas/(ids|guids)/(.+)", path):
            id = int(match[2]) if match[1] == "ids" else uuid.UUID(match[2]).int
            return (200, self.schemas[id - 1]) if 0 < id <= len(self.schemas) else missing
        if not (match := re.fullmatch(r"/subjects/([^/]+)(.*)", path)):
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject, rest = match.groups()
        if rest == "/versions" and subject not in self.subjects:
            self.add(subject, body["schema"])
        if subject not in self.subjects:
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 200, self.subjects[subject]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append((self.command, path, self.headers.get("Authorization")))
        status, answer = self.server.fault or self.server.answer(path, body)
        if status is not None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def running_registry():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
