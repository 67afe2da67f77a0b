"""The tagger's doubts, and what a referee's verdicts make of them.

A verdict can confirm a weak find or clear a doubtful name. No other find is a doubt, so none can be touched.
"""

import math
from collections.abc import Iterable, Mapping

from toolveil.categories import PERSON_NAME
from toolveil.detect import SURE, TAKEN, Doubt, Scan, Span
from toolveil.detect.evidence import believed
from toolveil.payload import Field, Kind

# These were chosen on the validation split. A find with a lower score is not worth a request.
WEAKEST = 0.05
# The referee's log-odds are added to the tagger's. Clearing more would raise the misses on real text.
_CLEARS_BELOW = 0.12
# A small model is quick to see a person, and slow to call a number private.
_CONFIRMS_A_NAME_FROM = 0.7
_CONFIRMS_FROM = 0.15

# No verdict makes a find sure.
_NEARLY_SURE = SURE - 0.01

# The log-odds that a doubt is personal, by its field, start and end.
Verdicts = Mapping[tuple[Field, int, int], float]


def hold_back(scan: Scan, spans: Iterable[Span]) -> list[Span]:
    """The tagger's finds less its doubtful names, which must be neither repeated nor learned before the verdict."""
    settled = []
    for span in spans:
        if span.category == PERSON_NAME and span.score < SURE:
            scan.doubts.append(Doubt(span, ""))
        else:
            settled.append(span)
    return settled


def open_doubts(scan: Scan) -> list[Span]:
    """Those that a verdict could turn. A weak find in a key or a number could only block the call."""
    standing, at_best = [], {}
    for span, cleared_by in scan.doubts:
        if not _is_free(scan, span):
            continue
        if not cleared_by:
            standing.append(span)
        elif span.field.kind is Kind.STRING:
            at_best[span._replace(score=_NEARLY_SURE)] = span
    return standing + [at_best[span] for span in believed(at_best, scan.fields)]


def settle(scan: Scan, verdicts: Verdicts) -> list[Span]:
    """The doubts that are to be finds. The others stay on the scan. With no verdict, the tagger's word stands."""
    upheld, confirmed, left = [], {}, []
    for doubt in scan.doubts:
        span, odds = doubt.span, verdicts.get(doubt.span[:3])
        score = None if odds is None else span.score / (span.score + (1 - span.score) * math.exp(-odds))
        if doubt.cleared_by:
            left.append(doubt)
            needed = _CONFIRMS_A_NAME_FROM if span.category == PERSON_NAME else _CONFIRMS_FROM
            if score is not None and score >= needed:
                confirmed[span._replace(detector="referee", score=min(score, _NEARLY_SURE))] = doubt
        elif score is not None and score < _CLEARS_BELOW:
            left.append(Doubt(span, "referee"))
        else:
            upheld.append(span)
    accepted = {confirmed[span]: span for span in believed(confirmed, scan.fields)}
    scan.doubts = [doubt for doubt in left if doubt not in accepted]
    return [*upheld, *accepted.values()]


def suspected(scan: Scan, spans: list[Span]) -> list[Span]:
    """Those of `spans` in which the tagger saw something, if too little for a find."""
    marks = {field: bytearray(len(field.text)) for field in {span.field for span in spans}}
    for (field, start, end, *_), _ in scan.doubts:
        if field in marks:
            marks[field][start:end] = b"\1" * (end - start)
    return [span for span in spans if marks[span.field].find(1, span.start, span.end) >= 0]


def clearances(scan: Scan) -> list[Span]:
    """The names that are left in the call only because the referee said so."""
    cleared = (span for span, cleared_by in scan.doubts if cleared_by == "referee")
    return [
        span._replace(detector="referee")
        for span in cleared
        if scan.remaining(span.field)[span.start : span.end].strip(TAKEN + " ")
    ]


def _is_free(scan: Scan, span: Span) -> bool:
    return TAKEN not in scan.remaining(span.field)[span.start : span.end]
