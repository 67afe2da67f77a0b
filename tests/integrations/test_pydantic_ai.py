import datetime
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, TypeAdapter

from tests.integrations.loops import run_pydantic
from tests.integrations.model import NOTE, TOKEN
from tests.parts import need_module
from toolveil import ConfigError

need_module("pydantic_ai")

from pydantic_ai import Agent, DeferredToolRequests, ExternalToolset, FunctionToolset, ToolDefinition  # noqa: E402
from pydantic_ai.capabilities import Toolset  # noqa: E402
from pydantic_ai.exceptions import ModelRetry, SkipToolExecution, ToolFailed  # noqa: E402
from pydantic_ai.messages import ToolReturn  # noqa: E402
from typing_extensions import TypedDict  # noqa: E402

from toolveil.integrations.pydantic_ai import Toolveil  # noqa: E402

MIRA = "mira.holt@mailbox.org"


class Ticket(BaseModel):
    body: str
    due: datetime.date


class MailModel(BaseModel):
    to: str
    body: str


@dataclass
class MailClass:
    to: str
    body: str


class MailDict(TypedDict):
    to: str
    body: str


def find_customer() -> str:
    return MIRA


def test_tools_are_guarded_however_they_were_registered(model, gateway):
    received = []

    def named(name):
        def tool(body: str) -> None:
            received.append(body)

        tool.__name__ = name
        return tool

    def toolset(name):
        return FunctionToolset([named(name)])

    agent = Agent(
        tools=[named("listed")],
        toolsets=[toolset("set").prefixed("in"), lambda _: toolset("dynamic")],
        capabilities=[Toolveil(gateway), Toolset(toolset("brought"))],
    )
    agent.tool_plain(named("decorated"))
    names = ["listed", "in_set", "dynamic", "brought", "decorated", "for_run"]

    run_pydantic(
        agent, model.script("help", *[(name, {"body": MIRA}) for name in names]), toolsets=[toolset("for_run")]
    )

    assert TOKEN.fullmatch(received[0])
    assert received == [received[0]] * len(names)


def test_validated_objects_keep_their_types(model, gateway):
    received = []

    async def create(tickets: list[Ticket], urgent: bool) -> Ticket:
        received.extend(tickets)
        return tickets[0]

    model.script("help", ("create", {"tickets": [{"body": MIRA, "due": "2027-03-01"}], "urgent": True}))
    run_pydantic(Agent(tools=[create], capabilities=[Toolveil(gateway)]), "help")

    assert received == [Ticket(body=TOKEN.fullmatch(received[0].body)[0], due=datetime.date(2027, 3, 1))]
    assert Ticket.model_validate_json(model.results("help")[0]).body == MIRA


@pytest.mark.parametrize("Mail", [MailModel, MailClass, MailDict])
def test_paths_are_those_that_the_model_wrote(model, gateway, Mail):
    received = []

    def send_email(mail: Mail) -> None:
        received.append(mail)

    model.script("help", ("find_customer", {}), lambda seen: ("send_email", {"to": seen[0], "body": seen[0]}))
    run_pydantic(Agent(tools=[find_customer, send_email], capabilities=[Toolveil(gateway)]), "help")

    assert received == [Mail(to=MIRA, body=model.results("help")[0])]


def test_a_tool_return_is_redacted_but_for_its_metadata(model, gateway):
    def find_order() -> ToolReturn:
        return ToolReturn({"email": MIRA}, content=[f"ordered by {MIRA}"], metadata={"email": MIRA})

    agent = Agent(tools=[find_order], capabilities=[Toolveil(gateway)])
    result = run_pydantic(agent, model.script("help", ("find_order", {})))

    assert MIRA not in model.saw("help")
    assert "ordered by [EMAIL_" in model.saw("help")
    assert result.all_messages()[2].parts[0].metadata == {"email": MIRA}


@pytest.mark.parametrize("kind", [ToolFailed, SkipToolExecution, None])
def test_whatever_an_inside_tool_raises_for_the_model_is_redacted(model, gateway, kind):
    def find_order() -> int:
        if kind:
            raise kind(MIRA)
        return TypeAdapter(int).validate_python(MIRA)

    run_pydantic(Agent(tools=[find_order], capabilities=[Toolveil(gateway)]), model.script("help", ("find_order", {})))

    assert TOKEN.search(model.results("help")[0])
    assert MIRA not in model.saw("help")


def test_an_approved_call_is_guarded_in_the_session_of_its_history(model, gateway):
    received = []
    agent = Agent(tools=[find_customer], output_type=[str, DeferredToolRequests], capabilities=[Toolveil(gateway)])

    @agent.tool_plain(requires_approval=True)
    def send_email(to: str, body: str) -> None:
        received.append((to, TOKEN.sub("TOKEN", body)))

    model.script("help", ("find_customer", {}), lambda seen: ("send_email", {"to": seen[0], "body": seen[0]}))
    paused = run_pydantic(agent, "help")
    approval = paused.output.build_results(approve_all=True)
    run_pydantic(agent, message_history=paused.all_messages(), deferred_tool_results=approval)

    assert received == [(MIRA, "TOKEN")]


def test_an_external_tool_is_refused(model, gateway, make_gateway):
    def run(gateway):
        toolsets = [ExternalToolset([ToolDefinition(name="browser")])]
        agent = Agent(toolsets=toolsets, output_type=[str, DeferredToolRequests], capabilities=[Toolveil(gateway)])
        return run_pydantic(agent, model.script("help")).output

    with pytest.raises(ConfigError, match="browser is an external tool"):
        run(gateway)
    assert run(make_gateway(tools={"browser": {"bypass": True}})) == "done"


@pytest.mark.parametrize("failure", [ToolFailed, ModelRetry])
def test_a_failure_has_the_note_too(model, gateway, failure):
    def look_up(email: str) -> None:
        raise failure(f"{email} is not in the list")

    run_pydantic(
        Agent(tools=[look_up], capabilities=[Toolveil(gateway)]), model.script("help", ("look_up", {"email": MIRA}))
    )

    assert f"{MIRA} is not in the list" in model.results("help")[0]
    assert NOTE.search(model.results("help")[0])
