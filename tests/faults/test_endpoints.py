"""The LLM or the alert endpoint is down. tests/detect/llm and tests/alerts hold the other ways in which they fail."""

import threading
import tracemalloc

import pytest

from tests.alerts.loopback import hang
from tests.postgres import free_port
from tests.store.trail import EMAIL, rows
from toolveil.alerts import Alert, Alerts
from toolveil.gateway import pipeline_of
from toolveil.policy import AlertSettings


def test_the_command_with_both_down(redacting, make_gateway):
    nobody = f"http://127.0.0.1:{free_port()}"
    command = redacting(f"""
        tagger.enabled = false
        llm = {{ base_url = "{nobody}", model = "tiny", timeout = 60 }}
        alerts.webhooks = [{{ url = "{nobody}" }}]
    """)
    outcome = command.call()
    assert outcome["status"] == "blocked"
    assert "llm.base_url could not be reached" in outcome["reason"]
    code, errors = command.finish()
    assert code == 1
    assert "alert_not_delivered" in errors
    assert [record["outcome"] for record in rows(make_gateway().store, "audit_records")] == ["blocked"]


@pytest.fixture
def webhook(serve):
    """It hangs until it is released."""
    return serve(lambda request: (hang(request), request.answer()))


def test_a_hanging_webhook_holds_up_neither_calls_nor_the_exit(make_gateway, webhook, monkeypatch, caplog):
    monkeypatch.setattr("toolveil.alerts._SECONDS_TO_FINISH", 0.05)
    gateway = make_gateway(alerts={"webhooks": [{"url": webhook.url}]})
    pipeline_of(gateway).refuse("unreadable")
    webhook.wait_for(1)
    assert gateway.redact("t", EMAIL).arguments == "<EMAIL_1>"
    gateway.close()
    assert "the webhook took more than 0.05 s" in caplog.text


def test_alerts_for_a_hanging_webhook_take_one_thread_and_no_more_memory(webhook, caplog):
    caplog.set_level("CRITICAL", "toolveil")
    alerts = Alerts(AlertSettings(webhooks=[{"url": webhook.url}]))
    alerts.send(Alert("call_blocked", "store", "first"))
    webhook.wait_for(1)
    threads = threading.active_count()
    tracemalloc.start()
    for number in range(1000):
        alerts.send(Alert("call_blocked", "store", str(number) * 1000))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 500_000  # of 2.9 MB
    assert threading.active_count() <= threads + 1  # the server's, for a second attempt
    webhook.released.set()
    alerts.close()
    assert webhook.bodies[-1]["count"] == 1000
