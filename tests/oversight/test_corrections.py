import base64
import json
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oversight.people import EMAIL, desk_for, everything_stored, hold, outcomes, rows
from toolveil import Blocked, Cause
from toolveil.errors import Refused
from toolveil.oversight.review.rows import Piece
from toolveil.store.tables import audit_originals

LAYERS = {
    "json": (lambda text: json.dumps({"note": text}), lambda text: json.loads(text)["note"]),
    "base64": (lambda text: base64.b64encode(text.encode()).decode(), lambda text: base64.b64decode(text).decode()),
}


def corrected(gateway, arguments, *selection, **options):
    id, desk = hold(gateway, arguments, **options), desk_for(gateway)
    if selection:
        desk.redact(id, *selection)
    desk.approve(id)
    return gateway.collect(id).arguments


def test_a_correction_keeps_every_layer_valid(make_gateway):
    gateway = make_gateway(review=True)

    @settings(max_examples=15)
    @given(st.lists(st.sampled_from(sorted(LAYERS)), max_size=3))
    def check(layers):
        text = f'Please tell "Zörbo" to write to {EMAIL} today'
        for layer in layers:
            text = LAYERS[layer][0](text)
        text = corrected(gateway, {"body": text}, "Zörbo")["body"]
        for layer in reversed(layers):
            text = LAYERS[layer][1](text)
        assert text == 'Please tell "<PERSON_NAME_1>" to write to <EMAIL_1> today'

    check()


def test_json_text_and_urls_stay_as_they_were_spelled(make_gateway):
    given = f'{{"price": 1.10,  "to": "{EMAIL}", "url": "https://example.com/?q=Zorbo%20Quill&x=1"}}'
    released = corrected(make_gateway(review=True), given, "Zorbo Quill")
    assert released.startswith('{"price": 1.10,  "to": "<EMAIL_1>"')
    assert parse_qs(urlsplit(json.loads(released)["url"]).query) == {"q": ["<PERSON_NAME_1>"], "x": ["1"]}


def test_passed_values_and_stand_ins_get_through_the_second_check(make_gateway):
    tool = {"review": True, "allow": ["cc", {"path": "to", "known_only": True}], "reshape": ["date_of_birth"]}
    gateway = make_gateway(tools={"send": tool})
    schema = {"properties": {"date_of_birth": {"format": "date"}}}
    arguments = {"to": f"Zorbo, {EMAIL}", "cc": "bo@example.org", "date_of_birth": "1984-02-11"}
    with gateway.session(known={"EMAIL": EMAIL}):
        id = hold(gateway, arguments, schema=schema)
    # The reviewer's process knows neither the policy nor the session.
    desk = desk_for(make_gateway())
    assert desk.show(id).fields[0].pieces == [Piece("Zorbo, "), Piece(EMAIL, "passed", "EMAIL")]
    desk.redact(id, "Zorbo")
    desk.approve(id)
    released = gateway.collect(id).arguments
    assert released.pop("to").endswith(f"], {EMAIL}")
    assert released == {"cc": "bo@example.org", "date_of_birth": "1900-01-01"}


def test_a_reviewer_can_take_out_what_the_policy_passed(make_gateway):
    gateway = make_gateway(review=True, tools={"send": {"allow": ["cc"]}})
    id, desk = hold(gateway, {"to": EMAIL, "cc": "bo@example.org"}), desk_for(gateway)
    desk.redact(id, "bo@example.org", "EMAIL")
    shown = desk.show(id)
    assert json.loads(shown.arguments) == {"to": "<EMAIL_1>", "cc": "<EMAIL_2>"}
    assert {finding.action for finding in shown.findings} == {"redacted"}


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        (("urgent",), "JSON Schema"),
        (("7788",), "JSON number"),
        (("EMAIL_1",), "does not hold"),
        (("nobody",), "does not hold"),
        ((" ",), "give the text"),
        (("urgent", "NOPE"), "unknown category"),
    ],
)
def test_a_correction_that_cannot_be_made_changes_nothing(make_gateway, selection, message):
    gateway = make_gateway(review=True)
    schema = {"properties": {"level": {"enum": ["urgent"]}}}
    id, desk = hold(gateway, {"to": EMAIL, "level": "urgent", "n": 7788}, schema=schema), desk_for(gateway)
    with pytest.raises(Refused, match=message):
        desk.redact(id, *selection)
    assert json.loads(desk.show(id).arguments) == {"to": "<EMAIL_1>", "level": "urgent", "n": 7788}
    assert outcomes(gateway, id) == ["held"]


def test_a_selection_is_whole_words_and_can_be_kept_to_one_field(make_gateway):
    gateway = make_gateway(review=True)
    id, desk = hold(gateway, {"a": "Al and Alps", "b": "Al", "to": EMAIL}), desk_for(gateway)
    desk.redact(id, "Al", field=desk.show(id).fields[0].number)
    assert json.loads(desk.show(id).arguments) == {"a": "<PERSON_NAME_1> and Alps", "b": "Al", "to": "<EMAIL_1>"}


def test_corrections_are_sealed_unless_secret_and_stay_out_of_paths(make_gateway):
    gateway = make_gateway(review=True)
    id, desk = hold(gateway, {"to": EMAIL, "Zorbo": "Zorbo says swordfish"}), desk_for(gateway)
    desk.redact(id, "Zorbo")
    desk.redact(id, "swordfish", "SECRET")
    tag = gateway.store.keys.tag
    assert {row.tag for row in rows(gateway, audit_originals)} == {tag(EMAIL, "EMAIL"), tag("Zorbo", "PERSON_NAME")}
    assert "zorbo" not in everything_stored(gateway)


def test_a_call_blocked_for_the_models_reply_is_there_to_inspect_and_stays_blocked(database, make_gateway):
    reply = {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "no"}}]}
    gateway = make_gateway(
        llm={"base_url": "http://127.0.0.1:9/v1", "model": "m", "timeout": 30},
        options={"llm_transport": httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))},
    )
    with pytest.raises(Blocked) as blocked:
        gateway.redact("send", {"body": f"Tell Zorbo at {EMAIL}"})
    assert blocked.value.cause is Cause.LLM_REPLY
    id, desk = blocked.value.call_id, desk_for(gateway)
    shown = desk.show(id)
    assert (shown.item.state, shown.item.reason) == ("blocked", blocked.value.reason)
    assert shown.fields[0].pieces == [Piece("Tell Zorbo at "), Piece("<EMAIL_1>", "placeholder", "EMAIL")]
    with pytest.raises(Refused, match="stays blocked"):
        desk.approve(id)
    with pytest.raises(Blocked, match="cannot be released"):
        gateway.collect(id)
    desk.reject(id)
    assert outcomes(gateway, id) == ["blocked", "dismissed"]


def test_a_call_blocked_by_the_structural_check_is_there_to_inspect(make_gateway):
    gateway = make_gateway(style="masked", tools={"send": {"reshape": ["**"]}})
    with pytest.raises(Blocked) as blocked:  # both keys get the same mask
        gateway.redact("send", {"mira@example.com": 1, "max@example.com": 2})
    assert blocked.value.cause is Cause.VERIFY
    assert json.loads(desk_for(gateway).show(blocked.value.call_id).arguments) == {"<EMAIL_1>": 1, "<EMAIL_2>": 2}


def test_corrections_export_as_golden_cases_with_invented_values(database, make_gateway):
    gateway = make_gateway(review=True, tools={"send": {"allow": ["cc", "phone"]}})
    nested = json.dumps({"note": '"é" from Zorbo'})
    arguments = {"body": f"Tell Zorbo at {EMAIL}", "meta": [nested], "cc": "bo@example.net", "phone": 4155550137}
    corrected(gateway, arguments, "Zorbo")
    corrected(gateway, {"to": EMAIL})
    (case,) = desk_for(gateway).corrections()
    assert not any(real in json.dumps(case) for real in ("Zorbo", EMAIL, "bo@example.net", "4155550137", "_1>"))

    def labelled(label):
        value = case["arguments"]
        for step in label["path"]:
            value = value[step]
        return str(value)[label["start"] : label["end"]]

    name, email, name_again, cc, phone = map(labelled, case["pii"])
    assert [label["category"] for label in case["pii"]] == ["PERSON_NAME", "EMAIL", "PERSON_NAME", "EMAIL", "PHONE"]
    assert name == name_again
    assert case["arguments"] == {
        "body": f"Tell {name} at {email}",
        "meta": [nested.replace("Zorbo", name)],
        "cc": cc,
        "phone": int(phone),
    }
    assert list(desk_for(gateway, account="other").corrections()) == []


def test_values_with_the_same_mask_keep_their_own_categories(make_gateway):
    gateway = make_gateway(review=True, style="masked")
    corrected(gateway, {"body": "Zorbo, SSN 219-09-9999, born 1984-02-11"}, "Zorbo")
    (case,) = desk_for(gateway).corrections()
    assert [label["category"] for label in case["pii"]] == ["PERSON_NAME", "SSN", "DATE_OF_BIRTH"]
