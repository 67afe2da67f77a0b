"""A call, corrected, as a case of the user's own dataset. It keeps its real values: others might be found."""

import secrets
from collections.abc import Iterable
from typing import Any

from toolveil.detect import Span
from toolveil.errors import Refused
from toolveil.oversight.explain import Watched
from toolveil.oversight.explain.near_misses import missed_spans
from toolveil.oversight.review.golden import label_of
from toolveil.pipeline.selection import Selection


def corrected_case(watched: Watched, missed: Iterable[str], harmless: Iterable[str]) -> dict[str, Any]:
    """Each of `missed` is `CATEGORY=text`. What the policy lets the tool have is not scored."""
    redaction = watched.redaction
    if not (redaction and redaction.reading) or redaction.judge.tool.bypass:
        raise Refused("this call was not read, so there is nothing to correct; see to its block or bypass first")
    fields = redaction.reading.scan.fields
    found = {decision.span: decision.action for decision in redaction.decisions}
    added = list(missed_spans(redaction.reading, missed))
    wrong = _touched(found, added)
    for text in harmless:
        if not (taken := _touched(found, Selection(text, "").meant(fields))):
            raise Refused("nothing was found in a text that is given as harmless")
        wrong |= taken
    arguments = redaction.reading.scan.payload.arguments
    labels: dict[str, list[dict[str, Any]]] = {"pii": [], "either": []}
    for span in dict.fromkeys([*(span for span in found if span not in wrong), *added]):
        label = label_of(arguments, span) or {"path": list(span.field.path), "in_key": True, "text": span.original}
        within = {"text": span.original} if span.field.inside else {}  # of base64, which is labelled whole
        labels["either" if found.get(span) == "passed" else "pii"].append(label | within | {"category": span.category})
    case = {"id": f"case-{secrets.token_hex(6)}", "tool_name": redaction.request.tool_name, "arguments": arguments}
    return case | labels


def _touched(found: Iterable[Span], marked: list[Span]) -> set[Span]:
    return {f for f in found if any(m.field is f.field and m.start < f.end and f.start < m.end for m in marked)}
