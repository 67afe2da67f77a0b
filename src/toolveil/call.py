"""What comes back from the gateway."""

from dataclasses import dataclass, field
from typing import Any, Literal

Action = Literal["redacted", "passed", "observed", "blocked", "restored"]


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
    # For the agent, beside the tool's result: which arguments held placeholders. Empty if none did.
    note: str = ""
