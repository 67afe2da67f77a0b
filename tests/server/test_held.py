import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.oversight.people import desk_for, hold, rows
from tests.parts import need_module
from tests.server.running import said, wait_until
from toolveil import Policy
from toolveil.oversight.trail import Trail
from toolveil.store.api_keys import ApiKeys, Role
from toolveil.store.tables import audit_originals, reviews, trail_progress

CALL = {"tool_name": "send", "arguments": {"to": "mira@example.com", "price": 1.5}}
SANITIZED = {"to": "<EMAIL_1>", "price": 1.5}


@pytest.fixture
def desk(server):
    desk = desk_for(server, account="acme")
    for item in desk.items():
        desk.reject(item.id)
    return desk


def held(server):
    return server.post("tool-calls", policy="reviewed", **CALL)["id"]


def outcomes(server, id):
    return [record.outcome for record in Trail(server.store, None).call(id)]


def start_request(server, key, route, body):
    text = json.dumps(body)
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    head = f"Host: x\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(text)}"
    connection.sendall(f"POST /v1/{route} HTTP/1.1\r\n{head}\r\n\r\n{text}".encode())
    return connection


def test_a_held_call_is_collected_once_and_only_by_its_account(server, desk):
    id = held(server)
    route = f"tool-calls/{id}/collect"
    assert server.send(route).json()["status"] == "held"
    desk.approve(id)
    assert server.send(route, key=server.new_key("globex")).status_code == 404
    assert server.send(route, key=server.new_key("acme", [Role.RESTORE])).status_code == 403
    assert server.send(route, {"wait": -1}).status_code == 422
    first, second = server.post(route), server.post(route)
    assert (first["status"], first["tool_name"], first["arguments"]) == ("allowed", "send", SANITIZED)
    assert (second["status"], "arguments" in second) == ("blocked", False)
    assert "already released" in second["reason"]


@pytest.mark.parametrize("id", ["0" * 32, "%00", "mira@example.com"])
def test_an_unknown_id_is_not_found_and_not_repeated(server, id):
    response = server.send(f"tool-calls/{id}/collect")
    assert (response.status_code, response.json()) == (404, {"detail": "no held call has that id"})


@pytest.mark.parametrize(("decision", "arguments"), [("approve", SANITIZED), ("reject", None)])
@pytest.mark.parametrize("is_collected", [False, True])
def test_a_caller_can_wait_for_the_decision(server, desk, decision, arguments, is_collected):
    route = f"tool-calls/{held(server)}/collect" if is_collected else "tool-calls"
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(server.post, route, policy="reviewed", wait=60, **CALL)
        wait_until(desk.items)
        getattr(desk, decision)(desk.items()[0].id)
        reply = waiting.result()
    assert (reply["status"], reply.get("arguments")) == ("allowed" if arguments else "blocked", arguments)


def test_a_wait_that_runs_out_blocks_for_good(server, desk):
    assert server.post("tool-calls", policy="reviewed", wait=0.05, **CALL)["status"] == "blocked"
    id = held(server)
    assert server.post(f"tool-calls/{id}/collect", wait=0.05)["status"] == "blocked"
    assert (desk.items(), outcomes(server, id)) == ([], ["held", "timed_out"])


def test_a_caller_can_decline_the_policys_wait(server):
    assert server.post("tool-calls", policy="hasty", wait=0, **CALL)["status"] == "held"


def test_a_key_that_is_revoked_during_a_wait_gets_nothing(server, desk):
    secret, key = ApiKeys(server.store).create("acme")
    with ThreadPoolExecutor(1) as threads:
        waiting = threads.submit(server.send, "tool-calls", CALL | {"policy": "reviewed", "wait": 60}, key=secret)
        wait_until(desk.items)
        ApiKeys(server.store).revoke(key.id)
        time.sleep(1)
        desk.approve(desk.items()[0].id)
        assert waiting.result().status_code == 401


def test_more_callers_than_threads_can_wait_and_hanging_up_withdraws_their_calls(server):
    key, desk = server.new_key("initech"), desk_for(server, account="initech")
    with ExitStack() as connections:
        for route in ("tool-calls", "guard") * 40:
            connections.enter_context(start_request(server, key, route, CALL | {"messages": said("mira@example.com")}))
        wait_until(lambda: len(desk.items()) == 80)
        assert server.post("tool-calls", **CALL)["arguments"] == SANITIZED
        ids = [item.id for item in desk.items()]
    wait_until(lambda: not desk.items())
    assert {tuple(outcomes(server, id)) for id in ids} == {("held", "withdrawn")}


def test_hanging_up_on_a_collection_leaves_the_call_to_be_collected(server, desk):
    route, hang_ups = f"tool-calls/{held(server)}/collect", server.log().count('"status": 499')
    with start_request(server, server.key, route, {"wait": 60}):
        server.post(route)
    wait_until(lambda: server.log().count('"status": 499') > hang_ups)
    desk.approve(desk.items()[0].id)
    assert server.post(route)["arguments"] == SANITIZED


def test_the_service_expires_counts_and_erases_unasked(make_gateway):
    need_module("fastapi")
    from toolveil.hosting.host import Host

    gateway = make_gateway(review=True, review_ttl=0.001)
    hold(gateway)
    assert (len(rows(gateway, reviews)), len(rows(gateway, audit_originals))) == (1, 1)
    time.sleep(0.01)
    policy = Policy(rules_only=True, store={"retention_days": 1e-9})
    with Host(policy):
        wait_until(lambda: not rows(gateway, reviews) and not rows(gateway, audit_originals))
        wait_until(lambda: rows(gateway, trail_progress))


def test_a_call_is_restored_from_a_vault_only_with_the_restore_role(server, desk):
    token, vault = server.redact("mira@example.com", policy="mail")
    call = {"tool_name": "send", "arguments": {"to": token, "body": token}, "policy": "mail"}
    restored, redactor = {"to": "mira@example.com", "body": token}, server.new_key("acme", [Role.REDACT])
    assert server.post("tool-calls", vault_id=vault, **call)["arguments"] == restored
    assert server.post("tool-calls", key=redactor, **call)["arguments"] == call["arguments"]
    refused = server.post("tool-calls", key=redactor, vault_id=vault, **call)
    assert (refused["status"], "arguments" in refused) == ("blocked", False)
    assert "restore role" in refused["reason"]

    id = server.post("tool-calls", vault_id=vault, **call | {"tool_name": "send_reviewed"})["id"]
    desk.approve(id)
    route, body = f"tool-calls/{id}/collect", {"policy": "mail", "vault_id": vault}
    assert server.send(route, body, key=redactor).status_code == 403
    assert server.post(route, **body)["arguments"] == restored


@pytest.mark.parametrize("tool", ["send", "crm"])
def test_no_tool_call_in_a_message_is_restored(server, tool):
    token, vault = server.redact("mira@example.com", policy="mail")
    calls = [{"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps({"to": token})}}]
    body = {"messages": [{"role": "assistant", "tool_calls": calls}], "policy": "mail"}
    assert server.post("pii/redact", vault_id=vault, **body)["messages"][0]["tool_calls"] == calls
    assert server.post("guard", session=vault, **body)["correction"]["choices"][0]["tool_calls"] == calls
