"""What the LLM was shown of each call, kept as offsets, so that a replay asks the same whatever else has changed."""

import hashlib
from collections.abc import Sequence
from itertools import count
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from toolveil.detect import Scan, Span
from toolveil.detect.llm.excerpt import Excerpt
from toolveil.payload import jsontext

# The number of a field, a start, an end and a category.
_Stretch = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, str]


def call_key(tool_name: str, arguments: Any) -> str:
    return hashlib.sha256(jsontext.dumps([tool_name, arguments]).encode()).hexdigest()[:32]


class KeptExcerpt(BaseModel):
    """Empty for a call that never came as far as the LLM."""

    model_config = ConfigDict(extra="forbid")

    found: list[_Stretch] = []
    asked: list[_Stretch] = []

    @classmethod
    def of(cls, scan: Scan, excerpt: Excerpt) -> "KeptExcerpt":
        numbers = dict(zip(scan.fields, count()))
        found, asked = ([(numbers[span.field], *span[1:4]) for span in spans] for spans in excerpt)
        return cls(found=found, asked=asked) if asked else cls()

    def within(self, scan: Scan) -> Excerpt:
        def spans(stretches: Sequence[_Stretch]) -> list[Span]:
            return [Span(scan.fields[at], start, end, kind, "recording") for at, start, end, kind in stretches]

        return Excerpt(spans(self.found), spans(self.asked))
