"""Steps 3 to 5. Detectors read fields and return spans; they never change a call."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

from toolveil.payload import Field, Payload
from toolveil.payload.views import Edit, apply_edits
from toolveil.policy import ToolPolicy

# Stands in for text that is already accounted for. Parsing removes it from the input, so it cannot be forged.
TAKEN = "\x00"

_CORE = re.compile(r"[^\W_](?:.*[^\s\x21-\x2f\x3a-\x40\x5b-\x60\x7b-\x7e])?", re.DOTALL)


class Span(NamedTuple):
    field: Field
    start: int
    end: int
    category: str
    detector: str

    @property
    def text(self) -> str:
        return self.field.text[self.start : self.end]

    @property
    def original(self) -> str:
        """The value as it was typed, look-alike characters and all."""
        return self.field.view.original(self.start, self.end)


class Scan:
    """One call's fields and the spans found in them so far. The first span to claim a character keeps it."""

    def __init__(self, tool_name: str, tool: ToolPolicy, payload: Payload, placeholders: re.Pattern[str]) -> None:
        self.tool_name = tool_name
        self.tool = tool
        self.payload = payload
        self.fields = payload.fields
        self.spans: list[Span] = []
        # Values that the tool's schema lists, which the models are spared.
        self.constants: frozenset[str] = frozenset()
        self.placeholders: set[str] = set()
        self._taken: dict[Field, list[tuple[int, int]]] = {}
        for field in self.fields:
            if len(field.text) > 3 and (matches := list(placeholders.finditer(field.text))):
                self._taken[field] = [match.span() for match in matches]
                self.placeholders.update(match[0] for match in matches)

    def remaining(self, field: Field) -> str:
        """The field's text with placeholders and spans blanked out, at the same offsets."""
        taken = self._taken.get(field)
        return blank(field.text, taken) if taken else field.text

    def is_taken(self, field: Field, position: int) -> bool:
        taken = self._taken.get(field, [])
        index = bisect_right(taken, position, key=lambda claim: claim[0])
        return index > 0 and position < taken[index - 1][1]

    def lies_in_claimed_blob(self, field: Field) -> bool:
        """Base64 that is itself a finding, such as Basic credentials, is dealt with as a whole."""
        while field.inside:
            field, start, _ = field.inside
            if self.is_taken(field, start):
                return True
        return False

    def unread(self, field: Field) -> str:
        """`remaining`, less what no model needs to see: schema constants, attachments, base64 that was opened."""
        if field.text in self.constants:
            return ""
        return blank(self.remaining(field), field.blobs) if field.blobs else self.remaining(field)

    def add(self, spans: Iterable[Span]) -> list[Span]:
        """Keep the parts of `spans` that nothing has claimed, and return them."""
        added: list[Span] = []
        for span in spans:
            taken = self._taken.setdefault(span.field, [])
            for start, end in list(_free_parts(span, taken)):
                taken.insert(bisect_right(taken, (start, end)), (start, end))
                added.append(span._replace(start=start, end=end))
        self.spans += added
        return added


def blank(text: str, ranges: Iterable[tuple[int, int]]) -> str:
    return apply_edits(text, (Edit(start, end, TAKEN * (end - start)) for start, end in ranges))


def _free_parts(span: Span, taken: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    start, end = span.start, span.end
    # Base64 is replaced whole or not at all.
    blobs = span.field.blobs
    for edge in (start, end - 1):
        if index := bisect_right(blobs, edge, key=lambda blob: blob[0]):
            blob_start, blob_end = blobs[index - 1]
            if edge < blob_end:
                start, end = min(start, blob_start), max(end, blob_end)
    index = bisect_right(taken, start, key=lambda claim: claim[1])
    if index == len(taken) or taken[index][0] >= end:
        yield start, end
        return
    while start < end:
        gap_end, resume = taken[index] if index < len(taken) else (end, end)
        if core := _CORE.search(span.field.text, start, min(gap_end, end)):
            yield core.span()
        start, index = resume, index + 1


class Detector(Protocol):
    def detect(self, scan: Scan) -> Iterable[Span]:
        """Raise to block the call."""
        ...
