"""What holds through every adapter, in each framework's real loop."""

import gc
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import Field

from tests.integrations.loops import LOOPS
from tests.integrations.model import NOTE, TOKEN
from toolveil.gateway import pipeline_of
from toolveil.integrations.conversations import Conversations
from toolveil.session import entered_session
from toolveil.tool_errors import InsideToolError

EMAILS = {"mira": "mira.holt@mailbox.org", "omar": "omar.reyes@posteo.net"}
MIRA = EMAILS["mira"]


@pytest.fixture(params=LOOPS)
def agent(request, model, gateway):
    received, sessions = [], []

    def create_ticket(body: str) -> str:
        """Open a ticket."""
        received.append(body)
        sessions.append(weakref.ref(entered_session(pipeline_of(gateway)) or gateway))
        return f"opened: {body}"

    def subscribe(address: Annotated[str, Field(pattern="@")]) -> None:
        """Add to the list."""
        received.append(address)

    def web_search(query: str) -> None:
        """Search."""
        received.append(query)

    def refund(note: str) -> None:
        """Pay back."""
        received.append(note)

    def find_customer(login: str) -> dict:
        """Look up."""
        return {"email": EMAILS[login], "plan": "pro"}

    def find_order() -> None:
        """Fail."""
        raise LookupError(f"no order for {MIRA}")

    def find_photo() -> str:
        """Give what cannot be read."""
        return (
            "data:image/png;base64,"
            + "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAA"
        )

    def send_email(to: str, body: str) -> str:
        """Send."""
        received.append((to, body))
        return f"sent to {to}"

    def log(line: str) -> dict:
        """Give something other than text."""
        return {"logged": True}

    functions = [create_ticket, subscribe, web_search, refund, find_customer, find_order, find_photo, send_email, log]
    run = LOOPS[request.param](gateway, functions)
    return SimpleNamespace(run=run, received=received, sessions=sessions, is_own_loop="anthropic" in request.param)


def mail_to_first_token(results):
    token = TOKEN.search(results[0])[0]
    return "send_email", {"to": token, "body": f"Hello {token}"}


def test_the_tool_gets_a_token_and_the_model_gets_the_value_back(agent, model):
    agent.run(model.script("help", *[("create_ticket", {"body": f"Write to {MIRA}"})] * 2))

    first, second = agent.received
    assert TOKEN.sub("TOKEN", first) == "Write to TOKEN"
    assert second == first
    assert [NOTE.sub("", result) for result in model.results("help")] == [f"opened: Write to {MIRA}"] * 2


def test_the_model_is_told_once_which_arguments_held_placeholders(agent, model):
    agent.run(
        model.script("help", *[("create_ticket", {"body": body}) for body in (MIRA, "Hello")], ("log", {"line": MIRA}))
    )

    changed, unchanged, _ = model.results("help")
    assert " in body" in NOTE.search(changed)[0]
    assert unchanged == "opened: Hello"
    last_request = json.dumps(model.requests["help"][-1])
    assert (last_request.count("toolveil:"), last_request.count(" in line")) == (2, 1)


def test_an_enclosing_session_is_joined(agent, model, gateway):
    with gateway.session(known={"PERSON_NAME": ["Mira Holt"]}) as session:
        agent.run(model.script("help", ("create_ticket", {"body": "Mira Holt called"})), "thread")

    assert TOKEN.sub("TOKEN", agent.received[0]) == "TOKEN called"
    assert session.restore(agent.received[0]) == "Mira Holt called"


def test_the_model_reads_blocks_holds_and_what_breaks_the_schema(agent, model):
    search = ("web_search", {"query": MIRA})
    agent.run(model.script("help", *[search] * 3, ("subscribe", {"address": MIRA}), ("refund", {"note": MIRA})))

    *blocked, broken, held = model.results("help")
    assert agent.received == []
    assert ["toolveil blocked this call" in result for result in blocked] == [True] * 3
    assert "reshape" in broken
    assert "holding this call" in held


def test_two_conversations_at_once_keep_their_values_apart(agent, model):
    tokens, both = {}, threading.Barrier(2, timeout=60)

    def script(own, other):
        def mail_own(results):
            tokens[own] = TOKEN.search(results[0])[0]
            both.wait()
            return mail_to_first_token(results)

        def mail_other(_):
            return "send_email", {"to": tokens[other], "body": "stolen"}

        return model.script(own, ("find_customer", {"login": own}), mail_own, mail_other)

    with ThreadPoolExecutor() as pool:
        list(pool.map(agent.run, [script("mira", "omar"), script("omar", "mira")]))

    assert set(agent.received) == {(EMAILS[login], f"Hello {token}") for login, token in tokens.items()}
    for login in EMAILS:
        assert "not from this conversation" in model.results(login)[-1]
        assert not any(email in model.saw(login) for email in EMAILS.values())


def test_a_conversation_id_carries_the_session_from_run_to_run(agent, model):
    agent.run(model.script("first", ("find_customer", {"login": "mira"})), "one")
    mail = mail_to_first_token(model.results("first"))

    for id in ("one", "two", None):
        agent.run(model.script("later", mail), id)
        assert ("not from this conversation" in model.results("later")[-1]) == (id != "one")

    assert [to for to, _ in agent.received] == [MIRA]


def test_an_inside_tools_error_is_redacted(agent, model):
    model.script("help", ("find_order", {}))
    if agent.is_own_loop:  # the exception is the caller's
        with pytest.raises(InsideToolError, match=r"no order for \[EMAIL_"):
            agent.run("help")
    else:
        agent.run("help")
        assert "no order for [EMAIL_" in model.results("help")[0]
    assert MIRA not in model.saw("help")


def test_an_inside_result_that_cannot_be_read_is_withheld(agent, model):
    agent.run(model.script("help", ("find_photo", {})))

    assert "withheld its result" in model.results("help")[0]
    assert "iVBOR" not in model.saw("help")


@pytest.mark.parametrize("agent", ["langchain", "tool_node_async", "openai_agents"], indirect=True)
def test_a_runs_session_goes_with_the_run(agent, model):
    agent.run(model.script("help", ("create_ticket", {"body": MIRA})))
    gc.collect()

    assert [session() for session in agent.sessions] == [None]


def test_the_conversation_used_longest_ago_is_forgotten(gateway):
    conversations = Conversations(gateway, limit=2)
    first, second = conversations.session("first"), conversations.session("second")
    conversations.session("first")
    conversations.session("third")

    assert conversations.session("first") is first
    assert conversations.session("second") is not second
    assert conversations.session(None) is not conversations.session(None)
