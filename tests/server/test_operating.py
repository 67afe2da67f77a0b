import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
import sqlalchemy as sa

from tests.oversight.people import desk_for, hold
from tests.parts import need_module
from tests.postgres import Postgres, free_port
from tests.server.console.visitor import Visitor
from tests.server.running import Running, said, settings, wait_until
from toolveil import ConfigError, Gateway, Policy, load_policy
from toolveil.hosting.policies import read_policies
from toolveil.store.api_keys import ApiKeys
from toolveil.store.integrity import check_trail
from toolveil.store.tables import audit_records

EMAIL = "mira@example.com"


def test_a_service_from_start_to_graceful_stop(tmp_path):
    (tmp_path / "shared.toml").write_text('slug = "shared"\ncategories = ["PHONE"]')
    with Running(tmp_path / "home", "--policy", tmp_path / "shared.toml", "--rate-limit", 2) as server:
        assert server.http.get("/healthz").json() == {"status": "ok"}
        assert server.http.get("/docs").status_code == 404
        assert server.redact(EMAIL)[0] == server.redact(EMAIL, policy="shared")[0] == EMAIL
        limited = server.send("guard", {"messages": []})
        assert limited.status_code == 429
        assert 1 <= int(limited.headers["Retry-After"]) <= 30

        body = json.dumps({"messages": said("415-555-0137")})
        head = f"Host: x\r\nAuthorization: Bearer {server.new_key('acme')}\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            connection.sendall(f"POST /v1/pii/redact HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
            assert connection.recv(100).startswith(b"HTTP/1.1 100")
            server.process.terminate()
            wait_until(lambda: "Waiting for connections" in server.log())
            connection.sendall(body.encode())
            assert b"[PHONE_" in b"".join(iter(lambda: connection.recv(4096), b""))
        assert server.process.wait(60) == 0


def test_an_unforeseen_error_is_a_500_that_quotes_nothing(caplog, monkeypatch):
    need_module("fastapi")
    from fastapi.testclient import TestClient

    from toolveil.hosting.host import Host
    from toolveil.server.app import create_app
    from toolveil.server.routes import dlp
    from toolveil.server.service import Service

    monkeypatch.setattr(dlp, "restore_messages", lambda _, __, messages, once: {}[messages[0]["content"]])
    with Host(Policy(rules_only=True)) as host, TestClient(create_app(Service(host))) as client:
        response = client.post(
            "/v1/pii/unredact",
            json={"policy": "default", "vault_id": "v", "messages": said(EMAIL)},
            headers={"Authorization": f"Bearer {ApiKeys(host.store).create('acme')[0]}"},
        )
    assert response.status_code == 500
    assert "KeyError" in caplog.text
    assert EMAIL not in response.text + caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("loose.toml", "", "ACCOUNT/SLUG.toml"),
        ("acme/strict.toml.txt", "", "ACCOUNT/SLUG.toml"),
        ("a b/strict.toml", "", "ACCOUNT/SLUG.toml"),
        ("acme/strict.toml", "observ = true", "observ: unknown setting"),
        ("acme/strict.toml", 'slug = "lax"', "the file's name"),
        ("acme/strict.toml", "[store]\npersistent_buffer = true", "store.persistent_buffer"),
    ],
)
def test_policies_are_checked_at_the_start(tmp_path, name, text, message):
    file = tmp_path / "policies" / name
    file.parent.mkdir(parents=True)
    file.write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_policies(tmp_path / "policies", load_policy())


def test_an_account_cannot_store_what_the_service_never_stores(tmp_path):
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme" / "own.toml").write_text('[store]\nnever_store = ["SSN"]')
    policies = read_policies(tmp_path, load_policy(Policy(store={"never_store": ["CREDIT_CARD"]})))
    assert policies["acme", "own"].store.never_store == ("CREDIT_CARD", "SSN")


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """Two, on a PostgreSQL server of their own. The second has a persistent buffer."""
    folder = tmp_path_factory.mktemp("replicas")
    with Postgres() as postgres:
        shared = {"database_url": postgres.new_database(), "keys": folder / "shared" / "keys"}
        with (
            Running(folder / "first", "--rate-limit", 0, **shared) as first,
            Running(folder / "second", "--rate-limit", 0, STORE__PERSISTENT_BUFFER="true", **shared) as second,
        ):
            yield postgres, shared["database_url"], first, second


def test_replicas_share_vault_and_keys(replicas):
    _, _, first, second = replicas
    secret, key = ApiKeys(first.store).create("acme")
    token, vault_id = first.redact(EMAIL, key=secret)
    assert second.redact(EMAIL, vault_id=vault_id, key=secret)[0] == token
    assert second.unredact(token, vault_id, one_time_restore=False) == EMAIL
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda replica: replica.unredact(token, vault_id), [first, second] * 6))
    assert (results.count(EMAIL), results.count(token)) == (1, 11)
    ApiKeys(first.store).revoke(key.id)
    time.sleep(1)
    assert second.send("guard", {"messages": []}, key=secret).status_code == 401


def test_a_call_held_on_one_replica_is_collected_once_on_any(replicas):
    _, _, first, second = replicas
    with Gateway(Policy(rules_only=True, review=True), account="acme", store=first.store) as gateway:
        id = hold(gateway, {"to": EMAIL})
        desk_for(gateway, account="acme").approve(id)
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(lambda replica: replica.post(f"tool-calls/{id}/collect"), [first, second] * 6))
    assert sorted(reply["status"] for reply in replies) == ["allowed"] + ["blocked"] * 11


def test_a_console_session_works_and_ends_on_every_replica(replicas):
    _, _, first, second = replicas
    with Visitor(first, "auditor") as here, Visitor(second) as there:
        there.http.cookies = here.http.cookies
        for page in ("trail", "overview", "overview?tz=Europe/Berlin", "trail.csv", "trail?tool=%00"):
            assert there.get(page).status_code == 200
        records = second.rows(sa.select(sa.func.count()).select_from(audit_records))
        assert there.post("try", call='{"tool_name": "send", "arguments": "mira@example.com"}').status_code == 200
        assert second.rows(sa.select(sa.func.count()).select_from(audit_records)) == records
        here.post("sign-out")
        assert there.get("trail").headers["location"].startswith("/console/sign-in?")


def test_a_replica_with_other_encryption_keys_refuses_to_start(replicas, cli, home, gateway):
    assert gateway.store.home == home  # where it has made keys of its own
    result = cli("serve", "--port", free_port(), env=settings(home, replicas[1]))
    assert result.returncode == 2
    assert "not the ones that this database is encrypted with" in result.stderr


def test_postgresql_crashes_under_load_and_nothing_leaks_or_is_lost(replicas):
    postgres, _, first, second = replicas
    done, numbers, released = threading.Event(), count(), set()

    def ask(replica, route):
        """Whether it was released. Each request has a tool name of its own, by which its record is found."""
        tool = "tool_" + "_".join(str(next(numbers)))
        call = {"name": tool, "arguments": {"to": EMAIL}}
        response = replica.send(route, call | {"messages": [{"role": "assistant", "tool_calls": [call]}]})
        assert response.status_code in (200, 503)
        assert EMAIL not in response.text
        assert str(postgres.port) not in response.json().get("detail", response.json().get("reason", ""))
        is_released = '{"to": ' in response.text
        if is_released:
            released.add(tool)
        return is_released

    def load(replica, route):
        while not done.wait(0.02):
            ask(replica, route)

    targets = [(replica, route) for replica in (first, second) for route in ("pii/redact", "guard", "tool-calls")]
    with ThreadPoolExecutor(len(targets)) as threads:
        running = [threads.submit(load, *target) for target in targets]
        try:
            wait_until(lambda: len(released) > 20)
            postgres.stop()
            assert [ask(*target) for target in targets] == [False] * 5 + [True]
            assert [replica.http.get("/readyz").status_code for replica in (first, second)] == [503, 200]
            assert second.send("tool-calls", {"name": "t"}, key="tv_unknown").status_code == 503
            assert second.store.audit.buffer.files()
        finally:
            postgres.start()
            done.wait(0.5)
            done.set()
        for future in running:
            future.result()

    assert all(ask(*target) for target in targets)
    wait_until(lambda: not second.store.audit.buffer.files())
    allowed = sa.select(audit_records.c.tool).where(audit_records.c.outcome == "allowed")
    assert released <= {tool for (tool,) in first.rows(allowed)}
    assert not check_trail(first.store.database).problems
    assert EMAIL not in first.log() + second.log()
