"""A view is decoded text that knows how to turn an edit of itself into an edit of the text it came from."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

# How each (encoding, value) was written in the input, so that restoring a value spells it the same way.
Spellings = dict[tuple[str, str], str]
_CONTEXT = 40


class Edit(NamedTuple):
    start: int
    end: int
    text: str


class Encoding(NamedTuple):
    name: str
    escape: Callable[[str], str]
    # Otherwise what reads as an escape may be part of the value, such as a password, which then stays as it was typed.
    is_certain: bool


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    pieces: list[str] = []
    position = 0
    for start, end, replacement in sorted(edits):
        pieces += (text[position:start], replacement)
        position = end
    return "".join(pieces) + text[position:]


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

    __slots__ = ("_decode", "_escapes", "_offsets", "_stretch", "source")
    parent: View

    def __init__(
        self,
        parent: View,
        stretch: tuple[int, int],
        escapes: re.Pattern[str],
        decode: Callable[[str], str],
        text: str | None = None,
    ) -> None:
        self.source, self._stretch, self._escapes, self._decode = parent.text, stretch, escapes, decode
        self._offsets: list[array[int]] | None = None
        if text is None:
            text = escapes.sub(lambda match: decode(match[0]), parent.text[slice(*stretch)])
        self.text, self.parent, self.depth = text, parent, parent.depth + 1

    def _map_offsets(self) -> "list[array[int]]":
        """Where each escape starts and ends, here and in the parent. Most views are never edited and need none."""
        # The first entry is an empty escape that anchors offsets.
        starts, ends, source_starts, source_ends = (
            array("i", [at]) for at in (0, 0, self._stretch[0], self._stretch[0])
        )
        for match in self._escapes.finditer(self.source, *self._stretch):
            if (decoded := self._decode(match[0])) != match[0]:
                starts.append(ends[-1] + match.start() - source_ends[-1])
                ends.append(starts[-1] + len(decoded))
                source_starts.append(match.start())
                source_ends.append(match.end())
        return [starts, ends, source_starts, source_ends]

    def source_range(self, start: int, end: int) -> tuple[int, int]:
        if self._offsets is None:
            self._offsets = [] if self.text == self.source[slice(*self._stretch)] else self._map_offsets()
        if not self._offsets:
            return self._stretch[0] + start, self._stretch[0] + end
        starts, ends, source_starts, source_ends = self._offsets
        first = bisect_right(starts, start) - 1
        last = max(bisect_left(starts, end) - 1, 0)
        return (
            source_starts[first] if start < ends[first] else source_ends[first] + start - ends[first],
            source_ends[last] + max(end - ends[last], 0),
        )

    def encoding_of(self, source_start: int, source_end: int) -> Encoding:
        """The encoding in force at a place in the parent."""
        raise NotImplementedError

    def original(self, start: int, end: int) -> str:
        place = self.source_range(start, end)
        return self.text[start:end] if self.encoding_of(*place).is_certain else self.parent.original(*place)

    def lift(self, edits: list[Edit], spellings: Spellings) -> list[Edit]:
        lifted = []
        previous_end = 0
        for edit in sorted(edits):
            start, end = self.source_range(edit.start, edit.end)
            name, escape, is_certain = self.encoding_of(start, end)
            spelling = self.source[start:end]
            # One text can spell a value in two ways, which are told apart by what stands before each.
            here = f"{name} after {self.source[max(previous_end, start - _CONTEXT) : start]}"
            value, previous_end = self.text[edit.start : edit.end] if is_certain else spelling, end
            if spellings.setdefault((name, value), spelling) != spelling or (here, value) in spellings:
                spellings[here, value] = spelling
            written = spellings.get((here, edit.text)) or spellings.get((name, edit.text)) or escape(edit.text)
            lifted.append(Edit(start, end, written))
        return lifted
