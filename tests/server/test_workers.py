"""`toolveil serve --workers 2`."""

import os
import re
import signal
import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest

from tests.oversight.people import desk_for
from tests.postgres import free_port
from tests.server.console.visitor import Visitor
from tests.server.running import Running, said, settings, wait_until
from toolveil import Gateway, Policy
from toolveil.store.integrity import check_trail

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

EMAIL = "mira@example.com"


def workers_of(server):
    return [int(pid) for pid in re.findall(r"Started server process \[(\d+)\]", server.log())]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def is_running(pid):
    return state_of(pid) != "Z"


@contextmanager
def two_workers(folder):
    (folder / "policy.toml").write_text("[tools.send]\nreview = true")
    with Running(folder / "home", "--workers", 2, "--rate-limit", 10, "--policy", folder / "policy.toml") as server:
        server.http.headers["Connection"] = "close"
        assert server.is_ready()  # which ends the connection that was kept
        wait_until(lambda: server.log().count("Application startup complete") == 2)
        yield server


@contextmanager
def paused(server, pid):
    """So that the other worker takes every connection. It must not stop in a chore, with the database locked."""
    threads = Path(f"/proc/{pid}/task")
    try:
        with closing(sqlite3.connect(server.store.database.file.path, timeout=120)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            os.kill(pid, signal.SIGSTOP)
            wait_until(lambda: all(state_of(thread.name) in "TZ" for thread in threads.iterdir()))
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_what_one_worker_began_the_other_goes_on_with_and_ctrl_c_ends_both(tmp_path):
    with two_workers(tmp_path) as server, Gateway(Policy(rules_only=True), store=server.store) as gateway:
        first, second = workers_of(server)
        with paused(server, second), Visitor(server, "auditor") as here:
            token, vault_id = server.redact(EMAIL)
            id = server.post("tool-calls", name="send", arguments={"to": EMAIL})["id"]
            assert [server.send("guard", {"messages": []}).status_code for _ in range(6)] == [200] * 6
            assert [here.sign_in("wrong").status_code for _ in range(10)] == [401] * 10
        desk_for(gateway, account="acme").approve(id)
        with paused(server, first), Visitor(server) as there:
            assert server.unredact(token, vault_id) == EMAIL
            assert server.post(f"tool-calls/{id}/collect")["arguments"] == {"to": "<EMAIL_1>"}
            assert 429 in [server.send("guard", {"messages": []}).status_code for _ in range(6)]
            assert 429 in [there.sign_in("wrong").status_code for _ in range(6)]
            there.http.cookies = here.http.cookies
            assert there.get("trail").status_code == 200
            metrics = server.http.get("/metrics").text
        assert 'toolveil_requests_total{route="/v1/pii/redact",status="200"} 1.0' in metrics
        assert "toolveil_tokens_restored_total 1.0" in metrics
        assert metrics.count("\ntoolveil_audit_buffered") == 1

        # A request that waits outlasts the first Ctrl-C, and is answered at the second.
        waiting = {"name": "send", "arguments": {"to": EMAIL}, "wait": 600}
        with ThreadPoolExecutor(1) as threads:
            answer = threads.submit(server.send, "tool-calls", waiting, key=server.new_key("acme"))
            wait_until(desk_for(gateway, account="acme").items)
            os.killpg(server.process.pid, signal.SIGINT)
            wait_until(lambda: "Waiting for connections" in server.log())
            os.killpg(server.process.pid, signal.SIGINT)
            assert answer.result().status_code == 503
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log()
        assert not any(map(is_running, (first, second)))
        assert not desk_for(gateway, account="acme").items()
        assert not check_trail(server.store.database).problems


def test_a_killed_worker_is_replaced_and_none_outlives_the_supervisor(tmp_path):
    with two_workers(tmp_path) as server:
        killed, other = workers_of(server)
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: "worker_replaced" in server.log())
        with paused(server, other):
            assert server.post("pii/redact", messages=said(EMAIL))["redacted"]
        server.process.kill()
        wait_until(lambda: not any(map(is_running, workers_of(server))))
        with pytest.raises(httpx2.ConnectError):
            server.http.get("/healthz")


def test_workers_that_cannot_start_say_why_once(cli, home):
    done = cli("serve", "--workers", 2, "--port", free_port(), "--policy", home / "missing.toml", env=settings(home))
    assert (done.returncode, done.stderr.count("missing.toml"), "Traceback" in done.stderr) == (2, 1, False)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_port_that_is_taken(cli, home, workers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--workers", workers, "--port", taken.getsockname()[1], env=settings(home))
    assert (done.returncode, "cannot listen on 127.0.0.1" in done.stderr) == (2, True)
