"""What a record says of a call besides its findings. None of it holds a value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from toolveil.detect import Span
from toolveil.detect.phrases import comparable
from toolveil.errors import Cause
from toolveil.payload import Field, Kind
from toolveil.pipeline.decide import Declared
from toolveil.pipeline.parse import unread_parts
from toolveil.pipeline.paths import Paths, some_of
from toolveil.pipeline.redaction import Redaction

# In a reported path, these would be read as something other than a key's text.
_ODD_KEY = re.compile(r"\A\Z|\.|\[\d+\]|\A<[A-Z][A-Z0-9_]*>\Z")
# The most punctuation, for each value, in a field that holds nothing but values.
_AROUND_A_VALUE = 16


def gaps_of(redaction: Redaction) -> dict[str, Any]:
    """What was not looked at. `oversight.trail.filters.GAPS` explains the names."""
    judge, reading, problem = redaction.judge, redaction.reading, redaction.problem
    if judge.tool.bypass:  # which its outcome says
        return {}
    gaps = dict(judge.gaps)
    if problem and problem.cause.is_fault and problem.cause is not Cause.VERIFY:
        gaps["not_read_in_full"] = True
    if reading and (unread := unread_parts(redaction.request, reading.scan)):
        gaps["unread_attachments"] = some_of(map(Paths(reading.scan).place, unread))
    return gaps


def traits_of(redaction: Redaction, declared: Declared) -> dict[str, Any]:
    """What it takes to draft a policy, or apply another, without the call: the positions of the values with a trait."""
    if not (redaction.reading and redaction.decisions):
        return {}
    paths = Paths(redaction.reading.scan)
    spans: defaultdict[Field, list[Span]] = defaultdict(list)
    for decision in redaction.decisions:
        spans[decision.span.field].append(decision.span)
    of_field = {field: list(_traits(field, found, paths)) for field, found in spans.items()}
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, (span, _, _) in enumerate(redaction.decisions):
        for trait in of_field[span.field]:
            positions[trait].append(position)
        if declared and (span.category, comparable(span.text, span.category)) in declared:
            positions["known"].append(position)
    return {"traits": positions} if positions else {}


def _traits(field: Field, spans: list[Span], paths: Paths) -> Iterator[str]:
    if field.kind is not Kind.STRING:
        yield "number_or_key"
    if any(isinstance(key, str) and _ODD_KEY.search(key) and key in paths.show(field.path) for key in field.path):
        yield "odd_key"
    rest = len(field.text) - sum(span.end - span.start for span in spans)
    may_be_alone = field.kind is not Kind.KEY and not field.inside and rest <= _AROUND_A_VALUE * len(spans)
    if may_be_alone and (not rest or _letters(field.text) == sum(_letters(span.text) for span in spans)):
        yield "alone"


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))
