"""Health, metrics and the access log. No label or log field here is text that a caller chose."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Iterable

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolveil.call import Finding
from toolveil.categories import BUILT_IN
from toolveil.errors import Blocked, as_blocked
from toolveil.server.service import Service, service_of
from toolveil.server.wire import refusal, reply
from toolveil.support.logs import log

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_PROBES = ("/healthz", "/readyz", "/metrics")
_CLIENT_LEFT = 499

router = APIRouter()


class Metrics:
    def __init__(self, service: Service) -> None:
        self._buffer = service.store.audit.buffer
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(f"toolveil_{name}", meaning, labels, registry=registry)

        self.requests = counter("requests", "Requests answered.", "route", "status")
        self.restored = counter("tokens_restored", "Places in which a token was turned back.")
        self._findings = counter("findings", "Personal values found.", "category", "action")
        self._blocks = counter("blocks", "Requests that were blocked or held.", "cause")
        self.seconds = prometheus.Histogram(
            "toolveil_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=registry
        )

    def collect(self) -> Iterable[Metric]:
        """Workers count in files of a shared folder, so that any of them can give the sums."""
        is_shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        yield from (MultiProcessCollector(None) if is_shared else self._registry).collect()  # type: ignore[no-untyped-call]
        yield GaugeMetricFamily(
            "toolveil_audit_buffered", "Audit batches that wait on disk.", len(self._buffer.files())
        )

    def count_findings(self, findings: Iterable[Finding]) -> None:
        for (category, action), count in Counter((finding.category, finding.action) for finding in findings).items():
            # An account's own category names are its own business.
            self._findings.labels(category if category in BUILT_IN else "custom", action).inc(count)

    def count_block(self, blocked: Blocked) -> None:
        self._blocks.labels(blocked.cause).inc()


def metrics_of(request: Request) -> Metrics:
    metrics: Metrics = request.app.state.metrics
    return metrics


class Monitor:
    """Counts and logs each request, and answers for any exception: the server would log its text."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 0

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        except ClientDisconnect:
            status = _CLIENT_LEFT
        except asyncio.CancelledError:  # only a server that is stopping cancels a request
            if not status:
                await reply({"detail": "The service is stopping"}, 503)(scope, receive, send_noting_status)
        except Exception as error:
            blocked = as_blocked(error)
            if blocked is not error:
                log.error("request_failed", cause=blocked.cause, reason=blocked.reason)
            self._metrics.count_block(blocked)
            if not status:
                await refusal(blocked)(scope, receive, send_noting_status)
        finally:
            self._record(scope, status, time.perf_counter() - started)
        return None

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "path", "other")  # the pattern, never the path as sent
        self._metrics.requests.labels(route, status).inc()
        self._metrics.seconds.labels(route).observe(seconds)
        if route not in _PROBES:
            key_id = scope.get("state", {}).get("key_id")
            log.info("request", route=route, status=status, ms=round(seconds * 1000, 1), key_id=key_id)


@router.get("/healthz")
async def healthz() -> Response:
    """The process is alive."""
    return reply({"status": "ok"})


@router.get("/readyz", responses={503: {"description": "The database is unavailable."}})
async def readyz(request: Request) -> Response:
    """The models are warm, and the database takes records or the audit buffer is declared persistent."""
    status = await service_of(request).host.readiness()
    return reply({"status": status}, 503 if status == "unavailable" else 200)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(prometheus.generate_latest(metrics_of(request)), media_type=prometheus.CONTENT_TYPE_LATEST)
