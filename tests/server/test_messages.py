import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from tests.parts import need_module
from tests.server.running import said, wait_until
from toolveil.gateway import pipeline_of
from toolveil.oversight.review.desk import Desk
from toolveil.store.api_keys import ApiKeys, Role
from toolveil.store.tables import audit_records

EMAIL = "mira@example.com"
TOKEN = r"\[[A-Z_]+_[0-9A-F]{8}\]"
PICTURE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(40)).decode()


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def arguments_of(message):
    return json.loads(message["tool_calls"][0]["function"]["arguments"])


def test_redact_and_unredact(server):
    reply = server.post("pii/redact", messages=said("Meu CPF é 419.815.118-06"))
    content, vault_id = reply["messages"][0]["content"], reply["vault_id"]
    assert re.fullmatch(r"Meu CPF é \[GOVERNMENT_ID_[0-9A-F]{8}\]", content)
    message = {"role": "user", "content": content, "tool_calls": None, "tool_call_id": None}
    assert reply == {"messages": [message], "vault_id": vault_id, "redacted": True, "entities_found": 1}
    assert server.post("pii/unredact", policy="default", vault_id=vault_id, messages=said(content) * 2) == {
        "messages": [message | {"content": "Meu CPF é 419.815.118-06"}] * 2,
        "restored": True,
        "tokens_restored": 2,
    }
    again = server.post("pii/unredact", policy="default", vault_id=vault_id, messages=said(content))
    assert again == {"messages": [message], "restored": False, "tokens_restored": 0}
    recorded = server.rows(audit_records.select().where(audit_records.c.session_id == vault_id).order_by("at"))
    assert [(record.account, record.outcome) for record in recorded] == [
        ("acme", "allowed"),
        ("acme", "restored"),
        ("acme", "unresolved"),
    ]


def test_every_place_for_text_is_redacted_with_one_token_and_restored(server):
    messages = [
        {"role": "system", "content": f"Serve {EMAIL}"},
        {"role": "user", "name": EMAIL, "content": [{"type": "text", "text": EMAIL, "note": EMAIL}]},
        calling("lookup", email=EMAIL) | {"content": None, "reasoning": {"steps": [EMAIL]}},
        {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"email": EMAIL})},
        {"role": "assistant", "tool_calls": [{"type": "custom", "custom": {"name": "sh", "input": f"mail {EMAIL}"}}]},
        {"role": "assistant", "tool_calls": [{"function": {"arguments": EMAIL}}, {"function": EMAIL}]},
        {"role": "assistant", "function_call": {"name": "lookup", "arguments": EMAIL, "input": EMAIL}},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "lookup", "input": {"q": EMAIL}}]},
        {"role": EMAIL, "tool_call_id": EMAIL, EMAIL: 1},
    ]
    count = json.dumps(messages).count(EMAIL)
    reply = server.post("pii/redact", messages=messages)
    expected = [dict.fromkeys(("content", "tool_calls", "tool_call_id")) | message for message in messages]
    [token] = set(re.findall(TOKEN, json.dumps(reply)))
    assert reply["messages"] == json.loads(json.dumps(expected).replace(EMAIL, token))
    assert reply["entities_found"] == count
    restored = server.post("pii/unredact", policy="default", vault_id=reply["vault_id"], messages=reply["messages"])
    assert (restored["messages"], restored["tokens_restored"]) == (expected, count)


def test_a_value_that_only_a_later_call_gives_away_is_redacted_everywhere(server):
    messages = [
        *said("use plum-Tree-77"),
        calling("note", text="plum-Tree-77"),
        calling("login", password="plum-Tree-77"),
    ]
    reply = server.post("pii/redact", messages=messages)
    assert "plum" not in json.dumps(reply)
    assert reply["entities_found"] == 3


def test_a_detector_reads_each_tool_call_once(make_gateway):
    need_module("fastapi")
    from toolveil.server.messages import redact_messages
    from toolveil.server.models import GuardRequest
    from toolveil.server.wire import read_body

    class Counting(list):
        def detect(self, scan):
            self.append(scan.tool_name)
            return ()

    pipeline = pipeline_of(make_gateway(options={"detectors": [read := Counting()]}))
    messages = [*said(EMAIL), calling("note", text=EMAIL), calling("send", to=EMAIL)]
    for _ in range(2):
        _, body = read_body(json.dumps({"messages": messages}).encode(), GuardRequest)
        assert not list(
            redact_messages(pipeline, pipeline.new_memory("chat"), body, "", is_guard=False, is_first=False)
        )
    assert read == ["note", "send", "@messages"]


def test_arguments_stay_json_whatever_is_restored(server):
    password = 'a"b\n\tc-9Z'
    reply = server.post("pii/redact", messages=[calling("login", password=password)])
    token = arguments_of(reply["messages"][0])["password"]
    assert re.fullmatch(TOKEN, token)
    messages = [calling("other", nested=json.dumps([token])), *said(token)]
    call, text = server.post("pii/unredact", policy="default", vault_id=reply["vault_id"], messages=messages)[
        "messages"
    ]
    assert json.loads(arguments_of(call)["nested"]) == [text["content"]] == [password]


def test_what_is_not_personal_arrives_as_it_was(server):
    message = r'{"role": "user", "content": "\u0000 \ud800 %s", "tool_calls": null, "tool_call_id": null, "\udc00": %s}'
    numbers = "[1.10, -0, 1E+3]"
    response = server.send("pii/redact", content='{"messages": [%s]}' % (message % (EMAIL, numbers)))
    assert message % ("TOKEN", numbers) in re.sub(TOKEN, "TOKEN", response.text)


def test_a_chosen_vault_keeps_tokens_until_they_are_consumed(server):
    token, vault_id = server.redact(EMAIL, vault_id="sess_42")
    assert vault_id == "sess_42"
    assert server.redact(f"{EMAIL} {token}", vault_id="sess_42")[0] == f"{token} {token}"
    assert [server.unredact(token, "sess_42", one_time_restore=False) for _ in range(2)] == [EMAIL] * 2
    assert server.unredact(token, "sess_42") == EMAIL
    assert server.redact(EMAIL, vault_id="sess_42")[0] != token
    assert server.unredact(token, "sess_42") == token


def test_a_value_is_still_found_after_its_token_is_consumed(server):
    text, vault_id = server.redact("My passport number is X4829173")
    assert server.unredact(text, vault_id) == "My passport number is X4829173" != text
    assert "X4829173" not in server.redact("Use X4829173 for the booking", vault_id=vault_id)[0]


def test_a_request_without_a_ttl_does_not_shorten_a_vault(server):
    def latest_expiry():
        return server.rows(sa.text("SELECT max(expires_at) FROM vaults"))

    vault_id, before = server.redact(EMAIL, vault_ttl=30 * 86400)[1], latest_expiry()
    assert server.post("guard", messages=said("ana@example.com"), session=vault_id)["redacted"]
    server.redact("ben@example.com", vault_id=vault_id)
    assert latest_expiry() == before


def test_one_of_many_concurrent_restores_gets_the_value(server):
    token, vault_id = server.redact(EMAIL)
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda _: server.unredact(token, vault_id), range(12)))
    assert (results.count(EMAIL), results.count(token)) == (1, 11)


def test_a_token_resolves_only_in_its_own_account_policy_and_vault(server):
    token, vault_id = server.redact(EMAIL)
    assert server.unredact(token, "unknown") == token
    assert server.unredact(token, vault_id, policy="tools") == token
    assert server.unredact(token, vault_id, key=server.new_key("initech")) == token
    assert server.unredact(token, vault_id, key=server.new_key("acme")) == EMAIL


@pytest.mark.parametrize("ttl", [{"vault_ttl": 0.2}, {"config": {"vault_ttl": 0.2}}])
def test_a_vault_expires(server, ttl):
    token, vault_id = server.redact(EMAIL, **ttl)
    wait_until(lambda: server.unredact(token, vault_id, one_time_restore=False) == token)


def test_a_failed_restore_consumes_nothing(server):
    token, vault_id = server.redact(EMAIL)
    body = {"policy": "default", "vault_id": vault_id, "messages": said(token) + said('{"a": 1, "a": 2}')}
    assert server.send("pii/unredact", body).status_code == 422
    assert server.unredact(token, vault_id) == EMAIL


def test_a_request_cannot_weaken_the_policy(server):
    wishes = {"entities": ["SSN"], "threshold": 1, "observe": True, "categories": [], "hash_seed": "x"}
    assert re.fullmatch(TOKEN, server.redact(EMAIL, config=wishes, **wishes)[0])


def test_accounts_have_their_own_policies(server):
    text = server.redact(f"{EMAIL} 415-555-0137", key=server.new_key("globex"))[0]
    assert re.fullmatch(f"{EMAIL} {TOKEN}", text)


def test_a_tools_policy_covers_its_arguments_and_no_text(server):
    messages = [*said(EMAIL), calling("send_email", to=EMAIL, body=EMAIL), calling("other", to=EMAIL)]
    text, sent, other = server.post("pii/redact", policy="tools", messages=messages)["messages"]
    token = text["content"]
    assert re.fullmatch(TOKEN, token)
    assert (arguments_of(sent), arguments_of(other)) == ({"to": EMAIL, "body": token}, {"to": token})


def test_a_restore_grant_gives_no_value_to_a_key_that_only_redacts(server):
    token, vault_id = server.redact(EMAIL, policy="tools")
    body = {"policy": "tools", "vault_id": vault_id, "session": vault_id, "messages": [calling("crm", email=token)]}
    for route in ("pii/redact", "guard"):
        reply = json.dumps(server.post(route, key=server.new_key("acme", [Role.REDACT]), **body))
        assert token in reply
        assert EMAIL not in reply


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "https://example.com/passport.png"}},
        {"type": "image_url", "image_url": {"url": PICTURE}},
        {"type": "hologram"},
        {"type": "text", "text": PICTURE},
        {"type": "tool_result", "content": [{"type": "image", "source": {"url": "https://example.com/a.png"}}]},
    ],
)
def test_a_part_that_cannot_be_read_is_refused_unless_the_policy_lets_it_pass(server, part):
    refused = server.send("pii/redact", {"messages": said([part])})
    assert refused.status_code == 422
    assert 'attachments = ["messages.content' in refused.json()["detail"]
    assert server.post("guard", messages=said([part]))["deny"]
    allowed = server.send("pii/redact", {"messages": said([part]), "policy": "images"})
    if part["type"] == "image_url":
        assert allowed.json()["messages"][0]["content"] == [part]
    else:
        assert allowed.status_code == 422


def test_guard_reports_spans_in_the_text_as_sent(server):
    text = "😀 mira%40example.com 415-555-0137"
    encoded = base64.b64encode(f"write to {EMAIL}".encode()).decode()
    call = calling("lookup", note='"é"', email=EMAIL, blob=encoded)
    reply = server.post("guard", messages=[call, *said(text)], session="guarded", application="app", metadata={})
    assert (reply["object"], reply["vault_id"]) == ("eval", "guarded")
    assert (reply["flagged"], reply["deny"], reply["redacted"]) == (True, False, True)
    assert [(entry["policy"], entry["labels"]) for entry in reply["breakdown"]] == [("default", ["EMAIL", "PHONE"])]
    sent = [call["tool_calls"][0]["function"]["arguments"], text]
    assert [(s["path"], s["label"], sent[s["index"]][s["start"] : s["end"]]) for s in reply["redaction_spans"]] == [
        ("messages[0].tool_calls[0].function.arguments.email", "EMAIL", EMAIL),
        ("messages[0].tool_calls[0].function.arguments.blob", "EMAIL", encoded),
        ("messages[1].content", "EMAIL", "mira%40example.com"),
        ("messages[1].content", "PHONE", "415-555-0137"),
    ]
    token = reply["redaction_spans"][-1]["token"]
    assert reply["correction"]["choices"][1]["content"].endswith(token)
    assert server.unredact(token, "guarded") == "415-555-0137"


def test_a_span_reaches_across_the_encoded_words_that_hold_its_value(server):
    text = "Subject: =?utf-8?Q?mira=40exam?= =?utf-8?Q?ple.com?= today"
    [span] = server.post("guard", messages=said(text))["redaction_spans"]
    assert text[span["start"] : span["end"]] == "mira=40exam?= =?utf-8?Q?ple.com"


def test_guard_on_clean_text(server):
    reply = server.post("guard", messages=said("Weather in Paris?"), session=None)
    assert [reply[name] for name in ("flagged", "deny", "redacted", "breakdown")] == [False, False, False, []]
    assert reply["correction"]["choices"][0]["content"] == "Weather in Paris?"


@pytest.mark.parametrize("messages", [said("SSN 219-09-9999"), [*said("hello"), calling("save", ssn="219-09-9999")]])
def test_a_block_is_a_denial_or_an_error_with_no_messages(server, messages):
    reply = server.post("guard", policy="tools", messages=messages)
    assert [reply[name] for name in ("flagged", "deny", "redacted", "correction")] == [True, True, False, None]
    assert reply["breakdown"][0]["top_label"] == "SSN"
    refused = server.send("pii/redact", {"policy": "tools", "messages": messages})
    assert (refused.status_code, refused.json()["cause"]) == (422, "policy")
    assert "219-09" not in json.dumps(reply) + refused.text


def test_observe_mode_flags_in_guard_and_redact_still_redacts(server):
    reply = server.post("guard", policy="watch", messages=said(EMAIL))
    assert [reply[name] for name in ("flagged", "deny", "redacted", "redaction_spans")] == [True, False, False, []]
    assert reply["correction"]["choices"][0]["content"] == EMAIL
    assert re.fullmatch(TOKEN, server.redact(EMAIL, policy="watch")[0])


def test_review_holds_on_every_route(server):
    body = {"policy": "reviewed", "messages": [calling("send", to=EMAIL)]}
    held, denied = server.send("pii/redact", body), server.post("guard", **body)
    assert (held.status_code, set(held.json())) == (409, {"detail", "cause", "id"})
    assert (denied["deny"], denied["correction"], bool(denied["held_id"])) == (True, None, True)
    call = server.post("tool-calls", policy="reviewed", tool_name="send", arguments={"to": EMAIL})
    assert (call["status"], "id" in call, "arguments" in call) == ("held", True, False)


def test_a_wait_for_review_that_runs_out_is_a_denial(server):
    reply = server.post("guard", policy="hasty", messages=said(EMAIL))
    assert (reply["deny"], reply["correction"], "held_id" in reply) == (True, None, False)
    assert not server.post("guard", policy="hasty", messages=said("hello"))["deny"]


def test_a_request_that_waits_goes_on_once_approved(server):
    key = server.new_key("umbrella")
    desk = Desk(server.store, ApiKeys(server.store).create("umbrella", [Role.REVIEWER], "ana")[1])
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(server.post, "guard", key=key, messages=[calling("send", to=EMAIL)])
        wait_until(desk.items)
        desk.approve(desk.items()[0].id)
        reply = waiting.result()
    token = arguments_of(reply["correction"]["choices"][0])["to"]
    assert [span["token"] for span in reply["redaction_spans"]] == [token]
    assert server.unredact(token, reply["vault_id"], key=key) == EMAIL


def test_tool_calls_answers_as_the_command_does(server, cli):
    calls = [
        {"tool_name": "send", "arguments": {"to": EMAIL}, "ignored": EMAIL},
        calling("send", to=EMAIL)["tool_calls"][0],
        {"type": "tool_use", "name": "dial", "input": {"phone": 4155550137}},
    ]
    lines = cli("redact", stdin=json.dumps(calls), env={"TOOLVEIL_RULES_ONLY": "true"}).stdout.splitlines()
    replies = [server.post("tool-calls", **call) for call in calls]
    assert all(reply.pop("id") for reply in replies)
    assert replies == list(map(json.loads, lines))
    assert [reply.get("arguments") for reply in replies] == [{"to": "<EMAIL_1>"}, '{"to": "<EMAIL_1>"}', None]


def test_a_tool_in_a_namespace_or_toolset_does_not_get_the_bare_names_policy(server):
    use = {"type": "tool_use", "id": "t", "name": "send_email", "toolset_name": "web", "input": {"to": EMAIL}}
    call = {"type": "function_call", "name": "send_email", "namespace": "web", "arguments": {"to": EMAIL}}
    reply = server.post("tool-calls", policy="tools", **call)
    assert (reply["tool_name"], reply["arguments"]) == ("web.send_email", {"to": "m***@example.com"})
    [message] = server.post("pii/redact", policy="tools", messages=said([use]))["messages"]
    [token] = re.findall(TOKEN, json.dumps(message))
    assert message["content"] == [use | {"input": {"to": token}}]
    assert server.send("pii/redact", {"messages": said([use | {"toolset_name": 1}])}).status_code == 422
