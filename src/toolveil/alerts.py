"""Alerts: a log event always, and webhooks from background threads, grouped while they keep coming."""

import json
import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import tenacity

from toolveil.policy import AlertSettings, Webhook
from toolveil.support import forks
from toolveil.support.logs import log, notices
from toolveil.support.retry_after import retry_after

_SECONDS_TO_ANSWER = 5
_SECONDS_TO_FINISH = 10
HEADS_EVENT = "audit_heads"


@dataclass(frozen=True, slots=True)
class Alert:
    """None of these fields may hold a value from a call."""

    event: str
    cause: str
    reason: str
    tool: str = ""
    call_id: str = ""
    count: int = 1
    heads: tuple[str, ...] = ()

    @property
    def details(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != ()}

    @property
    def summary(self) -> str:
        subject = f" ({self.tool})" if self.tool else ""
        repeats = f" [{self.count} times]" if self.count > 1 else ""
        return " ".join([f"toolveil {self.event.replace('_', ' ')}{subject}: {self.reason}{repeats}", *self.heads])


class Undelivered(OSError):
    """Its text leaves out the webhook's address, which is often a secret."""

    def __init__(self, reason: str, *, is_final: bool = False, pause: float = 0) -> None:
        super().__init__(reason)
        self.is_final = is_final
        # The seconds for which the webhook has asked to be left alone.
        self.pause = pause


class Alerts:
    def __init__(self, settings: AlertSettings) -> None:
        self._settings = settings
        self._make_outboxes()
        forks.register(in_child=self._make_outboxes)  # the parent sends what waits in its own

    def _make_outboxes(self) -> None:
        self._outboxes = [_Outbox(webhook, self._settings.group_seconds) for webhook in self._settings.webhooks]

    def follow(self, settings: AlertSettings) -> None:
        """Change the webhooks. What waits for the old ones gets one more try."""
        if settings != self._settings:
            self._settings, old = settings, self._outboxes
            self._make_outboxes()
            for outbox in old:
                outbox.flush()

    def send(self, alert: Alert, *, notify: bool = True) -> None:
        """Log the alert and, if `notify`, queue it for the webhooks. Alerts of one event and cause are grouped."""
        details = alert.details
        (log.error if notify else log.warning)(details.pop("event"), **details)
        for outbox in self._outboxes if notify else ():
            outbox.put(alert)

    def send_heads(self, heads: Sequence[str]) -> None:
        """They are to be kept, and are no reason to wake anyone, so PagerDuty is left out."""
        notices.warning(HEADS_EVENT, heads=heads)
        for outbox in self._outboxes:
            if outbox.webhook.format != "pagerduty":
                outbox.put(Alert(HEADS_EVENT, "audit", "keep these for audit verify --heads", heads=tuple(heads)))

    def close(self) -> None:
        """Send what is waiting."""
        deadline = time.monotonic() + _SECONDS_TO_FINISH
        for sender in filter(None, [outbox.flush() for outbox in self._outboxes]):
            sender.join(max(deadline - time.monotonic(), 0))
            if sender.is_alive():
                log.error("alert_not_delivered", error=f"the webhook took more than {_SECONDS_TO_FINISH} s")


class _Outbox:
    """Each webhook has a thread of its own while alerts wait for it, so that a dead one holds up no other."""

    def __init__(self, webhook: Webhook, group_seconds: float) -> None:
        self.webhook = webhook
        self._group_seconds = group_seconds
        self._changed = threading.Condition()
        self._waiting: dict[tuple[str, ...], Alert] = {}
        self._quiet_until: dict[tuple[str, ...], float] = {}
        self._paused_until = 0.0
        self._sender: threading.Thread | None = None
        self._is_flushing = False

    def put(self, alert: Alert) -> None:
        with self._changed:
            group = alert.event, alert.cause, *alert.heads
            earlier = self._waiting.get(group)
            self._waiting[group] = replace(alert, count=earlier.count + alert.count) if earlier else alert
            if self._sender is None:
                sender = threading.Thread(target=self._run, name="toolveil-alerts", daemon=True)
                sender.start()
                self._sender = sender
            self._changed.notify()

    def flush(self) -> threading.Thread | None:
        """Stop holding alerts back. Returns the thread that is sending them."""
        with self._changed:
            self._is_flushing = True
            self._changed.notify()
            return self._sender

    def _run(self) -> None:
        while alert := self._next():
            is_last_chance = self._is_flushing
            try:
                deliver(self.webhook, alert)
            except Undelivered as error:
                log.error("alert_not_delivered", format=self.webhook.format, error=str(error))
                self._paused_until = time.monotonic() + error.pause
                if not (error.is_final or is_last_chance):
                    self.put(alert)

    def _next(self) -> Alert | None:
        with self._changed:
            while self._waiting:
                group = min(self._waiting, key=lambda group: self._quiet_until.get(group, 0))
                pause = max(self._quiet_until.get(group, 0), self._paused_until) - time.monotonic()
                if pause <= 0 or self._is_flushing:
                    self._quiet_until[group] = time.monotonic() + self._group_seconds
                    return self._waiting.pop(group)
                self._changed.wait(pause)
            self._quiet_until = {group: end for group, end in self._quiet_until.items() if end > time.monotonic()}
            self._sender = None
            return None


def _body(webhook: Webhook, alert: Alert) -> dict[str, Any]:
    if webhook.format == "slack":
        text = alert.summary.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    if webhook.format == "pagerduty":
        assert webhook.routing_key
        return {
            "routing_key": webhook.routing_key.get_secret_value(),
            "event_action": "trigger",
            "dedup_key": f"toolveil-{alert.event}-{alert.cause}",
            "payload": {
                "summary": alert.summary[:1024],
                "source": socket.gethostname(),
                "component": "toolveil",
                "severity": "error",
                "custom_details": alert.details,
            },
        }
    return alert.details


def _post(webhook: Webhook, alert: Alert) -> None:
    try:
        with forks.postponed():  # a child would wait for ever for an import that this thread had begun
            import httpx2

            # A bare transport takes no proxy from the environment, follows no redirect and logs no address.
            transport = httpx2.HTTPTransport()
        request = httpx2.Request(
            "POST",
            webhook.url.get_secret_value(),
            headers={"content-type": "application/json", "user-agent": "toolveil"},
            content=json.dumps(_body(webhook, alert)),
            extensions={"timeout": httpx2.Timeout(_SECONDS_TO_ANSWER).as_dict()},
        )
        if request.url.userinfo:
            request = next(httpx2.BasicAuth(request.url.username, request.url.password).auth_flow(request))
        with transport:
            response = transport.handle_request(request)
    except Exception as error:  # whatever it is, the sender's thread must outlive it
        raise Undelivered(f"the webhook could not be reached ({type(error).__name__})") from None
    if (status := response.status_code) >= 300:
        is_final = status < 500 and status not in (408, 429)
        raise Undelivered(f"the webhook answered {status}", is_final=is_final, pause=retry_after(response.headers))


def _is_worth_retrying(error: BaseException) -> bool:
    """The outbox sits out a longer pause, where closing can interrupt it."""
    return isinstance(error, Undelivered) and not error.is_final and error.pause <= _SECONDS_TO_ANSWER


def _wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(tenacity.wait_exponential(multiplier=0.25)(state), error.pause if isinstance(error, Undelivered) else 0)


def deliver(webhook: Webhook, alert: Alert, attempts: int = 4) -> None:
    """Post one alert, with retries, or raise `Undelivered`."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_worth_retrying),
        stop=tenacity.stop_after_attempt(attempts),
        wait=_wait,
        reraise=True,
    )
    retrying(_post, webhook, alert)
