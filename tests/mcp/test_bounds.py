"""Messages that no parser takes, and sides that write faster than the other reads."""

import asyncio

import pytest

from tests.mcp.wire import ENVELOPE, Wire, text_of
from tests.samples import PDF
from toolveil.mcp import link, relay, rpc
from toolveil.support import recent

pytestmark = pytest.mark.anyio

UNREADABLE = [b"[" * 600 + b"]" * 600, b"[" * 9000 + b"]" * 9000, b'{"id": 3, "id": %s}' % (b"9" * 5000), b'"\\"}\xff"']


@pytest.mark.parametrize("value", [*UNREADABLE, b'"%s"' % (b"a" * 30_000)], ids=range(5))
async def test_whoever_waits_for_an_unreadable_message_is_told(gateway, monkeypatch, value):
    monkeypatch.setattr(rpc, "MAX_MESSAGE", 20_000)
    async with Wire(gateway, tools=None) as wire:
        wire.client_says(b'{"jsonrpc": "2.0", "method": "ping", "params": {"a": %s}, "id": "asked"}' % value)
        refusal = await wire.client_hears()
        assert (refusal["id"], "error" in refusal) == ("asked", True)
        wire.client_says(id="listed", method="tools/list")
        id = (await wire.server_hears())["id"]
        wire.server_says(b'{"jsonrpc": "2.0", "result": {"a": %s}, "id": %d}' % (value, id))
        answer = await wire.client_hears()
        assert (answer["id"], "cannot read" in answer["error"]["message"]) == ("listed", True)


async def test_a_cancellation_that_is_withheld_still_ends_the_request(make_gateway):
    async with Wire(make_gateway(tools={"note": {"inside": True}})) as wire:
        wire.call("c", "note", _meta=ENVELOPE)
        params = {"requestId": (await wire.server_hears())["id"], "reason": PDF}
        wire.server_says(method="notifications/cancelled", params=params)
        assert (await wire.client_hears())["id"] == "c"


async def test_open_requests_are_limited_on_both_sides(gateway, monkeypatch):
    monkeypatch.setattr(relay, "MOST_OPEN", 2)
    monkeypatch.setattr(relay, "_SECONDS_FOR_A_PLACE", 0.05)
    async with Wire(gateway) as wire:
        for id in range(3):
            wire.client_says(id=id, method="ping")
        refusal = await wire.client_hears()
        assert (refusal["id"], "2 requests are open" in refusal["error"]["message"]) == (2, True)
        assert [(await wire.answer(result={}))[1]["id"] for _ in range(2)] == [0, 1]
        wire.call("later", "note")
        assert text_of((await wire.answer(result={"content": [{"type": "text", "text": "done"}]}))[1]) == "done"

        for id in range(3):
            wire.server_says(id=id, method="ping")
        assert (await wire.server_hears())["id"] == 2
        assert len(wire.relay._questions) == 2


@pytest.mark.parametrize("flood", ["log", "progress", "garbage"])
async def test_a_client_that_does_not_read_slows_the_writers_and_loses_nothing(gateway, monkeypatch, flood):
    monkeypatch.setattr(link, "BACKLOG", 5)
    monkeypatch.setattr(relay, "BACKLOG", 5)
    async with Wire(gateway) as wire:
        wire.call(1, "note", _meta={"progressToken": "p"})
        id = (await wire.server_hears())["id"]
        wire.client_reads.clear()
        for step in range(30):
            if flood == "garbage":
                wire.client_says(b"?")
            else:
                method = "notifications/message" if flood == "log" else "notifications/progress"
                wire.server_says(method=method, params={"progressToken": id, "progress": step})
        await asyncio.sleep(0.1)
        assert wire.unread >= 20
        wire.client_reads.set()
        heard = [await wire.client_hears() for _ in range(30)]
        assert flood == "garbage" or [message["params"]["progress"] for message in heard] == list(range(30))


async def test_what_the_server_issued_long_ago_is_forgotten(gateway, monkeypatch):
    monkeypatch.setattr(recent, "_ROOM", 1000)
    async with Wire(gateway) as wire:
        for page in range(10):
            wire.client_says(id=page, method="prompts/list")
            await wire.answer(result={"nextCursor": f"page {page}"})
        wire.client_says(id="old", method="prompts/list", params={"cursor": "page 0"})
        assert "not one that the server issued" in (await wire.client_hears())["error"]["message"]
        wire.client_says(id="new", method="prompts/list", params={"cursor": "page 9"})
        assert (await wire.server_hears())["params"] == {"cursor": "page 9"}
