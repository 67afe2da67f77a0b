import asyncio
import datetime

import pytest

from tests.samples import EMAIL, PDF, PHONE, b64
from toolveil import Blocked

TOOLS = {
    "lookup": {"inside": True},
    "send_*": {"inside": True, "restore": [{"path": "to", "categories": ["EMAIL"]}]},
    "send_tweet": {"inside": False},
}


@pytest.fixture
def gateway(make_gateway):
    return make_gateway(tools=TOOLS)


@pytest.fixture
def session(gateway):
    return gateway.session()


@pytest.fixture
def record(session):
    return session.call("lookup", {"id": 7}, lambda _: {"email": EMAIL, "phone": PHONE})


def test_an_inside_tool_gets_real_arguments_and_the_model_a_redacted_result(session):
    received = []
    result = session.call(
        "lookup", {"email": EMAIL}, lambda given: received.append(given) or {EMAIL: {"tel": 4155550137}}
    )
    assert received == [{"email": EMAIL}]
    assert session.restore(result) == {EMAIL: {"tel": "4155550137"}} != result


def test_a_token_is_restored_only_at_the_named_path_and_of_the_named_category(session, record):
    email, phone = record["email"], record["phone"]
    arguments = {"to": [email, phone, b64(email), {email: 1}], "body": email}
    assert session.prepare("send_email", arguments) == {"to": [EMAIL, phone, b64(email), {EMAIL: 1}], "body": email}
    assert session.prepare("send_email", f'{{"to":"{email}"}}') == f'{{"to":"{EMAIL}"}}'


def test_a_restored_value_does_not_come_back_to_the_model(session, record):
    result = session.call("send_email", {"to": record["email"]}, lambda given: f"sent to {given['to']}")
    assert result == f"sent to {record['email']}"


@pytest.mark.parametrize("tool", ["search", "send_tweet"])
def test_no_other_tool_obtains_a_value_by_quoting_a_token(session, record, tool):
    arguments = {"to": record["email"]}
    assert session.prepare(tool, arguments) == arguments
    assert session.receive(tool, arguments) == arguments


def test_a_guessed_or_foreign_token_gives_nothing(gateway, session, record):
    relabelled = record["phone"].replace("PHONE", "EMAIL")
    for guess in ("[EMAIL_00000000]", "<EMAIL_1>", relabelled):
        with pytest.raises(Blocked, match="EMAIL placeholder at to has expired, was altered or is not from"):
            session.prepare("send_email", {"to": guess})
    with pytest.raises(Blocked, match="not from this conversation"):
        gateway.session().prepare("send_email", {"to": record["email"]})
    assert gateway.redact("send_email", {"to": record["email"]}).arguments == {"to": record["email"]}


@pytest.mark.parametrize("result", [PDF, object()], ids=["attachment", "object"])
def test_a_result_that_cannot_be_read_is_withheld_and_the_agent_knows_that_the_tool_ran(session, result):
    with pytest.raises(Blocked) as caught:
        asyncio.run(session.areceive("lookup", result))
    assert caught.value.for_agent.startswith("The tool ran")


def test_restore_does_not_undo_known_only(make_gateway):
    mail = TOOLS["send_*"] | {"allow": [{"path": "to", "known_only": True}]}
    session = make_gateway(tools={"mail": mail}).session(known={"EMAIL": [EMAIL]})
    assert session.prepare("mail", {"to": EMAIL}) == {"to": EMAIL}
    with pytest.raises(Blocked, match="the policy blocks EMAIL at to"):
        session.prepare("mail", {"to": "stranger@example.net"})


@pytest.mark.parametrize("form", ["{}.other.example", "x{}", "{}@other.example", "{0}{0}"])
def test_a_token_glued_to_other_text_is_not_restored(session, record, form):
    to = form.format(record["email"])
    assert session.prepare("send_email", {"to": to}) == {"to": to}


def test_known_only_holds_for_tokens_too(make_gateway):
    to = {"path": "to", "categories": ["EMAIL"]}
    gateway = make_gateway(tools=TOOLS | {"send_email": {"allow": [to | {"known_only": True}]}})
    session = gateway.session(known={"EMAIL": EMAIL})
    ours, stranger = session.receive("lookup", [EMAIL, "tomas@example.net"])
    assert session.prepare("send_email", {"to": f"<{ours}>, {stranger}"}) == {"to": f"<{EMAIL}>, {stranger}"}


def test_a_date_in_a_result_becomes_its_token(session):
    result = session.receive("lookup", {"date_of_birth": datetime.date(1984, 3, 5)})
    assert session.restore(result) == {"date_of_birth": "1984-03-05"} != result
