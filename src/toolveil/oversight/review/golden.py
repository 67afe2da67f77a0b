"""A corrected call as a golden case, with invented values where the real ones stood."""

import random
import string
from collections import defaultdict
from typing import Any

from stdnum import iban, luhn

from toolveil import categories
from toolveil.detect import Span
from toolveil.payload import Edit, Field, Kind, Payload
from toolveil.payload.splice import outermost_path, range_as_sent
from toolveil.pipeline.draft import Draft, exact_spans

_GIVEN = ("Odalys", "Tobiah", "Ilsabet", "Kwabena", "Yevgenia", "Anselm", "Noorjahan", "Leofric", "Saoirse", "Matteus")
_FAMILY = ("Varnhagen", "Okonkwe", "Lindqvar", "Pellworth", "Achterby", "Marchesino", "Szabolcsi", "Thornquist")


def golden_case(id: str, draft: Draft) -> dict[str, Any]:
    scan, dice = draft.scan(), random.Random(id)
    real = exact_spans(scan.fields, draft.passed | draft.corrected)
    invented: dict[str, str] = {}
    labels: dict[str, str] = {}
    edits: defaultdict[Field, list[Edit]] = defaultdict(list)
    for span in (*draft.placeholder_spans(scan), *real):
        if span.field.kind is Kind.NUMBER:
            span = span._replace(start=0, end=len(span.field.text))
        if any(edit.start < span.end and span.start < edit.end for edit in edits[span.field]):
            continue
        key = f"{span.field.kind is Kind.NUMBER}:{span.category}:{span.text}"
        if key not in invented:
            is_number = span.field.kind is Kind.NUMBER
            invented[key] = str(dice.randrange(2 * 10**9, 10**10)) if is_number else _invent(span.category, dice)
            labels[invented[key]] = span.category
        edits[span.field].append(Edit(span.start, span.end, invented[key]))
    arguments = scan.payload.splice(edits, {})
    found = (label_of(arguments, span) for span in exact_spans(Payload(arguments).fields, labels))
    # Values that share a stretch of base64 are one label.
    pii = {(*label["path"], label["start"]): label for label in found if label}
    return {"id": id, "tool_name": draft.tool_name, "arguments": arguments, "pii": list(pii.values()), "either": []}


def label_of(arguments: Any, span: Span) -> dict[str, Any] | None:
    """A span counts in decoded text, and a label in the string as it stands in the arguments."""
    path = outermost_path(arguments, span.field.path)
    if span.field.kind is Kind.KEY and path == span.field.path:
        return None  # the format has no way to point at a key
    start, end = range_as_sent(span.field, span.start, span.end)
    return {"path": list(path), "start": start, "end": end, "category": span.category}


def _invent(category: str, dice: random.Random) -> str:
    def digits(count: int) -> str:
        return "".join(dice.choices(string.digits, k=count))

    given, family = dice.choice(_GIVEN), dice.choice(_FAMILY)
    card, account = "4" + digits(14), "37040044" + digits(10)
    return {
        categories.PERSON_NAME: f"{given} {family}",
        categories.EMAIL: f"{given}.{family}{digits(2)}@example.org".lower(),
        categories.PHONE: f"{dice.choice((202, 312, 415, 617, 718))}-555-01{digits(2)}",
        categories.ADDRESS: f"{dice.randint(2, 980)} {family} Street",
        categories.DATE_OF_BIRTH: f"{dice.randint(1940, 2004)}-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}",
        categories.SSN: f"{dice.randint(100, 665)}-{dice.randint(10, 99)}-{dice.randint(1000, 9999)}",
        categories.CREDIT_CARD: card + luhn.calc_check_digit(card),
        categories.BANK_ACCOUNT: f"DE{iban.calc_check_digits('DE00' + account)}{account}",
        categories.IP_ADDRESS: f"203.0.113.{dice.randint(100, 254)}",
        categories.SECRET: "".join(dice.choices(string.ascii_letters + string.digits, k=20)),
    }.get(category, dice.choice(string.ascii_uppercase) + digits(8))
