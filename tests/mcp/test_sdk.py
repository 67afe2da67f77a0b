"""The real command between the official SDK's client and real servers."""

import asyncio
import os
import re
import shutil
import socket
import sys
import threading
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from tests.mcp.wire import CANARY
from tests.parts import need, need_module

need_module("mcp")

import mcp_types as types  # noqa: E402
import uvicorn  # noqa: E402
from mcp import Client, StdioServerParameters  # noqa: E402

from tests.mcp import server  # noqa: E402

pytestmark = pytest.mark.anyio

TOKEN = r"\[EMAIL_[0-9A-F]+\]"
POLICY = """
[tools."crm_*"]
inside = true
[tools.crm_mail]
inside = true
restore = [{path = "to", categories = ["EMAIL"]}]
[tools."*/*"]
inside = false
"""


def proxy(*arguments, **variables):
    command = ["-m", "toolveil", "mcp", *map(str, arguments)]
    return StdioServerParameters(command=sys.executable, args=command, env=os.environ | variables)


@contextmanager
def serving(record, build=server.build, **options):
    """The SDK's server on loopback. Each request's address, headers and body are added to `record`."""
    app = build().streamable_http_app(**options)

    def note(data):
        with record.open("ab") as file:
            file.write(data)

    async def recording(scope, receive, send):
        async def noting():
            message = await receive()
            note(message.get("body", b""))
            return message

        if scope["type"] == "http":
            headers = b"".join(b"%s: %s\n" % header for header in scope["headers"])
            note(b"%s %s?%s\n%s" % (scope["method"].encode(), scope["raw_path"], scope["query_string"], headers))
        await app(scope, noting, send)

    running = uvicorn.Server(uvicorn.Config(recording, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture
def record(tmp_path):
    return tmp_path / "upstream"


@pytest.fixture
def upstream(request, record):
    if request.param == "stdio":
        need(shutil.which("tee"), "tee")
        yield ["--", "sh", "-c", 'tee "$0" | "$1" "$2"', record, sys.executable, server.__file__]
    else:
        with serving(record) as url:
            yield ["--url", url, "--header", "Authorization: Bearer ${DESK_KEY}"]


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"contact": CANARY})


async def sample(context, params):
    return types.CreateMessageResult(role="assistant", model="small", content=types.TextContent(text=CANARY))


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri=f"file:///home/{CANARY}", name=CANARY)])


async def text(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def check_cancellation(client):
    progress = asyncio.Queue()

    async def report(*values):
        progress.put_nowait(values)

    slow = asyncio.create_task(client.call_tool("linger", {"text": CANARY}, progress_callback=report))
    assert await progress.get() == (1735689600000, 4155550137, f"working on {CANARY}")
    assert await text(client, "echo", text="meanwhile") == "meanwhile"
    slow.cancel()
    assert await text(client, "was_cancelled") == "true"


async def check_inside(client):
    messages = []

    async def report(done, total, message):
        messages.append(message)

    found = await client.call_tool("crm_lookup", progress_callback=report)
    token = found.structured_content["contact"]
    assert re.fullmatch(TOKEN, token)
    assert token in found.content[0].text
    mailed = await client.call_tool("crm_mail", {"to": token, "body": f"Dear {token}"})
    assert mailed.structured_content == {"result": [True, False]}
    assert await text(client, "spell", text=token) == " ".join(token)
    assert messages == [f"found {token}"]


@pytest.mark.parametrize("upstream", ["stdio", "http"], indirect=True)
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")])
async def test_a_whole_conversation_and_the_canary_is_in_no_byte_upstream(upstream, record, tmp_path, mode, version):
    (tmp_path / "policy.toml").write_text(POLICY)
    client = Client(
        proxy("--policy", tmp_path / "policy.toml", *upstream, DESK_KEY="sesame"),
        mode=mode,
        client_info=types.Implementation(name="desk", version="1.0", title=f"Desk of {CANARY}"),
        elicitation_callback=elicit,
        sampling_callback=sample,
        list_roots_callback=list_roots,
    )
    uri = f"desk://people/{quote(CANARY)}"
    async with asyncio.timeout(120), client:
        assert client.protocol_version == version
        refused = await client.call_tool("invite", {"address": CANARY})
        assert refused.is_error
        assert "toolveil blocked this call" in refused.content[0].text

        echoed = await client.call_tool("echo", {"text": f"Tell {CANARY}"}, meta={"user": CANARY})
        assert echoed.content[0].text == echoed.structured_content["result"] == f"Tell {CANARY}"
        token = (await text(client, "spell", text=CANARY)).replace(" ", "")
        assert re.fullmatch(TOKEN, token)
        assert (await client.call_tool("interview")).structured_content == {"result": [CANARY] * 3}
        assert (await client.get_prompt("greet", {"who": CANARY})).messages[0].content.text == f"Greet {CANARY}"
        assert (await client.read_resource(uri)).contents[0].text == f"File of {CANARY}"
        completed = await client.complete(
            types.PromptReference(name="greet"), {"name": "who", "value": CANARY}, {"cc": CANARY}
        )
        assert completed.completion.values == [CANARY, CANARY]
        if mode != "legacy":
            async with client.listen(resource_subscriptions=[uri]) as changes:
                await client.call_tool("touch", {"uri": uri})
                assert (await anext(changes)).uri == uri
        await check_cancellation(client)
        await check_inside(client)

    sent = record.read_text()
    assert "mira" not in sent
    assert token in sent
    if "--url" in upstream:
        assert sent.count("authorization: Bearer sesame\n") == sent.count(" /mcp?\n")
        if mode != "legacy":
            assert f"mcp-param-text: Tell {token}\n" in sent
            assert f"mcp-name: desk://people/{quote(token)}\n" in sent
        else:
            assert "DELETE /mcp" in sent


async def test_two_accounts_at_one_server_share_nothing(record):
    with serving(record, json_response=True) as url:
        own, others = (proxy("--url", url, "--header", f"Authorization: Bearer {name}") for name in ("ana", "ben"))
        async with Client(own, mode="legacy") as one, Client(others) as other:
            spelt = await asyncio.gather(*(text(client, "spell", text=CANARY) for client in (one, other)))
            first, second = (token.replace(" ", "") for token in spelt)
            assert first != second
            echoes = [text(client, "echo", text=f"{CANARY} {first} {second}") for client in (one, other)]
            assert await asyncio.gather(*echoes) == [f"{CANARY} {CANARY} {second}", f"{CANARY} {first} {CANARY}"]
