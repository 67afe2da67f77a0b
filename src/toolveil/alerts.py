"""Alerts: a log event always, and webhooks from a background thread, grouped while they keep coming."""

import os
import threading
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from toolveil.logs import log
from toolveil.policy import AlertSettings, Webhook

_SECONDS_TO_FINISH = 5


@dataclass(frozen=True, slots=True)
class Alert:
    """None of these fields may hold a value from a call."""

    event: str
    cause: str
    reason: str
    tool: str = ""
    call_id: str = ""
    count: int = 1

    @property
    def summary(self) -> str:
        subject = f" ({self.tool})" if self.tool else ""
        repeats = f" [{self.count} times]" if self.count > 1 else ""
        return f"toolveil {self.event.replace('_', ' ')}{subject}: {self.reason}{repeats}"


class Alerts:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._waiting: dict[tuple[str, str], Alert] = {}
        self._quiet_until: dict[tuple[str, str], float] = {}
        self._sender: threading.Thread | None = None
        self._closing = False

    def send(self, alert: Alert, *, notify: bool = True) -> None:
        """Log the alert and, if `notify`, queue it for the webhooks. Alerts of one event and cause are grouped."""
        details = asdict(alert)
        (log.error if notify else log.warning)(details.pop("event"), **details)
        if not (notify and self._settings.webhooks):
            return
        if self._pid != os.getpid():
            self._reset()
        with self._changed:
            group = alert.event, alert.cause
            earlier = self._waiting.get(group)
            self._waiting[group] = replace(alert, count=earlier.count + 1) if earlier else alert
            if self._sender is None:
                self._sender = threading.Thread(target=self._run, name="toolveil-alerts", daemon=True)
                self._sender.start()
            self._changed.notify()

    def close(self) -> None:
        """Send what is waiting."""
        if self._sender and self._pid == os.getpid():
            with self._changed:
                self._closing = True
                self._changed.notify()
            self._sender.join(_SECONDS_TO_FINISH)

    def _run(self) -> None:
        while alert := self._next():
            for webhook in self._settings.webhooks:
                try:
                    deliver(webhook, alert)
                except OSError as error:
                    log.error("alert_not_delivered", format=webhook.format, error=str(error))

    def _next(self) -> Alert | None:
        with self._changed:
            while self._waiting or not self._closing:
                group = min(self._waiting, key=lambda group: self._quiet_until.get(group, 0), default=None)
                pause = self._quiet_until.get(group, 0) - time.monotonic() if group else None
                if group and pause is not None and (pause <= 0 or self._closing):
                    self._quiet_until[group] = time.monotonic() + self._settings.group_seconds
                    return self._waiting.pop(group)
                self._changed.wait(pause)
            return None


def _body(webhook: Webhook, alert: Alert) -> dict[str, Any]:
    if webhook.format == "slack":
        text = alert.summary.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"text": text, "mrkdwn": False}
    if webhook.format == "pagerduty":
        assert webhook.routing_key
        details = {"summary": alert.summary[:1024], "source": "toolveil", "severity": "error"}
        return {
            "routing_key": webhook.routing_key.get_secret_value(),
            "event_action": "trigger",
            "dedup_key": f"toolveil-{alert.event}-{alert.cause}",
            "payload": details | {"custom_details": asdict(alert)},
        }
    return asdict(alert)


def deliver(webhook: Webhook, alert: Alert, attempts: int = 4) -> None:
    """Post one alert, with retries. Raises `OSError`, whose text leaves out the address: it is often a secret."""
    import httpx2
    import tenacity

    def post() -> None:
        timeouts = {"timeout": httpx2.Timeout(5).as_dict()}
        request = httpx2.Request(
            "POST", webhook.url.get_secret_value(), json=_body(webhook, alert), extensions=timeouts
        )
        # A bare transport takes no proxy from the environment, follows no redirect and logs no address.
        try:
            with httpx2.HTTPTransport() as transport:
                status = transport.handle_request(request).status_code
        except httpx2.HTTPError as error:
            raise OSError(f"the webhook could not be reached ({type(error).__name__})") from None
        if status >= 300:
            raise OSError(f"the webhook answered {status}")

    wait = tenacity.wait_exponential(multiplier=0.25)
    tenacity.Retrying(stop=tenacity.stop_after_attempt(attempts), wait=wait, reraise=True)(post)
