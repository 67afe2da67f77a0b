"""What steps 1 to 7 made of a request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolveil.call import Action, Finding, SanitizedCall
from toolveil.detect import Span
from toolveil.detect.doubts import clearances
from toolveil.errors import Blocked
from toolveil.pipeline.decide import Decision, Judge
from toolveil.pipeline.losses import note_on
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
    # The tokens that step 9 turns into their values, and the agent's placeholders that it leaves.
    granted: Sequence[Decision] = ()
    kept: Sequence[Span] = ()
    problem: Blocked | None = None

    @property
    def needs_review(self) -> bool:
        tool = self.judge.tool
        is_changed = bool(self.granted) or any(decision.action == "redacted" for decision in self.decisions)
        return bool(tool.review) and not (tool.observe or tool.bypass) and is_changed

    @property
    def kept_paths(self) -> list[str]:
        if not (self.reading and self.kept):
            return []
        return list(map(Paths(self.reading.scan).show, dict.fromkeys(span.field.path for span in self.kept)))

    def findings(self, fate: Action) -> tuple[Finding, ...]:
        """`fate` is what became of the values that the policy did not let pass. The tokens to restore come last."""
        if not (self.reading and (self.decisions or self.granted)):
            return ()
        paths = Paths(self.reading.scan)
        decisions = (*self.decisions, *self.granted)
        return tuple(d.finding(paths, d.action if d.action in ("passed", "restored") else fate) for d in decisions)

    def for_trail(self, call: SanitizedCall) -> tuple[list[Finding], list[str]]:
        """The findings and their originals, with each name that the referee cleared. The tokens, last, have none."""
        findings, spans = list(call.findings), [decision.span for decision in self.decisions]
        if self.reading and (cleared := clearances(self.reading.scan)):
            paths = Paths(self.reading.scan)
            findings[len(spans) : len(spans)] = (
                Decision(span, "cleared").finding(paths, "cleared") for span in cleared
            )
            spans += cleared
        return findings, [span.original for span in spans]

    def call(self) -> SanitizedCall:
        """Raises the problem, if there is one. Only `bypass` and `observe` let the original arguments out."""
        name, original, id = self.request.tool_name, self.request.arguments, self.request.call_id
        if self.judge.tool.bypass:
            return SanitizedCall(name, original, self.findings("passed"), "bypassed", id)
        if self.judge.tool.observe:
            return SanitizedCall(name, original, self.findings("observed"), "observed", id)
        if self.problem:
            self.problem.findings = self.findings("blocked")
            raise self.problem
        findings = self.findings("redacted")
        note = note_on(self.judge.tool, findings, self.kept_paths)
        return SanitizedCall(name, self.as_given, findings, "allowed", id, note)
