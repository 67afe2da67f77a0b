"""What goes into the gateway, and what comes back."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Action = Literal["redacted", "passed", "observed", "blocked", "restored"]


def _new_call_id() -> str:
    """Sorts by time, so that the trail's index only ever grows at its end."""
    return f"{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    tool_name: str
    arguments: Any
    schema: Mapping[str, Any] | None = None
    trace_id: str = ""
    # The arguments may hold Python objects that are not JSON.
    has_objects: bool = False
    # The "arguments" are what an inside tool returned, on their way to the model.
    is_result: bool = False
    call_id: str = field(default_factory=_new_call_id)


@dataclass(frozen=True, slots=True)
class Finding:
    """One personal value in a call: where it was and what became of it, never the value."""

    category: str
    path: str
    placeholder: str | None
    detector: str
    action: Action = "redacted"


@dataclass(frozen=True, slots=True)
class SanitizedCall:
    """A call that may be dispatched. `arguments` has the form that the input had."""

    tool_name: str
    # Out of the repr: a policy can let raw values through.
    arguments: Any = field(repr=False)
    findings: tuple[Finding, ...]
    status: Literal["allowed", "observed", "bypassed"]
    call_id: str
