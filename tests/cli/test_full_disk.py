"""The service and the proxy while no file can be written, and afterwards."""

import json
import sys
from contextlib import contextmanager

import pytest

from tests.mcp.test_command import calls, started
from tests.mcp.wire import text_of
from tests.samples import EMAIL
from tests.server.console.visitor import Visitor
from tests.server.running import Running, said
from toolveil.store.integrity import check_trail

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")


@contextmanager
def full_disk(process):
    import resource

    usual = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, usual)


def test_the_service(home):
    call = {"name": "send", "arguments": {"to": EMAIL}}
    with Running(home) as server, Visitor(server, "auditor") as visitor:
        token, vault_id = server.redact(EMAIL)
        with full_disk(server.process):
            restoring = {"policy": "default", "vault_id": vault_id, "messages": said(token)}
            for route, body in ("pii/redact", {"messages": said(EMAIL)}), ("pii/unredact", restoring):
                response = server.send(route, body)
                assert (response.status_code, response.json()["detail"]) == (503, "the database is unavailable")
            denied, blocked = server.post("guard", messages=said(EMAIL)), server.post("tool-calls", **call)
            assert (denied["deny"], denied["correction"]) == (True, None)
            assert (blocked["status"], blocked["reason"]) == ("blocked", "the database is unavailable")
            assert visitor.post("sign-out").status_code == 503
            assert visitor.post("try", call=json.dumps(call)).status_code == 503
        assert server.unredact(token, vault_id) == EMAIL
        assert server.post("tool-calls", **call)["status"] == "allowed"
        assert not check_trail(server.store.database).problems


def test_the_proxy(monkeypatch):
    monkeypatch.setenv("TOOLVEIL_RULES_ONLY", "true")
    with started() as proxy:

        def call():
            print(calls(note={"to": EMAIL}), file=proxy.stdin, flush=True)
            return json.loads(proxy.stdout.readline())

        assert "params" in call()["result"]
        with full_disk(proxy):
            assert "the tool did not run: the database failed" in text_of(call())
        assert "params" in call()["result"]
        errors = proxy.communicate(timeout=60)[1]
    assert (proxy.returncode, EMAIL in errors, "Traceback" in errors) == (0, False, False)
