"""The relay in front of an HTTP server whose every byte the test writes."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from typing import NamedTuple

import pytest

from tests.mcp.wire import ENVELOPE, Wire
from tests.parts import need_module

need_module("mcp")

from toolveil import ConfigError  # noqa: E402
from toolveil.mcp.http import HttpUpstream  # noqa: E402

pytestmark = pytest.mark.anyio

JSON = "Content-Type: application/json"
EVENTS = "Content-Type: text/event-stream"


class Visit(NamedTuple):
    head: str
    message: dict
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def start(self, status, *headers, body=""):
        self.writer.write("\r\n".join([f"HTTP/1.1 {status} X", "Connection: close", *headers, "", body]).encode())

    def finish(self, status, *headers, body=""):
        self.start(status, *headers, body=body)
        self.writer.close()

    def result(self, **result):
        return json.dumps({"jsonrpc": "2.0", "id": self.message["id"], "result": result})


class Site:
    def __init__(self):
        self.visits, self.writers = asyncio.Queue(), []

    async def accept(self, reader, writer):
        self.writers.append(writer)
        head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
        length = re.search(r"content-length: (\d+)", head)
        body = await reader.readexactly(int(length[1])) if length else b""
        self.visits.put_nowait(Visit(head, json.loads(body or "{}"), reader, writer))

    async def visit(self):
        return await asyncio.wait_for(self.visits.get(), 30)

    def die(self):
        self.server.close()
        for writer in self.writers:
            writer.close()


@asynccontextmanager
async def website():
    site = Site()
    site.server = await asyncio.start_server(site.accept, "127.0.0.1", 0)
    site.url = f"http://127.0.0.1:{site.server.sockets[0].getsockname()[1]}/mcp"
    try:
        yield site
    finally:
        site.die()


@asynccontextmanager
async def connected(gateway):
    async with website() as site, Wire(gateway, upstream=HttpUpstream(site.url)) as wire:
        yield wire, site
        site.die()


async def shake_hands(wire, site):
    """Returns the visit that asks for the session's own stream."""
    wire.client_says(id=0, method="initialize", params={"protocolVersion": "2025-11-25"})
    wire.client_says(method="notifications/initialized")
    visit = await site.visit()
    visit.finish(200, JSON, "Mcp-Session-Id: s1", "Set-Cookie: a=b", body=visit.result(protocolVersion="2025-06-18"))
    (await site.visit()).finish(202)
    await wire.client_hears()
    return await site.visit()


async def test_neither_a_redirect_nor_a_proxy_variable_carries_a_request_elsewhere(gateway, monkeypatch):
    async with website() as elsewhere:
        for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        async with connected(gateway) as (wire, site):
            wire.client_says(id=1, method="ping")
            (await site.visit()).finish(307, f"Location: {elsewhere.url}")
            assert "redirects are not followed" in (await wire.client_hears())["error"]["message"]
        assert not elsewhere.writers


@pytest.mark.parametrize(
    ("status", "kind", "body", "shown"),
    [
        (401, JSON, '{"error": "invalid_token"}', "HTTP status 401; give the credentials with --header"),
        (400, JSON, '{"jsonrpc": "2.0", "id": null, "error": {"code": -32600, "message": "No"}}', "No"),
        (200, "Content-Type: text/html", "<p>Welcome</p>", "without an answer"),
        (200, EVENTS, ": nothing\n\n", "without an answer"),
    ],
)
async def test_an_answer_that_is_none_fails_only_its_request(gateway, status, kind, body, shown):
    async with connected(gateway) as (wire, site):
        wire.client_says(id="a", method="ping")
        (await site.visit()).finish(status, kind, body=body)
        reply = await wire.client_hears()
        assert reply["id"] == "a"
        assert shown in reply["error"]["message"]
        assert not wire.running.done()


async def test_a_session_with_its_own_stream_and_a_resumed_answer(gateway):
    large = "word " * 500_000
    async with connected(gateway) as (wire, site):
        stream = await shake_hands(wire, site)
        stream.start(200, EVENTS, body='data: {"jsonrpc": "2.0", "id": "q", "method": "ping"}\n\n')
        wire.client_says(id=(await wire.client_hears())["id"], result={})
        reply = await site.visit()
        reply.finish(202)
        assert reply.message == {"jsonrpc": "2.0", "id": "q", "result": {}}
        assert "mcp-session-id: s1\r\nmcp-protocol-version: 2025-06-18\r\n" in reply.head
        assert "cookie" not in reply.head

        wire.client_says(id=1, method="ping")
        call = await site.visit()
        call.finish(200, EVENTS, body="id: e7\nretry: 1\ndata:\n\n")
        resumed = await site.visit()
        assert "last-event-id: e7" in resumed.head
        resumed.finish(200, EVENTS, body=f"data: {call.result(text=large)}\n\n")
        assert (await wire.client_hears())["result"] == {"text": large}

        wire.client_says(id=2, method="ping")
        (await site.visit()).finish(404)
        assert "ended the session" in (await wire.client_hears())["error"]["message"]
        assert await wire.running == "the MCP server has ended the session"


async def test_a_cancellation_waits_until_the_call_is_written(gateway):
    async with connected(gateway) as (wire, site):
        (await shake_hands(wire, site)).finish(405)
        upstream = wire.upstream
        await upstream.send({"jsonrpc": "2.0", "id": 9, "method": "ping", "params": {"text": "a" * 5_000_000}})
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}}
        cancelling = asyncio.create_task(upstream.send(cancel))
        call = await site.visit()
        assert call.message["method"] == "ping"
        call.start(200, EVENTS)
        (await site.visit()).finish(202)
        await cancelling
        assert await call.reader.read() == b""


async def test_a_broken_connection_fails_one_request_and_a_dead_server_all(gateway):
    async with connected(gateway) as (wire, site):
        wire.client_says(id=1, method="ping")
        (await site.visit()).writer.close()
        (await site.visit()).finish(405)
        assert "could not be heard out" in (await wire.client_hears())["error"]["message"]

        for id in (2, 3):
            wire.client_says(id=id, method="resources/list", params={"_meta": ENVELOPE})
            await site.visit()
        site.die()
        assert "cannot be reached" in await wire.running
        errors = [await wire.client_hears() for _ in range(2)]
    assert {reply["id"] for reply in errors if "cannot be reached" in reply["error"]["message"]} == {2, 3}


@pytest.mark.parametrize(
    ("url", "header", "cause"),
    [
        ("127.0.0.1/mcp", "A: b", "starts with https://"),
        ("http://me:sesame@127.0.0.1/mcp", "A: b", "credentials go in --header"),
        ("http://127.0.0.1", "sesame", "Name: value"),
        ("http://127.0.0.1", "A: sesame\r\nB: c", "on one line"),
        ("http://127.0.0.1", "A: ${DESK_UNSET}", "DESK_UNSET, which is not set"),
        ("http://127.0.0.1", "Mcp-Name: sesame", "the proxy's to set"),
    ],
)
def test_bad_options_are_named_and_not_quoted(url, header, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        HttpUpstream(url, [header])
    assert "sesame" not in str(raised.value)


ANSWER = '{"jsonrpc": "2.0", "id": 1, "result": {"protocolVersion": "2025-11-25"}}'


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ((JSON, "Mcp-Session-Id: é"), ANSWER),
        ((JSON, "Content-Encoding: gzip"), ANSWER),
        ((JSON, "Content-Length: 900"), ANSWER),
        ((JSON,), ANSWER[:-9]),
        ((JSON,), f"[{ANSWER}]"),
        ((JSON,), '{"jsonrpc": "2.0", "method": "notifications/message"}'),
        ((EVENTS,), f"data: {ANSWER}\n\n" * 3),
        ((EVENTS,), "id: é\nretry: 1\ndata: {\n\n"),
        ((EVENTS,), f"retry: {'9' * 400}\ndata: {{}}\n\n"),
        ((EVENTS,), "\x00\r\r:data\n"),
        (("Content-Type: text/html",), ANSWER),
    ],
    ids=range(11),
)
async def test_whatever_the_site_sends_each_request_has_one_answer(gateway, caplog, headers, body):
    async def answer_alike(site):
        while visit := await site.visits.get():
            visit.finish(200 if visit.head.startswith("post") else 405, *headers, body=body)

    async with website() as site:
        answering = asyncio.create_task(answer_alike(site))
        async with Wire(gateway, upstream=HttpUpstream(site.url)) as wire:
            wire.client_says(id="a", method="initialize", params={"protocolVersion": "2025-11-25"})
            wire.client_says(method="notifications/initialized")
            wire.client_says(id="b", method="ping")
            while b'"b"' not in wire.client_bytes:
                await wire.client_hears()
            assert not wire.running.done()
        answering.cancel()
    assert re.findall(rb'"id": "(\w)"', wire.client_bytes) == [b"a", b"b"]
    assert "internal error" not in caplog.text + wire.client_bytes.decode()
