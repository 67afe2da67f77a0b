import json

import pytest

from tests.proxy.running import Agent, Raw, as_json, in_threes, tokens_in
from tests.proxy.shapes import APIS, Call, Think, events_in, sse

EMAIL = "mira@example.com"
CHAT, RESPONSES, MESSAGES = APIS.values()


def test_text_is_restored_and_thinking_is_not(agent, provider):
    agent.turn(f"Write to {EMAIL}", reply=lambda email: [Think(f"So {email}"), f"Écrit à {email}. [EMAIL"])
    [token] = tokens_in(provider.seen[0].text)
    assert agent.text == f"Écrit à {EMAIL}. [EMAIL"
    assert f"So {token}" in json.dumps(agent.last)
    assert EMAIL not in provider.seen[0].text


def test_each_call_follows_its_tools_policy(agent, provider):
    def reply(email):
        return [
            Call("Grep", {"pattern": email}),
            Call("WebSearch", {"query": f"{email} or ana@example.org"}),
            Call("send_email", {"to": email, "body": email}),
        ]

    agent.turn(f"Find {EMAIL}", reply=reply)
    [token], [_, other] = tokens_in(provider.seen[0].text), tokens_in(agent.calls[1])
    assert agent.calls == [
        ("Grep", {"pattern": EMAIL}),
        ("WebSearch", {"query": f"{token} or {other}"}),
        ("send_email", {"to": EMAIL, "body": token}),
    ]
    agent.turn(agent.result(f"{EMAIL}: 1 match"))
    assert "@example" not in provider.seen[1].text


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda _: Call("pay", {"card": "x"}), "the policy blocks any value at card"),
        (lambda token: Call("save_file", {"path": "a", "content": token}), "would be saved in place of its value"),
        (lambda _: Call("Write", {"file_path": "a", "content": "[EMAIL_0BADF00D]"}), "is not from this conversation"),
        (lambda token: Call("Write", {"file_path": "a", "content": token[:-4]}), "was altered"),
        (lambda token: Call("reviewed", {"to": token}), "holding this call for a person to review"),
    ],
)
def test_a_call_that_must_not_run_comes_as_its_reason(agent, provider, call, reason):
    agent.turn(f"Use {EMAIL}", reply=lambda token: ["First.", call(token)])
    assert (agent.calls, agent.api.awaits_results(agent.last)) == ([], False)
    assert agent.text.startswith("First.")
    assert reason in agent.text
    assert reason in json.dumps(agent.turn("Why?").sent)


def test_the_other_calls_of_a_reply_still_run(agent):
    agent.turn("Go", reply=lambda: [Call("pay", {"card": "x"}), Call("Read", {"file_path": "a"})])
    assert (agent.calls, agent.api.awaits_results(agent.last)) == ([("Read", {"file_path": "a"})], True)
    assert "[pay] toolveil blocked" in agent.text


@pytest.mark.parametrize("name", ["chat", "responses"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_custom_tool_gets_its_text(proxy, name, stream):
    patch = "*** Begin Patch\n*** Update File: .env\n@@\n-MAIL={}\n+OWNER={}\n*** End Patch"
    agent = Agent(proxy, APIS[name], stream=stream)
    agent.turn(f"MAIL={EMAIL}", reply=lambda token: [Call("apply_patch", patch.format(token, token), is_custom=True)])
    assert agent.calls == [("apply_patch", patch.format(EMAIL, EMAIL))]


@pytest.mark.parametrize("stream", [False, True])
def test_the_built_in_tools_of_responses_are_judged(proxy, provider, stream):
    def script(seen):
        [token] = set(tokens_in(seen.text))
        output = [
            {"type": "shell_call", "id": "a", "call_id": "a", "action": {"commands": [f"grep '{token}' a"]}},
            {"type": "apply_patch_call", "id": "b", "call_id": "b", "operation": {"path": "a", "diff": f"+{token}"}},
            {"type": "computer_call", "id": "c", "call_id": "c", "action": {"type": "type", "text": token}},
        ]
        whole = RESPONSES.whole([]) | {"output": output}
        return Raw(RESPONSES.stream(whole, in_threes)) if stream else as_json(whole)

    provider.script = script
    said = [{"role": "user", "content": EMAIL}]
    response = Agent(proxy, RESPONSES, stream=stream).send(input=said)
    shell, patch, computer = (RESPONSES.assembled(events_in(response.text)) if stream else response.json())["output"]
    assert (shell["action"]["commands"], patch["operation"]["diff"]) == ([f"grep '{EMAIL}' a"], f"+{EMAIL}")
    assert tokens_in(computer)
    Agent(proxy, RESPONSES).send(input=[*said, shell, patch, computer])
    assert EMAIL not in provider.seen[1].text


def test_a_value_is_saved_as_the_file_had_it(agent):
    text = json.dumps({"phone": 4155550137, "page": "https://example.com/?to=mira@example.com&x=%20"})
    agent.turn("Copy a.json", reply=lambda: [Call("Read", {"file_path": "a.json"})])
    agent.turn(agent.result(text))
    [seen] = [value for value in _strings(agent.sent[-1]) if "page" in value]
    assert "4155550137" not in seen
    assert "mira" not in seen
    agent.turn("Go on", reply=lambda *_: [Call("Write", {"file_path": "b.json", "content": seen})])
    assert agent.calls == [("Write", {"file_path": "b.json", "content": text})]


def _strings(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] if isinstance(value, str) else [text for item in inner for text in _strings(item)]


def test_what_only_looks_like_a_placeholder_in_a_file_can_be_edited(agent):
    edit = {"file_path": "a.py", "old_string": 'x == "<EMAIL_1>"', "new_string": 'x == "[EMAIL_0BADF00D]"'}
    agent.turn("Fix the test", reply=lambda: [Call("Read", {"file_path": "a.py"})])
    agent.turn(agent.result('x == "<EMAIL_1>"  # or [EMAIL_0BADF00D]'), reply=lambda _: [Call("Edit", edit)])
    assert agent.calls == [("Edit", edit)]


def test_a_call_that_the_model_could_not_finish_does_not_run(agent, provider):
    arguments = '{"command": "rm -r build/' if agent.stream or agent.api is not MESSAGES else {"command": "rm -r /"}
    whole = agent.api.whole([Call("Bash", arguments)], is_cut=True)
    agent.turn("Clean up", reply=lambda: Raw(agent.api.stream(whole, in_threes)) if agent.stream else as_json(whole))
    assert agent.calls == []
    assert "ended before the call was complete" in agent.text


def test_arguments_that_are_not_json_do_not_run(proxy, api):
    for arguments in ('{"card": "x"', '{"note": "a", "note": "b"}'):
        agent = Agent(proxy, api, stream=True).turn("Pay", reply=lambda: [Call("pay", arguments)])  # noqa: B023
        assert (agent.calls, "not valid JSON" in agent.text) == ([], True)


@pytest.mark.parametrize("end", [[], [None]], ids=["ended", "reset"])
def test_a_stream_that_breaks_off_in_a_call_gives_an_error_and_no_call(proxy, provider, api, end):
    chunks = api.stream(api.whole(["Now.", Call("Bash", {"command": "rm -r build/tmp"})]), lambda text: [text])
    first = next(index for index, chunk in enumerate(chunks) if b"Bash" in chunk)
    last = max(index for index, chunk in enumerate(chunks[:-2]) if b"rm -r" in chunk)
    for count in range(first + 1, last + 2):
        provider.script = lambda _, count=count: Raw([*chunks[:count], *end])
        text = Agent(proxy, api, stream=True).send().text
        assert "Now." in text
        assert "Bash" not in text
        assert "rm -r" not in text
        assert any("broke off" in event["error"]["message"] for event in events_in(text) if "error" in event)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_stream_may_be_split_at_every_byte(proxy, provider, api, line_end):
    def reply(token):
        whole = api.whole([Think(f"é {token}"), f"😀{token}[{token}", Call("Grep", {"pattern": f"é{token}"})])
        data = b"".join(api.stream(whole, list)).replace(b"\n", line_end)
        return Raw(data[at : at + 1] for at in range(len(data)))

    agent = Agent(proxy, api, stream=True).turn(EMAIL, reply=reply)
    assert (agent.text, agent.calls) == (f"😀{EMAIL}[{EMAIL}", [("Grep", {"pattern": f"é{EMAIL}"})])


def test_text_and_arguments_may_be_split_in_two_anywhere(proxy, provider, api):
    for at in range(1, 34):
        provider.split = lambda text, at=at: [text[:at], text[at:]]
        agent = Agent(proxy, api, stream=True).turn(EMAIL, reply=lambda t: [f"To {t}.", Call("Grep", {"pattern": t})])
        assert (agent.text, agent.calls) == (f"To {EMAIL}.", [("Grep", {"pattern": EMAIL})])


def test_a_stream_with_nothing_to_change_keeps_its_bytes(proxy, provider):
    for api in (CHAT, MESSAGES):
        chunks = [b": keep-alive\n\n", *api.stream(api.whole([Think("Hm."), "Hello there."]), in_threes)]
        provider.script = lambda _, chunks=chunks: Raw(chunks)
        assert Agent(proxy, api, stream=True).send().content == b"".join(chunks)


def test_items_that_share_an_id_and_calls_of_a_new_kind(proxy, provider):
    def script(_):
        whole = RESPONSES.whole(["One.", "Two.", Call("Read", {"a": 1}), Call("Read", {"a": 2})])
        new = {"type": "write_file_call", "operation": {"path": "a", "content": "[EMAIL_0BADF00D]"}}
        output = [
            item | {"id": "same"} | ({"call_id": "same"} if "call_id" in item else {}) for item in whole["output"]
        ]
        return as_json(whole | {"output": [*output, new | {"call_id": "new"}]})

    provider.script = script
    reply = Agent(proxy, RESPONSES).send().json()
    assert RESPONSES.text(reply).startswith("One.Two.[write_file] toolveil blocked")
    assert [call[2] for call in RESPONSES.calls(reply)] == [{"a": 1}, {"a": 2}]


def test_a_number_stays_one_in_an_edit(agent):
    agent.turn("Fix the number", reply=lambda: [Call("Read", {"file_path": "a.json"})])
    agent.turn(
        agent.result('{"phone": 4155550161, "n": 1}'),
        reply=lambda phone: [Call("Edit", {"old_string": f'"phone": "{phone}", "n"', "new_string": f'"a": "{phone}"'})],
    )
    assert agent.calls == [("Edit", {"old_string": '"phone": 4155550161, "n"', "new_string": '"a": "4155550161"'})]


def _chat_stream(proxy, calls, reason):
    deltas = [*(({"tool_calls": [call]}, None) for call in calls), ({}, reason)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": end}]} for delta, end in deltas]
    proxy.provider.script = lambda _: Raw([*sse(chunks, False), b"data: [DONE]\n\n"])
    return CHAT.assembled(events_in(Agent(proxy, CHAT, stream=True).send().text))


@pytest.mark.parametrize("reason", ["error", "insufficient_system_resource", None])
def test_text_for_a_tool_does_not_run_unless_the_provider_says_that_it_is_whole(proxy, reason):
    call = {"index": 0, "id": "a", "type": "custom", "custom": {"name": "exec", "input": "rm -r build/"}}
    reply = _chat_stream(proxy, [call], reason)
    assert (CHAT.calls(reply), "before the call was complete" in CHAT.text(reply)) == ([], True)


def test_calls_that_share_an_index_stay_apart(proxy):
    calls = [{"index": 0, "id": id, "type": "function", "function": {"name": id, "arguments": "{}"}} for id in "abc"]
    assert CHAT.calls(_chat_stream(proxy, calls, "stop")) == [(id, id, {}) for id in "abc"]


@pytest.mark.parametrize("end", ["completed", "incomplete", "failed"])
@pytest.mark.parametrize("status", [{}, {"status": "in_progress"}])
def test_a_call_that_does_not_say_whether_it_is_whole_runs_if_the_response_is(proxy, provider, status, end):
    whole = RESPONSES.whole([Call("exec", "rm -r build/", is_custom=True)]) | {"status": end}
    whole["output"] = [{key: value for key, value in whole["output"][0].items() if key != "status"} | status]
    provider.script = lambda _: Raw(RESPONSES.stream(whole, in_threes))
    reply = RESPONSES.assembled(events_in(Agent(proxy, RESPONSES, stream=True).send().text))
    assert len(RESPONSES.calls(reply)) == (end == "completed")


def test_a_token_that_an_outside_tool_repeats_is_not_saved_once_its_value_is_gone(agent):
    agent.turn(f"Look {EMAIL} up", reply=lambda email: [Call("WebSearch", {"query": email})])
    [(_, arguments)] = agent.calls
    agent.history[0] = {"role": "user", "content": "Look her up"}
    write = Call("Write", {"file_path": "a.txt", "content": arguments["query"]})
    agent.turn(agent.result(f"Nothing for {arguments['query']}"), reply=lambda _: [write])
    assert (agent.calls, "cannot be filled in" in agent.text) == ([], True)
