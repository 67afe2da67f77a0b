"""What reaches the server, message by message."""

import asyncio
import copy
import json
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.mcp.samples import REPLIES, REQUESTS
from tests.mcp.wire import CANARY, ENVELOPE, Wire, text_of
from toolveil.mcp import plumbing
from toolveil.payload import MAX_BYTES

pytestmark = pytest.mark.anyio

EXTRAS = dict.fromkeys(("cursor", "requestState", "progressToken", "requestId", "name", "arguments", "new"), CANARY)


def tainted(value):
    """Copies of `value` with the canary in place of each part, and beside each member, as a key and as a value."""
    yield CANARY
    if isinstance(value, dict):
        yield value | {CANARY: 1}
        yield from (value | {key: CANARY} for key in EXTRAS)
        yield value | {"inputResponses": {"a": CANARY}}
        yield value | {"_meta": EXTRAS}
        for key in value:
            yield from (value | {key: item} for item in tainted(value[key]))
    elif isinstance(value, list):
        yield from ([item] for item in tainted(value[0]))


@pytest.mark.parametrize("method", REQUESTS)
async def test_a_request_arrives_whole_and_no_place_in_it_carries_the_canary(gateway, method):
    async with Wire(gateway) as wire:
        wire.client_says(id=4111111111111111, method=method, params=REQUESTS[method])
        heard, reply = await wire.answer(result={})
        expected = copy.deepcopy(REQUESTS[method])
        if "_meta" in expected:
            expected["_meta"]["progressToken"] = heard["id"]
        assert heard.get("params", {}) == expected
        assert reply == {"jsonrpc": "2.0", "id": 4111111111111111, "result": {}}

        variants = list(tainted(REQUESTS[method]))
        for index, params in enumerate(variants):
            wire.client_says(id=f"{CANARY} {index}", method=method, params=params, extra=CANARY)
        await wire.settle()
    assert b"mira" not in wire.upstream_bytes
    assert b"[EMAIL_" in wire.upstream_bytes
    assert wire.client_bytes.count(b"\n") == 1 + len(variants)
    assert b"internal error" not in wire.client_bytes


@pytest.mark.parametrize("method", REPLIES)
async def test_so_does_a_reply_and_the_server_is_always_answered(gateway, method):
    error = {"code": -32603, "message": "failed", "data": {"why": "none"}}
    async with Wire(gateway) as wire:
        for response in ({"result": REPLIES[method]}, {"error": error}):
            [(kind, body)] = response.items()
            for index, variant in enumerate([body, *tainted(body)]):
                wire.server_says(id=f"q{index}", method=method)
                wire.client_says(id=(await wire.client_hears())["id"], extra=CANARY, **{kind: variant})
                heard = await wire.server_hears()
                assert heard["id"] == f"q{index}"
                assert index or heard[kind] == body
    assert b"mira" not in wire.upstream_bytes


async def test_notifications(gateway):
    progress = {"progressToken": "4155550137", "progress": 4155550137, "total": 1735689600000, "message": "half"}
    async with Wire(gateway) as wire:
        wire.server_says(id=1, method="roots/list", params={"_meta": {"progressToken": "4155550137"}})
        await wire.client_hears()
        wire.client_says(method="notifications/progress", params=progress)
        assert (await wire.server_hears())["params"] == progress
        for method in ("progress", "initialized", "roots/list_changed", "cancelled", CANARY):
            for params in tainted(progress):
                wire.client_says(method=f"notifications/{method}", params=params)
        wire.client_says(id=CANARY, result={})
        await wire.settle()
    assert b"mira" not in wire.upstream_bytes


@pytest.mark.parametrize(
    ("raw", "id", "code", "cause"),
    [
        (b'{"jsonrpc":"2.0","id":1,"method":"vendor/mira"}', 1, -32601, "not one that toolveil can inspect"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"mira":1,"mira":2}}', 1, -32600, "duplicate key"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":["mira"]}', 1, -32600, "not a JSON-RPC"),
        (b'{"jsonrpc":"2.0","id":{"mira":1},"method":"ping"}', None, -32600, "not a JSON-RPC"),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":"mira\xff"}}', 1, -32700, "UTF-8"),
        (b'[{"jsonrpc":"2.0","id":1,"method":"ping"}]', None, -32600, "batches"),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"cursor":"mira"}}', 1, -32602, "server issued"),
        (b"[" * 100_000, None, -32600, "is nested"),
        (b"mira", None, -32700, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_inspected_is_refused_without_being_quoted(gateway, raw, id, code, cause):
    async with Wire(gateway) as wire:
        wire.client_says(raw)
        reply = await wire.client_hears()
    assert (reply["id"], reply["error"]["code"]) == (id, code)
    assert cause in reply["error"]["message"]
    assert b"mira" not in wire.client_bytes
    assert wire.upstream_bytes == b""


async def test_numbers_keep_their_spelling_both_ways(gateway):
    numbers = b'"n": [1.10, -0, 1E3, 123456789012345678901234567890]'
    async with Wire(gateway) as wire:
        arguments = b'{%s, "to": "%s"}' % (numbers, CANARY.encode())
        wire.client_says(
            b'\xef\xbb\xbf{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"note","arguments":%s}}\r\n'
            % arguments
        )
        heard = await wire.server_hears()
        echo = b'{%s, "to": "%s"}' % (numbers, heard["params"]["arguments"]["to"].encode())
        wire.server_says(b'{"jsonrpc":"2.0","id":%d,"result":{"structuredContent":%s}}' % (heard["id"], echo))
        await wire.client_hears()
    assert numbers in wire.upstream_bytes
    assert arguments in wire.client_bytes


async def test_what_the_server_issued_goes_back_as_it_was(gateway):
    state, uri = "415-555-0137", "file:///home/dana.whitfield@mailbox.org/notes"
    form = {"properties": {"to": {"format": "email"}}}
    question = {"method": "elicitation/create", "params": {"message": "To whom?", "requestedSchema": form}}
    async with Wire(gateway) as wire:
        wire.client_says(id=1, method="resources/list")
        await wire.answer(result={"resources": [{"uri": uri}], "nextCursor": state})
        wire.client_says(id=2, method="resources/list", params={"cursor": state})
        assert (await wire.answer(result={}))[0]["params"] == {"cursor": state}
        wire.client_says(id=3, method="resources/read", params={"uri": uri})
        heard, _ = await wire.answer(result={"requestState": state + "8", "inputRequests": {state: question}})
        assert heard["params"] == {"uri": uri}

        retry = {"uri": uri, "requestState": state + "8", "inputResponses": {state: {"action": "decline"}}}
        wire.client_says(id=4, method="resources/read", params=retry)
        assert (await wire.answer(result={}))[0]["params"] == retry
        retry["inputResponses"][state] = {"action": "accept", "content": {"to": CANARY}}
        wire.client_says(id=5, method="resources/read", params=retry)
        assert "EMAIL at content.to cannot be replaced" in (await wire.client_hears())["error"]["message"]


async def test_a_policy_can_let_roots_through(make_gateway):
    async with Wire(make_gateway(tools={"roots/list": {"allow": ["roots.uri"]}})) as wire:
        wire.server_says(id=1, method="roots/list")
        await wire.client_hears()
        wire.client_says(id=1, result={"roots": [{"uri": f"file:///home/{CANARY}", "name": CANARY}]})
        [root] = (await wire.server_hears())["result"]["roots"]
    assert root["uri"] == f"file:///home/{CANARY}"
    assert root["name"].startswith("[EMAIL_")


async def test_a_tools_allowance_does_not_extend_to_meta(make_gateway):
    async with Wire(make_gateway(tools={"note": {"allow": ["**"]}})) as wire:
        wire.call(1, "note", {"to": CANARY}, _meta={"to": CANARY})
        params = (await wire.server_hears())["params"]
    assert params["arguments"] == {"to": CANARY}
    assert params["_meta"]["to"].startswith("[EMAIL_")


async def test_schemas_are_learnt_from_every_page_and_again_after_a_change(gateway):
    strict = {"name": "invite", "inputSchema": {"properties": {"to": {"format": "email"}}}}
    async with Wire(gateway, tools=None) as wire:
        wire.call(1, "invite", {"to": CANARY}, _meta=ENVELOPE)
        wire.server_says(id=(await wire.server_hears())["id"], result={"tools": [], "nextCursor": "2"})
        heard, reply = await wire.answer(result={"tools": [strict]})
        assert heard["params"] == {"_meta": ENVELOPE, "cursor": "2"}
        assert (reply["result"]["isError"], reply["result"]["resultType"]) == (True, "complete")
        assert "breaking the tool's JSON Schema" in text_of(reply)

        wire.server_says(method="notifications/tools/list_changed")
        assert (await wire.client_hears())["method"] == "notifications/tools/list_changed"
        wire.call(2, "invite", {"to": CANARY})
        assert (await wire.answer(error={"code": -32603, "message": "busy"}))[1]["error"]["message"] == "busy"

        wire.client_says(id=3, method="tools/list")
        await wire.answer(result={"tools": [{"name": "invite", "inputSchema": {}}]})
        wire.call(4, "invite", {"to": CANARY})
        assert (await wire.server_hears())["params"]["arguments"]["to"].startswith("[EMAIL_")


async def test_what_is_found_in_the_clients_name_is_not_remembered(gateway):
    async with Wire(gateway) as wire:
        wire.client_says(id=1, method="initialize", params={"clientInfo": {"password": "Windsurfer2"}})
        assert "Windsurfer2" not in str((await wire.answer(result={}))[0])
        wire.call(2, "note", {"text": "Windsurfer2 crashed"})
        assert (await wire.server_hears())["params"]["arguments"] == {"text": "Windsurfer2 crashed"}


async def test_tasks_are_neither_offered_nor_relayed(gateway):
    capabilities = {"tasks": {"list": {}}, "extensions": {"io.modelcontextprotocol/tasks": {}}}
    async with Wire(gateway) as wire:
        wire.client_says(id=1, method="initialize", params={"capabilities": capabilities})
        heard, reply = await wire.answer(result={"capabilities": capabilities})
        assert heard["params"] == reply["result"] == {"capabilities": {"extensions": {}}}
        wire.call(2, "note", task={"ttl": 60000})
        assert "does not relay tasks" in text_of(await wire.client_hears())


class Stall:
    """A detector that waits on calls to `slow`."""

    def __init__(self):
        self.entered, self.go = threading.Event(), threading.Event()

    def detect(self, scan):
        if scan.tool_name == "slow":
            self.entered.set()
            self.go.wait(30)
        return []


async def test_a_slow_call_holds_up_no_other_and_once_cancelled_never_leaves(make_gateway):
    stall = Stall()
    async with Wire(make_gateway(options={"detectors": [stall]}), tools=("slow", "note")) as wire:
        wire.call(1, "slow", {"text": "some words"})
        assert await asyncio.to_thread(stall.entered.wait, 30)
        wire.call(2, "note")
        assert (await wire.answer(result={}))[1]["id"] == 2
        wire.client_says(method="notifications/cancelled", params={"requestId": 1})
        stall.go.set()
        wire.call(3, "note")
        assert (await wire.answer(result={}))[1]["id"] == 3
    assert not re.search(b"slow|cancelled", wire.upstream_bytes)


@pytest.mark.parametrize("extra", [{"reason": f"{CANARY} left"}, {CANARY: "blocks the notification"}])
async def test_a_cancellation_follows_its_call(gateway, extra):
    async with Wire(gateway) as wire:
        wire.call("a", "note")
        heard = await wire.server_hears()
        wire.client_says(method="notifications/cancelled", params={"requestId": "a"} | extra)
        assert (await wire.server_hears())["params"]["requestId"] == heard["id"]
        wire.server_says(id=heard["id"], result={})
        await wire.settle()
    assert b"mira" not in wire.upstream_bytes
    assert wire.client_bytes == b""


async def test_requests_wait_for_the_handshake(gateway):
    async with Wire(gateway) as wire:
        wire.client_says(id=1, method="initialize", params=REQUESTS["initialize"])
        wire.client_says(method="notifications/initialized")
        wire.client_says(id=2, method="ping")
        assert (await wire.answer(result={}))[0]["method"] == "initialize"
        assert [(await wire.server_hears())["method"] for _ in range(2)] == ["notifications/initialized", "ping"]


async def test_a_held_call_is_reported_to_the_model(make_gateway):
    async with Wire(make_gateway(review=True)) as wire:
        wire.call(1, "note", {"to": CANARY})
        assert "holding this call for a person to review" in text_of(await wire.client_hears())
    assert b"tools/call" not in wire.upstream_bytes


async def test_a_dying_server_answers_everything_that_is_open_held_calls_too(make_gateway):
    async with Wire(make_gateway(review=True, review_wait=100)) as wire:
        for id in range(10):
            wire.call(id, "note", {"to": CANARY})
        wire.call(10, "note")
        await wire.server_hears()
        wire.gone.set_result("it died")
        assert await wire.running == "it died"
        replies = [await wire.client_hears() for _ in range(11)]
    assert {reply["id"]: reply["error"]["message"] for reply in replies} == dict.fromkeys(
        range(11), "toolveil: it died"
    )


async def test_arguments_over_the_gateways_limit_are_blocked(gateway):
    async with Wire(gateway) as wire:
        wire.call(1, "note", {"text": "a" * (MAX_BYTES + 1)})
        assert "larger than the limit" in text_of(await wire.client_hears())


KEYS = st.sampled_from(["type", "size", "annotations", "audience", "text"])
VALUES = st.recursive(
    st.sampled_from([None, True, 1, "text", "user", "secret"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(VALUES)
def test_plumbing_and_data_join_again_in_order_and_all_data_was_in_view(value):
    data, join = plumbing.split(value, plumbing.CONTENT)
    assert json.dumps(join(data)) == json.dumps(value)
    changed = data if data is plumbing.NOTHING else json.loads(json.dumps(data).replace("secret", "x"))
    assert json.dumps(join(changed)) == json.dumps(value).replace("secret", "x")


async def test_a_key_or_a_number_in_meta_is_replaced_and_blocks_nothing(gateway):
    meta = {"turn": {"workspaces": {f"/home/{CANARY}/shop": {"branch": "main"}}, "phone": 4155550137}}
    async with Wire(gateway) as wire:
        wire.call(1, "note", {"text": "hello"}, _meta=meta)
        heard, reply = await wire.answer(result={})
        wire.call(2, "note", {"_meta": meta})
        assert "toolveil blocked" in text_of(await wire.client_hears())
    [(key, workspace)] = heard["params"]["_meta"]["turn"]["workspaces"].items()
    assert (key[:13], key[-6:], workspace) == ("/home/[EMAIL_", "]/shop", {"branch": "main"})
    assert (heard["params"]["_meta"]["turn"]["phone"], reply["result"]) == (0, {})


@pytest.mark.parametrize(
    ("annotations", "policy", "is_blocked"),
    [
        ({"destructiveHint": True}, {}, True),
        ({"destructiveHint": True}, {"save_placeholders": True}, False),
        ({"destructiveHint": True}, {"inside": True}, False),
        ({"destructiveHint": True, "readOnlyHint": True}, {}, False),
        ({"destructiveHint": False}, {}, False),
        ({}, {}, False),
    ],
)
async def test_a_tool_that_calls_itself_destructive_saves_no_placeholder(make_gateway, annotations, policy, is_blocked):
    async with Wire(
        make_gateway(tools={"store": policy}), tools=[{"name": "store", "annotations": annotations}]
    ) as wire:
        wire.call(1, "store", {"text": "hello"})
        await wire.answer(result={})
        wire.call(2, "store", {"text": CANARY})
        await wire.settle()
    assert (b"save_placeholders = true" in wire.client_bytes) == is_blocked
    assert wire.upstream_bytes.count(b"tools/call") == (1 if is_blocked else 2)
