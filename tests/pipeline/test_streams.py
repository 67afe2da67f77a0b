import asyncio
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolveil.pipeline.stream import StreamRestorer

LONGEST = "A" * 40 + "_0123ABCD"
VALUES = {"[EMAIL_0123ABCD]": "mira@example.com", f"[{LONGEST}]": "[EMAIL_0123ABCD]"}
# Each piece, with what it must become.
PIECES = VALUES | {
    "%5BEMAIL_0123ABCD%5D ": "mira%40example.com ",
    f"%5b{LONGEST}%5d ": "%5BEMAIL_0123ABCD%5D ",
    "?to=[EMAIL_0123ABCD] ": "?to=mira%40example.com ",
    **{text: text for text in ("[EMAIL_FFFFFFFF]", "[", "]", "[EMAIL_01", "%", "%5", "%5B ", " é\n")},
}


def look_up(tokens):
    return {token: VALUES[token] for token in tokens if token in VALUES}


@given(st.lists(st.sampled_from(list(PIECES)), max_size=8), st.data())
def test_a_stream_may_be_cut_anywhere(pieces, data):
    text = "".join(pieces)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    for chunks in (list(text), [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]):
        stream = StreamRestorer(look_up, {}, in_json=False)
        assert "".join([*map(stream.feed, chunks), stream.finish()]) == "".join(map(PIECES.get, pieces))


def test_only_a_possible_token_is_held_back():
    stream = StreamRestorer(look_up, {}, in_json=False)
    assert [stream.feed(chunk) for chunk in ("see [1] and [EM", "PTY box]")] == ["see [1] and ", "[EMPTY box]"]


def test_a_consumed_token_repeats_within_its_stream_only(database, gateway):
    token = gateway.session("chat").redact("send", "mira@example.com").arguments
    session = gateway.session("chat")
    restored = "".join(session.restore_stream(f"{token}, {token} [EM", once=True))
    assert restored == "mira@example.com, mira@example.com [EM"
    assert "".join(session.restore_stream(token)) == token


def test_streamed_json_stays_valid(database, gateway):
    arguments = {"password": 'say "hi"\n9Zq'}
    redacted = gateway.session("chat").redact("login", json.dumps(arguments)).arguments
    assert "9Zq" not in redacted

    async def chunks():
        for character in redacted:
            yield character

    async def restore():
        return [text async for text in gateway.session("chat").arestore_stream(chunks(), in_json=True)]

    assert json.loads("".join(asyncio.run(restore()))) == arguments


@pytest.mark.parametrize(
    "form",
    [
        "It is {}.",
        "See https://example.org/find?name={}&page=2 or ask {}.",
        "[profile](https://example.org/people/{}) of {}",
        "<p>{}</p>",
        '<a href="mailto:{}">{}</a>',
        "Q&amp;A with {}",
        "Write <name> for {}",
        '{{"name": "{}", "link": "https://example.org/?q={}", "html": "<b>{}</b>", "next": "a\\n{}"}}',
        '["{}"]',
    ],
)
def test_a_stream_escapes_as_a_whole_text_does(gateway, form):
    name = 'Ann "Nan" O\'Neil & <Co>'
    session = gateway.session(known={"PERSON_NAME": name})
    text = form.format(*[session.redact("send", {"a": name}).arguments["a"]] * 4)
    whole = session.restore(text)
    assert "PERSON_NAME" not in whole
    assert "".join(session.restore_stream(text)) == "".join(session.restore_stream([text])) == whole
