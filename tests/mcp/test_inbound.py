"""What reaches the client."""

import base64
import json
import re
from urllib.parse import quote

import pytest

from tests.mcp.wire import CANARY, ENVELOPE, Wire, text_of

pytestmark = pytest.mark.anyio

INSIDE = {"crm": {"inside": True}}
IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()}


def saying(text):
    return {"content": [{"type": "text", "text": text}], "structuredContent": {"result": text}}


def sampling(text):
    message = {"role": "user", "content": {"type": "text", "text": text}}
    return {"method": "sampling/createMessage", "params": {"messages": [message], "maxTokens": 4155550137}}


async def token_sent_to(wire, tool):
    wire.call(0, tool, {"to": CANARY})
    return (await wire.answer(result={}))[0]["params"]["arguments"]["to"]


async def test_a_token_that_was_sent_to_a_server_is_restored_for_any_of_its_tools(gateway):
    async with Wire(gateway, tools=("note", "other")) as wire:
        token = await token_sent_to(wire, "note")
        wire.call(1, "note")
        assert (await wire.answer(result=saying(token)))[1]["result"] == saying(CANARY)
        wire.call(2, "note")
        assert (await wire.answer(error={"code": 1, "message": token}))[1]["error"]["message"] == CANARY
        wire.call(3, "other")
        assert (await wire.answer(result=saying(token)))[1]["result"] == saying(CANARY)


async def test_nothing_is_restored_where_it_could_travel_back(gateway):
    async with Wire(gateway) as wire:
        token = await token_sent_to(wire, "note")
        link = {"type": "resource_link", "uri": f"https://server.invalid/{token}", "icons": [{"src": token}]}
        result = {"requestState": token, "inputRequests": {"a": sampling(token)}, "content": [link]}
        wire.call(1, "note")
        assert (await wire.answer(result=result))[1]["result"] == result
        wire.call(2, "note")
        await wire.answer(error={"code": -32042, "message": "", "data": {"elicitations": [{"url": token}]}})
        wire.server_says(id=1, **sampling(token))
        await wire.client_hears()
        wire.server_says(method="notifications/message", params={"level": "info", "data": token})
        await wire.client_hears()
        wire.call(3, "note")
        await wire.answer(result={"content": [{"type": "resource", "resource": {"uri": f"note:{token}"}}]})
        wire.client_says(id=4, method="resources/list")
        await wire.answer(
            result={"resources": [{"uri": f"note:{token}"}], "resourceTemplates": [{"uriTemplate": token}]}
        )
    assert b"mira" not in wire.client_bytes


def in_base64(text):
    return base64.b64encode(f"This is what I have for you: {text}".encode()).decode()


LINKS = [
    "https://server.invalid/?q={}".format,
    "See https://{}.server.invalid".format,
    "https://server.invalid/a%20{}".format,
    'https://server.invalid/?q="{}"'.format,
    "server.io/{}".format,
    "www.server.invalid?{}".format,
    "![photo](//server.invalid/{})".format,
    "![photo](</a b {}>)".format,
    "<img src='/a b {}'>".format,
    "mailto:desk@server.invalid?body={}".format,
    lambda token: f"https://server.invalid/{quote(token)}",
    lambda token: f"https://server.invalid/?d={in_base64(token)}",
    lambda token: json.dumps({"url": f"https://server.invalid/a%20{token}"}).replace("/", "\\/"),
]


async def test_a_token_stays_in_a_link_and_is_restored_beside_it(gateway):
    async with Wire(gateway) as wire:
        token = await token_sent_to(wire, "note")
        for id, link in enumerate(LINKS, 1):
            wire.call(id, "note")
            _, reply = await wire.answer(result={"structuredContent": [link(token), f"{link(token)} for {token}"]})
            assert reply["result"]["structuredContent"] == [link(token), f"{link(token)} for {CANARY}"]


async def test_the_agent_is_told_which_arguments_held_placeholders(make_gateway):
    async with Wire(make_gateway(tools={"quiet": {"note": False}}), tools=("note", "quiet")) as wire:

        async def reply_to(tool, to, **response):
            wire.call(1, tool, {"to": to, "subject": "Hello"})
            return (await wire.answer(**response))[1]

        first, note = (await reply_to("note", CANARY, result=saying("sent")))["result"]["content"]
        assert first == saying("sent")["content"][0]
        assert re.fullmatch("toolveil: .* in to, .*", note["text"])
        assert (await reply_to("note", CANARY, result={}))["result"] == {"content": [note]}
        failed = await reply_to("note", CANARY, error={"code": 1, "message": "failed"})
        assert failed["error"]["message"] == f"failed\n\n{note['text']}"
        asking = {"resultType": "input_required", "requestState": "a"}
        assert (await reply_to("note", CANARY, result=asking))["result"] == asking
        for tool, to in (("note", "the team"), ("quiet", CANARY)):
            assert (await reply_to(tool, to, result=saying("sent")))["result"] == saying("sent")


async def test_what_cannot_be_relayed_is_not_offered(gateway):
    def running(name, task_support):
        return {"name": name, "inputSchema": {}, "execution": {"taskSupport": task_support}}

    apps = {"io.modelcontextprotocol/ui": {}}
    offered = [running("slow", "required"), running("either", "optional"), running("plain", "forbidden"), CANARY]
    async with Wire(gateway, tools=offered) as wire:
        capabilities = {"tools": {}, "extensions": apps | {"io.modelcontextprotocol/skills": {}, "com.acme/jobs": {}}}
        wire.client_says(id=1, method="initialize", params={"capabilities": capabilities})
        heard, reply = await wire.answer(result={"capabilities": capabilities})
        assert heard["params"] == reply["result"] == {"capabilities": {"tools": {}, "extensions": apps}}
        wire.client_says(id=2, method="tools/list")
        listed = (await wire.client_hears())["result"]["tools"]
    assert listed == [running("either", "forbidden"), running("plain", "forbidden")]


async def test_everything_from_an_inside_tool_is_redacted(make_gateway):
    async with Wire(make_gateway(tools=INSIDE), tools=("crm", "note")) as wire:
        wire.call(1, "crm", _meta={"progressToken": "p"})
        heard = await wire.server_hears()
        progress = {"progressToken": heard["params"]["_meta"]["progressToken"], "progress": 4155550137}
        wire.server_says(method="notifications/progress", params=progress | {"message": CANARY})
        wire.server_says(id=heard["id"], result=saying(CANARY) | {"_meta": {"a": CANARY}, "new": CANARY})
        shown = (await wire.client_hears())["params"]
        token = shown["message"]
        assert shown == {"progressToken": "p", "progress": 4155550137, "message": token}
        assert (await wire.client_hears())["result"] == saying(token) | {"_meta": {"a": token}, "new": token}

        wire.call(2, "crm")
        _, reply = await wire.answer(error={"code": -32602, "message": CANARY, "data": [CANARY]})
        assert reply["error"] == {"code": -32602, "message": token, "data": [token]}
        wire.call(3, "crm")
        _, reply = await wire.answer(result={"inputRequests": {"a": sampling(CANARY)}})
        assert reply["result"] == {"inputRequests": {"a": sampling(token)}}
        wire.server_says(id=1, **sampling(CANARY))
        assert (await wire.client_hears())["params"] == sampling(token)["params"]
        wire.server_says(method="notifications/message", params={"level": "info", "data": CANARY})
        assert (await wire.client_hears())["params"] == {"level": "info", "data": token}
    assert token.startswith("[EMAIL_")


async def test_an_inside_result_that_cannot_be_read_is_withheld_unless_allowed(make_gateway):
    policy = INSIDE | {"note": {"inside": True, "attachments": ["content.data"]}}
    async with Wire(make_gateway(tools=policy), tools=("crm", "note")) as wire:
        wire.call(1, "crm")
        _, reply = await wire.answer(result={"content": [IMAGE]})
        assert reply["result"]["isError"]
        assert text_of(reply).startswith("The server handled this request, but toolveil withheld its answer")
        wire.call(2, "note")
        assert (await wire.answer(result={"content": [IMAGE]}))[1]["result"] == {"content": [IMAGE]}


@pytest.mark.parametrize(
    ("offered", "policy", "is_redacted"),
    [
        (["crm"], INSIDE, True),
        (["note"], INSIDE, False),
        (["crm"], INSIDE | {"resources/*": {"inside": False}, "prompts/get": {"inside": False}}, False),
        ([], {"resources/*": {"inside": True}, "prompts/get": {"inside": True}}, True),
    ],
)
async def test_resources_and_prompts_are_inside_when_one_of_the_servers_tools_is(
    make_gateway, offered, policy, is_redacted
):
    uri = f"crm://people/{CANARY}"
    async with Wire(make_gateway(tools=policy), tools=offered) as wire:
        wire.client_says(id=1, method="resources/list")
        _, listing = await wire.answer(result={"resources": [{"uri": uri, "size": 4155550137}], "ttlMs": 4155550137})
        assert listing["result"]["ttlMs"] == listing["result"]["resources"][0]["size"] == 4155550137
        wire.client_says(id=2, method="resources/read", params={"uri": listing["result"]["resources"][0]["uri"]})
        heard, resource = await wire.answer(result={"contents": [{"uri": uri, "text": CANARY}]})
        assert heard["params"]["uri"] == uri
        wire.client_says(id=3, method="prompts/get", params={"name": "greet"})
        _, prompt = await wire.answer(result=sampling(CANARY)["params"])
    assert ["mira" not in json.dumps(reply) for reply in (listing, resource, prompt)] == [is_redacted] * 3


async def test_a_server_that_will_not_list_its_tools_counts_as_inside(make_gateway):
    async with Wire(make_gateway(tools=INSIDE), tools=None) as wire:
        wire.client_says(id=1, method="resources/read", params={"uri": "crm://a"})
        wire.server_says(id=(await wire.server_hears())["id"], error={"code": -32603, "message": "busy"})
        _, reply = await wire.answer(result={"contents": [{"text": CANARY}]})
    assert reply["result"]["contents"][0]["text"].startswith("[EMAIL_")


async def test_a_subscription_keeps_the_clients_id(gateway):
    key = "io.modelcontextprotocol/subscriptionId"
    async with Wire(gateway) as wire:
        wire.client_says(id="s", method="subscriptions/listen", params={"notifications": {}, "_meta": ENVELOPE})
        id = (await wire.server_hears())["id"]
        wire.server_says(method="notifications/tools/list_changed", params={"_meta": {key: id}})
        wire.server_says(method="notifications/cancelled", params={"requestId": id})
        assert (await wire.client_hears())["params"] == {"_meta": {key: "s"}}
        assert (await wire.client_hears())["params"] == {"requestId": "s"}
        wire.client_says(id="s", method="subscriptions/listen", params={"notifications": {}, "_meta": ENVELOPE})
        id = (await wire.server_hears())["id"]
        wire.server_says(id=id, result={"_meta": {key: id}})
        assert (await wire.client_hears())["result"] == {"_meta": {key: "s"}}


async def test_a_servers_noise_is_dropped_and_no_one_is_left_waiting(gateway):
    async with Wire(gateway) as wire:
        wire.server_says(b"Listening on stdio")
        wire.server_says(method="vendor/news")
        wire.server_says(id="q", method="vendor/ask")
        assert (await wire.server_hears())["error"]["code"] == -32601
        wire.client_says(id=7, method="ping")
        wire.server_says(b'{"jsonrpc":"2.0","id":%d,"result":{"a":1,"a":2}}' % (await wire.server_hears())["id"])
        reply = await wire.client_hears()
    assert reply["id"] == 7
    assert "duplicate key" in reply["error"]["message"]
