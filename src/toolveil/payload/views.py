"""A view is decoded text that knows how to turn an edit of itself into an edit of the text it came from."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

# How each (encoding, value) was written in the input, so that restoring a value spells it the same way.
Spellings = dict[tuple[str, str], str]


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, replacement in sorted(edits):
        pieces += (text[position:start], replacement)
        position = end
    return "".join([*pieces, text[position:]])


class View:
    """Text as it stands in the arguments. Subclasses are the layers decoded from it."""

    __slots__ = ("depth", "parent", "text")

    def __init__(self, text: str, parent: "View | None" = None) -> None:
        self.text = text
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        """The same edits in the parent's offsets and encoding."""
        raise NotImplementedError

    def original(self, start: int, end: int) -> str:
        """The value that a stretch of this view stands for."""
        return self.text[start:end]


class Unescaped(View):
    """A stretch of the parent in which each escape sequence is replaced by what it stands for."""

    __slots__ = ("_ends", "_source_ends", "_source_starts", "_starts", "source")

    def __init__(
        self, parent: View, start: int, end: int, escapes: re.Pattern[str], decode: Callable[[str], str]
    ) -> None:
        self.source = source = parent.text
        # The first entry is an empty escape that anchors offsets.
        self._starts, self._ends, self._source_starts, self._source_ends = [0], [0], [start], [start]
        pieces: list[str] = []
        for match in escapes.finditer(source, start, end):
            decoded = decode(match[0])
            if decoded != match[0]:
                plain = source[self._source_ends[-1] : match.start()]
                pieces += (plain, decoded)
                self._starts.append(self._ends[-1] + len(plain))
                self._ends.append(self._starts[-1] + len(decoded))
                self._source_starts.append(match.start())
                self._source_ends.append(match.end())
        super().__init__("".join([*pieces, source[self._source_ends[-1] : end]]), parent)

    def source_range(self, start: int, end: int) -> tuple[int, int]:
        first = bisect_right(self._starts, start) - 1
        last = max(bisect_left(self._starts, end) - 1, 0)
        inside_first = start < self._ends[first]
        return (
            self._source_starts[first] if inside_first else self._source_ends[first] + start - self._ends[first],
            self._source_ends[last] + max(end - self._ends[last], 0),
        )

    def encoding_at(self, source_position: int) -> tuple[str, Callable[[str], str]]:
        """The name of the encoding in force at a place in the parent, and how to escape for it."""
        raise NotImplementedError

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        lifted = []
        for edit in edits:
            start, end = self.source_range(edit.start, edit.end)
            encoding, escape = self.encoding_at(start)
            spellings.setdefault((encoding, self.text[edit.start : edit.end]), self.source[start:end])
            lifted.append(Edit(start, end, spellings.get((encoding, edit.text)) or escape(edit.text)))
        return lifted
