import pytest

from tests.samples import EMAIL, OTHER_EMAIL, PHONE, blocked
from toolveil import Cause

BOTH = f"{EMAIL} {PHONE}"


def test_categories_at_the_top_and_for_a_tool(make_gateway):
    gateway = make_gateway(categories=["EMAIL"], tools={"sms": {"categories": ["PHONE"]}})
    assert gateway.redact("t", BOTH).arguments == f"<EMAIL_1> {PHONE}"
    assert gateway.redact("sms", BOTH).arguments == f"{EMAIL} <PHONE_1>"


@pytest.mark.parametrize(
    ("exempt", "stays", "goes"),
    [
        ({"terms": ["Help@Example.org"]}, "help@example.org", "self.help@example.org"),
        ({"patterns": r"noreply\+\w+@example\.org"}, "noreply+a@example.org", "x.noreply+a@example.org"),
        ({"email_domains": ["@example.org"]}, "mira@eu.Example.org", "mira@badexample.org"),
        ({"email_domains": ["example.org"]}, "mira@example.org", "mira@example.org.test.com"),
    ],
)
def test_exemptions(make_gateway, exempt, stays, goes):
    assert make_gateway(exempt=exempt).redact("t", [stays, goes]).arguments == [stays, "<EMAIL_1>"]


def test_custom_categories(make_gateway):
    gateway = make_gateway(custom={"BADGE": {"pattern": r"B-\d{4}"}, "PROJECT": {"words": ["Blue Heron"]}})
    call = gateway.redact("t", "é B-1234 joins blue-heron, not blue herons")
    assert call.arguments == "é <BADGE_1> joins <PROJECT_1>, not blue herons"


@pytest.mark.parametrize(
    ("selector", "passed"),
    [
        ("to", ["to[0]"]),
        ("user", ["user.email", "user.boss.email"]),
        ("$.to[*]", ["to[0]"]),
        ("*.email", ["user.email", "json.email"]),
        ("**.email", ["email", "user.email", "user.boss.email", "json.email"]),
        ("to*", ["to[0]", "topic"]),
        ({"path": "to", "categories": ["PHONE"]}, []),
    ],
)
def test_paths(make_gateway, selector, passed):
    user = {"email": EMAIL, "boss": {"email": EMAIL}}
    arguments = {"to": [EMAIL], "topic": EMAIL, "email": EMAIL, "user": user, "json": f'{{"email": "{EMAIL}"}}'}
    call = make_gateway(tools={"t": {"allow": [selector]}}).redact("t", arguments)
    assert [finding.path for finding in call.findings if finding.action == "passed"] == passed
    assert str(call.arguments).count(EMAIL) == len(passed)


def test_known_only_passes_what_the_session_was_told_and_not_what_it_saw(make_gateway):
    gateway = make_gateway(tools={"mail": {"allow": [{"path": "to", "known_only": True}]}})
    session = gateway.session(known={"EMAIL": [EMAIL, "a@strasse.example"]})
    session.redact("other", OTHER_EMAIL)
    call = session.redact("mail", {"to": [EMAIL.upper(), OTHER_EMAIL, f"x.{EMAIL}", "a@straße.example"], "body": EMAIL})
    assert [finding.action for finding in call.findings] == ["passed", *["redacted"] * 4]
    assert gateway.redact("mail", {"to": EMAIL}).arguments == {"to": "<EMAIL_1>"}


@pytest.mark.parametrize("value", ["x", 0, True, ["x"], {"deep": [True]}])
def test_a_blocked_path_blocks_any_value(make_gateway, value):
    problem = blocked(make_gateway(tools={"t": {"block": "bcc"}}), "t", {"bcc": value})
    assert problem.reason.startswith("the policy blocks any value at bcc")
    assert problem.cause is Cause.POLICY


@pytest.mark.parametrize("empty", [None, "", []])
def test_a_blocked_path_may_be_empty(make_gateway, empty):
    assert make_gateway(tools={"t": {"block": "bcc"}}).redact("t", {"bcc": empty}).status == "allowed"


def test_block_wins_over_allow(make_gateway):
    gateway = make_gateway(tools={"*": {"block": [{"categories": ["PHONE"]}]}, "t": {"allow": ["a"]}})
    assert blocked(gateway, "t", {"a": BOTH}).reason == "the policy blocks PHONE at a"


def test_the_most_specific_glob_wins_and_an_unlisted_tool_is_redacted(make_gateway):
    tools = {"crm_get": {"bypass": False}, "crm_*": {"bypass": True}, "c*": {"style": "masked"}}
    gateway = make_gateway(tools=tools)
    results = [gateway.redact(name, EMAIL).arguments for name in ("crm_put", "crm_get", "CRM_put")]
    assert results == [EMAIL, "m***@example.org", "<EMAIL_1>"]


def test_bypass_reads_nothing(make_gateway):
    arguments = {"x": b"unreadable"}
    call = make_gateway(tools={"t": {"bypass": True}}).redact("t", arguments)
    assert (call.status, call.findings) == ("bypassed", ())
    assert call.arguments is arguments


def test_observe_sends_the_call_unchanged(make_gateway, caplog):
    gateway = make_gateway(observe=True, tools={"strict": {"observe": False}})
    call = gateway.redact("t", {"a": EMAIL})
    assert (call.status, call.arguments) == ("observed", {"a": EMAIL})
    assert [(finding.placeholder, finding.action) for finding in call.findings] == [("<EMAIL_1>", "observed")]
    assert gateway.redact("t", {"phone": 4155550137}).arguments == {"phone": 4155550137}
    assert "call_would_be_blocked" in caplog.text
    assert gateway.redact("strict", EMAIL).arguments == "<EMAIL_1>"
