import re
from pathlib import Path

import pytest

from tests.samples import EMAIL, OTHER_EMAIL, PDF, PHONE, blocked
from toolveil import Cause, Gateway

IBAN = "GB82 WEST 1234 5698 7654 32"
SCHEMAS = {"create_ticket": {"properties": {"requester": {"format": "email"}}}}


@pytest.fixture
def session(monkeypatch):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")
    with Gateway(Path(__file__).parents[2] / "examples/support-agent.toml") as gateway:
        yield gateway.session(known={"EMAIL": [EMAIL], "PERSON_NAME": ["Mira Holt"], "BANK_ACCOUNT": [IBAN]})


@pytest.mark.parametrize(
    ("tool", "arguments", "changes"),
    [
        ("lookup_customer", {"email": OTHER_EMAIL, "phone": 4155550137, "why": PHONE}, {"why": "PHONE"}),
        (
            "create_ticket",
            {"requester": EMAIL, "body": "Mira Holt wrote to help@acme.example", "screenshots": [PDF]},
            {"requester": "user1@redacted.invalid", "body": "PERSON_NAME wrote to help@acme.example"},
        ),
        ("post_to_chat", {"text": f"Mira Holt, {EMAIL}"}, {"text": "M***, m***@example.org"}),
        ("web_search", {"query": "parcel delays in Leeds"}, {}),
        ("send_email", {"to": EMAIL, "cc": None, "body": "Dear Mira Holt, call +1 800 555 0199"}, {}),
        ("send_email", {"to": OTHER_EMAIL, "body": f"about {EMAIL}"}, {"to": "EMAIL", "body": "about EMAIL"}),
        ("issue_refund", {"iban": IBAN.replace(" ", ""), "amount": 19.9}, {}),
        ("issue_refund", {"iban": "DE89370400440532013000"}, {"iban": "BANK_ACCOUNT"}),
        ("shell_exec", {"command": "df -h /var"}, {}),
        ("unlisted", {"email": EMAIL}, {"email": "EMAIL"}),
    ],
)
def test_each_tool_gets_what_it_needs(session, tool, arguments, changes):
    redacted = session.redact(tool, arguments, schema=SCHEMAS.get(tool)).arguments
    assert re.sub(r"\[([A-Z_]+)_[0-9A-F]{8}\]", r"\1", str(redacted)) == str(arguments | changes)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("lookup_customer", {"ssn": "536-90-4399"}),
        ("post_to_chat", {"file": PDF}),
        ("web_search", {"query": "Mira Holt reviews"}),
        ("send_email", {"to": EMAIL, "bcc": "archive"}),
        ("issue_refund", {"card": "4111 1111 1111 1111"}),
        ("shell", {"command": f"grep {EMAIL} /var/log/mail"}),
    ],
)
def test_what_the_policy_blocks(session, tool, arguments):
    assert blocked(session, tool, arguments).cause is Cause.POLICY
