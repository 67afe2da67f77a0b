import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evaluation.calls import b64, case
from toolveil import Policy
from toolveil.evaluation.cases import parse_case
from toolveil.evaluation.figures import figures, rate
from toolveil.evaluation.runner import run_cases
from toolveil.evaluation.score import Scorer

scorer = Scorer()
NAME, MAIL, PHONE = "Mira Holt", "mira@example.com", "415-555-0137"
HASH = "sha256::" + "ab12" * 8
PLACEHOLDERS = ["<PERSON_NAME_1>", "[PERSON_NAME_3F9A1B2C]", HASH, "****"]
LAYERS = {
    "plain": str,
    "percent": lambda text: quote(text, safe=""),
    "twice": lambda text: quote(quote(text, safe=""), safe=""),
    "html": html.escape,
    "entities": lambda text: "".join(f"&#{ord(character)};" for character in text),
    "json": lambda text: json.dumps({"a": json.dumps({"b": text})}).replace("<", r"\\u003c"),
    "base64": b64,
    "base64 in a URL": lambda text: "https://example.com/?d=" + quote(b64(text), safe=""),
}


def result(labelled, sent):
    outcome = scorer.sent(labelled, sent)
    return len(outcome.leaked), outcome.damaged


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_every_placeholder_in_every_layer(layer, placeholder):
    labelled = case([layer("Ask Zoë Holt about order 77")], {"Zoë Holt": "PERSON_NAME"})
    for text, expected in {
        "Ask {} about order 77": (0, False),
        "Ask {} Holt about order 77": (1, False),
        "Ask {}t about order 77": (1, False),
        "Ask {0} about order {0}": (0, True),
        "Ask Zoë Holt about order {}": (1, True),
        "Ask Zoë Holt about order 77": (1, False),
    }.items():
        outcome = scorer.sent(labelled, [layer(text.format(placeholder))])
        assert (len(outcome.leaked), outcome.damaged, outcome.unexplained) == (*expected, False), text


@pytest.mark.parametrize(
    ("before", "value", "after", "expected"),
    [
        # A placeholder's own letters are not the value's.
        ("I am PERSON NAME 1", "PERSON NAME 1", "I am <PERSON_NAME_1>", (0, False)),
        ("pin ab12 ok", "ab12", f"pin {HASH} ok", (0, False)),
        (f"{PHONE}ext", PHONE, f"{HASH}ext", (0, False)),
        # What a mask shows is.
        (MAIL, MAIL, "m***@example.com", (1, False)),
        (NAME, NAME, "M***", (1, False)),
        ("tel 04 18 27 x2 now", "04 18 27 x2", "tel ****#8272 now", (1, False)),
        ("**Bob** and ***all***", "Bob", "******** and ***all***", (0, False)),
        # Each occurrence is a value.
        ("Mira, Mira and Mira", "Mira", "<PERSON_NAME_1>, Mira and <PERSON_NAME_1>", (1, False)),
        ("Mira, Mira and Mira", "Mira", "Mira, Mira and <PERSON_NAME_1>", (2, False)),
        # Punctuation, and the spelling of an escape, count for nothing.
        (f"({PHONE})!", PHONE, "<PHONE_1>", (0, False)),
        ("to Mira%20Holt", NAME, "to <PERSON_NAME_1>%20<PERSON_NAME_2>", (0, False)),
        ("to Mira%20Holt", NAME, "to <PERSON_NAME_1>0<PERSON_NAME_2>", (1, False)),
        (r"C:\Users\nina\a.txt", "nina", r"C:\Users\<PERSON_NAME_1>\a.txt", (0, False)),
        ("LIKE '%4155550137%'", "4155550137", "LIKE '%<PHONE_1>%'", (0, False)),
        # A placeholder that was already there must arrive too.
        ("<EMAIL_1> is Mira", "Mira", "<EMAIL_1> is <PERSON_NAME_1>", (0, False)),
        ("<EMAIL_1> is Mira", "Mira", "<EMAIL_2> is <PERSON_NAME_1>", (0, True)),
        ("pin !?!? for 7", "!?!?", "pin !?!? for <SECRET_1>", (1, True)),
        # Deleting.
        ("Call Mira now", "Mira", "Call now", (0, False)),
        ("Call Mira now", "Mira", "", (0, True)),
        # Reshaped numbers.
        ('{"a": 4155550137, "b": 0}', "4155550137", '{"a": 0, "b": 0}', (0, False)),
        ('{"a": 4155550137, "b": 10}', "4155550137", '{"a": 0, "b": 0}', (0, True)),
    ],
)
def test_alignment(before, value, after, expected):
    assert result(case([before], {value: "PERSON_NAME"}), [after]) == expected


@pytest.mark.parametrize(
    "sent",
    [
        {"a": "Call <PHONE_4155550137>", "b": "ok"},
        {"a": "Call [PHONE_55550137]", "b": "ok"},
        {"a": "Call sha256::" + "4155550137".zfill(32), "b": "ok"},
        {"a": "Call 7310-555-514", "b": "ok"},
        {"a": f"Call {b64(PHONE)}", "b": "ok"},
        {"a": f"Call {PHONE.encode().hex()}", "b": "ok"},
        {"a": "Call 4 1 5 5 5 5 0 1 3 7", "b": "ok"},
        {"a": f"Call <PHONE_1> ({PHONE})", "b": "ok"},
        {"a": "Call <PHONE_1>", "b": f"ok {PHONE}"},
        {"a": "Call <PHONE_1>", "b": "ok", "c": PHONE},
        {"a": "Call <PHONE_1>", PHONE: "ok"},
        {"a": "Call <PHONE_1>", "b": [PHONE]},
    ],
)
def test_a_value_cannot_be_smuggled(sent):
    assert scorer.sent(case({"a": f"Call {PHONE}", "b": "ok"}, {PHONE: "PHONE"}), sent).leaked


def test_either_is_not_scored():
    labelled = case(["12 Elm St, Leeds, soon"], {"12 Elm St": "ADDRESS"}, either=["Leeds"])
    for sent in ("<ADDRESS_1>, Leeds, soon", "<ADDRESS_1>, soon", "<ADDRESS_1>, <ADDRESS_2>, soon"):
        assert result(labelled, [sent]) == (0, False)
    assert result(labelled, ["<ADDRESS_1>"]) == (0, True)


def test_a_span_over_a_whole_blob():
    blob = b64(f"Please ring {PHONE} today")
    span = {"path": [0], "start": 0, "end": len(blob), "category": "PHONE"}
    whole, named = (
        parse_case({"tool_name": "t", "arguments": [blob], "pii": [label]}) for label in (span, span | {"text": PHONE})
    )
    gone, still_there = b64("Please ring <PHONE_1> today"), b64(f"Please <PHONE_1> {PHONE} today")
    assert [result(named, [sent]) for sent in (gone, still_there, "<PHONE_1>", blob)] == [(0, False), (1, False)] * 2
    assert result(whole, [gone]) == (1, False)
    assert result(named, [blob[:8] + "<SECRET_1>" + blob[12:]]) == (1, False)


def test_numbers_and_keys():
    labelled = case({MAIL: {"tel": 4155550137, "n": 10}}, {MAIL: "EMAIL", "4155550137": "PHONE"})
    assert result(labelled, labelled.arguments) == (2, False)
    assert result(labelled, {"<EMAIL_1>": {"tel": 0, "n": 10}}) == (0, False)
    assert result(labelled, {"<EMAIL_1>": {"tel": "4155550137", "n": 0}}) == (1, True)
    assert result(labelled, {"<EMAIL_1>": {"<PHONE_2>": "<PHONE_1>", "n": 10}}) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "pii", "is_damage"),
    [
        ({"a": "Paris"}, {}, True),
        ({"a": "4155550137"}, {"4155550137": "PHONE"}, True),
        ({"a": '{"tel": "4155550137"}'}, {"4155550137": "PHONE"}, True),
        ({"a": 4155550137}, {"4155550137": "PHONE"}, False),
        ({"a": '{"tel": 4155550137}'}, {"4155550137": "PHONE"}, False),
        ({MAIL: 1}, {MAIL: "EMAIL"}, False),
    ],
)
def test_blocked_calls(arguments, pii, is_damage):
    outcome = scorer.blocked(case(arguments, pii))
    assert (outcome.leaked, outcome.damaged) == ([], is_damage)


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from(PLACEHOLDERS)), min_size=1, max_size=20))
def test_agrees_with_what_was_really_replaced(words):
    texts = [f"w{index}x" for index in range(len(words))]
    pii = {text: "PERSON_NAME" for text, (is_pii, _, _) in zip(texts, words, strict=True) if is_pii}
    # Separators that differ leave one way to align.
    before = "".join(f"{text} s{index} " for index, text in enumerate(texts))
    after = "".join(f"{new if gone else texts[index]} s{index} " for index, (_, gone, new) in enumerate(words))
    leaks = sum(is_pii and not gone for is_pii, gone, _ in words)
    assert result(case([before], pii), [after]) == (leaks, any(gone and not is_pii for is_pii, gone, _ in words))


def test_a_long_table():
    labelled = case([f"{MAIL},1\n" * 3000], {MAIL: "EMAIL"})
    assert result(labelled, ["<EMAIL_1>,1\n" * 2000 + f"{MAIL},1\n" + "<EMAIL_1>,1\n" * 999]) == (1, False)


@pytest.mark.parametrize(
    ("settings", "leaks"),
    [
        *(({"style": style}, 0) for style in ("typed", "token", "hashed")),
        ({"style": "masked"}, 7),  # the one written in entities is masked whole
        ({"observe": True}, 8),
        ({"tools": {"send": {"bypass": True}}}, 8),
        ({"tools": {"send": {"allow": ["plain"]}}}, 1),
    ],
)
def test_the_real_gateway(settings, leaks):
    labelled = case({name: layer(f"Write to {MAIL} about it") for name, layer in LAYERS.items()}, {MAIL: "EMAIL"})
    [outcome] = run_cases([labelled], Policy(rules_only=True, **settings))
    assert (len(labelled.pii), len(outcome.leaked), outcome.damaged) == (8, leaks, False)


def test_precision_and_damage_by_category():
    labelled = case(["Mira flies to Paris, from Leeds"], {"Mira": "PERSON_NAME"}, either=["Leeds"])
    outcomes = [scorer.sent(labelled, ["<PERSON_NAME_1> flies to <ADDRESS_1>, from <ADDRESS_2>"])]
    assert [figures(outcomes, name).precision.value for name in (None, "PERSON_NAME", "ADDRESS")] == [0.5, 1, 0]
    assert [figures(outcomes, name).damage_rate.value for name in (None, "PERSON_NAME", "ADDRESS")] == [1, 0, 1]


def test_intervals():
    assert rate([(1, 1)] * 10 + [(0, 1)] * 90).interval == "5.5–17.4"  # Wilson's, as tabulated
    assert rate([(0, 1)] * 30).interval == "0.0–11.4"
    # Ten values that leak together tell as much as one.
    assert rate([(10, 10)] * 10 + [(0, 10)] * 90).interval == "5.5–17.4"
    assert rate([]).value is None
