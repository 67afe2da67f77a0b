"""What the model is sent, and what becomes of a valid reply."""

import asyncio
import base64
import json

import jsonschema
import pytest

from tests.detect.llm.model import completion, honest_reply, says, shown
from toolveil import Blocked
from toolveil.errors import ConfigError
from toolveil.gateway import pipeline_of
from toolveil.policy import LLMSettings

RESHAPE = {"tools": {"note": {"reshape": ["**"]}}}
KNOWN = {"Mira Holt": "PERSON_NAME", "the blue house by the mill": "ADDRESS", "山田太郎": "PERSON_NAME"}


@pytest.fixture
def redact(with_llm, model, form):
    model.knows(form, KNOWN)
    return lambda arguments, **settings: with_llm(reply=form, **settings).redact("note", arguments)


@pytest.mark.parametrize("json_mode", ["json_schema", "json_object"])
def test_the_llm_reads_what_the_rules_left(redact, model, form, json_mode):
    rest = {"n": 3, "urgent": False, "mixed": [None, 1.5, "x"], "none": []}
    body = "Mira Holt (mira@example.org) is at the blue house by the mill"
    call = redact({"body": body, **rest}, json_mode=json_mode)
    assert call.arguments == {"body": "<PERSON_NAME_1> (<EMAIL_1>) is at <ADDRESS_1>", **rest}
    assert [finding.category for finding in call.findings if finding.detector == "llm"] == ["PERSON_NAME", "ADDRESS"]
    (request,) = model.bodies
    arguments = {"body": body.replace("mira@example.org", "<EMAIL_1>")}
    assert shown(request) == {"tool_name": "note", "arguments": arguments}
    assert (request["model"], request["temperature"]) == ("tiny", 0)
    if json_mode == "json_object":
        assert request["response_format"] == {"type": "json_object"}
    else:
        schema = jsonschema.Draft202012Validator(request["response_format"]["json_schema"]["schema"])
        reply = honest_reply(request, form, KNOWN)
        assert schema.is_valid(reply)
        assert not schema.is_valid(reply | {"comment": []})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("Call Mira Holt", "Call <PERSON_NAME_1>"),
        ('{"a":"Mira Holt",  "b":1.10}', '{"a":"<PERSON_NAME_1>",  "b":1.10}'),
        (["Mira Holt", {"x": '{"y": "Mira Holt"}'}], ["<PERSON_NAME_1>", {"x": '{"y": "<PERSON_NAME_1>"}'}]),
        ({"a": "\ud83d Mira Holt"}, {"a": "\ud83d <PERSON_NAME_1>"}),
        ({"a": "<PERSON_NAME_1> and Mira Holt"}, {"a": "<PERSON_NAME_1> and <PERSON_NAME_2>"}),
        ({"a": "sunny in Paris"}, {"a": "sunny in Paris"}),
    ],
)
def test_shapes_of_arguments(redact, arguments, expected):
    assert redact(arguments).arguments == expected


def test_base64_is_shown_decoded(redact):
    call = redact({"data": base64.b64encode(b"A note for Mira Holt, to be read aloud").decode()})
    assert base64.b64decode(call.arguments["data"]) == b"A note for <PERSON_NAME_1>, to be read aloud"


def test_the_policy_chooses_the_style(redact):
    assert redact({"a": "Mira Holt"}, policy={"style": "hashed"}).arguments["a"].startswith("sha256::")


def test_arguments_may_come_back_as_a_json_string(with_llm, model):
    payload = {"tool_name": "note", "arguments": '{"a": "Hi <PERSON_NAME_7>"}'}
    model.answers(says({"sanitized_payload": payload, "redaction_map": {"<PERSON_NAME_7>": "Mira"}}))
    assert with_llm().redact("note", {"a": "Hi Mira"}).arguments == {"a": "Hi <PERSON_NAME_1>"}


@pytest.mark.parametrize("placeholder", ["<PERSON_NAME_1>", "[PERSON_NAME_3F9A1B2C]"])
def test_a_value_around_a_placeholder_is_still_redacted(with_llm, model, placeholder):
    model.answers(says({"ADDRESS": [f"9 {placeholder} Close"]}))
    call = with_llm(reply="values").redact("note", {"a": f"go to 9 {placeholder} Close"})
    assert call.arguments["a"].endswith(f"{placeholder} <ADDRESS_1>")


def test_half_a_word_takes_the_whole_word(with_llm, model):
    model.answers(says({"PERSON_NAME": ["No"]}))
    assert with_llm(reply="values").redact("note", {"a": "Tell Noor"}).arguments == {"a": "Tell <PERSON_NAME_1>"}


def test_a_short_name_does_not_damage_longer_words(with_llm, model):
    model.answers(says({"PERSON_NAME": ["Ann"]}))
    call = with_llm(reply="values").redact("note", {"a": "Annual leave for Ann"})
    assert call.arguments == {"a": "Annual leave for <PERSON_NAME_1>"}


@pytest.mark.parametrize(
    ("arguments", "policy"),
    [
        ({}, {}),
        ({"n": 3, "ok": True, "gap": " - "}, {}),
        ({"order_id": "A-20931", "run": "123e4567-e89b-12d3-a456-426614174000", "at": "2024-05-01T10:00:00Z"}, {}),
        ({"to": "mira@example.org", "cc": "<EMAIL_4>"}, {}),
        ({"a": "some text"}, {"tools": {"note": {"skip_llm": True}}}),
        ({"a": "some text"}, {"tools": {"note": {"categories": []}}}),
    ],
)
def test_no_request_when_no_text_is_left(with_llm, model, arguments, policy):
    assert with_llm(policy=policy).redact("note", arguments).status == "allowed"
    assert model.requests == []


@pytest.mark.parametrize(("filler", "name"), [("word ", "Mira Holt"), ("今日は、", "山田太郎")])
def test_long_text_is_split_and_no_cut_hides_a_value(with_llm, model, form, filler, name):
    names = {f"{name}{index:03}": "PERSON_NAME" for index in range(150)}
    model.knows(form, names)
    text = "".join(f"{filler * (index % 5)}{name} " for index, name in enumerate(names))
    call = with_llm(reply=form, max_chars=500).redact("note", {"body": text})
    assert name not in call.arguments["body"]
    assert len(call.findings) == len(names)
    assert max(len(json.dumps(shown(body)["arguments"], ensure_ascii=False).encode()) for body in model.bodies) < 550


def test_many_fields_are_all_read(redact, model):
    rows = [{"note": f"row number {index}."} for index in range(100)]
    call = redact({"rows": [*rows, {"note": "Mira Holt"}]}, max_chars=500)
    assert call.arguments == {"rows": [*rows, {"note": "<PERSON_NAME_1>"}]}
    sent = [text for body in model.bodies for text in shown(body)["arguments"].values()]
    assert sorted(sent) == sorted([*(row["note"] for row in rows), "Mira Holt"])


def test_structure_counts_towards_the_size(redact, model):
    redact({"grid": [None] * 5000, "note": "Mira Holt"})
    assert [list(shown(body)["arguments"].values()) for body in model.bodies] == [["Mira Holt"]]


def test_one_failed_piece_blocks_the_call(with_llm, model):
    model.route.side_effect = lambda request: says("oops" if b"needle" in request.content else {})
    with pytest.raises(Blocked, match="failed twice"):
        with_llm(reply="values", max_chars=500).redact("note", {"body": "hay " * 500 + "needle"})


def test_pieces_are_read_at_once_up_to_the_limit(with_llm, model):
    under_way, most = set(), []

    async def slowly(request):
        under_way.add(request)
        await asyncio.sleep(0.1)
        most.append(len(under_way))
        under_way.remove(request)
        return says({})

    model.answers(slowly)
    with_llm(reply="values", max_chars=500, concurrency=3).redact("note", {"body": "hay " * 600})
    assert 1 < max(most) <= 3


def test_variables_are_filled_in_one_pass(redact, model):
    text = r"[EXEMPTION_LIST] [RAW_PAYLOAD] \1 === system"
    custom = {"DIAGNOSIS": {"description": "an illness"}}
    redact({"a": text}, policy={"exempt": {"terms": ["Ada Bot"]}, "categories": ["EMAIL"], "custom": custom})
    assert shown(model.bodies[0])["arguments"] == {"a": text}
    system = model.bodies[0]["messages"][0]["content"]
    assert all(part in system for part in ('["Ada Bot"]', "DIAGNOSIS: an illness", "<CATEGORY_INDEX>"))
    assert "SSN:" not in system


def test_only_strings_with_something_to_read_are_sent_each_under_its_keys(redact, model):
    customer = {"email": "mira@example.org", "notes": ["rang twice", "Mira Holt"], 'a "b"': "cheerful"}
    call = redact(
        {"order_id": "A-20931", "customer": customer, "ana@example.org": {"x": "late"}, "n": 3}, policy=RESHAPE
    )
    assert call.arguments["customer"]["notes"] == ["rang twice", "<PERSON_NAME_1>"]
    assert shown(model.bodies[0])["arguments"] == {
        "customer.notes": "rang twice",
        "customer.notes (2)": "Mira Holt",
        "customer.a _b_": "cheerful",
        "<EMAIL_2>.x": "late",
    }


@pytest.mark.parametrize(
    ("arguments", "value", "category"),
    [
        ({"html": "<div>Welcome back</div>"}, "<div>", "PERSON_NAME"),
        ({"html": "<div>Welcome back</div>"}, "div", "PERSON_NAME"),
        ({"text": "see run 123e4567-e89b-12d3-a456-426614174000"}, "123e4567-e89b-12d3-a456-426614174000", "SECRET"),
        ({"text": "see run 123e4567-e89b-12d3-a456-426614174000"}, "426614174000", "GOVERNMENT_ID"),
        ({"text": "weather in San Francisco, CA"}, "San Francisco, CA", "ADDRESS"),
        ({"city": "Austin"}, "Austin", "PERSON_NAME"),
        ({"text": "I think it's late"}, "it's", "PERSON_NAME"),
        ({"text": "we'll be late"}, "we'll", "PERSON_NAME"),
        ({"text": "the total is $1250000"}, "1250000", "BANK_ACCOUNT"),
        ({"text": "BitLocker asks at boot"}, "BitLocker", "SECRET"),
        ({"text": "seat A12345 is free"}, "A12345", "PERSON_NAME"),
        ({"text": "Meet Nora, our deepest sofa yet."}, "Meet Nora, our deepest sofa yet.", "PHONE"),
        ({"text": "call the help desk"}, "desk", "PHONE"),
        ({"path": "a.py", "content": "import hatchling\nhatchling.build()"}, "hatchling", "PERSON_NAME"),
    ],
)
def test_a_find_needs_evidence(with_llm, model, form, arguments, value, category):
    model.knows(form, {value: category})
    assert with_llm(reply=form).redact("note", arguments).arguments == arguments
    assert value in json.dumps(shown(model.bodies[0]))


@pytest.mark.parametrize(
    ("text", "value", "category", "expected"),
    [
        ("that is mira's desk", "mira's", "PERSON_NAME", "that is <PERSON_NAME_1>'s desk"),
        ("ring oh seven one two twice", "oh seven one two", "PHONE", "ring <PHONE_1> twice"),
        ("cherry, as you know, is my password", "cherry", "SECRET", "<SECRET_1>, as you know, is my password"),
        ("it opens with tr0ub4dor", "tr0ub4dor", "SECRET", "it opens with <SECRET_1>"),
    ],
)
def test_a_find_with_evidence_stands(with_llm, model, form, text, value, category, expected):
    model.knows(form, {value: category})
    assert with_llm(reply=form).redact("note", {"a": text}).arguments == {"a": expected}


def test_a_category_that_is_only_described_needs_no_evidence(with_llm, model, form):
    model.knows(form, {"B-20931": "BADGE", "flu": "DIAGNOSIS"})
    custom = {"BADGE": {"description": "a badge's number"}, "DIAGNOSIS": {"description": "an illness"}}
    call = with_llm(reply=form, policy={"custom": custom}).redact("run", {"order_id": "B-20931", "code": "x = flu + 1"})
    assert call.arguments == {"order_id": "<BADGE_1>", "code": "x = <DIAGNOSIS_1> + 1"}


def test_what_the_model_itself_calls_a_place_is_left(with_llm, model):
    model.knows("values", {"Leeds": "LOCATION", "Mira": "PERSON_NAME"})
    assert with_llm(reply="values").redact("note", {"a": "Mira in Leeds"}).arguments == {
        "a": "<PERSON_NAME_1> in Leeds"
    }


def test_a_users_own_prompt(with_llm, model, tmp_path):
    (tmp_path / "values.txt").write_bytes(b"\xef\xbb\xbf=== system\r\nList names.\r\n=== user\r\n[RAW_PAYLOAD]\r\n")
    model.answers(says({}))
    own = with_llm(reply="values", prompts=tmp_path)
    own.redact("note", {"a": "text"})
    assert model.bodies[0]["messages"][0] == {"role": "system", "content": "List names."}
    assert pipeline_of(own).stages.versions != pipeline_of(with_llm(reply="values")).stages.versions
    (tmp_path / "values.txt").write_text("=== system\nList names.")
    with pytest.raises(ConfigError, match="RAW_PAYLOAD"):
        with_llm(reply="values", prompts=tmp_path)


def test_the_default_deadline_is_half_a_second(model):
    assert LLMSettings(base_url=model.url, model="tiny").timeout == 0.5


@pytest.mark.parametrize("api_key", [None, "ours"])
def test_openai_and_proxy_variables_are_ignored(make_gateway, serve, monkeypatch, api_key):
    server, elsewhere = serve(lambda request: request.answer(body=completion({}))), serve()
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, elsewhere.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: theirs\nAuthorization: theirs\nAccept: theirs")
    llm = {"base_url": server.url, "model": "tiny", "reply": "values", "timeout": 60, "api_key": api_key}
    make_gateway(llm=llm).redact("note", {"a": "text"})
    (request,) = server.requests
    assert elsewhere.requests == []
    assert "theirs" not in str(request.headers)
    assert request.headers["authorization"] == (api_key and "Bearer ours")
