"""What comes back from the gateway."""

from dataclasses import dataclass, field
from typing import Any, Literal

Action = Literal["redacted", "passed", "observed", "blocked", "restored", "cleared"]
# With these the tool gets the value itself, if the call reaches it.
IN_CLEAR = ("passed", "observed", "restored", "cleared")


@dataclass(frozen=True, slots=True)
class Finding:
    """One personal value in a call: where it was and what became of it, never the value."""

    category: str
    path: str
    placeholder: str | None
    detector: str
    action: Action = "redacted"
    # The evidence: the rule that found it, if one did, and how sure the detector was, from 0 to 1.
    rule: str = field(default="", compare=False)
    score: float | None = field(default=None, compare=False)

    @property
    def found_by(self) -> str:
        """The detector and its evidence, in words."""
        is_scored = self.score is not None and (self.score < 1 or self.detector == "tagger")
        finder = f"{self.detector} ({self.rule})" if self.rule else self.detector
        return f"{finder} with a score of {self.score}" if is_scored else finder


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
