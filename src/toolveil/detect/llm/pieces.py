"""What the finder is sent: the strings that still have something to read, in as many pieces as their size needs."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from toolveil.detect import Scan, Span
from toolveil.detect.llm.excerpt import Excerpt, Shown
from toolveil.detect.tagger.text import can_be_personal
from toolveil.payload import Field, Kind, jsontext

_OVERLAP = 200
# Azure takes no schema with over 100 properties, and the `payload` form's lists each string twice.
_MOST_STRINGS = 40
_HAS_TEXT = re.compile(r"[^\W_]")
# A UUID, a hash, a time or a small number.
_MACHINE_TEXT = re.compile(
    r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{40}|[\da-f]{64}|true|false|null|-?\d\d?(?:\.\d+)?"
    r"|(?:\d{4}-\d\d-\d\d[T ])?\d\d?:\d\d(?::[\d.]+)? ?(?:[ap]m|Z|[+-]\d\d:?\d\d)?"
)


@dataclass(repr=False)
class Piece:
    # Each string under the name of its place.
    arguments: dict[str, str] = field(default_factory=dict)
    # The fields that they came from.
    fields: list[Field] = field(default_factory=list)


def left_to_read(scan: Scan, *, takes_codes: bool) -> Excerpt:
    """A category that is only described may be any kind of code, under any key."""

    def is_worth_reading(each: Field) -> bool:
        if each.kind is not Kind.STRING or not _HAS_TEXT.search(text := scan.unread(each)):
            return False
        is_readable = takes_codes or (can_be_personal(each, text) and not _MACHINE_TEXT.fullmatch(text))
        return is_readable and not scan.lies_in_claimed_blob(each)

    return Excerpt(
        scan.spans, [Span(each, 0, len(each.text), "", "") for each in scan.fields if is_worth_reading(each)]
    )


def split(scan: Scan, excerpt: Excerpt, max_chars: int) -> Iterator[Piece]:
    shown = Shown(scan, excerpt.found)
    piece, size, uses = Piece(), 0, Counter[str]()
    for span in excerpt.asked:
        name = shown.name(span.field)
        for part in _parts(shown.text(*span[:3]), max_chars):
            # Bytes follow a model's tokens in any script, and a server may silently cut what overflows its context.
            added = len(jsontext.dumps({name: part}).encode())
            if piece.fields and (size + added > max_chars or len(piece.fields) == _MOST_STRINGS):
                yield piece
                piece, size, uses = Piece(), 0, Counter()
            uses[name] += 1
            piece.arguments[name if uses[name] == 1 else f"{name} ({uses[name]})"] = part
            piece.fields.append(span.field)
            size += added
    if piece.fields:
        yield piece


def _parts(text: str, max_chars: int) -> Iterator[str]:
    """Overlapping, so that a value which one cut goes through is whole in the next part."""
    data = text.encode()
    for start in range(0, max(len(data) - _OVERLAP, 1), max_chars - _OVERLAP):
        yield data[start : start + max_chars].decode(errors="ignore")
