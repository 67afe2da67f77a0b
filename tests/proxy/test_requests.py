import base64
import gzip
import json
import re
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy.running import Agent, Provider, Proxy, Raw, as_json, in_threes, tokens_in
from tests.proxy.shapes import APIS, Call
from tests.server.running import wait_until
from toolveil import load_policy
from toolveil.oversight.review.desk import Desk
from toolveil.proxy.api import NOTICE
from toolveil.store import Store
from toolveil.store.api_keys import ApiKeys, Role
from toolveil.store.tables import audit_records

EMAIL = "mira@example.com"
CHAT, RESPONSES, MESSAGES = APIS.values()
PICTURE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()
# Each of these would be redacted as text.
ID, SIGNATURE = "call_4111111111111111", base64.b64encode(f"signed for {EMAIL}".encode()).decode()
MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
CALLS = {
    "chat": [
        {"role": "developer", "content": [{"type": "text", "text": EMAIL} | MARKER]},
        {"role": "user", "name": EMAIL, "content": EMAIL, "unknown": {EMAIL: [EMAIL]}},
        {
            "role": "assistant",
            "tool_calls": [
                {
                    "id": ID,
                    "type": "function",
                    "function": {"name": "send_email", "arguments": json.dumps({"to": EMAIL})},
                    "extra_content": {"google": {"thought_signature": SIGNATURE}},
                }
            ],
        },
        {"role": "tool", "tool_call_id": ID, "content": EMAIL},
    ],
    "responses": [
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"name": "a", "description": "Ask help@example.com"}],
        },
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": EMAIL},
                {"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"},
            ],
        },
        {"type": "reasoning", "id": ID, "summary": [], "encrypted_content": SIGNATURE},
        {"type": "web_search_call", "id": ID, "action": {"type": "search", "query": EMAIL}},
        {
            "type": "function_call",
            "call_id": ID,
            "name": "Read",
            "namespace": "a",
            "arguments": json.dumps({"to": EMAIL}),
        },
        {"type": "function_call_output", "call_id": ID, "output": [{"type": "input_text", "text": EMAIL}]},
        {
            "type": "shell_call_output",
            "call_id": ID,
            "output": [{"stdout": EMAIL, "stderr": "", "outcome": {"type": "timeout"}}],
        },
    ],
    "messages": [
        {
            "role": "user",
            "content": [{"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": EMAIL}}],
        },
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Ask help@example.com", "signature": SIGNATURE},
                {"type": "redacted_thinking", "data": SIGNATURE},
                {"type": "server_tool_use", "id": ID, "name": "web_search", "input": {"query": EMAIL}},
                {
                    "type": "web_search_tool_result",
                    "tool_use_id": ID,
                    "content": [{"type": "web_search_result", "title": EMAIL, "encrypted_content": SIGNATURE}],
                },
                {"type": "tool_use", "id": ID, "name": "Bash", "input": {"id": EMAIL, "cache_control": EMAIL}} | MARKER,
            ],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": ID,
                    "content": [
                        {"type": "text", "text": f"     1\t{EMAIL} data:image/png;base64,{PICTURE}"},
                        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}},
                    ],
                }
            ],
        },
    ],
}


@pytest.mark.parametrize("name", APIS)
def test_all_text_is_redacted_and_nothing_else_changes(proxy, provider, name):
    api = APIS[name]
    more = {"metadata": {"id": EMAIL}, "user": EMAIL, "stop": [EMAIL], "unheard_of": EMAIL, "seed": 4111111111111111}
    body = {"model": "m", api.listed: CALLS[name]} | more
    tools = r'[ {"name" :"a", "description": "Ask help@example.com \u00e9", "minimum": 1.10, "x": 1E+400} ]'
    response = proxy.http.post(api.path, content=f'{{"tools": {tools}, {json.dumps(body)[1:]}')
    assert response.status_code == 200, response.text
    [seen] = provider.seen
    [token], sent = set(tokens_in(seen.text)), seen.body
    assert f'"tools":{tools},' in seen.text
    assert seen.text.count(NOTICE) == 1
    for key in ("tools", "system", "instructions"):
        sent.pop(key, None)
    if api is CHAT:
        assert sent["messages"][0]["content"].pop() == {"type": "text", "text": NOTICE}
    assert sent == json.loads(json.dumps(body).replace(EMAIL, token))


def test_the_notice_comes_after_the_agents_own_system_text(proxy, provider):
    first = {"type": "text", "text": "You are an agent."} | MARKER
    Agent(proxy, MESSAGES).turn("Hello", system=[first])
    Agent(proxy, MESSAGES).turn("Hello", system=EMAIL)
    Agent(proxy, RESPONSES).turn("Hello", instructions=EMAIL)
    [token] = tokens_in(provider.seen[1].text)
    assert provider.seen[0].body["system"] == [first, {"type": "text", "text": NOTICE}]
    assert provider.seen[1].body["system"] == provider.seen[2].body["instructions"] == f"{token}\n\n{NOTICE}"


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens?beta=true", "/v1/responses/input_tokens"])
def test_counting_tokens_is_redacted_too(proxy, provider, path):
    said = [{"role": "user", "content": EMAIL}]
    assert proxy.http.post(path, json={"messages": said, "input": EMAIL}).json()["input_tokens"] == 7
    assert (provider.seen[0].path, EMAIL in provider.seen[0].text) == (path, False)


@pytest.mark.parametrize(
    "part",
    [
        {"type": "hologram", "text": "a"},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/a.pdf"}},
        {"type": "input_file", "file_id": "file_1"},
        {"type": "text", "text": base64.b64encode(b"%PDF-1.7 and so on").decode()},
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "input_audio", "data": "AAAA"}]},
    ],
)
def test_what_cannot_be_read_is_refused(proxy, provider, api, part):
    response = Agent(proxy, api).send(**{api.listed: [{"role": "user", "content": [part]}]})
    assert (response.status_code, provider.seen) == (400, [])
    assert f'attachments = ["{api.listed}.content' in api.error(response.json())


@pytest.mark.parametrize(
    "body",
    [
        f'{{"messages": [], "input": [], "user": "{EMAIL}", "user": 1}}',
        f'{{"messages": ["{EMAIL}"], "input": ["{EMAIL}"]}}',
        f'{{"messages": {{"a": "{EMAIL}"}}, "input": {{"a": "{EMAIL}"}}}}',
        f'{{"messages": [], "input": []}} "{EMAIL}"',
        f'["{EMAIL}"]',
        f'{{"messages": [], "input": [], "a": {"[" * 5000}"{EMAIL}"{"]" * 5000}}}',
        json.dumps({"messages": [], "input": [], "a": EMAIL}).encode("utf-16"),
    ],
    ids=range(7),
)
def test_a_body_that_is_not_understood_is_refused(proxy, provider, api, body):
    response = proxy.http.post(api.path, content=body)
    assert (response.status_code, provider.seen) == (400, [])
    assert "mira" not in api.error(response.json()) + proxy.log()


@pytest.mark.parametrize(
    ("method", "path", "content"),
    [
        ("POST", "/v1/embeddings", '{"input": "a"}'),
        ("POST", "/v1/messages/batches", '{"messages": []}'),
        ("PUT", "/v1/messages", '{"messages": []}'),
        ("GET", "/v1/models", "a"),
        ("GET", f"/v1/models/{EMAIL}", ""),
        ("GET", "/v1/models/Mira%20Holt", ""),
        ("GET", "/v1/%2e%2e/admin", ""),
        ("GET", "/v1/models?q=Holt", ""),
        ("POST", "/v1/messages?after=219-09-9999", '{"messages": []}'),
    ],
)
def test_nothing_unread_is_sent_to_any_address(proxy, provider, method, path, content):
    response = proxy.http.request(method, path, content=content, headers={"anthropic-version": "2023-06-01"})
    assert (response.status_code, provider.seen) == (400, [])
    assert MESSAGES.error(response.json())


def test_a_route_without_a_body_is_relayed(proxy, provider):
    assert proxy.http.get("/v1/models?limit=5").json()["object"] == "list"
    assert provider.seen[0][:2] == ("GET", "/v1/models?limit=5")


def test_headers(proxy, provider):
    kept = {"x-api-key": "own-key", "anthropic-beta": "a,b", "anthropic-version": "2023-06-01", "x-team": "blue"}
    dropped = {"cookie": "a=b", "x-user": EMAIL, "x-forwarded-for": "203.0.113.9", "proxy-authorization": "x"}
    kept |= {"user-agent": "codex_cli_rs/0.177.0 (Debian 12.0.0)", "session_id": "0199a213-81c0-7800-8aa1-bbab2a035a53"}
    dropped |= {"x-a": "mira%40example.com", "x-b": SIGNATURE, "x-user-phone": "4155550137", "openai-user": EMAIL}
    dropped |= {"x-app-user-name": "Mira Holt"}
    provider.script = lambda _: as_json(MESSAGES.whole(["Hi"]), **{"anthropic-ratelimit-tokens-remaining": "5"})
    response = proxy.http.post("/v1/messages", json={"messages": []}, headers=kept | dropped)
    [seen] = provider.seen
    assert (seen.headers | kept, seen.headers.keys() & dropped) == (seen.headers, set())
    assert (seen.path, response.headers["anthropic-ratelimit-tokens-remaining"]) == ("/v1/messages", "5")
    assert "own-key" not in proxy.log()


def test_a_page_from_another_host_and_a_websocket_are_refused(proxy, provider):
    assert (
        proxy.http.post("/v1/messages", json={"messages": []}, headers={"origin": "https://a.example"}).status_code
        == 403
    )
    assert proxy.http.get("/v1/responses", headers={"upgrade": "websocket", "connection": "upgrade"}).status_code == 426
    assert provider.seen == []


def test_a_compressed_body_is_read_or_refused(proxy, provider):
    def status(content, encoding="gzip"):
        return proxy.http.post("/v1/responses", content=content, headers={"content-encoding": encoding}).status_code

    packed = gzip.compress(json.dumps({"input": EMAIL}).encode())
    assert [status(packed[:-5]), status(packed * 2), status(packed, "zstd")] == [400, 400, 415]
    assert [status(gzip.compress(bytes(10**7))), status(bytes(500_001), "identity")] == [413, 413]
    assert provider.seen == []
    assert status(packed) == 200
    assert tokens_in(provider.seen[0].body["input"])
    assert "content-encoding" not in provider.seen[0].headers


def test_an_upstream_error_passes_through(agent, provider):
    provider.script = lambda _: as_json({"error": {"type": "rate_limit_error"}}, 429, **{"retry-after": "7"})
    response = agent.send()
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert response.json() == {"error": {"type": "rate_limit_error"}}


@pytest.mark.parametrize(
    "answer",
    [
        as_json({}, 307, location="/v1/moved"),
        Raw([b"<html>"], headers=(("content-type", "text/html"),)),
        as_json({})._replace(chunks=[b"{", None]),
    ],
    ids=["redirect", "page", "cut"],
)
def test_an_answer_that_cannot_be_judged_is_an_error(proxy, provider, api, answer):
    provider.script = lambda _: answer
    response = Agent(proxy, api).send()
    assert (response.status_code, len(provider.seen), "location" in response.headers) == (502, 1, False)
    assert api.error(response.json())


def test_text_arrives_before_the_reply_ends_and_hanging_up_ends_it(proxy, provider, api):
    def endless(seen):
        chunks = api.stream(api.whole([f"To {tokens_in(seen.text)[0]} and ~"]), in_threes)
        yield from chunks[: next(at for at, chunk in enumerate(chunks) if b"~" in chunk)]
        while True:
            yield b": more\n\n"
            time.sleep(0.01)

    provider.script = lambda seen: Raw(endless(seen))
    body = {api.listed: [{"role": "user", "content": EMAIL}], "stream": True}
    with proxy.http.stream("POST", api.path, json=body) as response:
        assert any(EMAIL in line for line in response.iter_lines())
    wait_until(provider.was_left.is_set)


def test_a_call_that_waits_for_review_runs_once_approved(home):
    environment = {"TOOLVEIL_TOOLS__GREP__INSIDE": "true"}
    with (
        Provider() as provider,
        Proxy(home, provider, environment=environment, REVIEW="true", REVIEW_WAIT=100) as proxy,
        Store(load_policy()) as store,
        ThreadPoolExecutor(1) as threads,
    ):
        desk = Desk(store, ApiKeys(store).create("default", [Role.REVIEWER], "ana")[1])
        agent = Agent(proxy, MESSAGES, stream=True)
        waiting = threads.submit(agent.turn, EMAIL, reply=lambda token: [Call("grep", {"pattern": token})])
        wait_until(desk.items)
        desk.approve(desk.items()[0].id)
        assert waiting.result().calls == [("grep", {"pattern": EMAIL})]
        assert EMAIL not in json.dumps(agent.turn(agent.result("None")).sent)


LONG = " ".join(f"word{number} a@b" for number in range(300_000))


def test_past_the_deadline_or_without_a_database_nothing_is_sent(home):
    with Provider() as provider, Proxy(home, provider, DEADLINE=0.001, STORE__HEADS_SECONDS=0.1) as proxy:
        response = Agent(proxy, CHAT).send(messages=[{"role": "user", "content": LONG}])
        assert "deadline" in CHAT.error(response.json())
        wait_until(lambda: "audit_heads" in proxy.log())
        (home / "toolveil.db").rename(home / "moved.db")
        response = Agent(proxy, MESSAGES).send()
        assert (response.status_code, MESSAGES.error(response.json())) == (503, "toolveil: the database is unavailable")
        assert proxy.http.get("/readyz").status_code == 503
    assert provider.seen == []


def test_a_client_that_hangs_up_ends_the_redaction(home):
    asked, left = threading.Event(), threading.Event()

    def llm(_):
        asked.set()
        left.wait(100)
        return as_json(CHAT.whole(['{"values": []}']))

    with Provider() as provider, Provider() as model:
        model.script = llm
        more = {"LLM__BASE_URL": model.url + "/v1", "LLM__MODEL": "m", "LLM__REPLY": "values", "LLM__TIMEOUT": 100}
        with (
            Proxy(home, provider, RULES_ONLY="false", TAGGER__ENABLED="false", **more) as proxy,
            Store(load_policy()) as store,
        ):
            body = json.dumps({"input": "Tell her that I am late"}).encode()
            with socket.create_connection(("127.0.0.1", proxy.port)) as client:
                client.sendall(
                    b"POST /v1/responses HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
                )
                wait_until(asked.is_set)
            wait_until(lambda: re.search(r"\b499\b", proxy.log()))
            left.set()

            def causes():
                with store.database.begin() as connection:
                    return [json.loads(row.detail).get("cause") for row in connection.execute(audit_records.select())]

            wait_until(lambda: "abandoned" in causes())
    assert provider.seen == []


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--upstream", "api.example.com"], "--upstream starts with"),
        (["--upstream", "http://user:word@127.0.0.1"], "no credentials"),
        (["--upstream", "http://127.0.0.1:9", "--host", "0.0.0.0", "--port", "0"], "private audit key"),
    ],
)
def test_what_stops_the_start(cli, options, problem):
    result = cli("proxy", *options, env={"TOOLVEIL_RULES_ONLY": "true"})
    assert (result.returncode, problem in result.stderr) == (2, True), result.stderr


def test_only_what_a_provider_has_signed_passes_as_thinking(proxy, provider):
    signed = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE, "note": EMAIL}
    said = [
        {"role": "user", "content": [signed | {"thinking": EMAIL}]},
        {"role": "assistant", "content": [signed, {"type": "thinking", "thinking": EMAIL}]},
    ]
    assert EMAIL not in json.dumps(Agent(proxy, MESSAGES).turn(*said).sent)


def test_the_variables_of_a_stored_prompt_are_read_like_parts(proxy, provider):
    prompt = {"id": ID, "variables": {"id": EMAIL, "note": {"type": "input_text", "text": EMAIL}}}
    Agent(proxy, RESPONSES).send(prompt=prompt)
    [token] = set(tokens_in(provider.seen[0].text))
    assert provider.seen[0].body["prompt"] == json.loads(json.dumps(prompt).replace(EMAIL, token))
    prompt["variables"]["scan"] = {"type": "input_file", "file_id": "file_1"}
    assert (Agent(proxy, RESPONSES).send(prompt=prompt).status_code, len(provider.seen)) == (400, 1)


def test_the_proxy_answers_probes_itself(proxy, provider):
    assert proxy.http.get("/readyz").json() == {"status": "ready"}
    assert provider.seen == []


@pytest.mark.parametrize("data", [{"id": "219-09-9999"}, [{"status": "219-09-9999"}], {"cache_control": EMAIL}])
@pytest.mark.parametrize("api", [CHAT, RESPONSES, MESSAGES], ids=APIS)
def test_a_tools_own_data_has_no_words_of_the_protocol(proxy, provider, api, data):
    Agent(proxy, api).turn(api.result("call_1", data))
    assert len(tokens_in(provider.seen[0].text)) == 1
