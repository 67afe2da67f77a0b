import copy
import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.samples import EMAIL, PHONE, b64
from toolveil import Style
from toolveil.payload import Edit, Kind, Payload

VALUES = [EMAIL, PHONE, "4111 1111 1111 1111", "203.0.113.9", "536-90-4399", "ｄａｎ＠ｅｘａｍｐｌｅ．ｎｅｔ"]
# Without "%": one value that is spelled in two ways in one layer has one token, and so comes back in one spelling.
NOISE = st.text('ab é名😀"\\\n\t<>&;{}[],\u200b', max_size=6) | st.sampled_from(["&amp;", "</p>", "<EMAIL_1>", "\\n"])
SENTENCES = st.lists(NOISE | st.sampled_from(VALUES), max_size=4).map(lambda parts: " , ".join(["note", *parts]))
LEAVES = st.none() | st.booleans() | st.integers(-99, 99) | st.just(1.5) | SENTENCES
KEYS = st.sampled_from(["a", "b", "note", "é", "x y", ""])


def containers(children):
    return st.lists(children, max_size=3) | st.dictionaries(KEYS, children, max_size=3)


def encodings(children):
    as_json = st.builds(
        json.dumps, containers(children), indent=st.sampled_from([None, 1]), ensure_ascii=st.just(False)
    )
    return containers(children) | as_json | as_json.map(b64) | as_json.map(lambda text: quote(text, safe=""))


ARGUMENTS = st.recursive(LEAVES, encodings, max_leaves=6)


def skeleton(value):
    if isinstance(value, dict):
        return [(key, skeleton(item)) for key, item in value.items()]
    if isinstance(value, list):
        return [skeleton(item) for item in value]
    if isinstance(value, str):
        return ("json", skeleton(json.loads(value))) if value[0] in "[{" else str
    return repr(value)


def test_structure_is_kept_and_no_value_is_left(gateway):
    @given(ARGUMENTS)
    def check(arguments):
        before = copy.deepcopy(arguments)
        redacted = gateway.redact("t", arguments).arguments
        assert arguments == before
        assert skeleton(redacted) == skeleton(arguments)
        assert not [value for value in VALUES for field in Payload(redacted).fields if value in field.text]

    check()


def test_restore_undoes_redact(gateway):
    @given(ARGUMENTS)
    def check(arguments):
        session = gateway.session()
        assert session.restore(session.redact("t", arguments).arguments) == arguments

    check()


@pytest.mark.parametrize("style", Style)
def test_a_second_pass_changes_nothing(make_gateway, style):
    gateway = make_gateway(style=style)

    @settings(max_examples=40)
    @given(ARGUMENTS, st.sampled_from(["a", "password", "phone"]), st.sampled_from(VALUES))
    def check(arguments, key, value):
        once = gateway.redact("t", [arguments, {key: value}]).arguments
        again = gateway.redact("t", once)
        assert (again.arguments, again.findings) == (once, ())

    check()


@given(st.text(), st.text(), st.booleans())
def test_any_text_can_be_spliced_into_json_text(before, replacement, only_ascii):
    payload = Payload(json.dumps([f"{before} X", 1], ensure_ascii=only_ascii))
    field = payload.fields[0]
    if field.view.depth == 1 and field.kind is Kind.STRING:
        spliced = payload.splice({field: [Edit(len(field.text) - 1, len(field.text), replacement)]}, {})
        assert json.loads(spliced) == [f"{before} {replacement}", 1]
