import asyncio
import sys
from pathlib import Path

import pytest
from pydantic import BaseModel

from tests.integrations.loops import run_agent
from tests.integrations.model import NOTE, TOKEN
from tests.parts import need_module
from toolveil import ConfigError

need_module("agents")

from agents import Agent, CustomTool, LocalShellTool, ShellTool, WebSearchTool, function_tool, handoff  # noqa: E402
from agents.mcp import MCPServerStdio  # noqa: E402
from agents.tool import ToolOutputImage  # noqa: E402

from toolveil.integrations.openai_agents import protect  # noqa: E402

MIRA = "mira.holt@mailbox.org"
TICKET = ("create_ticket", {"body": MIRA})


class Note(BaseModel):
    text: str


def run(agent, input):
    return asyncio.run(run_agent(agent, input))


@pytest.fixture
def received():
    return []


@pytest.fixture
def ticket(received):
    @function_tool
    async def create_ticket(body: str) -> str:
        received.append(body)
        return "opened"

    return create_ticket


def test_mcp_tools_are_guarded_in_both_directions(model, gateway):
    async def main():
        params = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_server.py"))]}
        async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
            agent = protect(Agent(name="support", mcp_servers=[server]), gateway)
            await run_agent(agent, model.script("help", TICKET, ("find_customer", {})))

    asyncio.run(main())

    opened, found = model.results("help")
    assert TOKEN.fullmatch(found)
    assert NOTE.sub(" NOTE", opened) == f"{MIRA} / {found.lower()} NOTE"


def test_an_image_stays_an_image_beside_the_note(model, gateway):
    @function_tool
    def chart(text: str) -> ToolOutputImage:
        return ToolOutputImage(image_url="https://charts.invalid/1.png")

    run(protect(Agent(name="support", tools=[chart]), gateway), model.script("help", ("chart", {"text": MIRA})))

    image, note = model.requests["help"][-1]["input"][-1]["output"]
    assert (image["type"], bool(NOTE.fullmatch(note["text"]))) == ("input_image", True)


@pytest.mark.parametrize("behavior", ["stop_on_first_tool", {"stop_at_tool_names": ["create_ticket"]}])
def test_a_result_that_is_the_final_output_gets_no_note(model, gateway, ticket, behavior):
    agent = protect(Agent(name="support", tools=[ticket], tool_use_behavior=behavior), gateway)

    assert run(agent, model.script("help", TICKET)).final_output == "opened"


@pytest.mark.parametrize("link", [lambda agent: agent, handoff])
def test_a_handoffs_target_is_guarded_in_the_same_session(model, gateway, ticket, received, link):
    billing = Agent(name="billing", tools=[ticket])
    support = Agent(name="support", tools=[ticket], handoffs=[link(billing)])
    billing.handoffs.append(support)

    result = run(protect(support, gateway), model.script("help", TICKET, ("transfer_to_billing", {}), TICKET))

    assert result.last_agent is billing
    assert TOKEN.fullmatch(received[0])
    assert received == [received[0]] * 2


def test_a_handoffs_input_is_redacted_or_blocked(model, gateway, received):
    def to(name):
        def on_handoff(_, note):
            received.append(note.text)

        return handoff(Agent(name=name), tool_name_override=name, input_type=Note, on_handoff=on_handoff)

    agent = protect(Agent(name="support", handoffs=[to("web_search"), to("billing")]), gateway)
    run(agent, model.script("help", ("web_search", {"text": MIRA}), ("billing", {"text": MIRA})))

    assert "toolveil blocked" in model.results("help")[0]
    assert [TOKEN.sub("TOKEN", text) for text in received] == ["TOKEN"]


def test_an_agent_as_a_tool_is_guarded_in_the_same_session(model, gateway, ticket, received):
    clerk = Agent(name="clerk", tools=[ticket]).as_tool("ask_clerk", "Ask the clerk.")
    model.script("file", TICKET)

    run(
        protect(Agent(name="support", tools=[clerk]), gateway),
        model.script("help", ("ask_clerk", {"input": f"file {MIRA}"})),
    )

    assert model.requests["file"][0]["input"][0]["content"] == f"file {received[0]}"
    assert TOKEN.fullmatch(received[0])


def test_clones_and_later_tools_are_guarded_and_other_agents_are_not(model, gateway, ticket, received):
    agent = protect(protect(Agent(name="support"), gateway), gateway)
    agent.tools.append(ticket)

    for each in (agent, agent.clone(name="copy"), Agent(name="other", tools=[ticket])):
        run(each, model.script("help", TICKET))

    assert [TOKEN.sub("TOKEN", body) for body in received] == ["TOKEN", "TOKEN", MIRA]


def test_a_run_that_paused_for_approval_keeps_its_session(model, gateway, received):
    @function_tool
    def find_customer() -> str:
        return MIRA

    async def is_risky(_, arguments, call_id):
        return arguments["to"] != "nobody"

    @function_tool(needs_approval=is_risky)
    def send_email(to: str) -> None:
        received.append(to)

    agent = protect(Agent(name="support", tools=[find_customer, send_email]), gateway)
    steps = ("find_customer", {}), ("send_email", {"to": "nobody"}), lambda seen: ("send_email", {"to": seen[0]})
    paused = run(agent, model.script("help", *steps))
    assert received == ["nobody"]

    state = paused.to_state()
    state.approve(paused.interruptions[0])
    run(agent, state)

    assert received == ["nobody", MIRA]


def test_arguments_that_validation_changes_still_need_approval(model, gateway):
    @function_tool(needs_approval=lambda _, arguments, call_id: arguments["cents"] == 5000)
    def pay(cents: int) -> None:
        pass

    result = run(protect(Agent(name="support", tools=[pay]), gateway), model.script("help", ("pay", {"cents": "5000"})))

    assert len(result.interruptions) == 1


def test_a_custom_tools_text_and_error_are_redacted(model, gateway, received):
    def invoke(_, text):
        received.append(text)
        raise LookupError(f"nothing for {MIRA}")

    tools = [CustomTool(name, "Search.", invoke) for name in ("find_text", "outside")]
    agent = protect(Agent(name="support", tools=tools), gateway)
    run(agent, model.script("inside", ("find_text", "orders")))
    run(agent, model.script("outside", ("outside", "call 415-555-0137")))

    assert TOKEN.sub("TOKEN", received[1]) == "call TOKEN"
    assert "nothing for [EMAIL_" in model.results("inside")[0]
    assert MIRA not in model.saw("inside")


def test_a_block_need_not_fit_the_output_schema(model, gateway):
    @function_tool(output_type=Note)
    def web_search(query: str) -> Note:
        return Note(text=query)

    agent = protect(Agent(name="support", tools=[web_search]), gateway)
    run(agent, model.script("help", ("web_search", {"query": MIRA})))

    assert "toolveil blocked" in model.results("help")[0]


@pytest.mark.parametrize("tool", [LocalShellTool(executor=print), ShellTool(executor=print)])
def test_a_local_tool_that_cannot_be_guarded_is_refused(model, gateway, make_gateway, tool):
    with pytest.raises(ConfigError, match=type(tool).__name__):
        protect(Agent(name="support", handoffs=[handoff(Agent(name="admin", tools=[tool]))]), gateway)

    agent = protect(Agent(name="support", tools=[WebSearchTool()]), gateway)
    agent.tools.append(tool)
    with pytest.raises(ConfigError, match="bypass"):
        run(agent, model.script("help"))

    allowed = protect(Agent(name="support", tools=[tool]), make_gateway(tools={tool.name: {"bypass": True}}))
    assert run(allowed, "help").final_output == "done"


def test_one_agent_has_one_gateway(gateway, make_gateway):
    with pytest.raises(ConfigError, match="another gateway"):
        protect(protect(Agent(name="support"), gateway), make_gateway())
