"""The pieces below the proxy, and streams as other servers write them."""

import asyncio
import json

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parts import need_module
from tests.proxy.running import Agent, Raw, tokens_in
from tests.proxy.shapes import APIS, Call, events_in, sse
from toolveil.errors import Blocked
from toolveil.gateway import pipeline_of
from toolveil.payload import jsontext
from toolveil.pipeline.history.delta import difference, patched
from toolveil.proxy.sse import Splitter

EMAIL = "mira@example.com"
CHAT, RESPONSES, MESSAGES = APIS.values()
TEXTS = st.lists(st.sampled_from(["[EMAIL_3F9A1B2C]", "%5BPHONE_3F9A1B2C%5D", EMAIL, " ", "é", "ab" * 40, '"'])).map(
    "".join
)


@given(TEXTS, TEXTS)
def test_a_difference_gives_the_text_back(before, after):
    assert patched(before, difference(before, after)) == after


def test_a_difference_holds_tokens_and_no_words():
    before = "".join(f"Row {number} is about user{number}@example.com\n" for number in range(3000))
    after = "".join(f"Row {number} is about [EMAIL_{number:08X}]\n" for number in range(3000))
    assert [step for step in difference(before, after) if isinstance(step, str)] == tokens_in(after)


@given(
    st.lists(st.sampled_from([*"{}[],: \n1", '"a"', '"m"', '"m":[', '{"a":', '{"m":[', "]}", "1.10"]), max_size=9).map(
        "".join
    )
)
def test_reading_with_sources_accepts_what_plain_reading_does(text):
    try:
        expected = jsontext.loads(text)
    except (ValueError, Blocked) as error:
        with pytest.raises(type(error)):
            jsontext.loads_with_sources(text, "m")
        return
    value, members, items = jsontext.loads_with_sources(text, "m")
    assert value == expected
    if isinstance(value, dict):
        assert {"m": list(map(jsontext.loads, items))} | {k: jsontext.loads(v) for k, v in members.items()} == {
            "m": []
        } | value


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_a_stream_is_split(end):
    stream = ": ping\n\nevent: a\ndata: é\ndata:😀\n\ndata: [DONE]".replace("\n", end).encode()
    for at in range(len(stream) + 1):
        splitter = Splitter()
        events = splitter.feed(stream[:at]) + splitter.feed(stream[at:]) + splitter.finish()
        assert [event.data for event in events] == [None, "é\n😀", "[DONE]"]
        assert b"".join(event.raw for event in events).startswith(stream)


def test_chat_calls_without_an_index_or_a_reason_and_in_several_choices(proxy, provider):
    def script(seen):
        arguments = json.dumps({"pattern": tokens_in(seen.text)[0]})
        fragments = [
            (0, {"id": "a", "function": {"name": "Gr", "arguments": ""}}),
            (1, {"id": "b", "function": {"name": "pay", "arguments": '{"card"'}}),
            (0, {"function": {"name": "ep", "arguments": arguments[:20]}}),
            (1, {"function": {"name": "pay", "arguments": ': "x"}'}}),
            (0, {"function": {"arguments": arguments[20:]}}),
        ]
        chunks = ({"choices": [{"index": index, "delta": {"tool_calls": [call]}}]} for index, call in fragments)
        return Raw([*sse(chunks, False), b"data: [DONE]\n\n"])

    provider.script = script
    text = Agent(proxy, CHAT, stream=True).send(messages=[{"role": "user", "content": EMAIL}]).text
    first, second = (event["choices"][0] for event in events_in(text))
    assert first["delta"]["tool_calls"][0]["function"] == {"name": "Grep", "arguments": json.dumps({"pattern": EMAIL})}
    assert (second["index"], list(second["delta"]), text.endswith("[DONE]\n\n")) == (1, ["content"], True)


def test_an_error_in_a_stream_passes_and_releases_no_call(proxy, provider, api):
    chunks = api.stream(api.whole([Call("Bash", {"command": "ls"})]), lambda text: [text])
    cut = next(at for at, chunk in enumerate(chunks) if b"command" in chunk) + 1
    [error] = sse([{"type": "error", "error": {"type": "overloaded_error"}}], api is not CHAT)
    provider.script = lambda _: Raw([*chunks[:cut], error, b"data: [DONE]\n\n"])
    content = Agent(proxy, api, stream=True).send().content
    assert (error in content, b"Bash" in content, b"toolveil" in content) == (True, False, False)


def test_the_agent_gets_pings_while_a_call_is_held(gateway, monkeypatch):
    need_module("starlette")
    from toolveil.proxy import answer
    from toolveil.proxy.chat import Chat
    from toolveil.proxy.exchange import Exchange

    monkeypatch.setattr(answer, "_SECONDS_BETWEEN_PINGS", 0.001)
    chunks, pinged, got = CHAT.stream(CHAT.whole([Call("Read", {})]), list), asyncio.Event(), []

    async def slow():
        yield b"".join(chunks[:2])
        await pinged.wait()
        yield b"".join(chunks[2:])

    async def send(message):
        got.append(message.get("body", b""))
        if got[-1] == Chat.ping:
            pinged.set()

    response = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=slow())
    relaying = answer.Answer(send, Chat).relay(response, Chat(Exchange(pipeline_of(gateway), "")))
    asyncio.run(asyncio.wait_for(relaying, 100))
    assert b"Read" in b"".join(got[got.index(Chat.ping) :])
