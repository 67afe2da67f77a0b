"""SIGHUP, to the real command."""

import json
import os
import signal
import sys

import pytest
import sqlalchemy as sa

from tests.server.running import Running, wait_until
from tests.server.test_workers import paused, workers_of
from toolveil.store.integrity import check_trail
from toolveil.store.tables import audit_records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends SIGHUP")

EMAIL = "mira@example.com"
STRICT, LAX = "[tools.other]\nreview = true\n", '[tools.send]\nallow = ["to"]\n'


def sent_to(server, **body):
    return server.post("tool-calls", name="send", arguments={"to": EMAIL}, **body)["arguments"]["to"]


def changes(server):
    record = audit_records.c
    query = sa.select(record.account, record.outcome, record.detail).where(record.kind == "policy").order_by(record.at)
    return [(account, outcome, json.loads(detail)) for account, outcome, detail in server.rows(query)]


def hang_up(server, event, workers=1, send=os.kill):
    before = server.log().count(event)
    send(server.process.pid, signal.SIGHUP)
    wait_until(lambda: server.log().count(event) >= before + workers)


def test_every_worker_follows_a_good_file_and_none_a_bad_one(tmp_path, serve):
    webhook, file = serve(), tmp_path / "policy.toml"
    alerts = f'[[alerts.webhooks]]\nurl = "{webhook.url}"\n'
    file.write_text(STRICT)
    with Running(tmp_path / "home", "--workers", 2, "--policy", file) as server:
        server.http.headers["Connection"] = "close"

        def sent_by_each(started):
            wait_until(lambda: server.log().count("Application startup complete") == started)
            found = []
            for other in workers_of(server)[-2:]:
                with paused(server, other):
                    found.append(sent_to(server))
            return found

        assert server.is_ready()  # which ends the connection that was kept
        assert sent_by_each(2) == ["<EMAIL_1>"] * 2
        file.write_text(LAX + alerts)
        hang_up(server, "policy_reloaded", 2)
        assert sent_by_each(2) == [EMAIL] * 2
        (account, outcome, detail), same = changes(server)
        assert (account, outcome, detail["changed"], same[2]) == ("acme", "reloaded", "tools alerts", detail)
        assert detail["previous_hash"] != detail["policy_hash"]

        file.write_text("observ = true")
        hang_up(server, "policy_not_reloaded", 2)
        assert sent_by_each(2) == [EMAIL] * 2
        assert all("observ: unknown setting" in body["reason"] for body in webhook.wait_for(2))
        assert [outcome for _, outcome, _ in changes(server)[2:]] == ["refused"] * 2

        # The bad file is still there, and a worker that takes another's place must not depend on it.
        os.kill(workers_of(server)[0], signal.SIGKILL)
        assert sent_by_each(3) == [EMAIL] * 2

        file.write_text(STRICT)
        hang_up(server, "policy_reloaded", 2, os.killpg)
        wait_until(lambda: len(changes(server)) == 6)
        wait_until(lambda: sent_by_each(3) == ["<EMAIL_1>"] * 2)
        assert not check_trail(server.store.database).problems
    assert (server.process.returncode, "Traceback" in server.log(), "Warning" in server.log()) == (0, False, False)


def test_a_signal_reaches_a_worker_that_is_still_starting(tmp_path):
    (file := tmp_path / "policy.toml").write_text(STRICT)
    with Running(tmp_path / "home", "--workers", 2, "--policy", file) as server:
        server.http.headers["Connection"] = "close"
        assert server.is_ready()
        wait_until(lambda: server.log().count("Application startup complete") == 2)
        killed, other = workers_of(server)
        os.kill(killed, signal.SIGKILL)
        wait_until(lambda: "worker_replaced" in server.log())
        file.write_text(LAX)
        hang_up(server, "policy_reloaded", 2)
        wait_until(lambda: server.log().count("Application startup complete") == 3)
        with paused(server, other):
            assert sent_to(server) == EMAIL
        assert server.log().count("worker_replaced") == 1


def test_accounts_policies_come_and_go_all_at_once_or_not_at_all(tmp_path):
    (shared := tmp_path / "policy.toml").write_text(STRICT)
    (folder := tmp_path / "policies" / "acme").mkdir(parents=True)
    with Running(tmp_path / "home", "--policy", shared, "--policies", folder.parent) as server:
        (folder / "default.toml").write_text(LAX)
        for bad, reason in [
            ("", "empty of settings"),
            ("[store]\npersistent_buffer = false", "store.persistent_buffer takes a restart"),
            ('[llm]\nbase_url = "http://127.0.0.1:9"\nmodel = "m"', "rules_only is set"),
        ]:
            shared.write_text(bad)
            hang_up(server, reason)
            assert sent_to(server) == "<EMAIL_1>"
        shared.write_text(STRICT)
        hang_up(server, "policy_reloaded")
        assert sent_to(server) == EMAIL
        hang_up(server, "policy_reloaded")  # nothing has changed
        (folder / "default.toml").unlink()
        hang_up(server, "policy_reloaded")
        assert sent_to(server) == "<EMAIL_1>"
        assert [change[:2] for change in changes(server)] == [
            *[("", "refused")] * 3,
            ("acme", "added"),
            ("acme", "removed"),
        ]
