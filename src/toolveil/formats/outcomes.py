"""A call's fate as JSON: the line that `toolveil redact` writes, and the body that the service returns."""

from dataclasses import fields
from typing import Any

from toolveil.call import Finding, SanitizedCall
from toolveil.errors import Blocked, Held

FINDING_MEMBERS = tuple(field.name for field in fields(Finding))


def finding_json(finding: Finding) -> dict[str, Any]:
    # `asdict` would copy each value deeply, which takes as long as finding it did.
    return {name: getattr(finding, name) for name in FINDING_MEMBERS}


def outcome_json(outcome: SanitizedCall | Blocked) -> dict[str, Any]:
    findings = list(map(finding_json, outcome.findings))
    if isinstance(outcome, Blocked):
        fate = {"status": "held", "id": outcome.id} if isinstance(outcome, Held) else {"status": "blocked"}
        return fate | {"tool_name": outcome.tool_name, "reason": outcome.reason, "findings": findings}
    status = "allowed" if outcome.status == "bypassed" else outcome.status
    return {"status": status, "tool_name": outcome.tool_name, "arguments": outcome.arguments, "findings": findings}
