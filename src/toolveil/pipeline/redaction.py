"""What steps 1 to 7 made of a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolveil.call import Action, Finding, SanitizedCall
from toolveil.errors import Blocked
from toolveil.pipeline.decide import Decision, Judge
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.request import Request


@dataclass(frozen=True, slots=True, repr=False)
class Redaction:
    request: Request
    judge: Judge
    # None for a call that was bypassed, or could not be read.
    reading: Reading | None = None
    decisions: Sequence[Decision] = ()
    # The verified arguments: as JSON values, and in the types that the caller gave. None after a `problem`.
    as_json: Any = None
    as_given: Any = None
    problem: Blocked | None = None

    @property
    def needs_review(self) -> bool:
        tool = self.judge.tool
        return bool(tool.review) and not tool.observe and any(d.action == "redacted" for d in self.decisions)

    def findings(self, fate: Action) -> tuple[Finding, ...]:
        """`fate` is what became of the values that the policy did not let pass."""
        if not (self.reading and self.decisions):
            return ()
        paths = Paths(self.reading.scan)
        return tuple(d.finding(paths, "passed" if d.action == "passed" else fate) for d in self.decisions)

    def call(self) -> SanitizedCall:
        """Raises the problem, if there is one. Only `bypass` and `observe` let the original arguments out."""
        name, original, id = self.request.tool_name, self.request.arguments, self.request.call_id
        if self.judge.tool.bypass:
            return SanitizedCall(name, original, (), "bypassed", id)
        if self.judge.tool.observe:
            return SanitizedCall(name, original, self.findings("observed"), "observed", id)
        if self.problem:
            self.problem.findings = self.findings("blocked")
            raise self.problem
        return SanitizedCall(name, self.as_given, self.findings("redacted"), "allowed", id)
