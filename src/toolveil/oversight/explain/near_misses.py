"""What was nearly taken, in the words of whichever part left it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from toolveil.categories import canonical
from toolveil.detect import Scan, Span
from toolveil.detect.doubts import WEAKEST
from toolveil.detect.evidence import why_doubted
from toolveil.detect.places import Places
from toolveil.detect.rules import Rules
from toolveil.errors import Refused
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.parse import Reading
from toolveil.pipeline.selection import Selection
from toolveil.policy import Policy


def near_misses(
    policy: Policy, reading: Reading, decisions: Sequence[Decision], missed: Iterable[str]
) -> list[tuple[Span, str]]:
    """In the order of the document. Of several that overlap, the first part to have had its say stands."""
    scan = reading.scan
    left = list(_left_by_policy(scan, decisions))
    unclaimed = reading.judge.scan(scan.payload)
    unclaimed.add(scan.spans)
    unseen = ((span._replace(detector="you"), "no detector came close") for span in missed_spans(reading, missed))
    for span, why in chain(Rules(policy.custom).near_misses(scan), _left_by_tagger(policy, reading), unseen):
        if _is_free(unclaimed, span) and unclaimed.add([span]):
            left.append((span, why))
    order = dict(zip(scan.fields, count()))
    return sorted(left, key=lambda miss: (order[miss[0].field], miss[0].start))


def missed_spans(reading: Reading, missed: Iterable[str]) -> Iterator[Span]:
    """Where the values stand that the user gives as `CATEGORY=text`."""
    defined = reading.judge.defined
    for correction in missed:
        category, sign, text = correction.partition("=")
        if not sign or canonical(category) not in defined:
            raise Refused(f"give a missed value as CATEGORY=text; the categories are {', '.join(sorted(defined))}")
        if not (spans := Selection(text, canonical(category)).meant(reading.scan.fields)):
            raise Refused("the call does not hold a value that is given as missed")
        yield from spans


def _is_free(scan: Scan, span: Span) -> bool:
    is_taken = any(scan.is_taken(span.field, place) for place in range(span.start, span.end))
    is_base64 = any(start < span.end and span.start < end for start, end in span.field.blobs)  # read by itself
    return not (is_taken or is_base64 or scan.lies_in_claimed_blob(span.field))


def _left_by_policy(scan: Scan, decisions: Sequence[Decision]) -> Iterator[tuple[Span, str]]:
    decided = {decision.span for decision in decisions}
    for span in scan.spans:
        if span not in decided and not scan.lies_in_claimed_blob(span.field):
            is_on = span.category in (scan.tool.categories or ())
            yield span, "the policy exempts it" if is_on else "the policy has its category switched off"


def _left_by_tagger(policy: Policy, reading: Reading) -> Iterator[tuple[Span, str]]:
    if policy.rules_only or not policy.tagger.enabled:
        return
    from toolveil.detect.tagger import Tagger

    scan, places = reading.scan, Places(reading.scan.fields)
    for span, cleared_by in scan.doubts:
        if cleared_by == "evidence":
            yield span, why_doubted(span, places.of(span))
        elif cleared_by == "referee":
            yield span, "the LLM, as referee, judged that it is no person"
    # An ordinary call does not pay for decoding what lies below the threshold, so the tagger reads this one again.
    again, tagger = reading.judge.scan(scan.payload), Tagger(policy.tagger, WEAKEST)
    again.add(span for span in scan.spans if span.detector == "rules")
    tagger.detect(again)
    for span, cleared_by in again.doubts:
        if cleared_by == "threshold":
            yield span._replace(detector="tagger"), f"its score is below the threshold of {tagger.threshold}"
