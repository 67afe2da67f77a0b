"""What the LLM is shown of a call: some of its text, with whatever was found before replaced."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from toolveil.detect import Scan, Span
from toolveil.payload import Edit, Field, Kind
from toolveil.payload.views import apply_edits
from toolveil.placeholders import Numbering

_LONGEST_NAME = 60
# A name becomes a key of the reply's schema, where OpenAI takes no quote or line break.
_UNFIT_FOR_A_NAME = re.compile(r"[^\w <>.@#$/:-]")


class Excerpt(NamedTuple):
    """All that the rules and the tagger have to say about what the LLM is sent."""

    # Shown as placeholders.
    found: list[Span]
    # Whole fields for the finder to read, or doubts for the referee to judge.
    asked: list[Span]


class Shown:
    """A call's texts and keys as they may be sent."""

    def __init__(self, scan: Scan, found: list[Span]) -> None:
        self._keys = {each.path: each for each in scan.fields if each.kind is Kind.KEY}
        self._edits: defaultdict[Field, list[Edit]] = defaultdict(list)
        numbering = Numbering()
        for span in found:
            placeholder = numbering.typed(span.text, span.category, scan.placeholders_present)
            self._edits[span.field].append(Edit(span.start, span.end, placeholder))
        for each in scan.fields:
            if each.blobs or each in self._edits:
                self._edits[each] = _outermost([*self._edits[each], *(Edit(*blob, "(base64)") for blob in each.blobs)])

    def _within(self, field: Field, start: int, end: int) -> list[Edit]:
        edits = self._edits.get(field, [])
        first = bisect_right(edits, start, key=lambda edit: edit.end)
        return edits[first : bisect_left(edits, end, key=lambda edit: edit.start)]

    def text(self, field: Field, start: int, end: int) -> str:
        """A find that reaches into the stretch is shown as its whole placeholder."""
        start, end = max(start, 0), min(end, len(field.text))
        edits = [
            Edit(max(a, start) - start, min(b, end) - start, text) for a, b, text in self._within(field, start, end)
        ]
        return (
            apply_edits(field.text[start:end], edits).encode(errors="replace").decode()
        )  # no lone surrogate can be sent

    def name(self, field: Field) -> str:
        """The last two keys above a field, as in `customer.note`."""
        above = (self._keys.get(field.path[:length]) for length in range(1, len(field.path) + 1))
        keys = [key for key in above if key and key is not field][-2:]
        name = ".".join(self.text(key, 0, _LONGEST_NAME) for key in keys)
        return _UNFIT_FOR_A_NAME.sub("_", name) or "text"


def _outermost(edits: list[Edit]) -> list[Edit]:
    """In order. A find can cover base64, and a doubtful name can cover a sure one."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not kept or edit.end > kept[-1].end:
            kept.append(edit)
    return kept
