"""Whole histories, sent again at every turn."""

import base64
import json

import pytest
import sqlalchemy as sa

from tests.server.running import said
from tests.server.test_messages import EMAIL, calling
from toolveil.store.tables import audit_originals, audit_records, vaults

REPLY = [{"role": "assistant", "content": "Noted."}]


def count(server, table):
    return server.rows(sa.select(sa.func.count()).select_from(table))[0][0]


def redacted(server, route, messages, vault_id, **more):
    reply = server.post(route, messages=messages, vault_id=vault_id, session=vault_id, **more)
    return reply["correction"]["choices"] if route == "guard" else reply["messages"]


@pytest.mark.parametrize("route", ["guard", "pii/redact"])
def test_each_value_is_sealed_once_and_old_messages_keep_their_bytes(server, route):
    messages, earlier, before = said("Book X4829173"), [], count(server, audit_originals)
    for turn in range(10):
        messages += [calling("send", to=f"to{turn}@example.com"), *said(f"from{turn}@example.com")]
        messages += said("My passport number is X4829173") if turn == 5 else []
        sent = redacted(server, route, messages, f"long {route}")
        assert sent[: len(earlier)] == earlier
        earlier = sent
    assert (count(server, audit_originals) - before, json.dumps(sent).count("X4829173")) == (21, 1)
    assert "X4829173" not in redacted(server, route, messages[:1], f"long {route}")[0]["content"]


def test_guard_reports_old_messages_as_it_did_when_they_were_new(server):
    messages = [calling("lookup", emails=[EMAIL]), {"role": "user", "content": f"é {EMAIL}", EMAIL: "415-555-0137"}]
    replies = [server.post("guard", messages=messages + REPLY, session="again") for _ in range(3)]
    assert len(replies[0]["redaction_spans"]) == 4
    assert [reply | {"id": 0, "time": 0, "created": 0} for reply in replies] == [
        replies[0] | {"id": 0, "time": 0, "created": 0}
    ] * 3


def test_guard_reuses_no_verdict(server):
    for _ in range(2):
        assert server.post("guard", policy="tools", session="v", messages=said("SSN 219-09-9999") + REPLY)["deny"]
    body = {"policy": "reviewed", "session": "v", "messages": [calling("send", to=EMAIL), *REPLY]}
    assert len({server.post("guard", **body)["held_id"] for _ in range(2)}) == 2


def test_observed_messages_are_flagged_at_every_turn_and_recorded_once(server):
    body, before = {"policy": "watch", "session": "w", "messages": said(EMAIL) + REPLY}, count(server, audit_records)
    assert [server.post("guard", **body)["flagged"] for _ in range(3)] == [True] * 3
    assert count(server, audit_records) == before + 1
    assert EMAIL not in json.dumps(redacted(server, "pii/redact", body["messages"], "w", policy="watch"))


def test_a_value_that_an_old_call_was_allowed_is_still_known(server):
    messages = [calling("crm", password="plum-Tree-77"), *REPLY]
    assert "plum" in json.dumps(redacted(server, "guard", messages, "allowed", policy="mail"))
    assert (
        "plum"
        not in redacted(server, "guard", [*messages, *said("use plum-Tree-77")], "allowed", policy="mail")[-1][
            "content"
        ]
    )


def test_an_old_message_gets_a_new_token_once_its_own_is_used_up(server):
    messages = said(EMAIL) + REPLY
    first, again, _ = (redacted(server, "pii/redact", messages, "used")[0]["content"] for _ in range(3))
    assert (again, server.unredact(first, "used")) == (first, EMAIL)
    assert server.unredact(redacted(server, "pii/redact", messages, "used")[0]["content"], "used") == EMAIL


def test_sending_old_values_keeps_their_vault(server):
    def expiry():
        redacted(server, "pii/redact", said(EMAIL) + REPLY, "kept", vault_ttl=300 * 86400)
        return server.rows(sa.select(sa.func.max(vaults.c.expires_at)))[0][0]

    assert expiry() < expiry() < expiry()
    redacted(server, "pii/redact", said(EMAIL) + REPLY, "kept", vault_ttl=60)  # other tests ask for the latest expiry


@pytest.mark.parametrize("route", ["guard", "pii/redact"])
def test_thinking_and_server_tools_pass_both_ways(server, route):
    token, vault_id = server.redact(EMAIL)
    signature = base64.b64encode(f"signed for {EMAIL}".encode()).decode()
    opaque = [
        {"type": "thinking", "thinking": f"So {token}", "signature": signature},
        {"type": "redacted_thinking", "data": signature},
    ]
    search = {"type": "server_tool_use", "id": "srvtoolu_4155550137", "name": "web_search", "input": {"query": EMAIL}}
    messages = [{"role": "assistant", "content": [*opaque, search]}]
    [sent] = redacted(server, route, messages, vault_id)
    assert sent["content"] == [*opaque, search | {"input": {"query": token}}]
    [back] = server.post("pii/unredact", policy="default", vault_id=vault_id, messages=[sent])["messages"]
    assert back["content"] == messages[0]["content"]
