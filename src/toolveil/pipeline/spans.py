"""Each call as a span of the host's OpenTelemetry. A span holds no more than the trail does in clear.

The host's tracing may fail in any way, and a call's fate must not depend on it.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.request import Request
from toolveil.pipeline.wait import Wait
from toolveil.support import tracing

if TYPE_CHECKING:
    from opentelemetry.trace import Span


def begin(request: Request, shown: Callable[[str], str]) -> "Span | None":
    try:
        if not tracing.is_set_up():
            return None
        span = tracing.start_span(f"toolveil {(tool := shown(request.tool_name))}")
        facts = {"tool": tool, "purpose": request.purpose, "call_id": request.call_id}
        span.set_attributes({f"toolveil.{name}": value for name, value in facts.items()})
        return span
    except Exception:
        return None


def end(span: "Span | None", outcome: SanitizedCall | Wait | Blocked, redaction: Redaction | None = None) -> None:
    """A held call's span ends when it is held."""
    if span is None:
        return
    from opentelemetry.trace import StatusCode

    with suppress(Exception):
        if isinstance(outcome, Wait):
            status, findings = "held", redaction.findings("redacted") if redaction else ()
        else:
            status, findings = "blocked" if isinstance(outcome, Blocked) else outcome.status, outcome.findings
        if problem := outcome if isinstance(outcome, Blocked) else redaction and redaction.problem:
            span.set_attribute("toolveil.cause", problem.cause.value)
            if problem.cause.is_fault:
                span.set_status(StatusCode.ERROR)
        counts = Counter(finding.category for finding in findings)
        span.set_attributes({"toolveil.outcome": status, "toolveil.findings": len(findings)})
        span.set_attribute("toolveil.categories", sorted(counts))
        span.set_attributes({f"toolveil.findings.{category}": count for category, count in counts.items()})
        span.end()
