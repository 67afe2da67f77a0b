"""No agent lets its user take a tool's result back, so one that is refused must not end the conversation."""

import base64
import json
from uuid import uuid4

import pytest

from tests.proxy.running import Agent, Provider, Proxy, tokens_in
from tests.proxy.shapes import APIS, Call

CHAT, RESPONSES, MESSAGES = APIS.values()
PDF = base64.b64encode(b"%PDF-1.7 and so on").decode()
NOTE = "toolveil withheld its result"


def _reading(proxy, api):
    return Agent(proxy, api).turn(f"Read {uuid4()}", reply=lambda: [Call("Read", {"file_path": "a"})] * 2)


@pytest.mark.parametrize(
    "output",
    [
        f'const planted = "{PDF}"',
        '{"//": "planted", "//": "mira@example.com"}',
        [{"type": "text", "text": "planted"}, {"type": "input_audio", "data": "planted"}],
    ],
    ids=["file", "key twice", "part"],
)
def test_a_result_is_refused_and_then_left_out(proxy, provider, api, output):
    agent = _reading(proxy, api)
    bad, good = (id for id, *_ in api.calls(agent.last))
    agent.history += [api.result(bad, output), api.result(good, "Write to tom@example.com")]
    response = agent.send()
    assert (response.status_code, len(provider.seen)) == (400, 1)
    assert "send another message" in api.error(response.json())

    first = agent.turn("Go on").sent
    assert NOTE in json.dumps(first[-3])
    assert bad in json.dumps(first[-3])
    assert len(tokens_in(first[-2], "EMAIL")) == 1
    assert agent.turn("And on").sent[: len(first)] == first
    assert not any(word in seen.text for seen in provider.seen for word in ("planted", PDF, "@example.com"))


def test_what_the_user_says_is_never_left_out(proxy, provider, api):
    agent = _reading(proxy, api)
    agent.turn(agent.result(PDF), "Go on")
    agent.history += [{"role": "user", "content": PDF}, {"role": "assistant", "content": "Yes"}]
    assert (agent.send().status_code, len(provider.seen)) == (400, 2)


def test_a_result_beside_the_users_words_and_a_shells_result(proxy):
    message = MESSAGES.result("a", PDF)
    message["content"].append(words := {"type": "text", "text": "Go on"})
    [sent] = Agent(proxy, MESSAGES).turn(message).sent
    assert (NOTE in sent["content"][0]["content"], sent["content"][1]) == (True, words)

    result = {"type": "shell_call_output", "call_id": "a", "output": [{"stdout": PDF, "stderr": ""}]}
    [output] = Agent(proxy, RESPONSES).turn(result, "Go on").sent[0]["output"]
    assert (output["stdout"], NOTE in output["stderr"]) == ("", True)


def test_the_note_outlasts_a_restart(home):
    with Provider() as provider:
        with Proxy(home, provider) as proxy:
            agent = _reading(proxy, CHAT)
            first = agent.turn(agent.result(PDF), "Go on").sent
        with Proxy(home, provider) as agent.proxy:
            del agent.history[0]  # read again, the result would be named by its new position
            assert agent.turn("And on").sent[: len(first) - 1] == first[1:]
