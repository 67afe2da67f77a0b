"""A call's fate as JSON: the line that `toolveil redact` writes, and the body that the service returns."""

from dataclasses import asdict
from typing import Any

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked, Held


def outcome_json(outcome: SanitizedCall | Blocked) -> dict[str, Any]:
    findings = [asdict(finding) for finding in outcome.findings]
    if isinstance(outcome, Blocked):
        fate = {"status": "held", "id": outcome.id} if isinstance(outcome, Held) else {"status": "blocked"}
        return fate | {"tool_name": outcome.tool_name, "reason": outcome.reason, "findings": findings}
    status = "allowed" if outcome.status == "bypassed" else outcome.status
    return {"status": status, "tool_name": outcome.tool_name, "arguments": outcome.arguments, "findings": findings}
