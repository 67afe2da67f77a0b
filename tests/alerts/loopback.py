"""A real HTTP server on a free loopback port."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with self.server.changed:
            self.server.requests.append(self)
            self.server.changed.notify_all()
        with suppress(ConnectionError):  # the client may have given up
            self.server.respond(self)

    def answer(self, status=200, body=None, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(data), "content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    daemon_threads = False

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.respond = respond
        self.requests = []
        self.changed = threading.Condition()
        self.released = threading.Event()

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def wait_for(self, count):
        with self.changed:
            assert self.changed.wait_for(lambda: len(self.requests) >= count, timeout=60)
        return self.bodies


def hang(request):
    request.server.released.wait(120)


@pytest.fixture
def serve():
    """`serve(respond)` starts a server that calls `respond(request)` for each POST."""
    servers = []

    def start(respond=Handler.answer):
        servers.append(Server(respond))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return servers[-1]

    yield start
    for server in servers:
        server.released.set()
        server.shutdown()
        server.server_close()
