"""Where a tool may have a value it gets the value behind the token, and nowhere else."""

import json
import pickle
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import EMAIL, OTHER_EMAIL, PHONE, b64, blocked
from toolveil import Blocked, Held, Policy
from toolveil.errors import Withheld
from toolveil.tool_errors import InsideToolError

TO = {"path": "to", "categories": ["EMAIL"]}
SSN = "536-90-4399"


@pytest.fixture
def start(make_gateway):
    """A session with an inside CRM and these settings for `tool`, and the tokens of one record."""

    def start(known=None, id=None, **tool):
        session = make_gateway(tools={"crm": {"inside": True}, "tool": tool}).session(id, known=known)
        return session, session.receive("crm", {"email": EMAIL, "other": OTHER_EMAIL, "phone": PHONE, "ssn": SSN})

    return start


@pytest.mark.parametrize("id", [None, "chat"])
def test_an_outside_tool_gets_the_allowed_value_and_tokens_elsewhere(start, id):
    session, record = start(id=id, allow=[TO])
    email, phone = record["email"], record["phone"]
    call = session.redact("tool", {"to": [email, phone], "body": f"{email} or {EMAIL}"})
    assert call.arguments == {"to": [EMAIL, phone], "body": f"{email} or {email}"}
    assert [(f.action, f.path, f.placeholder) for f in call.findings] == [
        ("redacted", "body", email),
        ("restored", "to[0]", email),
    ]


def test_a_strangers_token_stays_a_token(start):
    session, record = start(known={"EMAIL": EMAIL}, allow=[TO | {"known_only": True}, "**.note"])
    assert session.prepare("tool", {"to": [record["email"], record["other"]]}) == {"to": [EMAIL, record["other"]]}


@pytest.mark.parametrize(
    "tool",
    [
        {"allow": ["to"]},
        {"allow": ["**"]},
        {"allow": [{"path": "to", "categories": ["*"]}]},
        {"allow": ["to", TO | {"known_only": True}]},
        {"categories": ["SSN"]},
        {"exempt": {"email_domains": ["example.org"]}},
        {"bypass": True, "allow": [TO]},
        {"inside": True, "restore": []},
        {"inside": True, "restore": ["cc"]},
    ],
)
def test_nothing_else_restores(start, tool):
    session, record = start(**tool)
    assert session.prepare("tool", {"to": record["email"]}) == {"to": record["email"]}


@pytest.mark.parametrize("tool", [{"allow": [TO]}, {"inside": True, "allow": [TO | {"known_only": True}]}])
@pytest.mark.parametrize(
    "form",
    [
        "{}.other.example",
        "x{}",
        "{0}{0}",
        "x={}@other.example",
        '"{}"@other.example',
        "{}%40other.example",
        "{}\u200b.other.example",
        "{}。other.example",
        "https://other.example/?q={}",
        "https://other.example/?q=%20{}%20",
        "https://other.example/a,{},b",
        "other.example/a({})",
        "![](//other.example/{})",
        "/tmp/{}",
    ],
)
def test_a_value_is_not_glued_to_other_text(start, tool, form):
    session, record = start(known={"EMAIL": EMAIL}, **tool)
    arguments = {"to": form.format(record["email"])}
    assert session.prepare("tool", arguments) == arguments


def test_an_outside_tool_gets_no_value_in_a_key_or_in_base64(start):
    session, record = start(allow=[TO])
    arguments = {"to": [{record["email"]: 1}, b64(f"to {record['email']} now")]}
    assert session.prepare("tool", arguments) == arguments


@pytest.mark.parametrize("form", ["{}", "Mira <{}>", "{0},{0}; {0}", "Ask {}.", "({})", "<p>{}</p>", "a\n{}'s\n"])
def test_punctuation_is_no_glue(start, form):
    session, record = start(allow=[TO])
    sent = session.prepare("tool", json.dumps({"to": form.format(record["email"])}))
    assert json.loads(sent) == {"to": form.format(EMAIL)}


def test_a_value_that_an_outside_tool_repeats_stays_hidden_from_the_model(start):
    session, record = start(allow=[TO])
    email = record["email"]
    assert session.call("tool", {"to": email}, lambda given: {"sent": f"to {given['to']}"}) == {"sent": f"to {email}"}
    assert session.call("tool", {"to": email}, lambda given: email) == email

    def refuse(given):
        raise ValueError(f"no mailbox {given['to']}")

    with pytest.raises(InsideToolError) as caught:
        session.call("tool", {"to": email}, refuse)
    assert str(caught.value) == f"ValueError: no mailbox {email}"


@pytest.mark.parametrize("grant", [{"inside": True}, {"allow": [{"categories": ["SSN"]}]}])
@pytest.mark.parametrize("write", [str, str.lower, "id {}.".format])
def test_block_wins(start, grant, write):
    session, record = start(block=[{"categories": ["SSN"]}], **grant)
    assert blocked(session, "tool", {"note": write(record["ssn"])}).reason == "the policy blocks SSN at note"


def test_block_goes_by_the_value_whatever_its_token_is_called(make_gateway):
    session = make_gateway(tools={"*": {"inside": True, "block": [{"categories": ["EMAIL"]}]}}).session()
    token = session.receive("crm", {"password": EMAIL})["password"]
    assert "SECRET" in token
    assert "blocks EMAIL" in blocked(session, "tool", {"note": token}).reason


@pytest.mark.parametrize("tool", [{}, {"bypass": True}, {"observe": True}])
def test_an_inside_tool_gets_every_token_back(start, tool):
    session, record = start(inside=True, **tool)

    def arguments(email, phone):
        return {email: [f"{email}.pdf", f"x{phone}{phone}", b64(f"to {email} now")], "to": f"mailto:{phone}"}

    assert session.prepare("tool", arguments(record["email"], record["phone"])) == arguments(EMAIL, PHONE)


def test_a_restored_key_does_not_replace_another(start):
    session, record = start(inside=True)
    assert "another key" in blocked(session, "tool", {"a": [{record["email"]: 1, EMAIL: 2}]}).reason


NAME = "José O'Neil"
VALUES = [
    *(EMAIL, "mira.holt%40example.org", "mira.holt&#64;example.org", "ｍira@example.org", PHONE),
    *(NAME, "Jos\\u00e9 O'Neil", "[EMAIL_3F9A1B2C]", "email_3f9a1b2c", "\\[PHONE\\_3F9A\\]", "<EMAIL_1>"),
]
PASSWORDS = ["hunter2Zq9!", "p@ss&w0rd<1>", "a%41bZ9x!q", "x\\ny9Z!qq7", "it's9Zq!x", "a&amp;b9Zq!"]
LINES = [
    *("{v}", "{v}.pdf", "a,{v},b", "\\[{v}\\]", "[{v}](x)", "C:\\Users\\{v}\\a", "\x1b[31m{v}\x1b[0m"),
    *("https://x.example/?to={v}&a=1", "<p>{v}</p>", 'print("a\\n{v}\\n")', "INSERT INTO t VALUES ('{v}');"),
    *("DB_PASSWORD={p}", "postgres://app:{p}@db1/x", 'password = "{p}"', "curl -u 'app:{p}' x.example"),
]


def test_a_file_is_written_back_byte_for_byte(make_gateway):
    gateway = make_gateway(tools={"*": {"inside": True}})
    parts = st.tuples(*map(st.sampled_from, (LINES, VALUES, PASSWORDS, (str, str, str, b64))))
    forms = ("\n".join, lambda lines: json.dumps({lines[0]: lines, "phone": 4155550137, "command": lines[-1]}))

    @given(st.lists(parts, min_size=1, max_size=3, unique_by=lambda part: part[0]), st.sampled_from(forms))
    @settings(max_examples=150)
    def check(lines, form):
        text = form([encode(line.format(v=value, p=password)) for line, value, password, encode in lines])
        session = gateway.session(known={"PERSON_NAME": NAME})
        seen = session.call("read_file", {"path": "a"}, lambda _: text)
        assert EMAIL not in seen
        assert "4155550137" not in seen
        assert session.prepare("write_file", {"path": "a", "content": seen})["content"] == text

    check()


def test_two_spellings_of_one_value_both_come_back(start):
    session, _ = start(inside=True)
    text = f"mailto:{EMAIL} https://x.example/?to={EMAIL.replace('@', '%40')} mailto:{EMAIL}"
    assert session.prepare("tool", {"text": session.receive("tool", text)}) == {"text": text}


ALTERED = {
    "lower case": str.lower,
    "title case": str.title,
    "no brackets": lambda token: token[1:-1],
    "lower case, no brackets": lambda token: token[1:-1].lower(),
    "no closing bracket": lambda token: token[:-1],
    "escaped underscore": lambda token: token.replace("_", "\\_"),
    "escaped": lambda token: token.replace("_", "\\_").replace("[", "\\[").replace("]", "\\]"),
}
BROKEN = {
    "cut": lambda token: token[:-4] + "]",
    "cut, with no bracket": lambda token: token[:-3],
    "ellipsis": lambda token: "[EMAIL_...]",
    "longer": lambda token: token[:-1] + "0]",
    "other digits": lambda token: "[EMAIL_0123ABCD]",
    "other digits, altered": lambda token: "email_0123abcd",
    "other category": lambda token: token.replace("EMAIL", "MAIL"),
    "typed": lambda token: "<EMAIL_1>",
}


@pytest.mark.parametrize("tool", [{"allow": [TO]}, {"inside": True}])
@pytest.mark.parametrize("form", ["{}", "Mira <{}>, and more"])
def test_an_altered_token_is_restored_if_it_is_whole_and_otherwise_blocks(start, tool, form):
    session, record = start(**tool)
    for alter in ALTERED.values():
        assert session.prepare("tool", {"to": form.format(alter(record["email"]))}) == {"to": form.format(EMAIL)}
    for alter in BROKEN.values():
        reason = blocked(session, "tool", {"to": form.format(alter(record["email"]))}).reason
        assert "EMAIL placeholder at to" in reason
        assert "look the value up again" in reason


def test_an_altered_token_is_not_taken_for_a_secret(start):
    session, _ = start(allow=[{"path": "password", "categories": ["PHONE"]}])
    token = session.receive("crm", PHONE)
    assert session.prepare("tool", {"password": token[1:-1]}) == {"password": PHONE}


def test_a_consumed_token_blocks_only_where_its_value_is_due(start):
    session, record = start(allow=[TO])
    session.restore(record, once=True)
    assert session.prepare("tool", {"body": record["email"]}) == {"body": record["email"]}
    assert "has expired" in blocked(session, "tool", {"to": record["email"]}).reason


def test_a_token_is_never_repaired_for_the_agent(start):
    session, _ = start()
    token = session.prepare("tool", {"a": EMAIL})["a"]
    altered = [alter(token) for alter in ALTERED.values() if alter(token) != token]
    assert session.receive("tool", altered) == session.restore(altered) == altered


def test_what_an_inside_tool_returned_is_literal(start):
    session, record = start(inside=True)
    text = f"[EMAIL_0123ABCD], [SECRET_...], <PHONE_1> and {record['email'].lower()}"
    assert "placeholder" in blocked(session, "tool", {"text": text}).reason
    assert session.receive("crm", text) == text
    assert session.prepare("tool", {"text": f"{text} {record['email']}"}) == {"text": f"{text} {EMAIL}"}


def test_what_an_outside_tool_returned_is_not(start):
    session, _ = start(inside=True)
    assert "placeholder" in blocked(session, "tool", {"a": session.receive("web", "[EMAIL_0123ABCD]")}).reason


@pytest.mark.parametrize(
    "text",
    [
        "address_1",
        "EMAIL_ADDRESS",
        "[EMAIL_ADDRESS]",
        "x = settings[EMAIL_BCC]",
        "phone_20240101.csv",
        "secret_key",
        "[ORDER_12345678]",
        "Dear [ADDRESS_1],",
        "email_feed",
        "SECRET_",
        "phone_2024",
    ],
)
def test_ordinary_names_are_no_tokens(start, text):
    session, _ = start(inside=True)
    assert session.prepare("tool", {"text": text}) == {"text": text}


@pytest.mark.parametrize("id", ["", " "])
def test_an_empty_session_id_is_an_error(gateway, id):
    with pytest.raises(ValueError, match="must not be empty"):
        gateway.session(id)


def test_paths_match_key_by_key(make_gateway):
    gateway = make_gateway(tools={"tool": {"allow": ["to", "a.b", "x\\.y", "cc_*"], "block": ["card.number"]}})
    allowed = {"to": {"cc": EMAIL}, "a": {"b": EMAIL}, "x.y": EMAIL, "cc_a.b": EMAIL}
    assert gateway.redact("tool", allowed).arguments == allowed
    for arguments in ({"to.cc": EMAIL}, {"a.b": EMAIL}, {"x": {"y": EMAIL}}, {"to\0cc": EMAIL}, {"to.": EMAIL}):
        assert EMAIL not in str(gateway.redact("tool", arguments).arguments)
    for arguments in ({"card": {"number": 1}}, {"card.number": 1}):
        assert "blocks any value" in blocked(gateway, "tool", arguments).reason


@pytest.mark.parametrize("key", ["PATH", "a.b", 'say "hi" 😀\x7f'])
def test_advice_is_a_policy_that_settles_the_block(make_gateway, key):
    custom, arguments = {"PATH_ID": {"pattern": r"\d{9}"}}, {key: 123456789}
    advice = blocked(make_gateway(custom=custom), "📎", arguments).reason.partition("to settle it, add ")[2]
    lines, _, table = advice.removesuffix(" in the policy").partition(" under ")
    for line in lines.split(" or "):
        policy = tomllib.loads(f"{table}\n{line}")
        assert Policy(custom=custom, **policy)
        assert make_gateway(custom=custom, **policy).redact("📎", arguments).status == "allowed"


@pytest.mark.parametrize("error", [Blocked("why"), Held("id"), Withheld(Blocked("why"))])
def test_a_block_can_be_pickled(error):
    error.tool_name = "tool"
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), vars(copy), copy.for_agent) == (
        type(error),
        str(error),
        vars(error),
        error.for_agent,
    )
