"""Step 6: the one place where a call is changed."""

from collections import defaultdict
from typing import Any

from toolveil.detect import Scan
from toolveil.payload import Edit, Field, Spellings
from toolveil.payload.fields import NUMBER, STRING
from toolveil.pipeline.decide import Decision, Judge, shape_change
from toolveil.pipeline.tool_schema import ToolSchema
from toolveil.placeholders import Placeholders

SCHEMA_PROBLEM = "cannot be replaced without breaking the tool's JSON Schema"


def replace(
    scan: Scan,
    redactions: list[Decision],
    judge: Judge,
    placeholders: Placeholders,
    spellings: Spellings,
    schema: ToolSchema | None,
) -> Any:
    """Give each redaction its placeholder, and return the arguments with those spliced in."""
    originals = [None if d.span.field.kind is NUMBER else d.span.original for d in redactions]
    values = {value: d.span.category for value, d in zip(originals, redactions, strict=True) if value is not None}
    assigned = placeholders.assign(values, judge.tool.style, scan.placeholders)
    for decision, value in zip(redactions, originals, strict=True):
        decision.placeholder = "0" if value is None else assigned[value]
    arguments = _splice(scan, redactions, spellings)

    broken = set(schema.newly_broken(scan.payload.arguments, arguments)) if schema else None
    if not broken:
        return arguments
    for decision in redactions:
        span = decision.span
        if any(span.field.path[:length] in broken for length in range(len(span.field.path) + 1)):
            if not judge.may_reshape(span):
                # An error on a whole object (anyOf) may be due to a neighbour; step 7 has the last word.
                if span.field.path in broken or not judge.tool.reshape:
                    raise shape_change(scan, span, SCHEMA_PROBLEM)
            elif span.field.kind is STRING:
                decision.placeholder = placeholders.stand_in(span.text, span.category, scan.placeholders)
    return _splice(scan, redactions, spellings)


def _splice(scan: Scan, redactions: list[Decision], spellings: Spellings) -> Any:
    edits: defaultdict[Field, list[Edit]] = defaultdict(list)
    for decision in redactions:
        field, start, end = decision.span[:3]
        if field.kind is NUMBER:
            edits[field] = [Edit(0, len(field.text), "0")]
        else:
            assert decision.placeholder
            edits[field].append(Edit(start, end, decision.placeholder))
    return scan.payload.splice(edits, spellings)
