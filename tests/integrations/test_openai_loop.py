import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseCustomToolCall, ResponseFunctionToolCall, ResponseReasoningItem

from tests.samples import EMAIL, PDF, PHONE
from toolveil.integrations.openai import arun_tool_calls, run_tool_calls

MAIL = {"name": "mail", "parameters": {"type": "object", "properties": {"to": {"format": "email"}}}}
RUNNERS = {"sync": run_tool_calls, "async": lambda *given, **options: asyncio.run(arun_tool_calls(*given, **options))}


@pytest.fixture(params=RUNNERS)
def run(request):
    return RUNNERS[request.param]


@pytest.fixture
def received():
    return []


@pytest.fixture
def functions(received):
    def note(text):
        received.append(text)
        return {"saved": text}

    return {"note": note, "mail": lambda to: received.append(to)}


def message_with(*calls):
    items = [
        {"id": f"c{number}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for number, (name, arguments) in enumerate(calls)
    ]
    return {"role": "assistant", "tool_calls": items}


def chat_calls(*calls):
    return ChatCompletionMessage.model_validate(message_with(*calls)).tool_calls


def noted(result, path):
    note = f"toolveil: the tool got placeholders instead of personal data in {path}, whatever its result shows."
    return f"{result}\n\n{note}"


def test_chat_completions(gateway, run, functions, received):
    calls = chat_calls(("note", json.dumps({"text": EMAIL})), ("mail", json.dumps({"to": EMAIL})))
    done, refused = run(gateway.session(), calls, functions, tools=[{"type": "function", "function": MAIL}])
    assert done == {"role": "tool", "tool_call_id": "c0", "content": noted(f'{{"saved":"{EMAIL}"}}', "text")}
    assert refused["content"].startswith("toolveil blocked this call, and the tool did not run: EMAIL at to")
    [token] = received
    assert token.startswith("[EMAIL_")


def test_responses(gateway, run, functions, received):
    output = [
        ResponseReasoningItem(id="r", type="reasoning", summary=[]),
        ResponseFunctionToolCall(type="function_call", call_id="a", name="mail", arguments=json.dumps({"to": EMAIL})),
        ResponseCustomToolCall(type="custom_tool_call", call_id="b", name="note", input=f"ring {PHONE}"),
    ]
    refused, done = run(gateway, output, functions, tools=[{"type": "function", **MAIL}, {"type": "web_search"}])
    assert (refused["type"], refused["call_id"]) == ("function_call_output", "a")
    assert "blocked" in refused["output"]
    output = noted('{"saved":"ring <PHONE_1>"}', "its input")
    assert done == {"type": "custom_tool_call_output", "call_id": "b", "output": output}
    assert received == ["ring <PHONE_1>"]


def test_a_custom_chat_tool_gets_free_text(gateway, run, functions, received):
    call = {"id": "c", "type": "custom", "custom": {"name": "note", "input": EMAIL}}
    run(gateway, ChatCompletionMessage(role="assistant", tool_calls=[call]).tool_calls, functions)
    assert received == ["<EMAIL_1>"]


def test_each_bad_call_gets_an_answer_and_runs_nothing(gateway, run, functions, received):
    bad = [("gone", "{}"), ("", "{}"), ("note", f'{{"text": "{EMAIL}'), ("note", "[1]"), ("note", '{"other": 1}')]
    messages = run(gateway, chat_calls(*bad), functions)
    assert [message["content"][:6] for message in messages] == ["Error:"] * len(bad)
    assert received == run(gateway, None, functions) == []


def test_a_withheld_result_does_not_claim_that_the_tool_never_ran(make_gateway, run):
    gateway = make_gateway(tools={"export": {"inside": True}})
    [message] = run(gateway.session(), chat_calls(("export", "")), {"export": lambda: PDF})
    assert message["content"].startswith("The tool ran")


def test_async_functions_need_the_async_loop(gateway):
    async def note(text):
        return text

    calls = chat_calls(("note", json.dumps({"text": EMAIL})))
    assert asyncio.run(arun_tool_calls(gateway, calls, [note]))[0]["content"] == noted("<EMAIL_1>", "text")
    with pytest.raises(TypeError, match="is async"):
        run_tool_calls(gateway, calls, [note])


class ScriptedModel(BaseHTTPRequestHandler):
    """Calls the tool with the user's words, then repeats its result."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        message = {"role": "assistant", "content": last["content"]}
        if last["role"] == "user":
            message = message_with(("create_ticket", json.dumps({"body": last["content"]})))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message}]}).encode())


def test_the_example():
    with HTTPServer(("127.0.0.1", 0), ScriptedModel) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}", "OPENAI_API_KEY": "unused"}
        settings |= {"TOOLVEIL_RULES_ONLY": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        command = [sys.executable, Path(__file__).parents[2] / "examples/openai_loop.py", "scripted"]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=120)
        server.shutdown()
    assert result.returncode == 0, result.stderr
    desk, agent = result.stdout.split("\n", 1)
    assert re.search(r"I am \[PERSON_NAME_\w{8}\], \[PHONE_\w{8}\]\.", desk)
    assert f"Mira Holt, {PHONE}" in agent


def responses_call(name, arguments, **more):
    return ResponseFunctionToolCall(
        type="function_call", call_id="c", name=name, arguments=json.dumps(arguments), **more
    )


def test_a_namespaces_tool_has_its_own_policy_function_and_schema(run, make_gateway, received):
    gateway = make_gateway(tools={"mail": {"allow": ["to"]}, "web.mail": {"reshape": ["to"]}})
    tools = [{"type": "namespace", "name": "web", "description": "", "tools": [{"type": "function", **MAIL}]}]
    functions = {"mail": lambda to: received.append(("bare", to)), "web.mail": lambda to: received.append(("web", to))}
    caller = {"type": "program", "caller_id": "p"}

    [item] = run(
        gateway, [responses_call("mail", {"to": EMAIL}, namespace="web", caller=caller)], functions, tools=tools
    )
    assert (received, item["caller"]) == ([("web", "user1@redacted.invalid")], caller)
    [item] = run(gateway, [responses_call("mail", {"to": EMAIL}, namespace="other")], functions, tools=tools)
    assert "no such tool" in item["output"]
    assert "caller" not in item
    # How a deferred tool outside any namespace is called.
    run(gateway, [responses_call("mail", {"to": EMAIL}, namespace="mail")], functions, tools=tools)
    assert received[1:] == [("bare", EMAIL)]


def test_an_image_stays_an_image_and_code_reads_a_result_without_the_note(run, gateway, functions):
    image = {"type": "input_image", "image_url": "https://charts.invalid/1.png"}
    calls = [
        responses_call("chart", {"text": EMAIL}),
        responses_call("note", {"text": EMAIL}, caller={"type": "program", "caller_id": "p"}),
    ]
    chart, note = run(gateway.session(), calls, functions | {"chart": lambda text: image})
    assert [part["type"] for part in chart["output"]] == ["input_image", "input_text"]
    assert chart["output"][0] == image
    assert json.loads(note["output"]) == {"saved": EMAIL}
