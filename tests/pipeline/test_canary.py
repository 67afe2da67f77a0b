"""A value goes down every failure path, and must show nowhere."""

import json
import logging
import threading
import traceback
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.samples import PDF, b64
from toolveil import Blocked, Gateway, StoreError
from toolveil.detect.tagger.tokenizer import Tokenizer
from toolveil.payload import Payload

CANARY = "zq7canary@example.org"
TRACES = ("zq7canary", b64(CANARY)[:12])


class Crashes:
    def detect(self, scan):
        if scan.tool_name == "crash":
            raise KeyError(scan.fields[-1].text)
        return ()


@dataclass
class Note:
    text: object


@pytest.fixture
def webhook():
    bodies = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()
        thread.join()


def all_of(error):
    while error:
        yield from (repr(error), repr(vars(error)), "".join(traceback.format_exception(error)))
        error = error.__cause__ or error.__context__


def test_the_canary_shows_nowhere(make_gateway, home, webhook, caplog, capfd, monkeypatch):
    caplog.set_level(logging.DEBUG)
    url, alerts = webhook
    tools = {"strict": {"block": ["*.x", {"categories": ["EMAIL"]}]}, "in": {"inside": True}, "ok": {"allow": ["**"]}}
    tools |= {"watched": {"observe": True}, "free": {"bypass": True}}
    gateway = make_gateway(
        tools=tools, store={}, alerts={"webhooks": [{"url": url}]}, options={"detectors": [Crashes()]}
    )
    session = gateway.session(known={"EMAIL": [CANARY]})
    shown = []

    def fails(action, *arguments, **options):
        with pytest.raises(Blocked) as caught:
            action(*arguments, **options)
        shown.extend([caught.value.for_agent, *all_of(caught.value)])

    for redactor in (gateway, session):
        fails(redactor.redact, "strict", {"a": CANARY})
        fails(redactor.redact, "strict", {CANARY: {"x": True}})
        fails(redactor.redact, "t", {CANARY: CANARY})
        fails(redactor.redact, "t", {b64(CANARY): 1})
        fails(redactor.redact, "t", {CANARY: {"file": PDF}})
        fails(redactor.redact, "t", f'{{"{CANARY}": 1, "{CANARY}": 2}}')
        fails(redactor.redact, "t", f'["{CANARY}",' * 5000)
        fails(redactor.redact, "t", CANARY * 500_000)
        fails(redactor.redact, "t", [CANARY.encode()])
        fails(redactor.redact, "t", {"a": CANARY}, schema={"properties": {"a": {"format": "email"}}})
        fails(redactor.redact, "t", {"a": CANARY}, schema={"properties": {"a": {"type": 7}}})
        fails(redactor.redact, "crash", {"a": CANARY})
        fails(redactor.redact, CANARY, {})
        for tool in ("t", "ok", "watched", "free"):
            shown.append(repr(redactor.redact(tool, {"a": CANARY}, trace_id=CANARY)))
        shown.append(repr(redactor.redact("watched", {CANARY: {"file": PDF}})))
    fails(session.prepare, "t", Note({(CANARY,): 1}))
    fails(session.prepare, "t", Note({CANARY: object()}))
    fails(session.receive, "in", {CANARY: PDF})
    shown += [repr(session), repr(session.fill(session.redact("t", CANARY).arguments))]
    with monkeypatch.context() as patch:
        patch.setattr(Payload, "splice", lambda payload, *_: payload.arguments)
        fails(gateway.redact, "t", {"a": CANARY})

    def store_is_down(batch, **_):
        raise StoreError("the database failed")

    monkeypatch.setattr(gateway.store.database, "add_rows", store_is_down)
    gateway.redact("t", {"a": CANARY})
    assert gateway.store.audit.buffer.files()
    monkeypatch.setattr(gateway.store.audit.buffer, "_folder", home / "toolveil.db" / "impossible")
    fails(gateway.redact, "t", {"a": CANARY})
    gateway.close()

    assert {json.loads(body)["cause"] for body in alerts} >= {"internal", "verify", "store"}
    assert "call_blocked" in caplog.text
    output = capfd.readouterr()
    assert output.out == ""
    files = [file.read_bytes().decode("latin-1") for file in home.rglob("*") if file.is_file()]
    for text in (*shown, *alerts, *files, caplog.text, output.err):
        assert not [trace for trace in TRACES if trace in text]


def test_the_tagger_keeps_no_key_between_calls(monkeypatch):
    asked, context_ids = [], Tokenizer.context_ids
    monkeypatch.setattr(Tokenizer, "context_ids", lambda self, text: asked.append(text) or context_ids(self, text))
    with Gateway() as gateway:
        for _ in range(2):
            gateway.redact("note", {"zorbo": ["will call back", "has called"]})
    assert sum("zorbo" in text for text in asked) == 2
