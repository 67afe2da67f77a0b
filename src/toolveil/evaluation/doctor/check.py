"""What a check reports, and the policy that the probes run under."""

from typing import Any, Literal, NamedTuple

from toolveil.policy import Exemptions, Policy


class Check(NamedTuple):
    status: Literal["ok", "warn", "fail"]
    subject: str
    detail: str


def strict(policy: Policy, **changes: Any) -> Policy:
    """The policy's detectors with nothing let through, so that a planted value which arrives was missed."""
    exempt = Exemptions(terms=(), patterns=(), email_domains=())
    return policy.model_copy(update={"categories": None, "exempt": exempt, "observe": False, "tools": {}} | changes)
