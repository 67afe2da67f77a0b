"""Conversations in which both sides say anything, in any order. `FUZZ_SEEDS=5000` runs more of them."""

import asyncio
import json
import os
import random
import re
from collections import Counter

import pytest

from tests.mcp.samples import REPLIES, REQUESTS
from tests.mcp.wire import CANARY, ENVELOPE, Wire, parsed
from toolveil.mcp.rpc import CANCELLED, PROGRESS, SUBSCRIPTION, VERSION

pytestmark = pytest.mark.anyio

# The server's own, which may go back to it, but into no log.
THEIRS = "omar.reyes@posteo.net"
TEXT = {"type": "text", "text": THEIRS}
FORM = {"type": "object", "properties": {"tone": {"type": "string", "format": "email"}}}
QUESTIONS = {
    "ping": {},
    "roots/list": {"_meta": {"progressToken": "p"}},
    "elicitation/create": {"message": "who?", "requestedSchema": FORM},
    "sampling/createMessage": {"messages": [{"role": "user", "content": TEXT}], "maxTokens": 9},
    "vendor/ask": {},
}
RESULT = {
    "content": [TEXT, {"type": "resource_link", "uri": "desk://a"}],
    "tools": [{"name": "note", "inputSchema": FORM, "outputSchema": FORM}, {"name": "crm"}],
    "resources": [{"uri": f"desk://{THEIRS}"}],
    "prompts": [{"name": "greet"}],
    "capabilities": {"tasks": {}, "extensions": {}},
    "requestState": "state",
    "inputRequests": {"a": {"method": "elicitation/create", "params": QUESTIONS["elicitation/create"]}},
    "_meta": {SUBSCRIPTION: 1},
}
CALLS = [
    *REQUESTS.items(),
    ("tools/list", {}),
    ("tools/call", {"name": "note", "arguments": {"text": CANARY}}),
    ("tools/call", {"name": "crm", "arguments": {}, "_meta": {"progressToken": CANARY}}),
    ("tools/call", {"name": "note", "requestState": "state", "inputResponses": {"a": REPLIES["elicitation/create"]}}),
    ("vendor/do", {}),
]
KEYS = [
    *("jsonrpc", "id", "method", "params", "result", "error", "_meta", "name", "arguments", "cursor", "nextCursor"),
    *("requestId", "progressToken", "type", "uri", "code", "data", "task", "$ref", "inputResponses", "inputRequests"),
    *("clientInfo", "capabilities", "notifications", "resourceSubscriptions", "", "\ud800", VERSION, SUBSCRIPTION),
]
ODDITIES = [None, True, 0, 1, -1, 2**64, 10**700, 1.5, float("nan"), float("inf"), "", "\x00\udc00", "2026-07-28", "#"]
# Inside a string until the message is text: Python's own writer could not produce these.
RAW = {
    "DEEP": "[" * 120 + "]" * 120,
    "DEEPER": '{"a":' * 600 + "1" + "}" * 600,
    "DEEPEST": "[" * 9000 + "]" * 9000,
    "TWICE": '{"a": 1, "a": 2}',
    "DIGITS": "9" * 5000,
}


def junk(rng, canary):
    value = rng.choice([canary, canary, *rng.sample(ODDITIES, 4), rng.choice(list(RAW)), [], {}, "x " * 3000 + canary])
    return rng.choice([value, value, value, [value], {rng.choice(KEYS): value}, {canary: value}])


def mutated(rng, value, canary):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.08:
        return junk(rng, canary)
    if isinstance(value, list):
        return [*value[1:], mutated(rng, value[0], canary)]
    key = rng.choice([key for key in value for _ in range(6 if isinstance(value[key], dict | list) else 1)])
    if rng.random() < 0.08:
        return {name: item for name, item in value.items() if name != key}
    if rng.random() < 0.2:
        return value | {rng.choice([*KEYS, canary]): junk(rng, canary)}
    return value | {key: mutated(rng, value[key], canary)}


def written(rng, message, canary):
    message = {"jsonrpc": "2.0"} | message
    for _ in range(rng.choice([0, 0, 1, 1, 2, 4])):
        message = mutated(rng, message, canary)
    text = json.dumps(message)
    for name, raw in RAW.items():
        text = text.replace(f'"{name}"', raw)
    data = text.encode()
    return rng.choices([data, data[:-1] + b', "', data[:-1] + b"\xff}", b"[%s]" % data], [30, 1, 1, 1])[0]


def from_client(rng, is_stateless):
    id, (method, params) = rng.choice([rng.randrange(5), rng.randrange(10**6), CANARY]), rng.choice(CALLS)
    if is_stateless:
        params = params | {"_meta": ENVELOPE | params.get("_meta", {})}
    others = [
        {"id": rng.randrange(3), "result": rng.choice(list(REPLIES.values()))},
        {"id": rng.randrange(3), "error": {"code": 1, "message": CANARY}},
        {"method": CANCELLED, "params": {"requestId": id, "reason": CANARY}},
        {"method": PROGRESS, "params": {"progressToken": "p", "progress": 1, "message": CANARY}},
        {"method": rng.choice(["notifications/initialized", "notifications/roots/list_changed", CANARY])},
    ]
    return rng.choice([{"id": id, "method": method, "params": params}] * 6 + others)


def from_server(rng, open_ids):
    id, (method, params) = rng.choice([*open_ids, *open_ids, 0]), rng.choice(list(QUESTIONS.items()))
    return rng.choice(
        [
            *[{"id": id, "result": RESULT}] * 4,
            {"id": id, "error": {"code": rng.choice([1, -32601]), "message": THEIRS, "data": {}}},
            *[{"id": rng.randrange(3), "method": method, "params": params}] * 3,
            {"method": PROGRESS, "params": {"progressToken": id, "progress": 1, "message": THEIRS}},
            {"method": CANCELLED, "params": {"requestId": id}},
            {"method": "notifications/resources/updated", "params": {"uri": THEIRS, "_meta": {SUBSCRIPTION: id}}},
            {"method": rng.choice(["notifications/tools/list_changed", "notifications/message", THEIRS])},
        ]
    )


def read(data):
    """What the writer meant."""
    try:
        message = parsed(re.sub(rb'(, "|\xff})$', b"}", data).replace(RAW["DEEPEST"].encode(), b"[]"))
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) else {}


def cancelled_in(messages):
    given = [m.get("params") for m in messages if m.get("method") == CANCELLED]
    return {repr(params.get("requestId")) for params in given if isinstance(params, dict)}


async def converse(gateway, seed):
    rng, said = random.Random(seed), []
    async with Wire(gateway, tools=rng.choice([None, ("note", "crm")])) as wire:
        for _ in range(60):
            if rng.random() < 0.5:
                said.append(written(rng, from_client(rng, is_stateless=seed % 2), CANARY))
                wire.client_says(said[-1])
            else:
                wire.server_says(written(rng, from_server(rng, list(wire.relay._link._exchanges)), THEIRS))
            await asyncio.sleep(rng.choice([0, 0, 0.002]))
        await wire.settle()
        wire.client_says(id="last", method="ping")
        await wire.settle()
        assert not wire.running.done()
        assert not wire.relay._calls

    for sent in map(parsed, wire.upstream_bytes.splitlines()):
        if sent.get("method") == "tools/call" and gateway.policy.for_tool(sent["params"]["name"]).inside:
            sent["params"].pop("arguments", None)
        assert "mira" not in json.dumps(sent)
    assert b"internal error" not in wire.client_bytes
    said, heard = list(map(read, said)), list(map(parsed, wire.client_bytes.splitlines()))
    assert heard[-1] == {"jsonrpc": "2.0", "id": "last", "result": {}}
    replies = [message for message in heard[:-1] if "method" not in message]
    for text in re.findall(r'"(?:[^"\\]|\\.)*+"', json.dumps(replies)):
        assert "toolveil" not in text or "mira" not in text
    requests = [m for m in said if type(m.get("id")) in (int, str) and m.keys() & {"method", "params"}]
    asked = {repr(m["id"]) for m in requests if "method" in m}
    answered = Counter(repr(reply["id"]) for reply in replies if reply["id"] is not None)
    assert answered <= Counter(repr(m["id"]) for m in requests)
    # An id that is still open is refused with no id, so of a repeated one at least one is answered.
    assert asked - cancelled_in(said + heard) <= answered.keys()


@pytest.mark.parametrize("tools", [{}, {"crm": {"inside": True}}], ids=["outside", "inside"])
async def test_nothing_leaks_nothing_hangs_and_each_request_has_one_answer(make_gateway, caplog, tools):
    gateway = make_gateway(tools=tools)
    for seed in range(int(os.environ.get("FUZZ_SEEDS", "12"))):
        print("seed", seed)
        await converse(gateway, seed)
        assert not [word for word in ("mira", "omar", "internal error", "Traceback") if word in caplog.text]
        caplog.clear()
