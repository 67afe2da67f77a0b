"""Step 7: read the result afresh, as the tool will, and trust nothing that step 6 says about it."""

from collections.abc import Container
from itertools import repeat
from typing import Any

from toolveil.detect.rules import Rules
from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, Kind, Payload
from toolveil.pipeline.decide import Decision, Declared
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.paths import Paths
from toolveil.placeholders import TOKEN


def verify(
    reading: Reading, arguments: Any, decisions: list[Decision], rules: Rules, declared: Declared, read: list[Field]
) -> None:
    """`read` are the fields that the rules have been through. Those that were left as they were need no second turn."""
    scan, judge, schema, *_ = reading
    result = judge.scan(Payload(arguments))
    redactions = [decision for decision in decisions if decision.action == "redacted"]

    edited: set[Field] = set()
    for decision in redactions:
        field: Field | None = decision.span.field
        while field:
            edited.add(field)
            field = field.inside[0] if field.inside else None
    if not _same_structure(scan.payload.tree, result.payload.tree, edited):
        raise Blocked("redacting would change the call's structure", Cause.VERIFY)

    if schema and (broken := schema.newly_broken(scan.payload.arguments, arguments)):
        place = Paths(scan).place(broken[0])
        raise Blocked(f"the redacted call breaks the tool's JSON Schema at {place}; allow that path", Cause.SHAPE)

    clean = {(field.label, field.text) for field in read}
    clean.difference_update((field.label, field.text) for field in edited)
    result.add(rules.detect(result, (field for field in result.fields if (field.label, field.text) not in clean)))
    written = {decision.placeholder for decision in redactions}
    for decision in judge.decide(result, declared):
        span = decision.span
        if decision.action != "passed" and span.text not in written:
            raise Blocked(f"{span.category} is still in the call after redaction", Cause.VERIFY)


def _same_structure(before: Any, after: Any, edited: Container[Field]) -> bool:
    if type(before) is not type(after):
        return False
    if isinstance(before, Field):
        is_number_token = before.kind is Kind.NUMBER and before in edited and bool(TOKEN.fullmatch(after.text))
        return is_number_token or (before.kind is after.kind and (before in edited or before.text == after.text))
    if isinstance(before, dict):
        before, after = [*before, *before.values()], [*after, *after.values()]
    if isinstance(before, list):
        return len(before) == len(after) and all(map(_same_structure, before, after, repeat(edited)))
    return before is after
