import json
import logging
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from tests.alerts.loopback import hang
from toolveil import Blocked
from toolveil.alerts import Alert, Alerts, Undelivered, deliver
from toolveil.policy import AlertSettings, Webhook

ALERT = Alert("call_blocked", "llm_unavailable", "no reply", "send_sms", "c1")
# A duplicate key cannot be read, which is a fault.
UNREADABLE = '{"mira@example.org": "415-555-0137", "mira@example.org": 2}'


def block(gateway, arguments=UNREADABLE, tool="note"):
    with pytest.raises(Blocked) as caught:
        gateway.redact(tool, arguments)
    return caught.value


def alerts_to(*servers, **settings):
    return Alerts(AlertSettings(webhooks=[{"url": server.url} for server in servers], **settings))


def failing(*statuses):
    """Answers with each status in turn, and then with 200."""
    rest = iter(statuses)
    return lambda request: request.answer(next(rest, 200))


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("tenacity.wait_exponential.__call__", lambda *_: 0)


def test_the_three_bodies(make_gateway, serve):
    plain, slack, pagerduty = serve(), serve(), serve(failing(202))
    webhooks = [
        {"url": plain.url},
        {"url": slack.url, "format": "slack"},
        {"url": pagerduty.url, "format": "pagerduty", "routing_key": "r" * 32},
    ]
    with make_gateway(alerts={"webhooks": webhooks}) as gateway:
        blocked = block(gateway)
    details = {"event": "call_blocked", "cause": "unreadable", "reason": blocked.reason, "tool": "note"}
    details |= {"call_id": blocked.call_id, "count": 1}
    summary = f"toolveil call blocked (note): {blocked.reason}"
    assert plain.bodies == [details]
    assert slack.bodies == [{"text": summary, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}]
    payload = {"summary": summary, "source": socket.gethostname(), "component": "toolveil", "severity": "error"}
    event = {"routing_key": "r" * 32, "event_action": "trigger", "dedup_key": "toolveil-call_blocked-unreadable"}
    assert pagerduty.bodies == [event | {"payload": payload | {"custom_details": details}}]
    assert plain.requests[0].headers["content-type"] == "application/json"


def test_text_stays_text_and_within_limits(serve):
    server = serve()
    alert = Alert("call_blocked", "verify", "\ud83d" + "x" * 2000, "<!channel> & co")
    deliver(Webhook(url=server.url, format="slack"), alert)
    deliver(Webhook(url=server.url, format="pagerduty", routing_key="r"), alert)
    assert "(&lt;!channel&gt; &amp; co)" in server.bodies[0]["text"]
    assert len(server.bodies[1]["payload"]["summary"]) == 1024


def test_no_personal_data_and_no_address_in_alerts_or_logs(make_gateway, serve, caplog):
    caplog.set_level(logging.DEBUG)
    server = serve(failing(404))
    url = server.url.replace("//", "//user:hush@") + "/hush"
    with make_gateway(alerts={"webhooks": [{"url": url}]}) as gateway:
        block(gateway)
        block(gateway, {}, tool="mail mira@example.org")
    assert "answered 404" in caplog.text
    assert server.requests[0].headers["authorization"] == "Basic dXNlcjpodXNo"
    assert not [text for text in ("mira", "555-0137", "hush") if text in caplog.text + str(server.bodies)]


def test_a_block_that_the_policy_asks_for_is_only_logged(make_gateway, serve, caplog):
    server = serve()
    with make_gateway(alerts={"webhooks": [{"url": server.url}]}, tools={"note": {"block": ["body"]}}) as gateway:
        block(gateway, {"body": "x"})
        block(gateway, {"phone": 4155550137})
    events = [(record.levelname, json.loads(record.message)["cause"]) for record in caplog.records]
    assert events == [("WARNING", "policy"), ("WARNING", "shape")]
    assert server.requests == []


@pytest.mark.usefixtures("no_backoff")
def test_passing_failures_are_retried(serve):
    server = serve(failing(500, 429, 503))
    deliver(Webhook(url=server.url), ALERT)
    assert len(server.requests) == 4


@pytest.mark.parametrize("status", [307, 400, 404])
def test_a_refusal_is_final_and_proxies_and_redirects_are_not_followed(serve, monkeypatch, status):
    elsewhere = serve()
    server = serve(lambda request: request.answer(status, location=elsewhere.url))
    monkeypatch.setenv("http_proxy", elsewhere.url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(Undelivered, match=str(status)):
        deliver(Webhook(url=server.url), ALERT)
    assert (len(server.requests), elsewhere.requests) == (1, [])


@pytest.mark.usefixtures("no_backoff")
def test_an_alert_outlasts_the_webhooks_own_outage(serve):
    server = serve(failing(*[503] * 4))
    alerts = alerts_to(server, group_seconds=0.1)
    alerts.send(ALERT)
    assert server.wait_for(5)[-1]["count"] == 1
    alerts.close()
    assert len(server.requests) == 5


def test_a_short_pause_that_the_webhook_asks_for_is_kept(serve, monkeypatch):
    pauses = []
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=pauses.append))
    server = serve(lambda request: request.answer(200 if pauses else 429, **{"retry-after": "3"}))
    deliver(Webhook(url=server.url), ALERT)
    assert (pauses, len(server.requests)) == ([3], 2)


def test_alerts_wait_out_a_long_pause_together(serve):
    server = serve(lambda request: request.answer(429 if len(server.requests) == 1 else 200, **{"retry-after": "500"}))
    alerts = alerts_to(server, group_seconds=0.001)
    alerts.send(ALERT)
    server.wait_for(1)
    alerts.send(Alert("call_blocked", "store", "disk full"))
    with server.changed:
        assert not server.changed.wait_for(lambda: len(server.requests) > 1, timeout=1)
    alerts.close()
    assert {body["cause"] for body in server.bodies[1:]} == {"llm_unavailable", "store"}


def test_repeats_are_grouped_and_another_cause_is_not_held_back(serve, caplog):
    server = serve()
    alerts = alerts_to(server, group_seconds=600)
    alerts.send(ALERT)
    server.wait_for(1)
    for _ in range(200):
        alerts.send(ALERT)
    alerts.send(Alert("call_blocked", "store", "disk full"))
    server.wait_for(2)
    alerts.close()
    sent = [(body["cause"], body["count"]) for body in server.bodies]
    assert sent == [("llm_unavailable", 1), ("store", 1), ("llm_unavailable", 200)]
    assert len(caplog.records) == 202


def test_a_group_goes_out_when_its_time_is_up(serve):
    server = serve()
    alerts = alerts_to(server, group_seconds=0.2)
    alerts.send(ALERT)
    server.wait_for(1)
    alerts.send(ALERT)
    assert len(server.wait_for(2)) == 2
    alerts.close()


def test_a_stuck_webhook_holds_up_neither_calls_nor_other_webhooks(make_gateway, serve):
    stuck, working = serve(lambda request: (hang(request), request.answer())), serve()
    with make_gateway(alerts={"webhooks": [{"url": stuck.url}, {"url": working.url}]}) as gateway:
        block(gateway)
        stuck.wait_for(1)
        working.wait_for(1)
        assert gateway.redact("note", {"a": "b"}).status == "allowed"
        assert len(stuck.requests) == 1  # its first attempt has not even timed out
        stuck.released.set()


SHORT_LIVED = """
import logging, sys, structlog
from toolveil import Blocked, Gateway, Policy
gateway = Gateway(Policy(rules_only=True, alerts={"webhooks": [{"url": sys.argv[1]}]}))
for _ in range(3):
    try:
        gateway.redact("note", sys.argv[2])
    except Blocked:
        pass
assert not structlog.is_configured()
assert (logging.root.handlers, logging.root.level) == ([], logging.WARNING)
assert (logging.getLogger("toolveil").handlers, logging.getLogger("toolveil").level) == ([], logging.NOTSET)
"""


def test_a_short_lived_process_delivers_and_leaves_stdout_and_logging_alone(serve):
    server = serve(failing(503))
    command = [sys.executable, "-c", SHORT_LIVED, server.url, UNREADABLE]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "")
    assert [json.loads(line)["event"] for line in result.stderr.splitlines()] == ["call_blocked"] * 3
    assert sum(body["count"] for body in server.bodies[1:]) == 3
