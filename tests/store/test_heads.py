"""Heads that long-running processes send out show a chain that was rewritten whole."""

import json
import signal
import subprocess
import sys

import pytest

from tests.server.running import Running, settings, wait_until
from tests.store.test_tampering import drop_triggers, everywhere
from tests.store.trail import EMAIL, execute
from toolveil.store.chain import Entry, Head
from toolveil.store.heads import heads_in
from toolveil.store.integrity import check_trail

CALL = {"name": "send", "arguments": {"to": EMAIL}}


def rewrite(store, head):
    """As an intruder with the database would: the same length, and hashes that fit."""
    drop_triggers(store)
    execute(store, *everywhere(f"DELETE FROM {{}} WHERE chain = '{head.chain}'"))
    store.database.add_rows(Head(head.chain).extend([Entry("call", "allowed")] * head.seq)[1])
    assert not check_trail(store.database).problems


def test_every_worker_sends_its_head_at_exit_and_verify_reads_each_form(cli, home, tmp_path, serve, make_gateway):
    webhooks = {format: serve() for format in ("json", "slack", "pagerduty")}
    lines = (f'{{url = "{hook.url}", format = "{format}", routing_key = "k"}}' for format, hook in webhooks.items())
    (tmp_path / "policy.toml").write_text(f"alerts.webhooks = [{', '.join(lines)}]")
    with Running(home, "--workers", 2, "--no-access-log", "--policy", tmp_path / "policy.toml") as server:
        server.http.headers["Connection"] = "close"
        for _ in range(6):
            server.post("tool-calls", **CALL)
    assert webhooks["pagerduty"].bodies == []
    kept = {
        "log": server.log(),
        "wrapped log": "\n".join(json.dumps({"log": line}) for line in server.log().splitlines()),
        "json": json.dumps(webhooks["json"].bodies, indent=1),
        "slack": "\n".join(body["text"] for body in webhooks["slack"].bodies),
    }
    store = make_gateway().store
    heads = check_trail(store.database).heads  # also of the process that only made a key
    for name, text in kept.items():
        assert set(heads_in(text.splitlines())) == set(heads.values()), name
        (tmp_path / name).write_text(text)
    assert cli("audit", "verify", *(f"--heads={tmp_path / name}" for name in kept)).returncode == 0
    rewrite(store, max(heads.values(), key=lambda head: head.seq))
    for name in ("log", "json"):
        result = cli("audit", "verify", "--heads", tmp_path / name)
        assert (result.returncode, "rewritten" in result.stdout) == (1, True)


def test_heads_that_have_moved_are_sent_on_time_and_from_memory(database, make_gateway, serve):
    webhook = serve()
    gateway = make_gateway(store={"heads_seconds": 0.05}, alerts={"webhooks": [{"url": webhook.url}]})

    def sent():
        return list(heads_in(map(json.dumps, webhook.bodies)))

    for count in (1, 2):
        gateway.redact("send", EMAIL)
        wait_until(lambda count=count: count in [head.seq for head in sent()])
    rewrite(gateway.store, sent()[-1])
    short_lived = make_gateway()
    short_lived.redact("send", EMAIL)
    wait_until(lambda: len(sent()) >= 3)
    gateway.close()
    assert [head.seq for head in sent()] == [1, 2, 1]
    assert len(check_trail(short_lived.store.database, sent()).problems) == 2


def test_a_head_that_is_sent_after_a_rewrite_does_not_hide_it(gateway):
    gateway.redact("send", EMAIL)
    [before] = check_trail(gateway.store.database).heads.values()
    rewrite(gateway.store, before)
    [after] = check_trail(gateway.store.database).heads.values()
    assert len(check_trail(gateway.store.database, [before, after]).problems) == 1


def test_a_short_lived_gateway_sends_none(gateway, caplog):
    gateway.redact("send", EMAIL)
    gateway.close()
    assert "audit_heads" not in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGHUP")
def test_the_mcp_proxy_stops_on_sighup_and_logs_its_head(home, gateway, monkeypatch):
    for name, value in settings(home).items():
        monkeypatch.setenv(name, value)
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": CALL}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    server = """
import json, sys
for request in map(json.loads, sys.stdin):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"tools": [], "content": []}}), flush=True)
"""
    command = [sys.executable, "-m", "toolveil", "mcp", "--", sys.executable, "-c", server]
    with subprocess.Popen(command, text=True, **pipes) as proxy:
        print(json.dumps(request), file=proxy.stdin, flush=True)
        assert "result" in json.loads(proxy.stdout.readline())
        proxy.send_signal(signal.SIGHUP)
        assert list(heads_in(proxy.stderr)) == [*check_trail(gateway.store.database).heads.values()] != []


def test_a_file_without_heads_is_an_error_and_a_tool_cannot_pose_as_one(cli, gateway, tmp_path):
    posing = json.dumps({"tool": f"{'a' * 16}-1-{'a' * 64}", "event": "call_blocked"})
    (tmp_path / "log").write_text(f"Started\n2027-01-03 WARNING {posing}\n")
    result = cli("audit", "verify", "--heads", tmp_path / "log")
    assert (result.returncode, "holds no audit_heads event" in result.stderr) == (2, True)
