"""No async entry point works on its event loop. A profiler watches the loop's thread, so the clock plays no part."""

import asyncio
import json
import re
import sys
from contextlib import contextmanager

import httpx2
import pytest

from tests.mcp.wire import ENVELOPE, Wire, line
from tests.parts import need_module
from tests.samples import EMAIL
from toolveil import Policy
from toolveil.integrations import anthropic, openai
from toolveil.mcp.process import ProcessUpstream
from toolveil.store.api_keys import Role

pytestmark = pytest.mark.anyio

ROWS = 1500
LARGE = {"to": EMAIL, "rows": [{"type": "text", "text": "in stock"}] * ROWS}
_NEVER = ("sqlalchemy", "jinja2", "fastapi.openapi", "toolveil.detect.stages", "toolveil.hosting.pipelines")
_ONLY_IF_SMALL = ("json", "toolveil.payload", "urllib.parse", "pydantic.main")
ECHO = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {"content": request["params"].get("arguments", {}).get("rows", []), "echo": request["params"]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@contextmanager
def idle_loop():
    """Fails if this thread reaches the store, a detector or a template, handles large data, or visits every row."""
    faults, steps = set(), 0

    def watch(frame, event, _):
        nonlocal steps
        module = frame.f_globals.get("__name__", "")
        if event != "call":
            return
        steps += module.startswith("toolveil")
        is_large = module.startswith(_ONLY_IF_SMALL) and not faults and len(repr(frame.f_locals)) > 10 * ROWS
        if is_large or module.startswith(_NEVER):
            faults.add(f"{module}.{frame.f_code.co_name}")

    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)
    assert not faults
    assert steps < ROWS


def test_the_watch_sees_work(gateway):
    for work in (lambda: json.dumps(LARGE), lambda: gateway.redact("note", "hello")):
        with pytest.raises(AssertionError), idle_loop():
            work()


@pytest.mark.parametrize("inside", [False, True])
async def test_guard_and_the_vendor_loops(make_gateway, inside):
    gateway = make_gateway(tools={"note": {"inside": inside}})

    async def note(to, rows):
        return {"to": to, "rows": rows}

    calls = [{"type": "function", "id": "1", "function": {"name": "note", "arguments": json.dumps(LARGE)}}]
    uses = [{"type": "tool_use", "id": "1", "name": "note", "input": LARGE}]
    with idle_loop(), gateway.session("a-vault") as session:
        result = await gateway.guard(note)(**LARGE)
        [message] = await openai.arun_tool_calls(session, calls, [note])
        [other] = await anthropic.arun_tool_calls(session, uses, [note])
    texts = [text.partition("\n\ntoolveil: ")[0] for text in (message["content"], other["content"][0]["content"])]
    assert list(map(json.loads, texts)) == [result] * 2
    assert (result == LARGE) is not inside


class Undecoded(Wire):
    """Leaves the reading of what the client hears until the watch is over."""

    async def _write(self, data):
        self._to_client.put_nowait(data)


async def through_the_proxy(gateway, upstream):
    params = {"name": "note", "arguments": LARGE, "_meta": ENVELOPE}
    call = line({"id": 1, "method": "tools/call", "params": params})
    async with Undecoded(gateway, upstream=upstream) as wire:
        with idle_loop():
            wire.client_says(call)
            answer = await wire.client_hears()
            wire.client_says(call + b"]")
            refusal = await wire.client_hears()
    content = json.loads(answer)["result"]["content"]
    assert [part for part in content if not part["text"].startswith("toolveil: ")] == LARGE["rows"]
    assert json.loads(refusal)["error"]["code"] == -32700


@pytest.mark.parametrize("inside", [False, True])
async def test_the_proxy_before_a_process(make_gateway, inside):
    gateway = make_gateway(tools={"note": {"inside": inside}})
    await through_the_proxy(gateway, ProcessUpstream([sys.executable, "-c", ECHO]))


@pytest.mark.parametrize("form", ["application/json", "text/event-stream"])
async def test_the_proxy_before_a_website(gateway, form):
    need_module("mcp")
    from toolveil.mcp.http import HttpUpstream

    body = line({"id": 0, "result": {"content": LARGE["rows"]}})
    body = body if form == "application/json" else b"data: %s\n\n" % body

    async def answer(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %s\r\n\r\n%s" % (form.encode(), body))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as site:
        await through_the_proxy(gateway, HttpUpstream(f"http://127.0.0.1:{site.sockets[0].getsockname()[1]}"))


async def test_the_service_and_the_console():
    need_module("fastapi")
    from toolveil.hosting.host import Host
    from toolveil.oversight.review.desk import Desk
    from toolveil.server.app import create_app
    from toolveil.server.service import Service

    with Host(Policy(rules_only=True, tools={"held": {"review": True}})) as host:
        service = Service(host)
        secret, key = service.keys.create("acme", list(Role), "rita")
        transport, headers = httpx2.ASGITransport(create_app(service)), {"Authorization": f"Bearer {secret}"}
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1", headers=headers) as client:

            async def ask(verb, path, status=200, **body):
                request = client.build_request(verb, path, **body)
                with idle_loop():
                    response = await client.send(request)
                assert response.status_code == status, path
                return response

            said = {"messages": [{"role": "user", "content": json.dumps(LARGE)}], "policy": "default", "vault_id": "v"}
            redacted = await ask("POST", "/v1/pii/redact", json=said)
            await ask("POST", "/v1/pii/unredact", json=said | redacted.json())
            await ask("POST", "/v1/guard", json=said)
            await ask("POST", "/v1/guard", 422, json=LARGE)
            await ask("POST", "/v1/tool-calls", json={"name": "note", "arguments": LARGE})
            id = (await ask("POST", "/v1/tool-calls", json={"name": "held", "arguments": LARGE})).json()["id"]
            Desk(service.store, key).approve(id)
            assert "arguments" in (await ask("POST", f"/v1/tool-calls/{id}/collect")).json()

            def token_on(page):
                return {"token": re.search(r'name="token" value="(\w+)"', page.text)[1]}

            form = token_on(await ask("GET", "/console/sign-in"))
            await ask("POST", "/console/sign-in", 401, data=form | {"key": "é" * 10 * ROWS})
            await ask("POST", "/console/sign-in", 422, data=form | {"key": "a" * 2**20})
            await ask("POST", "/console/sign-in", 303, data=form | {"key": secret})
            form = token_on(await ask("GET", "/console/try"))
            await ask("POST", "/console/try", data=form | {"call": json.dumps({"name": "note", "arguments": LARGE})})
            await ask("GET", "/console/nowhere", 404)
            for page in ("queue", "trail", "trail.csv", "overview"):
                await ask("GET", f"/console/{page}")
            for path in ("/readyz", "/metrics", "/openapi.json"):
                await ask("GET", path)
