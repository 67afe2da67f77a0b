"""What sections of the manual take for granted. Each function sets it up, and after `yield` checks the outcome."""

import asyncio
import json
import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.detect.llm.model import completion, honest_reply
from tests.integrations.model import TOKEN
from tests.manual.reader import TOP
from tests.mcp.wire import ENVELOPE, line, text_of
from tests.parts import need_module
from toolveil import Gateway, Held, Policy

EMAIL = "mira@example.com"
GIVEN = {}


def given(page, section):
    def register(function):
        GIVEN[f"docs/{page}", section] = contextmanager(function)
        return function

    return register


def record_a_call(**settings):
    with Gateway(Policy(rules_only=True, **settings)) as gateway:
        return gateway.redact("send_email", {"body": f"Write to {EMAIL}, or to Zorbo"}).call_id


@contextmanager
def an_agents_parts(reader, fixture):
    """Gives a prompt for which the model calls `create_ticket`, and checks that the tool got a token."""
    received = []

    def create_ticket(body: str) -> str:
        """Open a ticket."""
        received.append(body)
        return "opened"

    reader.names |= {"gateway": fixture("gateway"), "create_ticket": create_ticket}
    with asyncio.Runner():  # the frameworks' `run_sync` takes the thread's loop, and would leave one open
        yield fixture("model").script("Open a ticket", ("create_ticket", {"body": EMAIL}))
    assert received
    assert all(map(TOKEN.fullmatch, received))


@given("library.md", "The OpenAI loop")
def openai_replies(reader, fixture):
    from openai import OpenAI

    with an_agents_parts(reader, fixture) as prompt, OpenAI() as client:
        messages, items = [{"role": "user", "content": prompt}], []
        message = client.chat.completions.create(model="scripted", messages=messages).choices[0].message
        fixture("model").script(prompt, ("create_ticket", {"body": EMAIL}))
        response = client.responses.create(model="scripted", input=messages)
        reader.names |= {"messages": messages, "items": items, "message": message, "response": response, "tools": []}
        reader.names["session"] = fixture("gateway").session()
        yield
        assert messages[-1]["content"] == items[-1]["output"]
        assert items[-1]["output"].startswith("opened\n\ntoolveil: ")


@given("frameworks.md", "Conversations")
def a_protected_agent(reader, fixture):
    need_module("pydantic_ai")
    from pydantic_ai import Agent

    from toolveil.integrations.pydantic_ai import Toolveil

    with an_agents_parts(reader, fixture) as prompt:
        agent = Agent(
            "openai:scripted", tools=[reader.names["create_ticket"]], capabilities=[Toolveil(fixture("gateway"))]
        )
        reader.names |= {"agent": agent, "prompt": prompt, "user": SimpleNamespace(email=EMAIL)}
        yield


@given("frameworks.md", "LangChain and LangGraph")
def langchain_parts(reader, fixture):
    need_module("langchain_openai")
    from langchain.agents import create_agent
    from langgraph.graph import MessagesState, StateGraph

    with an_agents_parts(reader, fixture) as prompt:
        reader.names |= {"create_agent": create_agent, "graph": StateGraph(MessagesState), "others": []}
        reader.names |= {"model": "openai:scripted", "tools": [reader.names["create_ticket"]]}
        yield
        reader.names["agent"].invoke({"messages": [prompt]})


@given("frameworks.md", "OpenAI Agents SDK")
def an_sdk_agent(reader, fixture):
    need_module("agents")
    from agents import Agent, Runner, function_tool

    with an_agents_parts(reader, fixture) as prompt:
        reader.names["agent"] = Agent(
            name="support", model="scripted", tools=[function_tool(reader.names["create_ticket"])]
        )
        yield
        Runner.run_sync(reader.names["agent"], prompt)


@given("frameworks.md", "Pydantic AI")
def pydantic_ai_parts(reader, fixture):
    need_module("pydantic_ai")
    from pydantic_ai import Agent

    with an_agents_parts(reader, fixture) as prompt:
        reader.names |= {"Agent": Agent, "model": "openai:scripted", "tools": [reader.names["create_ticket"]]}
        yield
        reader.names["agent"].run_sync(prompt)


@given("frameworks.md", "Anthropic")
def an_anthropic_reply(reader, fixture):
    need_module("anthropic")
    from anthropic import Anthropic

    with an_agents_parts(reader, fixture) as prompt, Anthropic() as client:
        messages = [{"role": "user", "content": prompt}]
        response = client.messages.create(model="scripted", max_tokens=99, messages=messages)
        reader.names |= {
            "messages": messages,
            "response": response,
            "session": fixture("gateway").session(),
            "tools": [],
        }
        yield


@given("mcp.md", "MCP proxy")
def a_help_desk(reader, fixture):
    from tests.mcp.test_sdk import serving

    params = {"name": "echo", "arguments": {"text": EMAIL}, "_meta": ENVELOPE}
    Path("client.jsonl").write_bytes(line({"id": 1, "method": "tools/call", "params": params}) + b"\n")
    with serving(Path("upstream").absolute()) as url:
        reader.stand_ins[r"https://helpdesk\.example\.com/mcp"] = f"{url} <client.jsonl >replies.jsonl"
        reader.shell("export HELPDESK_TOKEN=sesame")
        yield
    assert text_of(json.loads(Path("replies.jsonl").read_text())) == EMAIL
    assert "Bearer sesame" in Path("upstream").read_text()
    assert EMAIL not in Path("upstream").read_text()


@given("evaluation.md", "The LLM stage without a server")
def a_model(reader, fixture):
    server = fixture("serve")(
        lambda request: request.answer(body=completion(honest_reply(request.body, "payload", {})))
    )
    Path("llm.toml").write_text(f'[llm]\nbase_url = "{server.url}/v1"\nmodel = "tiny"\ntimeout = 60\n')
    yield
    assert len(server.requests) == len(json.loads(Path("replies.json").read_text())["replies"]) > 0


@given("service.md", "The HTTP service")
def a_tool_under_review(reader, fixture):
    Path("service.toml").write_text("[tools.send]\nreview = true\n")
    reader.shell("export TOOLVEIL_POLICY=service.toml")
    yield
    metrics = reader.shell("curl -s http://127.0.0.1:8000/metrics")
    page = (TOP / "docs/deployment.md").read_text(encoding="utf-8")
    served = {name for name in re.findall(r"# TYPE (toolveil_\w+)", metrics) if not name.endswith("_created")}
    assert served == set(re.findall(r"`(toolveil_\w+)`", page))


@given("review.md", "The reviewer")
def a_held_call(reader, fixture):
    with pytest.raises(Held) as held:
        record_a_call(review=True)
    reader.shell(f"ID={held.value.id}")
    yield
    assert "Zorbo" not in reader.names["gateway"].collect(held.value.id).arguments["body"]


@given("audit.md", "The audit trail")
@given("break-glass.md", "Reading and erasing original values")
def a_recorded_call(reader, fixture):
    reader.shell(f"CALL_ID={record_a_call()}")
    yield


@given("break-glass.md", "Data subject requests")
def a_data_subject(reader, fixture):
    yield
    assert EMAIL in Path("mira.csv").read_text(encoding="utf-8")


@given("deployment.md", "Backups")
def two_stores(reader, fixture):
    address = fixture("postgres").new_database()
    reader.shell("toolveil audit move-key /media/safe")
    record_a_call(store={"database_url": address})
    record_a_call()
    reader.shell(f'TOOLVEIL_DATABASE_URL={address}; cp -a "$TOOLVEIL_HOME/keys" /media/backup')
    yield
    assert Path("media/backup/toolveil.dump").stat().st_size


@given("deployment.md", "Monitoring")
def yesterdays_heads(reader, fixture):
    reader.shell("toolveil audit verify --export-heads /media/safe/heads.json")
    yield


@given("rollout.md", "Roll out a policy")
def nothing_raw_on_disk(reader, fixture):
    yield
    # The reader's own files are the page's text, and the examples came with the clone.
    files = [file for file in Path().rglob("*") if file.is_file() and file.stem != "block"]
    raw = re.compile(rb"mira@|tom@|bo@|555-0137")
    assert Path("home/toolveil.db") in files
    assert [str(file) for file in files if file.parts[0] != "examples" and raw.search(file.read_bytes())] == [
        "cases.jsonl"
    ]
    assert Path("cases.jsonl").read_text().count("@") == 0
    sent = reader.shell("""echo '{"tool_name": "send_email", "arguments": ["tom@example.net"]}' | toolveil redact""")
    assert json.loads(sent)["arguments"] == ["<EMAIL_1>"]
    Path("policy.toml").write_text(Path("policy.toml").read_text().partition("[custom.")[0])  # without the fix
    assert reader.shell("toolveil eval cases.jsonl --baseline baseline.json >/dev/null || echo $?") == "1\n"
