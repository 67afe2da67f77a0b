"""What a caller can say about a tool call besides the call itself."""

import pytest
import sqlalchemy as sa

from tests.oversight.people import desk_for
from tests.server.running import Running, said
from toolveil import Gateway, Policy
from toolveil.roles import Role
from toolveil.store.tables import audit_records

MIRA, STRANGER = "mira@example.com", "eve@example.org"
KNOWN = {"EMAIL": [MIRA]}
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
POLICY = """
[tools."*"]
block = [{categories = ["SSN"]}]
[tools."send*"]
allow = [{path = "to", categories = ["EMAIL"], known_only = true}]
[tools.send_reviewed]
review = true
[tools.send_watched]
observe = true
[tools.send_inside]
inside = true
[tools.send_unread]
inside = true
bypass = true
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tool-calls")
    (folder / "policy.toml").write_text(POLICY)
    with Running(folder / "home", "--policy", folder / "policy.toml") as running:
        yield running


def recorded(server, id):
    record = audit_records.c
    return [*server.rows(sa.select(record.outcome, record.trace_id).where(record.call_id == id))[0]]


def test_known_values_pass_where_only_they_may_and_are_found_elsewhere(server):
    def sent(**body):
        arguments = {"to": [MIRA, STRANGER], "body": "for Zorbo Quux"}
        return server.post("tool-calls", name="send", arguments=arguments, **body)["arguments"]

    known = {"email": MIRA, "PERSON_NAME": ["Zorbo Quux"], "PHONE": [4155550137, None]}
    assert sent(known=known) == {"to": [MIRA, "<EMAIL_1>"], "body": "for <PERSON_NAME_1>"}
    assert sent()["to"] == ["<EMAIL_1>", "<EMAIL_2>"]
    assert sent(vault_id="chat", known=KNOWN)["to"][0] == MIRA
    assert sent(vault_id="chat")["to"][0].startswith("[EMAIL_")


def test_only_a_known_values_token_is_restored_also_after_a_review(server):
    text, vault_id = server.redact(f"{MIRA} {STRANGER}")
    tokens, given = text.split(), {"vault_id": vault_id, "known": KNOWN}
    assert server.post("tool-calls", name="send", arguments={"to": tokens}, **given)["arguments"] == {
        "to": [MIRA, tokens[1]]
    }
    id = server.post("tool-calls", name="send_reviewed", arguments={"to": tokens[0]}, **given)["id"]
    with Gateway(Policy(rules_only=True), store=server.store) as gateway:
        desk_for(gateway, account="acme").approve(id)
    redactor = server.new_key("acme", [Role.REDACT])
    assert server.send(f"tool-calls/{id}/collect", given, key=redactor).status_code == 403
    assert server.send(f"tool-calls/{id}/collect", given | {"known": {"EMIAL": MIRA}}).status_code == 422
    collected = server.post(f"tool-calls/{id}/collect", **given)
    assert (collected["arguments"], collected["id"]) == ({"to": MIRA}, id)


@pytest.mark.parametrize("tool", ["send", "send_reviewed", "send_watched", "send_inside", "send_unread"])
def test_a_key_without_the_restore_role_gets_no_value_back(server, tool):
    token, vault_id = server.redact(MIRA)
    call = {"name": tool, "arguments": {"to": token}, "vault_id": vault_id, "known": {"EMAIL": MIRA.upper()}}
    reply = server.send("tool-calls", call, key=server.new_key("acme", [Role.REDACT]))
    assert "mira" not in reply.text.lower()
    assert reply.json()["status"] == "blocked" or reply.json()["arguments"] == {"to": token}


@pytest.mark.parametrize(
    "more",
    [
        {"known": {MIRA: MIRA}},
        {"known": {"EMAIL": {MIRA: 1}}},
        {"known": {"EMAIL": [[MIRA]]}},
        {"known": {"EMAIL": True}},
        {"known": [MIRA]},
        {"trace_id": [MIRA]},
        {"traceparent": MIRA},
    ],
)
def test_what_cannot_be_used_is_refused_and_not_quoted(server, more):
    reply = server.send("tool-calls", {"name": "send", "arguments": {}} | more)
    assert (reply.status_code, reply.json()["detail"][0]["loc"], MIRA in reply.text) == (422, ["body", *more], False)


def test_a_reply_has_the_id_of_its_record_which_has_the_callers_trace(server):
    def record_of(body, traceparent=""):
        headers = {"Authorization": f"Bearer {server.key}", "traceparent": traceparent}
        return recorded(server, server.http.post("/v1/tool-calls", json=body, headers=headers).json()["id"])

    call = {"name": "note", "arguments": {"text": MIRA}}
    assert record_of(call | {"trace_id": "run-7"}, TRACEPARENT) == ["allowed", server.store.keys.opaque("run-7")]
    assert record_of(call, TRACEPARENT) == record_of(call | {"traceparent": TRACEPARENT}) == ["allowed", TRACE]
    in_meta = {"method": "tools/call", "params": call | {"_meta": {"traceparent": TRACEPARENT}}}
    assert record_of(in_meta) == ["allowed", TRACE]
    assert record_of(call, "nonsense") == ["allowed", ""]
    assert record_of(call | {"trace_id": MIRA})[1].startswith("sha256::")
    assert record_of(call | {"arguments": "SSN 219-09-9999"}, TRACEPARENT) == ["blocked", TRACE]
    refused = server.send("pii/redact", {"messages": said("SSN 219-09-9999")})
    assert recorded(server, refused.json()["id"])[0] == "blocked"
