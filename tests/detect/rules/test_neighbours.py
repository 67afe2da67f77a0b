"""What the fields beside a value say about it."""

import pytest

from tests.detect.rules.marks import check
from toolveil.detect import Span

TYPED = "«SECRET:blue heron»"


@pytest.mark.parametrize(
    "arguments",
    [
        {"ref": "password-input", "text": TYPED},
        {"ref": "e12", "element": "Password textbox in the login form", "text": TYPED},
        {"selector": "input[name='password']", "value": TYPED},
        {"keys": TYPED, "xpath": "//input[@type='password']"},
        {"fields": [{"name": "q1", "label": "Kennwort", "value": TYPED}, {"name": "City", "value": "Oslo"}]},
        {"locator": "#cvc", "text": "«SECRET:482»"},
        {"element": "Forgot password link", "text": "Click"},
        {"ref": "search-input", "text": "password reset"},
        {"title": "Reset password", "text": "we need a flow for this"},
        {"wa_id": "«PHONE:447911123456»", "to": "«PHONE:5511912345678»", "from": "1755302400120"},
        {"phone_number_id": "106540352242922"},
        ["«CREDIT_CARD:5425233430109903»", "08/28", "«SECRET:907»"],
        {"number": "«CREDIT_CARD:5425233430109903»", "code": "«SECRET:907»", "amount": "250"},
        {"number": "7", "code": "907"},
        {
            "identifier": [
                {
                    "type": {"coding": [{"code": "MR"}]},
                    "system": "urn:oid:1.2.36.146",
                    "value": "«MEDICAL_ID:48820174»",
                },
                {"value": "«GOVERNMENT_ID:K4820391»", "type": {"text": "Passport number"}},
                {"type": {"coding": [{"code": "FILL"}]}, "value": "48820175"},
            ],
            "name": [{"family": "«PERSON_NAME:Quill»", "given": ["«PERSON_NAME:Nora»"]}],
            "address": [{"line": ["«ADDRESS:12 Elm St»"], "city": "Salem"}],
        },
        {"font": {"family": "Arial"}, "range": {"last": "week"}},
        {"words": [{"word": word, "start": 0.1} for word in ("call", "«PHONE:415»", "«PHONE:555»", "«PHONE:0137»")]},
        {"tokens": ["pay", *["«CREDIT_CARD:4242»"] * 4, "now"]},
        {"words": ["we", "sold", "415", "555", "units"]},
    ],
)
def test_neighbours(arguments):
    check(arguments)


def test_what_a_model_finds_in_a_transcript_is_found_in_its_words(make_gateway):
    class Streets:
        def detect(self, scan):
            return [Span(field, 3, 12, "ADDRESS", "tagger") for field in scan.fields if field.text == "at 12 Elm St"]

    gateway = make_gateway(rules_only=True, options={"detectors": [Streets()]})
    words = gateway.redact("t", {"text": "at 12 Elm St", "words": ["at", "12", "Elm", "St"]}).arguments["words"]
    assert words == ["at", "<ADDRESS_2>", "<ADDRESS_3>", "<ADDRESS_4>"]
