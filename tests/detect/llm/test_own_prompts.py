"""Prompts and category names that users bring, and the replies that those ask for."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.detect.llm.model import says
from toolveil import Policy
from toolveil.detect.llm.replies import read_reply

CALL = {"to": "Mira Holt", "body": "write to mh on the home domain, or ring oh seven one two"}
ANSWER = {"to": "<PERSON_NAME_1>", "body": "write to <EMAIL_ADDRESS_1>, or ring <PHONE_NUMBER_1>"}
MAP = {
    "<PERSON_NAME_1>": "Mira Holt",
    "<EMAIL_ADDRESS_1>": "mh on the home domain",
    "<PHONE_NUMBER_1>": "oh seven one two",
}
WHOLE = {"tool_name": "note", "arguments": ANSWER}


@pytest.mark.parametrize(
    ("form", "reply"),
    [
        ("payload", {"sanitized_payload": ANSWER, "redaction_map": MAP}),
        ("payload", {"sanitized_payload": ANSWER}),
        ("payload", {"sanitized_payload": WHOLE, "redaction_map": MAP}),
        ("payload", WHOLE | {"arguments": json.dumps(ANSWER)}),
        ("payload", WHOLE),
        ("values", {"PERSON_NAME": ["Mira Holt"], "EMAIL": [MAP["<EMAIL_ADDRESS_1>"]], "PHONE": ["oh seven one two"]}),
    ],
)
def test_the_reply_that_a_prompt_asks_for_is_allowed_and_read(with_llm, model, tmp_path, form, reply):
    (tmp_path / f"{form}.txt").write_text(f"Redact this, and answer with {', '.join(reply)}: [RAW_PAYLOAD]")
    model.answers(says(reply))
    policy = {"categories": "PERSON_NAME, EMAIL_ADDRESS,phone number"}
    call = with_llm(reply=form, prompts=tmp_path, policy=policy).redact("note", CALL)
    assert call.arguments == {"to": "<PERSON_NAME_1>", "body": "write to <EMAIL_1>, or ring <PHONE_1>"}
    asked = model.bodies[0]["response_format"]["json_schema"]
    jsonschema.validate(reply, asked["schema"])
    assert asked["strict"] == ("redaction_map" not in reply)


@pytest.mark.parametrize(
    ("sent", "returned", "values"),
    [
        ("8 Quarry Lane <EMAIL_1>", "<ADDRESS_1> <EMAIL_1>", ["8 Quarry Lane"]),
        ("<ADDRESS_1> or 8 Quarry Lane", "<ADDRESS_1> or <ADDRESS_1>", ["8 Quarry Lane"]),
        ("at 8 Quarry Lane", "at <ADDRESS_1><ADDRESS_2>", ["8 Quarry Lane"]),
        ("at 8 Elm and 9 Oak and out", "at <ADDRESS_1> and <ADDRESS_2> and out", ["8 Elm", "9 Oak"]),
        ("<SSN_1> only", "<SSN_1> only", []),
    ],
)
def test_with_no_map_values_come_from_where_the_placeholders_stand(sent, returned, values):
    reported = read_reply("payload", {"sanitized_payload": {"a": returned}}, "note", {"a": sent}, ["ADDRESS"])
    assert reported == [("ADDRESS", value) for value in values]


@given(st.lists(st.tuples(st.text("xyz", min_size=2, max_size=9), st.text(" .,-", min_size=1, max_size=3)), max_size=8))
def test_with_no_map_every_replaced_value_comes_back(parts):
    sent = "".join(value + gap for value, gap in parts)
    returned = "".join(f"<SECRET_{number}>{gap}" for number, (_, gap) in enumerate(parts))
    reported = read_reply("payload", {"sanitized_payload": {"a": returned}}, "note", {"a": sent}, ["SECRET"])
    assert [value for _, value in reported] == [value for value, _ in parts]


def test_other_names_and_commas_wherever_categories_are_listed():
    tool = {"categories": "email_address", "allow": [{"categories": "PHONE_NUMBER,SSN"}]}
    policy = Policy(tools={"t": tool}, store={"never_store": "SSN, EMAIL_ADDRESS"})
    assert (policy.tools["t"].categories, policy.tools["t"].allow[0].categories) == (("EMAIL",), ("PHONE", "SSN"))
    assert policy.store.never_store == ("SSN", "EMAIL")
    with pytest.raises(ValueError, match="unknown category"):
        Policy(categories=" , ")
