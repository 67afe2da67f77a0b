from typing import Annotated

import pytest

from tests.integrations import loops
from tests.integrations.model import NOTE, TOKEN
from tests.parts import need_module

need_module("langchain")

from langchain.agents import AgentState, create_agent  # noqa: E402
from langchain.agents.middleware import ToolRetryMiddleware  # noqa: E402
from langchain.tools import InjectedState, ToolRuntime, tool  # noqa: E402
from langchain_core.messages import HumanMessage, ToolMessage  # noqa: E402
from langgraph.checkpoint.memory import InMemorySaver  # noqa: E402
from langgraph.types import Command, interrupt  # noqa: E402

from toolveil.integrations.langchain import ToolveilMiddleware  # noqa: E402

MIRA = "mira.holt@mailbox.org"


class State(AgentState):
    email: str


@pytest.fixture
def make_agent(model, gateway):
    def make(*tools, middleware=(), **options):
        middleware = [*middleware, ToolveilMiddleware(gateway)]
        return create_agent(loops.chat_model(), tools, middleware=middleware, state_schema=State, **options)

    return make


@pytest.mark.parametrize("loop", ["langchain", "langchain_async", "tool_node"])
def test_every_new_message_of_an_inside_command_is_redacted(model, gateway, loop):
    def find_customer(runtime: ToolRuntime) -> Command:
        """Look up."""
        result = {"role": "tool", "content": f"found {MIRA}", "tool_call_id": runtime.tool_call_id}
        return Command(update={"messages": [*runtime.state["messages"], result, HumanMessage(f"also {MIRA}")]})

    model.script("help", ("find_customer", {}))
    state = loops.LOOPS[loop](gateway, [find_customer])("help, I am on 415-555-0137")

    assert MIRA not in model.saw("help")
    contents = [TOKEN.sub("TOKEN", message.text) for message in state["messages"]]
    assert contents == ["help, I am on 415-555-0137", "", "found TOKEN", "also TOKEN", "done"]


@pytest.mark.parametrize("name", ["find_customer", "outside"])
def test_state_and_artifacts_hold_real_values_for_the_application(make_agent, model, name):
    @tool(name)
    def lookup(email: str, runtime: ToolRuntime) -> Command:
        """An inside tool knows the address, and an outside one echoes its token."""
        email = MIRA if name == "find_customer" else email
        blocks = [{"type": "text", "text": f"found {email}"}]
        message = ToolMessage(blocks, artifact={"email": email}, tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [message], "email": email})

    state = make_agent(lookup).invoke({"messages": [model.script("help", (name, {"email": MIRA}))]})

    assert state["email"] == state["messages"][2].artifact["email"] == MIRA
    shown = NOTE.sub(" NOTE", TOKEN.sub("TOKEN", model.results("help")[0]))
    assert shown == ("found TOKEN" if name == "find_customer" else f"found {MIRA} NOTE")


def test_a_result_that_is_the_agents_answer_gets_no_note(make_agent, model):
    @tool(return_direct=True)
    def answer(text: str) -> str:
        """Reply."""
        return text

    state = make_agent(answer).invoke({"messages": [model.script("help", ("answer", {"text": MIRA}))]})

    assert state["messages"][-1].content == MIRA


@pytest.mark.parametrize("name", ["find_customer", "outside"])
def test_an_artifact_of_any_type_is_left_alone(make_agent, model, name):
    artifact = object()

    @tool(name, response_format="content_and_artifact")
    def lookup(email: str):
        """Look up."""
        return f"found {email}", artifact

    state = make_agent(lookup).invoke({"messages": [model.script("help", (name, {"email": MIRA}))]})

    assert state["messages"][2].artifact is artifact
    assert model.results("help")[0].startswith("found [EMAIL_" if name == "find_customer" else f"found {MIRA}")


def test_injected_arguments_are_the_applications(make_agent, model):
    received = []

    def notify(text: str, email: Annotated[str, InjectedState("email")]) -> None:
        """Notify."""
        received.append((TOKEN.sub("TOKEN", text), email))

    model.script("help", ("notify", {"text": "Call 415-555-0137", "email": "forged"}))
    make_agent(notify).invoke({"messages": ["help"], "email": MIRA})

    assert received == [("Call TOKEN", MIRA)]


def test_a_validation_error_does_not_show_the_restored_value(make_agent, model):
    def find_customer() -> str:
        """Look up."""
        return MIRA

    def send_email(to: str, copies: int) -> None:
        """Send."""

    model.script("help", ("find_customer", {}), lambda results: ("send_email", {"to": results[0], "copies": "many"}))
    make_agent(find_customer, send_email).invoke({"messages": ["help"]})

    assert "copies" in model.results("help")[1]
    assert MIRA not in model.saw("help")


def test_an_inside_tool_can_be_retried_and_interrupted(make_agent, model):
    failures = [ConnectionError("try again")]

    def find_customer() -> str:
        """Look up."""
        if failures:
            raise failures.pop()
        return interrupt(f"show {MIRA}?")

    retry = ToolRetryMiddleware(retry_on=(ConnectionError,), initial_delay=0)
    agent = make_agent(find_customer, middleware=[retry], checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "one"}}

    paused = agent.invoke({"messages": [model.script("help", ("find_customer", {}))]}, thread)
    agent.invoke(Command(resume=MIRA), thread)

    assert paused["__interrupt__"][0].value == f"show {MIRA}?"
    assert TOKEN.fullmatch(model.results("help")[0])


def test_a_blocked_call_is_an_error_message(make_agent, model):
    def web_search(query: str) -> None:
        """Search."""

    state = make_agent(web_search).invoke({"messages": [model.script("help", ("web_search", {"query": MIRA}))]})

    assert state["messages"][2].status == "error"
