"""Steps 3 to 5. Detectors read fields and return spans; they never change a call."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Literal, NamedTuple, Protocol

from toolveil.errors import Blocked, Cause
from toolveil.payload import Field, Payload
from toolveil.policy import ToolPolicy

# Stands in for text that is already accounted for. Parsing removes it from the input, so it cannot be forged.
TAKEN = "\x00"

# A find with this score stands wherever it is, and is looked for everywhere else.
SURE = 0.98

_FREE = re.compile(rb"\x00+")
_CORE = re.compile(r"[^\W_](?:.*[^\s\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e])?", re.DOTALL)


class Span(NamedTuple):
    field: Field
    start: int
    end: int
    category: str
    detector: str
    # How likely the value is to be personal. Only the tagger says less than 1.
    score: float = 1.0
    # The name of the rule that found it, if one did.
    rule: str = ""

    @property
    def text(self) -> str:
        return self.field.text[self.start : self.end]

    @property
    def original(self) -> str:
        """The value as it was typed, look-alike characters and all."""
        return self.field.layer.original(self.start, self.end) if self.field.layer else self.text


class Doubt(NamedTuple):
    """A find of the tagger's that is not, or not yet, among the spans."""

    span: Span
    # Why it is left as it is. Empty while it stands, and only waits for the referee.
    cleared_by: Literal["", "threshold", "evidence", "referee"]


class Scan:
    """One call's fields and the spans found in them so far. The first span to claim a character keeps it."""

    def __init__(
        self,
        tool_name: str,
        tool: ToolPolicy,
        payload: Payload,
        placeholder_pattern: re.Pattern[str],
        fields: list[Field] | None = None,
    ) -> None:
        self.tool_name = tool_name
        self.tool = tool
        self.payload = payload
        self.fields = payload.fields if fields is None else fields
        self.spans: list[Span] = []
        self.doubts: list[Doubt] = []
        # Values that the tool's schema lists, which the models are spared.
        self.constants: frozenset[str] = frozenset()
        # Those that the call came in with. They are never redacted again.
        self.placeholders_present: set[str] = set()
        self._claims: dict[Field, _Claims] = {}
        for field in self.fields:
            match = placeholder_pattern.search(field.text)
            while match:
                self._claims_in(field).take(*match.span())
                self.placeholders_present.add(match[0])
                match = placeholder_pattern.search(field.text, match.end())
        # An attachment blocks the call or passes whole. Its base64 is no text, and a chance match would destroy it.
        for field, attachment in payload.attachments:
            self._claims_in(field).hide(attachment.start, attachment.end)

    def _claims_in(self, field: Field) -> "_Claims":
        if not (claims := self._claims.get(field)):
            claims = self._claims[field] = _Claims(field.text)
        return claims

    def remaining(self, field: Field) -> str:
        """The field's text with placeholders, attachments and spans blanked out, at the same offsets."""
        return self._claims[field].remaining() if field in self._claims else field.text

    def is_taken(self, field: Field, position: int) -> bool:
        claims = self._claims.get(field)
        return claims is not None and claims.mask[position : position + 1] == b"\1"

    def lies_in_claimed_blob(self, field: Field) -> bool:
        """Base64 that is itself a finding, such as Basic credentials, is dealt with as a whole."""
        while field.inside:
            field, start, _ = field.inside
            if self.is_taken(field, start):
                return True
        return False

    def unread(self, field: Field) -> str:
        """`remaining`, less what no model needs to see: schema constants, and base64 that was opened."""
        if field.text in self.constants:
            return ""
        return blank(self.remaining(field), field.blobs) if field.blobs else self.remaining(field)

    def add(self, spans: Iterable[Span]) -> list[Span]:
        """Keep the parts of `spans` that nothing has claimed, and return them."""
        added: list[Span] = []
        for span in spans:
            field, start, end, category = span[:4]
            if not 0 <= start <= end <= len(field.text):
                raise Blocked("a detector returned a span that lies outside its field", Cause.INTERNAL)
            if field.blobs and (blobs := _blobs_touched(field, start, end)):
                if category not in (self.tool.categories or ()):
                    continue  # it would not be replaced, and would hide what is found inside
                start, end = min(start, blobs[0][0]), max(end, blobs[-1][1])  # base64 is replaced whole or not at all
            claims = self._claims_in(field)
            for first, last in claims.free_parts(start, end):
                claims.take(first, last)
                added.append(Span(field, first, last, *span[3:]))
        self.spans += added
        return added


class _Claims:
    """The characters of one text that are accounted for."""

    __slots__ = ("_blanked", "_new", "_text", "mask")

    def __init__(self, text: str) -> None:
        self._text = self._blanked = text
        # Stretches still to be blanked. The text is copied once for all of them.
        self._new: list[tuple[int, int]] = []
        self.mask = bytearray(len(text))

    def take(self, start: int, end: int) -> None:
        self.mask[start:end] = b"\1" * (end - start)
        self._new.append((start, end))

    def hide(self, start: int, end: int) -> None:
        self._new.append((start, end))

    def remaining(self) -> str:
        if self._new:
            self._blanked, self._new = blank(self._blanked, self._new), []
        return self._blanked

    def free_parts(self, start: int, end: int) -> list[tuple[int, int]]:
        """The stretch itself if it is free, and else its free pieces, trimmed of punctuation."""
        if self.mask.find(1, start, end) < 0:
            return [(start, end)] if start < end else []
        gaps = _FREE.finditer(self.mask, start, end)
        return [core.span() for gap in gaps if (core := _CORE.search(self._text, *gap.span()))]


def blank(text: str, ranges: Iterable[tuple[int, int]]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted(ranges):
        if end > position:
            pieces += (text[position:start], TAKEN * (end - max(start, position)))
            position = end
    return "".join(pieces) + text[position:]


def _blobs_touched(field: Field, start: int, end: int) -> tuple[tuple[int, int], ...]:
    first = bisect_right(field.blobs, start, key=lambda blob: blob[1])
    return field.blobs[first : bisect_left(field.blobs, end, key=lambda blob: blob[0])]


class Detector(Protocol):
    def detect(self, scan: Scan) -> Iterable[Span]:
        """Raise to block the call."""
        ...
