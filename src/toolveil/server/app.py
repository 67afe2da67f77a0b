"""Puts the service together. A new router goes into `ROUTERS`, and finds the service with `service_of`."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from toolveil.payload import MAX_BYTES
from toolveil.server import console, monitoring
from toolveil.server.routes import dlp, tool_calls
from toolveil.server.service import Service
from toolveil.server.wire import hoist_definitions

ROUTERS = (dlp.router, tool_calls.router, monitoring.router, *console.ROUTERS)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return hoist_definitions(super().openapi())


def create_app(service: Service, *, max_body: int = MAX_BYTES) -> FastAPI:
    metrics = monitoring.Metrics(service)
    app = _App(
        title="toolveil",
        summary="Redacts personal data in messages and tool calls, and restores it.",
        version=version("toolveil"),
        middleware=[Middleware(monitoring.Monitor, metrics), Middleware(RequestBodyLimitMiddleware, max_body)],
        # FastAPI's telemetry can export request bodies, and its documentation pages load scripts from other hosts.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        openapi_url=None,
        redirect_slashes=False,
    )
    app.state.service, app.state.metrics = service, metrics
    for router in ROUTERS:
        app.include_router(router)
    # FastAPI's own route would build the description on the event loop.
    app.add_route("/openapi.json", lambda _: JSONResponse(app.openapi()), include_in_schema=False)
    return app
