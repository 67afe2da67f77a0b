"""The real command, in front of a scripted provider on loopback."""

import json
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.parts import need_module
from tests.proxy.shapes import APIS, events_in
from tests.server.running import Served, settings

EXAMPLE = Path(__file__).parents[2] / "examples" / "coding-agent.toml"


def tokens_in(value, category="[A-Z_]+"):
    return re.findall(rf"\[{category}_[0-9A-F]{{8}}\]", value if isinstance(value, str) else json.dumps(value))


def in_threes(text):
    return [text[start : start + 3] for start in range(0, len(text), 3)]


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    text: str

    @property
    def body(self):
        return json.loads(self.text)


class Raw(NamedTuple):
    """An answer that a test writes out itself."""

    chunks: object
    status: int = 200
    headers: tuple = (("content-type", "text/event-stream"),)


class Provider(ThreadingHTTPServer):
    """`script` is given each request, and returns the parts of the reply, or a `Raw`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.seen, self.replies, self.script, self.split = [], [], lambda _: ["Done."], in_threes
        self.was_left = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, seen):
        if seen.path.partition("?")[0].endswith("_tokens"):
            return as_json({"input_tokens": 7, "object": "response.input_tokens"})
        if isinstance(parts := self.script(seen), Raw):
            return parts
        api = next((api for api in APIS.values() if seen.path.startswith(api.path)), None)
        if not (api and seen.text):
            return as_json({"object": "list", "data": [], "models": []})
        self.replies.append(whole := api.whole(parts))
        return Raw(api.stream(whole, self.split)) if seen.body.get("stream") else as_json(whole)


def as_json(body, status=200, **headers):
    return Raw([json.dumps(body).encode()], status, (("content-type", "application/json"), *headers.items()))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        text = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        seen = Seen(self.command, self.path, {name.lower(): value for name, value in self.headers.items()}, text)
        self.server.seen.append(seen)
        chunks, status, headers = self.server.answer(seen)
        self.send_response(status)
        for name, value in (*headers, ("transfer-encoding", "chunked")):
            self.send_header(name, value)
        self.end_headers()
        try:
            for chunk in chunks if self.command != "HEAD" else ():
                if chunk is None:
                    return self.connection.shutdown(socket.SHUT_RDWR)
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            return self.wfile.write(b"0\r\n\r\n")
        except OSError:
            return self.server.was_left.set()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def handle(self):
        with suppress(OSError):
            super().handle()

    def log_message(self, *_):
        pass


class Proxy(Served):
    probe = "/healthz"

    def __init__(self, home, provider, *options, environment=None, **more):
        need_module("uvicorn")
        self.provider = provider
        home.mkdir(exist_ok=True)
        command = ["proxy", "--upstream", provider.url, *options]
        super().__init__(home, command, settings(home, **more) | (environment or {}))


class Agent:
    """Keeps a conversation, and sends all of it at each turn."""

    def __init__(self, proxy, api, *, stream=False, key="key-one"):
        self.proxy, self.api, self.stream, self.key = proxy, api, stream, key
        self.history = []

    def send(self, **more):
        body = {"model": "m", self.api.listed: self.history, "stream": self.stream} | more
        return self.proxy.http.post(self.api.path, json=body, headers={"authorization": f"Bearer {self.key}"})

    def turn(self, *said, reply=None, **more):
        """`reply` makes the provider's parts of the tokens that it finds in the request."""
        self.history += [{"role": "user", "content": item} if isinstance(item, str) else item for item in said]
        self.proxy.provider.script = lambda seen: reply(*dict.fromkeys(tokens_in(seen.text))) if reply else ["Done."]
        response = self.send(**more)
        assert response.status_code == 200, response.text
        self.last = self.api.assembled(events_in(response.text)) if self.stream else response.json()
        self.history += self.api.items(self.last)
        return self

    @property
    def text(self):
        return self.api.text(self.last)

    @property
    def calls(self):
        return [call[1:] for call in self.api.calls(self.last)]

    def result(self, text):
        return self.api.result(self.api.calls(self.last)[0][0], text)

    @property
    def sent(self):
        """The messages that the provider got last, without the notice."""
        return [item for item in self.proxy.provider.seen[-1].body[self.api.listed] if item.get("role") != "system"]
