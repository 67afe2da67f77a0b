"""The caller's trace. toolveil never sets OpenTelemetry up, and touches it only if the host has."""

import os
import re
import sys
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span

# W3C Trace Context: the version, the trace, the parent span and the flags. Later versions may add more.
TRACEPARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(?:-[!-~]*)?"
)

_parent: ContextVar[re.Match[str] | None] = ContextVar("toolveil_traceparent", default=None)


def continue_trace(traceparent: object) -> str:
    """Calls in this task now belong to a trace that began in another process. Returns its id, if it is valid."""
    _parent.set(parent := TRACEPARENT.fullmatch(traceparent) if isinstance(traceparent, str) else None)
    return parent[1] if parent else ""


def is_set_up() -> bool:
    if not (trace := sys.modules.get("opentelemetry.trace")):
        return False
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def pass_on_set_up() -> None:
    """To workers. `opentelemetry-instrument` works by a `sitecustomize`, which takes itself off `PYTHONPATH`."""
    if (file := getattr(sys.modules.get("sitecustomize"), "__file__", None)) and is_set_up():
        folders = str(Path(file).parent), os.environ.get("PYTHONPATH")
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))


def start_span(name: str) -> "Span":
    from opentelemetry import trace

    context = None
    # The host's own span for the request, if it makes one, is the nearer parent.
    if (parent := _parent.get()) and trace.get_current_span().get_span_context().trace_id != int(parent[1], 16):
        trace_id, span_id, flags = (int(part, 16) for part in parent.groups())
        remote = trace.SpanContext(trace_id, span_id, is_remote=True, trace_flags=trace.TraceFlags(flags))
        context = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    return trace.get_tracer("toolveil").start_span(name, context)
