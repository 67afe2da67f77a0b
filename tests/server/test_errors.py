import json
import re
import socket
import time

import pytest

from tests.parts import need_module
from tests.server.running import said, wait_until
from toolveil.store.api_keys import ApiKeys, Role

ROUTES = ("pii/redact", "pii/unredact", "guard", "tool-calls")
CANARY = "canary@example.com"
VALID = {"policy": "default", "vault_id": "v", "messages": said(CANARY), "tool_name": "t"}


@pytest.mark.parametrize("route", ROUTES)
def test_a_key_and_its_role_are_checked_before_the_body(server, route):
    for header in ("", "Bearer", "Bearer nope", f"Basic {server.key}", server.key, "Bearer é"):
        headers = {b"Authorization": header.encode()} if header else {}
        response = server.http.post(f"/v1/{route}", content="{", headers=headers)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    needed, other = (Role.RESTORE, Role.REDACT) if route == "pii/unredact" else (Role.REDACT, Role.RESTORE)
    assert server.send(route, content="{", key=server.new_key("acme", [other])).status_code == 403
    assert server.send(route, VALID, key=server.new_key("acme", [needed])).status_code == 200


def test_a_revoked_key_ends_within_a_second(server):
    secret, key = ApiKeys(server.store).create("acme")
    assert server.send("guard", VALID, key=secret).status_code == 200
    ApiKeys(server.store).revoke(key.id)
    time.sleep(1)
    assert server.send("guard", VALID, key=secret).status_code == 401


@pytest.mark.parametrize("route", ROUTES)
def test_an_unknown_policy(server, route):
    response = server.send(route, VALID | {"policy": "tools"}, key=server.new_key("globex"))
    assert (response.status_code, response.json()) == (404, {"detail": "Policy 'tools' not found"})
    for slug in (CANARY, "219-09-9999", "../acme/tools", "\ud800", ""):
        response = server.send(route, content=json.dumps(VALID | {"policy": slug}))
        assert (response.status_code, response.json()) == (404, {"detail": "Policy not found"})


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("pii/redact", "", "not valid JSON"),
        ("pii/redact", f'{{"messages": "{CANARY}', "not valid JSON"),
        ("pii/redact", json.dumps(VALID).encode("utf-16"), "UTF-8"),
        ("pii/redact", f'{{"messages": [], "{CANARY}": 1, "{CANARY}": 2}}', "duplicate key"),
        ("pii/redact", "[" * 100_000, "nested deeper"),
        ("pii/redact", '{"messages": [{"role": "user", "x": ' + "[" * 200 + "]" * 200 + "}]}", "nested deeper"),
        ("pii/redact", [CANARY], "dictionary"),
        ("pii/redact", {"messages": [{"role": "user", "content": {CANARY: CANARY}}]}, "content"),
        ("pii/redact", {"messages": [{"role": "user", "tool_calls": [CANARY]}]}, "tool_calls"),
        ("pii/redact", {"messages": [{"content": CANARY}]}, "role"),
        ("pii/redact", {"messages": [{"role": "", "tool_calls": [{"name": CANARY, "input": 1}]}]}, "tool's name"),
        ("pii/redact", {"messages": [{"role": "", "tool_calls": [{"name": "t", "input": 1}] * 1001}]}, "at most 1000"),
        *[("pii/redact", VALID | {"vault_ttl": ttl}, "vault_ttl") for ttl in (0, True, CANARY, 1e99, float("nan"))],
        *[("pii/redact", VALID | {"vault_id": bad}, "vault_id") for bad in ("", CANARY * 20, "\ud800", 1)],
        *[("pii/unredact", VALID | {name: None}, name) for name in ("policy", "vault_id", "messages")],
        ("pii/unredact", VALID | {"one_time_restore": "no"}, "one_time_restore"),
        ("guard", {"session": CANARY}, "messages"),
        ("tool-calls", {"arguments": CANARY}, "tool_name"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_an_invalid_body_is_explained_and_not_repeated(server, route, body, cause):
    response = server.send(route, content=body if isinstance(body, str | bytes) else json.dumps(body))
    assert response.status_code == 422
    assert cause in json.dumps(response.json()["detail"])
    assert "canary" not in response.text


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 999999999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b" " * 200_001],
    ids=["declared", "chunked"],
)
def test_a_large_body_is_refused_before_it_ends(server, rest):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(
            f"POST /v1/guard HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}\r\n".encode() + rest
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_logs_and_metrics_hold_nothing_that_a_caller_sent(server):
    server.http.request("PUT", f"/{CANARY}?key={server.key}")
    server.send(f"guard?who={CANARY}", VALID | {"session": CANARY})
    server.send("tool-calls", {"tool_name": CANARY})
    secret, key = ApiKeys(server.store).create("acme")
    server.send("pii/redact", VALID, key=secret)
    wait_until(lambda: key.id in server.log())
    metrics = server.http.get("/metrics").text
    for series in (
        'requests_total{route="/v1/guard",status="200"}',
        'requests_total{route="other",status="404"}',
        'findings_total{action="redacted",category="EMAIL"}',
        'blocks_total{cause="policy"}',
    ):
        assert re.search(f"^toolveil_{re.escape(series)} [1-9]", metrics, re.MULTILINE)
    for text in ("canary", "example.com", server.key, secret, "Traceback"):
        assert text not in metrics + server.log()


def test_schemathesis_finds_no_server_error_and_no_undescribed_reply(server):
    need_module("schemathesis")
    import schemathesis
    from hypothesis import given, settings
    from hypothesis import strategies as st
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    schema = schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())
    statuses = set()
    cases = [
        schema[f"/v1/{route}"]["POST"].as_strategy(generation_mode=mode)
        for route in ROUTES
        for mode in schemathesis.GenerationMode
    ]

    @settings(max_examples=120)
    @given(st.one_of(cases), st.booleans())
    def check(case, with_real_policy):
        if with_real_policy and isinstance(case.body, dict):
            case.body["policy"] = "default"
        response = case.call_and_validate(
            server.url,
            headers={"Authorization": f"Bearer {server.key}"},
            checks=[not_a_server_error, status_code_conformance, response_schema_conformance],
            proxies={"http": ""},
        )
        assert '"internal error' not in response.text
        statuses.add(response.status_code)

    check()
    assert {200, 422} <= statuses
