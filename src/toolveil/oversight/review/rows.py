"""A call as a person reads it: a row for every value, with its encodings undone and its placeholders marked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import merge
from operator import itemgetter
from typing import Literal, NamedTuple

from toolveil.detect import Span
from toolveil.payload import Field, Kind, Payload, jsontext
from toolveil.payload.fields import LONGEST_PATH, show_path

# "passed" is a real value that the policy lets this tool have, and "restored" a token whose value it will get.
# "literal" is JSON for a value that has no text, such as `true`, `[]` or `""`.
Mark = Literal["", "placeholder", "passed", "restored", "literal"]


class Piece(NamedTuple):
    text: str
    mark: Mark = ""
    category: str = ""


class Row(NamedTuple):
    # The field's, by which a redaction is kept to it. None where there is no text to redact.
    number: int | None
    path: str
    pieces: list[Piece]


def rows_of(
    payload: Payload, placeholders: Iterable[Span], passed: Iterable[Span] = (), restored: Iterable[Span] = ()
) -> list[Row]:
    marks: defaultdict[Field, list[tuple[Span, Mark]]] = defaultdict(list)
    kinds: dict[Mark, Iterable[Span]] = {"restored": restored, "placeholder": placeholders, "passed": passed}
    for mark, spans in kinds.items():
        for span in spans:
            marks[span.field].append((span, mark))

    def with_text() -> Iterator[tuple[int, Row]]:
        for number, place in enumerate(payload.fields):
            path, pieces = show_path(place.path, {}), list(_pieces(place.text, marks[place]))
            if place.kind is not Kind.KEY:
                yield number, Row(number, path, pieces) if pieces else Row(None, path, [Piece('""', "literal")])
            elif marks[place] or len(path) == LONGEST_PATH:  # otherwise the paths below it show all there is to it
                yield number, Row(number, f"{path} (key)", pieces)

    textless = (
        (position, Row(None, show_path(path, {}), [Piece(jsontext.dumps(value), "literal")]))
        for position, path, value in payload.textless
    )
    return [row for _, row in merge(textless, with_text(), key=itemgetter(0))]


def _pieces(text: str, marks: list[tuple[Span, Mark]]) -> Iterator[Piece]:
    position = 0
    for span, mark in sorted(marks, key=lambda marked: marked[0].start):
        if span.start > position:
            yield Piece(text[position : span.start])
        if span.start >= position:
            yield Piece(span.text, mark, span.category)
            position = span.end
    if position < len(text):
        yield Piece(text[position:])
