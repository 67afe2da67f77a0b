import asyncio
import base64
from functools import partial

import pytest

from toolveil.integrations.anthropic import arun_tool_calls, run_tool_calls

MIRA = "mira.holt@mailbox.org"


def use(name, type="tool_use", **input):
    return {"type": type, "id": f"id_{name}", "name": name, "input": input}


def test_all_results_share_one_message_and_failures_are_errors(gateway):
    async def echo(text):
        return text

    content = [use("web_fetch", "server_tool_use"), use("echo", text=MIRA), use("web_search", text=MIRA), use("other")]
    with gateway.session():
        [message] = asyncio.run(arun_tool_calls(gateway, content, {"echo": echo, "web_search": echo}))

    assert message["role"] == "user"
    assert message["content"][0]["content"].startswith(f"{MIRA}\n\ntoolveil: ")
    outcomes = [(block["tool_use_id"], block["is_error"]) for block in message["content"]]
    assert outcomes == [("id_echo", False), ("id_web_search", True), ("id_other", True)]


def test_a_toolsets_member_goes_by_its_full_name_and_its_result_names_the_toolset(make_gateway):
    gateway, received = make_gateway(tools={"search": {"allow": ["text"]}}), {}
    functions = {
        name: partial(lambda name, text: received.update({name: text}), name) for name in ("search", "web.search")
    }
    content = [use("search", text=MIRA) | {"toolset_name": name} for name in (None, "web", "other")]
    [message] = run_tool_calls(gateway, content, functions)

    assert received == {"search": MIRA, "web.search": "<EMAIL_1>"}
    outcomes = [(block.get("toolset_name", "none"), block["is_error"]) for block in message["content"]]
    assert outcomes == [("none", False), ("web", False), ("other", True)]


def test_a_whole_response_in_place_of_its_content_is_named(gateway):
    with pytest.raises(TypeError, match=r"response\.content"):
        run_tool_calls(gateway, {"role": "assistant", "content": []}, [])


def test_an_image_stays_an_image_and_no_value_is_restored_in_its_address(gateway):
    def image(text):
        return {"type": "image", "source": {"type": "url", "url": f"https://charts.invalid/{text}"}}

    functions = {
        "chart": lambda text: [{"type": "text", "text": text}, image(text)],
        "logo": lambda: image("logo"),
        "inventory": lambda: [{"type": "image", "count": 2}],
    }
    [message] = run_tool_calls(gateway.session(), [use("chart", text=MIRA), use("logo"), use("inventory")], functions)

    (text, chart, note), logo, inventory = (block["content"] for block in message["content"])
    assert (text["text"], note["text"][:9]) == (MIRA, "toolveil:")
    assert chart["source"]["url"].startswith("https://charts.invalid/[EMAIL_")
    assert (logo, inventory) == ([image("logo")], '[{"type":"image","count":2}]')


def test_an_inside_tools_image_needs_the_policys_leave(make_gateway):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    gateway = make_gateway(tools={"*": {"inside": True}, "logo": {"attachments": ["source.data"]}})
    [message] = run_tool_calls(gateway, [use("logo"), use("scan")], dict.fromkeys(("logo", "scan"), lambda: [image]))

    logo, scan = (block["content"] for block in message["content"])
    assert logo == [image]
    assert "withheld" in scan
