"""examples/inside-crm.toml, with the default detectors, does what docs/recipes.md says."""

import json
from types import SimpleNamespace

import pytest

from tests.manual.reader import TOP, is_shown
from toolveil import Blocked, Gateway
from toolveil.integrations.openai import run_tool_calls

RECORDS = [
    {"name": "Mira Holt", "email": "mira@example.org", "phone": "415-555-0137", "plan": "gold"},
    {"name": "Daniel Okafor", "email": "daniel@example.net", "phone": "415-555-0188", "plan": "free"},
]
MIRA, DANIEL = RECORDS


@pytest.fixture
def agent():
    """The tools of one conversation with Mira Holt, and what the mailer and the chat received."""
    received = []
    with Gateway(TOP / "examples/inside-crm.toml") as gateway:

        @gateway.guard
        def crm_lookup(email: str) -> dict:
            return next(record for record in RECORDS if record["email"] == email)

        @gateway.guard
        def send_email(to: str, body: str, cc: str | None = None) -> None:
            received.append((to, body))

        @gateway.guard
        def post_to_chat(text: str) -> None:
            received.append(text)

        with gateway.session(known={"EMAIL": [MIRA["email"]], "PERSON_NAME": ["Mira Holt", "Mira"]}):
            yield SimpleNamespace(look_up=crm_lookup, mail=send_email, post=post_to_chat, received=received)


def test_the_model_sees_tokens_and_can_look_up_by_them(agent):
    record = agent.look_up(MIRA["email"])
    assert is_shown(" ".join(record.values()), "[PERSON_NAME_3F9A1B2C] [EMAIL_3F9A1B2C] [PHONE_3F9A1B2C] gold")
    assert agent.look_up(record["email"]) == record


def test_the_mailer_gets_the_customer_and_nobody_else(agent):
    mira, daniel = agent.look_up(MIRA["email"]), agent.look_up(DANIEL["email"])
    agent.mail(mira["email"], f"Dear {mira['name']}, ask {daniel['name']} on {DANIEL['phone']}.")
    agent.mail(mira["email"], "Dear Mira, it is on its way.")
    assert agent.received == [
        (MIRA["email"], f"Dear Mira Holt, ask {daniel['name']} on {daniel['phone']}."),
        (MIRA["email"], "Dear Mira, it is on its way."),
    ]


def test_an_outside_tool_gets_tokens(agent):
    mira = agent.look_up(MIRA["email"])
    agent.post(f"{mira['name']} wrote from {MIRA['email']}")
    assert agent.received == [f"{mira['name']} wrote from {mira['email']}"]


def test_someone_elses_address_reaches_the_mailer_as_a_token(agent):
    daniel = agent.look_up(DANIEL["email"])
    for to in (DANIEL["email"], daniel["email"]):
        agent.mail(to, "Please ask Daniel Okafor.")
    assert agent.received == [(daniel["email"], f"Please ask {daniel['name']}.")] * 2


def test_a_copy_or_a_broken_token_blocks_the_mail(agent):
    token = agent.look_up(MIRA["email"])["email"]
    for mail in ({"to": token, "cc": "archive"}, {"to": token[:-3]}):
        with pytest.raises(Blocked):
            agent.mail(body="Hello", **mail)
    assert agent.received == []


def test_a_support_agent_mails_the_real_customer_and_leaks_nothing_else(home):
    """The whole loop, with a model that only ever repeats what it has read."""
    outside, read = [], []

    def crm_search(plan: str) -> list:
        return RECORDS

    def crm_note(email: str, text: str) -> str:
        return f"Noted for {next(record['name'] for record in RECORDS if record['email'] == email)}: {text}"

    def send_email(to: str, body: str) -> str:
        outside.append({"to": to, "body": body})
        return f"Delivered to {to}"

    def post_to_chat(text: str) -> str:
        outside.append(text)
        return text

    def ask(tool, **arguments):
        call = {"id": "1", "type": "function", "function": {"name": tool.__name__, "arguments": json.dumps(arguments)}}
        [message] = run_tool_calls(session, [call], [tool])
        read.append(message["content"])
        return message["content"]

    with Gateway(TOP / "examples/inside-crm.toml") as gateway:
        session = gateway.session(known={"EMAIL": [MIRA["email"]], "PERSON_NAME": [MIRA["name"]]})
        mira, daniel = json.loads(ask(crm_search, plan="any"))
        rest = f", {daniel['name']} at {daniel['email']} will call {mira['phone']}."
        reply = ask(send_email, to=mira["email"].lower(), body=f"Dear {mira['name']}{rest}")
        ask(post_to_chat, text=(summary := f"Wrote to {mira['name']} at {mira['email']}"))
        assert ask(crm_note, email=mira["email"], text="mailed") == f"Noted for {mira['name']}: mailed"
        assert session.restore(summary) == "Wrote to Mira Holt at mira@example.org"

    assert outside == [{"to": MIRA["email"], "body": f"Dear Mira Holt{rest}"}, summary]
    assert reply.startswith(f"Delivered to {mira['email']}")
    assert "toolveil: the tool got placeholders instead of personal data in body," in reply
    stored = b"".join(file.read_bytes() for file in home.glob("toolveil.db*")).decode("latin-1")
    values = [record[key] for record in RECORDS for key in ("name", "email", "phone")]
    assert [value for value in values if value in "".join(read) + stored] == []
