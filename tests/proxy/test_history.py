import copy
import json
import os
import re
import signal
from itertools import count
from uuid import uuid4

import pytest
import sqlalchemy as sa

from tests.proxy.running import EXAMPLE, Agent, Provider, Proxy, Raw, as_json, in_threes, tokens_in
from tests.proxy.shapes import APIS, Call, Think
from tests.server.running import wait_until
from toolveil import Policy, load_policy
from toolveil.oversight.breakglass.erasure import erase
from toolveil.oversight.breakglass.originals import Scope
from toolveil.pipeline.history.records import Record
from toolveil.store import Store
from toolveil.store.history import rewrite_history
from toolveil.store.tables import audit_originals, vault_entries

EMAIL = "mira@example.com"
# Found only beside its key, and too much of a word to be looked for anywhere else.
WORD = "walnut"
CHAT, RESPONSES, MESSAGES = APIS.values()
NUMBERS = count(4829173)


def passport():
    return f"X{next(NUMBERS)}"


def test_replies_go_back_as_the_model_wrote_them(agent, provider):
    def reply(secret, email):
        text = f"It is {secret}, says {email}. Or ask made.up@example.net. "
        return [Think(f"So {secret}, made.up@example.net"), text, Call("Grep", {"z": 1.0, "pattern": f"é {secret}"})]

    agent.turn(f"password={WORD} {EMAIL}", reply=reply)
    assert agent.calls == [("Grep", {"z": 1.0, "pattern": f"é {WORD}"})]
    agent.turn(agent.result("No match"))
    assert agent.sent[1:-1] == agent.api.items(provider.replies[0])


def _rewritten(value):
    """As an agent in another language writes it."""
    if isinstance(value, list):
        return list(map(_rewritten, value))
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) else value.strip() if isinstance(value, str) else value
    if isinstance(value.get("arguments"), str):
        value = value | {"arguments": json.dumps(_rewritten(json.loads(value["arguments"])), separators=(",", ":"))}
    return {key: _rewritten(value[key]) for key in reversed(value)} | ({"multiline": False} if "n" in value else {})


def test_a_reply_is_known_when_the_agent_has_written_its_json_anew(agent, provider):
    agent.turn(
        f"password={WORD}", reply=lambda token: [f" {token}\n", Call("Grep", {"n": 1.0, "pattern": f"é {token}"})]
    )
    agent.history = _rewritten(agent.history)
    assert agent.turn(agent.result("None")).sent[1:-1] == agent.api.items(provider.replies[0])


def test_a_reply_that_comes_back_changed_still_gives_no_value_away(agent, provider):
    agent.turn(f"password={WORD}", reply=lambda token: [f"Use {token} now", Call("Grep", {"pattern": f"{token} now"})])
    agent.history = json.loads(json.dumps(agent.history).replace(" now", ""))
    agent.turn(agent.result("None"))
    assert WORD not in provider.seen[1].text
    assert len(tokens_in(agent.sent)) == 3


def test_a_model_that_writes_a_value_itself_clears_nothing_for_another_conversation(proxy, provider, api):
    first = Agent(proxy, api).turn(f"password={WORD}", reply=lambda token: [f"Try {token}"])
    Agent(proxy, api).turn("Name a tree", reply=lambda: [f"Try {WORD}"])
    first.history[0]["content"] += " "
    assert WORD not in json.dumps(first.turn("Thanks").sent)


def test_an_old_message_keeps_its_bytes_when_a_value_is_learned_later(agent, provider):
    number = passport()
    first = agent.turn(f"Book with {number}").sent
    assert number in json.dumps(first)
    second = agent.turn(f"My passport number is {number}").sent
    third = agent.turn(f"Book with {number}").sent
    assert (second[:1], third[:3]) == (first, second)
    assert number not in json.dumps(third[1:])
    del agent.history[1:3]
    assert agent.turn("And?").sent[0] == first[0]


def test_moving_a_cache_marker_changes_nothing_else(proxy):
    number, marker = passport(), {"cache_control": {"type": "ephemeral"}}
    text = f"Book {number} for {EMAIL}"
    agent = Agent(proxy, MESSAGES).turn({"role": "user", "content": [{"type": "text", "text": text} | marker]})
    [part] = agent.sent[0]["content"]
    assert part == {"type": "text", "text": text.replace(EMAIL, *tokens_in(part))} | marker
    agent.history[0]["content"] = text
    assert agent.turn(f"My passport number is {number}").sent[0]["content"] == part["text"]


def test_history_is_stable_across_replicas_restarts_and_credentials(database, home):
    number, url = passport(), os.environ.get("TOOLVEIL_DATABASE_URL")
    with Provider() as provider:
        with (
            Proxy(home, provider, "--policy", EXAMPLE, database_url=url) as one,
            Proxy(home, provider, "--policy", EXAMPLE, database_url=url) as two,
        ):
            agent = Agent(one, MESSAGES).turn(f"{number}\npassword={WORD}", reply=lambda token: [f"Try {token}"])
            agent.proxy, agent.key = two, "refreshed"
            earlier = agent.turn(f"My passport number is {number}").sent
        with Proxy(home, provider, "--policy", EXAMPLE, database_url=url) as agent.proxy:
            agent.turn(f"Use {number}", reply=lambda secret, _: [Call("Grep", {"pattern": secret})])
    assert agent.sent[:3] == earlier
    assert agent.calls == [("Grep", {"pattern": WORD})]
    assert (provider.seen[-1].text.count(number), provider.seen[-1].text.count(WORD)) == (1, 0)


def test_a_turn_audits_only_what_is_new(proxy, api):
    def originals():
        with Store(Policy(store={"home": proxy.home})) as store, store.database.begin() as connection:
            return connection.scalar(sa.select(sa.func.count()).select_from(audit_originals))

    agent, before, name = Agent(proxy, api), originals(), uuid4().hex
    for turn in range(10):
        agent.turn(f"Ask {name}{turn}@example.com", reply=lambda *tokens: [f"Asked {tokens[-1]}"])
    assert originals() == before + 10


def test_a_token_that_someone_typed_stays_text(agent, proxy, provider):
    Agent(proxy, agent.api).turn(f"Write to {EMAIL}")
    [token] = tokens_in(provider.seen[0].text)
    calls = [
        Call("Grep", {"pattern": token}),
        Call("send_email", {"to": token}),
        Call("Grep", {"pattern": token[1:-1]}),
    ]
    agent.turn(f"Who is {token}?", reply=lambda _: [f"It is {token}", *calls])
    assert agent.text.startswith(f"It is {token}")
    agent.history.append({"role": "assistant", "content": f"Well, {token}"})
    agent.turn(agent.api.result("call_1", token), reply=lambda _: [token, *calls])
    assert EMAIL not in json.dumps(agent.history)


@pytest.mark.parametrize("stream", [False, True])
def test_a_chain_of_responses_restores_only_under_its_own_credential(proxy, provider, stream):
    first = Agent(proxy, RESPONSES, stream=stream).turn(f"Write to {EMAIL}")
    [token] = tokens_in(provider.seen[0].text)

    def after(earlier, key):
        agent = Agent(proxy, RESPONSES, stream=stream, key=key)
        return agent.turn("Who?", reply=lambda: [token], previous_response_id=earlier.last["id"])

    assert after(after(first, first.key), first.key).text == EMAIL
    assert after(stranger := after(first, "other"), "other").text == stranger.text == token


def test_a_chain_gets_the_result_of_a_call_that_was_blocked(proxy, provider):
    first = Agent(proxy, RESPONSES).turn("Pay", reply=lambda: [Call("pay", {"card": "x"})])
    Agent(proxy, RESPONSES).send(input="Why?", previous_response_id=first.last["id"])
    result, said = provider.seen[1].body["input"]
    assert (result["type"], result["call_id"]) == ("function_call_output", provider.replies[0]["output"][0]["call_id"])
    assert ("blocks any value" in result["output"], said) == (True, {"role": "user", "content": "Why?"})


def test_a_response_that_is_fetched_later_is_judged_too(proxy, provider):
    provider.script = lambda _: as_json(RESPONSES.whole([]) | {"id": "resp_later", "status": "queued"})
    Agent(proxy, RESPONSES).send(input=EMAIL, background=True)
    [token] = tokens_in(provider.seen[0].text)
    provider.script = lambda _: as_json(RESPONSES.whole([token, Call("pay", {"card": "x"})]) | {"id": "resp_later"})
    for key, text in (("key-one", EMAIL), ("other", token)):
        reply = proxy.http.get("/v1/responses/resp_later", headers={"authorization": f"Bearer {key}"}).json()
        assert (RESPONSES.text(reply).startswith(text), RESPONSES.calls(reply)) == (True, [])


def test_a_compacted_history_keeps_its_tokens_under_its_own_credential(proxy, provider):
    def compact(seen):
        summary = {"type": "compaction", "id": "cmp_1", "encrypted_content": uuid4().hex}
        return as_json({"id": "resp_c", "output": [*seen.body["input"], summary]})

    provider.script = compact
    said = [{"type": "message", "role": "user", "content": EMAIL}]
    output = proxy.http.post(
        "/v1/responses/compact", json={"input": said}, headers={"authorization": "Bearer key-one"}
    ).json()["output"]
    assert Agent(proxy, RESPONSES).turn(*output, "Who?", reply=lambda token: [token]).text == EMAIL
    assert tokens_in(Agent(proxy, RESPONSES, key="other").turn(*output, "Who?", reply=lambda token: [token]).text)


def test_a_reply_that_the_user_interrupted_gives_no_value_away(proxy, provider, api):
    def reply(seen):
        chunks = api.stream(api.whole([f"Use {tokens_in(seen.text)[0]} and then ~"]), in_threes)
        return Raw(chunks[: next(at for at, chunk in enumerate(chunks) if b"~" in chunk)])

    agent = Agent(proxy, api, stream=True)
    agent.history, provider.script = [{"role": "user", "content": f"password={WORD}"}], reply
    assert WORD in agent.send().text
    assert WORD not in json.dumps(agent.turn({"role": "assistant", "content": f"Use {WORD} and"}, "Stop").sent)


@pytest.fixture
def own(home, tmp_path):
    """Starts a proxy with a store and a policy file of its own."""
    with Provider() as provider:

        def start(policy='slug = "default"', *options):
            (tmp_path / "policy.toml").write_text(policy)
            return Proxy(home, provider, "--policy", tmp_path / "policy.toml", *options)

        yield start


def _stored(store):
    texts = []
    rewrite_history(store.database, store.keys, lambda text: texts.append(text) or text)
    return texts


def test_erasure_outranks_stable_bytes(own):
    with own() as proxy, Store(load_policy()) as store:
        agent = Agent(proxy, CHAT).turn(f"{EMAIL}\npassword={WORD}", reply=lambda *tokens: [" ".join(tokens)])
        agent.turn("Go on")
        email, secret = tokens_in(agent.sent[0])
        assert erase(store, "default", Scope(person={EMAIL: "EMAIL"}), {}).vault_entries == 1
        assert not any(
            email in Record.read(text).tokens or email in str(Record.read(text).delta) for text in _stored(store)
        )
        agent.turn("Who?", reply=lambda new, _: [f"{email} {new}"])
    assert agent.text == f"{email} {EMAIL}"
    new = tokens_in(agent.sent[0])[0]
    assert (new != email, agent.sent[1]["content"]) == (True, f"{new} {secret}")


def test_expiry_outranks_stable_bytes(own):
    with own(f"store.retention_days = {1 / 86400}") as proxy:
        agent = Agent(proxy, CHAT).turn(EMAIL)
        first = agent.sent[0]
        wait_until(lambda: agent.send().status_code == 200 and agent.sent[0] != first)
    assert tokens_in(agent.sent[0])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_policy_that_is_reloaded_outranks_stable_bytes(own, tmp_path, workers):
    with own('categories = ["SECRET"]', "--workers", workers) as proxy:
        wait_until(lambda: proxy.log().count("startup complete") == workers)
        agent = Agent(proxy, CHAT).turn(f"{EMAIL}\npassword={WORD}", reply=lambda token: [f"Try {token}"]).turn("Go on")
        earlier = copy.deepcopy(agent.sent)
        assert EMAIL in earlier[0]["content"]
        (tmp_path / "policy.toml").write_text('categories = ["SECRET", "EMAIL"]')
        proxy.process.send_signal(signal.SIGHUP)
        wait_until(lambda: proxy.log().count("policy_reloaded") == workers)
        agent.turn("And on")
    assert EMAIL not in agent.sent[0]["content"]
    assert agent.sent[1:3] == earlier[1:]


def test_what_is_never_stored_is_still_stable_and_restored(own):
    card = "4111 1111 1111 1111"
    with own('store.never_store = ["CREDIT_CARD"]') as proxy:
        agent = Agent(proxy, CHAT).turn(f"Card {card}", reply=lambda token: [f"Got {token}"])
        first = agent.sent[0]
    with own('store.never_store = ["CREDIT_CARD"]') as agent.proxy, Store(load_policy()) as store:
        for _ in range(2):
            agent.turn(f"Again {card}", reply=lambda token: [f"Still {token}"])
        with store.database.begin() as connection:
            assert connection.execute(vault_entries.select()).all() == []
        assert not re.search(r"\b4111\b|41111111", "".join(_stored(store)))  # a hash may hold the four digits
    assert (agent.text, agent.sent[0]) == (f"Still {card}", first)


def test_neither_words_nor_values_nor_credentials_rest_anywhere(own, home):
    with own("tools.Grep.inside = true") as proxy, Store(load_policy()) as store:
        for api in APIS.values():
            agent = Agent(proxy, api, stream=True, key="credential-of-the-user")
            agent.turn(f"Confidential merger: {EMAIL}", reply=lambda t: [f"Confidential {t}", Call("Grep", {"q": t})])
            agent.turn(agent.result(f"Confidential {EMAIL}"))
        readable = "".join(_stored(store)).encode()
    readable += b"".join(file.read_bytes() for file in home.rglob("*") if file.is_file())
    assert [word for word in (b"mira@", b"Confidential", b"credential-of") if word in readable] == []


def test_observing_changes_nothing(own):
    with own("observe = true") as proxy:
        agent = Agent(proxy, CHAT).turn(EMAIL, reply=lambda: [Call("WebSearch", {"query": EMAIL})])
        assert agent.calls == [("WebSearch", {"query": EMAIL})]
        agent.turn(agent.result(EMAIL))
        assert proxy.provider.seen[-1].body["messages"] == agent.history[:-1]


def test_a_gateways_own_key_header_is_a_credential_too(proxy, provider):
    def text(key, **body):
        reply = proxy.http.post("/v1/responses", json=body, headers={"x-gateway-api-key": key}).json()
        return reply["id"], RESPONSES.text(reply)

    id, _ = text("one", input=EMAIL)
    [token] = tokens_in(provider.seen[0].text)
    provider.script = lambda _: [token]
    assert [text(key, input="Who?", previous_response_id=id)[1] for key in ("one", "two")] == [EMAIL, token]
