"""Step 6: the one place where a call is changed."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toolveil.detect import Scan, Span
from toolveil.detect.known import spreads
from toolveil.payload import Edit, Field, Path, Spellings
from toolveil.payload.fields import NUMBER, STRING
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.paths import shape_change
from toolveil.placeholders import Issuer
from toolveil.policy import Style

SCHEMA_PROBLEM = "cannot be replaced without breaking the tool's JSON Schema"


def assign(
    scan: Scan, decisions: Sequence[Decision], issuer: Issuer, style: Style | None, *, is_result: bool = False
) -> list[Decision]:
    """The decisions, with a placeholder on each that does not let its value pass.

    A number's is 0. In a result it is a token where there are tokens, or the agent would write that 0 back.
    """
    has_number_tokens = is_result and (style or issuer.default_style) is Style.TOKEN

    def value_of(span: Span) -> str | None:
        return span.original if span.field.kind is not NUMBER else span.field.text if has_number_tokens else None

    texts = [None if action == "passed" else value_of(span) for span, action, _ in decisions]
    values = {text: decision.span.category for text, decision in zip(texts, decisions, strict=True) if text is not None}
    sure = {text for text, decision in zip(texts, decisions, strict=True) if spreads(decision.span)}
    issued = issuer.assign(values, style, scan.placeholders_present, doubtful=values.keys() - sure)
    return [
        Decision(span, action, None if action == "passed" else "0" if text is None else issued[text])
        for (span, action, _), text in zip(decisions, texts, strict=True)
    ]


def replace(
    reading: Reading, decisions: list[Decision], issuer: Issuer, spellings: Spellings
) -> tuple[Any, list[Decision]]:
    """The arguments with the placeholders spliced in, and the decisions with what was written in the end."""
    payload, schema = reading.scan.payload, reading.schema
    arguments = payload.splice(_edits(decisions), spellings)
    if schema and (broken := set(schema.newly_broken(payload.arguments, arguments))):
        decisions = [_fitted(reading, decision, broken, issuer) for decision in decisions]
        arguments = payload.splice(_edits(decisions), spellings)
    return arguments, decisions


def _fitted(reading: Reading, decision: Decision, broken: set[Path], issuer: Issuer) -> Decision:
    """With a dummy of the value's own format, where the schema refuses the placeholder and the policy allows one."""
    scan, judge = reading.scan, reading.judge
    span, path = decision.span, decision.span.field.path
    if not decision.placeholder or not any(path[:length] in broken for length in range(len(path) + 1)):
        return decision
    if not judge.may_reshape(span):
        # An error on a whole object (anyOf) may be due to a neighbour; step 7 has the last word.
        if path in broken or not judge.tool.reshape:
            raise shape_change(scan, span, SCHEMA_PROBLEM)
    elif span.field.kind is STRING:
        return decision._replace(placeholder=issuer.stand_in(span.text, span.category, scan.placeholders_present))
    return decision


def _edits(decisions: list[Decision]) -> dict[Field, list[Edit]]:
    edits: defaultdict[Field, list[Edit]] = defaultdict(list)
    for span, _, placeholder in decisions:
        if placeholder and span.field.kind is NUMBER:
            edits[span.field] = [
                Edit(0, len(span.field.text), placeholder if placeholder == "0" else f'"{placeholder}"')
            ]
        elif placeholder:
            edits[span.field].append(Edit(span.start, span.end, placeholder))
    return edits
