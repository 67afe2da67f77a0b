import json
import re
import tomllib

import pytest

from tests.samples import EMAIL, OTHER_EMAIL, PHONE, blocked
from toolveil import Cause
from toolveil.payload import Payload


def schema_of(**properties):
    return {"type": "object", "properties": properties}


AN_EMAIL = {"type": "string", "format": "email"}
OPTIONAL_USER = {"anyOf": [schema_of(note={"type": "string"}, email=AN_EMAIL), {"type": "null"}]}
CASES = {
    "number": ({"phone": 4155550137}, None, "PHONE at phone", {"phone": 0}),
    "number in text": ('{"phone": 4155550137, "n": 1.10}', None, "PHONE at phone", '{"phone": 0, "n": 1.10}'),
    "key": ({"by": {EMAIL: 1, "b": 2}}, None, "EMAIL at by.<EMAIL>", {"by": {"<EMAIL_1>": 1, "b": 2}}),
    "email": ({"to": EMAIL}, schema_of(to=AN_EMAIL), "EMAIL at to", {"to": "user1@redacted.invalid"}),
    "email in text": (f'{{"to":"{EMAIL}"}}', schema_of(to=AN_EMAIL), "EMAIL at to", '{"to":"user1@redacted.invalid"}'),
    "date": ({"dob": "1988-04-17"}, schema_of(dob={"format": "date"}), "DATE_OF_BIRTH at dob", {"dob": "1900-01-01"}),
    "pattern": ({"tel": PHONE}, schema_of(tel={"pattern": r"^[\d-]+$"}), "PHONE at tel", {"tel": "000-000-0000"}),
    "ip": ({"ip": "203.0.113.9"}, schema_of(ip={"format": "ipv4"}), "IP_ADDRESS at ip", {"ip": "0.0.0.0"}),
    "optional object": (
        {"user": {"note": PHONE, "email": EMAIL}},
        schema_of(user=OPTIONAL_USER),
        "EMAIL at user.email",
        {"user": {"note": "<PHONE_1>", "email": "user1@redacted.invalid"}},
    ),
}


@pytest.mark.parametrize(("arguments", "schema", "place", "reshaped"), CASES.values(), ids=CASES)
def test_a_change_of_shape_blocks_and_each_line_of_advice_settles_it(make_gateway, arguments, schema, place, reshaped):
    problem = blocked(make_gateway(), "t", arguments, schema=schema)
    assert problem.cause is Cause.SHAPE
    assert problem.reason.startswith(place)
    allow, reshape, table = re.search("add (.*) or (.*) under (.*) in the policy", problem.reason).groups()
    allowed = make_gateway(**tomllib.loads(f"{table}\n{allow}")).redact("t", arguments, schema=schema)
    assert allowed.findings[-1].action == "passed"
    call = make_gateway(**tomllib.loads(f"{table}\n{reshape}")).redact("t", arguments, schema=schema)
    assert json.dumps(call.arguments) == json.dumps(reshaped)


@pytest.mark.parametrize(
    ("arguments", "schema"),
    [({"to": EMAIL}, schema_of(to={"enum": [EMAIL]})), ({"phone": 4155550137}, schema_of(phone={"minimum": 1}))],
)
def test_a_stand_in_that_does_not_fit_either_blocks(make_gateway, arguments, schema):
    assert blocked(make_gateway(tools={"t": {"reshape": ["**"]}}), "t", arguments, schema=schema).cause is Cause.SHAPE


def test_keys_that_would_merge_block(make_gateway):
    gateway = make_gateway(style="masked", tools={"t": {"reshape": ["**"]}})
    assert blocked(gateway, "t", {"mira@example.org": 1, "max@example.org": 2}).cause is Cause.VERIFY


def test_a_call_that_was_wrong_already_is_left_to_the_tool(gateway):
    schema = schema_of(n={"type": "integer"}) | {"required": ["missing"]}
    assert gateway.redact("t", {"n": "x", "a": EMAIL}, schema=schema).arguments == {"n": "x", "a": "<EMAIL_1>"}
    assert gateway.redact("t", f"{{cut {EMAIL}", schema=schema).arguments == "{cut <EMAIL_1>"


def test_a_schema_that_cannot_be_applied_blocks(gateway):
    problem = blocked(gateway, "t", {"to": EMAIL}, schema=schema_of(to={"$ref": "urn:example:elsewhere"}))
    assert "JSON Schema cannot be applied" in problem.reason


@pytest.mark.parametrize(
    "spliced", [{"a": EMAIL, "b": "x"}, {"a": "<EMAIL_1>"}, {"a": "<EMAIL_1>", "b": "y"}, {"a": OTHER_EMAIL, "b": "x"}]
)
def test_verify_catches_a_faulty_replacement(gateway, monkeypatch, spliced):
    monkeypatch.setattr(Payload, "splice", lambda *_: spliced)
    assert blocked(gateway, "t", {"a": EMAIL, "b": "x"}).cause is Cause.VERIFY


def test_a_reported_path_is_one_short_line(gateway):
    paths = [finding.path for finding in gateway.redact("t", {"a\nb\0\ud800": EMAIL, "k " * 900: EMAIL}).findings]
    assert paths == [r"a\nb\x00\ud800", "k " * 250]


@pytest.mark.parametrize("schema", ["object", ["type"], True, {"enum": {"a", "b"}}])
def test_a_schema_that_is_no_json_object_blocks_and_says_so(gateway, schema):
    assert "JSON Schema is not a JSON object" in blocked(gateway, "t", {"a": 1}, schema=schema).reason
