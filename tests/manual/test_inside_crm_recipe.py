"""examples/inside-crm.toml, with the default detectors, does what docs/recipes.md says."""

from types import SimpleNamespace

import pytest

from tests.manual.reader import TOP, is_shown
from toolveil import Blocked, Gateway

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


@pytest.mark.parametrize(
    "mail",
    [
        {"to": DANIEL["email"], "body": "Hello"},
        {"to": MIRA["email"], "body": "Please ask Daniel Okafor."},
        {"to": MIRA["email"], "body": "Hello", "cc": "archive"},
    ],
)
def test_mail_that_involves_someone_else_is_blocked(agent, mail):
    with pytest.raises(Blocked, match="the policy blocks"):
        agent.mail(**mail)
    assert agent.received == []


def test_the_limit_that_a_wrong_token_reaches_the_mailer(agent):
    tokens = [agent.look_up(DANIEL["email"])["email"], agent.look_up(MIRA["email"])["email"].lower()]
    for token in tokens:
        agent.mail(token, "Hello")
    assert agent.received == [(token, "Hello") for token in tokens]
