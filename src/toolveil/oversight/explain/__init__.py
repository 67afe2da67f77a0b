"""Why the gateway did what it did to a call: each find's evidence, its near misses, and what would change them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolveil.call import Finding, SanitizedCall
from toolveil.errors import Blocked
from toolveil.formats.calls import ToolCall
from toolveil.formats.outcomes import finding_json
from toolveil.oversight.explain.changes import Adviser, Change
from toolveil.oversight.explain.near_misses import near_misses
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.paths import Paths
from toolveil.pipeline.redaction import Redaction
from toolveil.pipeline.request import Request
from toolveil.pipeline.steps import Pipeline
from toolveil.policy import Policy

# Each change is tried out before it is offered, and nobody reads thousands.
_MOST_ADVISED = 100


class Point(NamedTuple):
    """A find, or with `cleared_by` a near miss, whose finding then says "passed"."""

    finding: Finding
    # In the field's text, as it reads with its encodings undone.
    start: int
    end: int
    # None where it must not be quoted.
    text: str | None
    cleared_by: str
    changes: list[Change]

    def as_json(self) -> dict[str, Any]:
        facts = {"start": self.start, "end": self.end, "text": self.text, "cleared_by": self.cleared_by or None}
        given = {name: fact for name, fact in facts.items() if fact is not None}
        return finding_json(self.finding) | given | {"changes": [change.as_json() for change in self.changes]}


@dataclass(frozen=True, slots=True, repr=False)
class Explanation:
    # Why an observed call would be blocked.
    would_block: str
    # Those that concern the call as a whole.
    changes: list[Change]
    finds: list[Point]
    near_misses: list[Point]

    def as_json(self) -> dict[str, Any]:
        return {
            "would_block": self.would_block or None,
            "changes": [change.as_json() for change in self.changes],
            "finds": [point.as_json() for point in self.finds],
            "near_misses": [point.as_json() for point in self.near_misses],
        }


class Watched(NamedTuple):
    outcome: SanitizedCall | Blocked
    # None if the call failed before anything was made of it.
    redaction: Redaction | None


def watch(pipeline: Pipeline, call: ToolCall) -> Watched:
    """The call takes its usual path, once."""
    seen: list[Redaction] = []
    try:
        outcome: SanitizedCall | Blocked = pipeline.run(Request(*call, onlooker=seen.append), Memory(pipeline.store))
    except Blocked as blocked:
        outcome = blocked
    return Watched(outcome, seen[0] if seen else None)


def explain(policy: Policy, watched: Watched, missed: Iterable[str] = (), *, show_values: bool) -> Explanation:
    """Without `show_values` it quotes only near misses, and only of a call that the tool gets."""
    outcome, redaction = watched
    if not redaction:
        return Explanation("", [], [], [])
    adviser, problem = Adviser(policy, redaction), redaction.problem
    would_block = problem.reason if problem and redaction.judge.tool.observe else ""
    if redaction.request.tool_name != outcome.tool_name:  # it holds personal data, and every line would name it
        return Explanation(would_block, [], [], [])
    if not redaction.reading or redaction.judge.tool.bypass:
        return Explanation(would_block, adviser.for_call(), [], [])
    paths = Paths(redaction.reading.scan)

    def point(number: int, decision: Decision, cleared_by: str, may_quote: bool) -> Point:
        span = decision.span
        changes = adviser.for_value(span, paths) if number < _MOST_ADVISED else []
        changes = [change for change in changes if may_quote or not change.quotes_values]
        text = span.text if may_quote else None
        action = "blocked" if redaction.judge.is_misshapen(decision) else decision.action
        return Point(decision.finding(paths, action), span.start, span.end, text, cleared_by, changes)

    is_sent = isinstance(outcome, SanitizedCall)
    finds = [point(number, decision, "", show_values) for number, decision in enumerate(redaction.decisions)]
    left = [
        point(number, Decision(span, "passed"), why, show_values or is_sent)
        for number, (span, why) in enumerate(near_misses(policy, redaction.reading, redaction.decisions, missed))
    ]
    return Explanation(would_block, adviser.for_call(), finds, left)
