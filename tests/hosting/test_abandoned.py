"""Work that nobody waits for, in the real command. The LLM here never answers, so only cancelling ends a call."""

import json
import signal
import socket

import pytest
import sqlalchemy as sa

from tests.alerts.loopback import hang
from tests.server.running import Running, wait_until
from toolveil.store.tables import audit_records


@pytest.fixture
def llm(serve):
    return serve(hang)


@pytest.fixture
def server(tmp_path, llm):
    (tmp_path / "policy.toml").write_text(f"""
        tagger.enabled = false
        llm = {{ base_url = "{llm.url}", model = "tiny", timeout = 600 }}
        tools.quick.skip_llm = true
    """)
    with Running(tmp_path / "home", "--policy", tmp_path / "policy.toml", RULES_ONLY="") as running:
        yield running


def send(server, *tools):
    """All at once, on one connection."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    bodies = [json.dumps({"name": tool, "arguments": {"text": "Please write to Zorbo"}}) for tool in tools]
    head = f"POST /v1/tool-calls HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}"
    connection.sendall("".join(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}" for body in bodies).encode())
    return connection


def fates(server):
    record = audit_records.c
    rows = server.rows(sa.select(record.outcome, record.detail).where(record.kind == "call"))
    return [json.loads(detail).get("cause", outcome) for outcome, detail in rows]


def test_work_stops_when_the_client_hangs_up_and_when_the_service_stops(server, llm):
    with send(server, "slow"):
        llm.wait_for(1)
    wait_until(lambda: fates(server) == ["abandoned"])
    with send(server, "slow") as connection:
        llm.wait_for(2)
        server.process.terminate()
        wait_until(lambda: "Waiting for connections" in server.log())
        server.process.send_signal(signal.SIGINT)  # which cuts the time for open requests short
        assert connection.recv(100).startswith(b"HTTP/1.1 503")
    assert server.process.wait(60) == 0
    assert (fates(server), len(llm.requests)) == (["abandoned"] * 2, 2)


def test_a_request_does_not_end_with_the_one_before_it_on_its_connection(server):
    with send(server, *["quick"] * 3):
        wait_until(lambda: len(fates(server)) == 3)
    assert fates(server) == ["allowed"] * 3
