"""Users' text on a page: nothing in it is hidden, and it reads in the order in which it was written."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from markupsafe import Markup, escape

from toolveil.oversight.review.rows import Piece
from toolveil.support.direction import Direction, direction
from toolveil.support.invisible import spelled_out

_LINE = re.compile(r".*\n|.+")
# A quote, an escaped line break, or what lies between them.
_JSON_PART = re.compile(r'"|\\n|(?:[^"\\]++|\\[^n])++')


def plain(value: Any) -> Any:
    """For all that a template writes, also into attributes: no character may hide or reorder others."""
    return spelled_out(value, "[U+{:04X}]") if isinstance(value, str) and not isinstance(value, Markup) else value


def payload(text: str) -> Markup:
    return Markup(spelled_out(str(escape(text)), '<span class="code">U+{:04X}</span>'))


def exact_json(text: str) -> Markup:
    """Each line of a string is set apart, so that its neighbours and JSON's punctuation keep their order."""
    apart = Markup('<bdi dir="{}">{}</bdi>')
    parts = _JSON_PART.findall(text)
    return Markup().join(payload(p) if p.isascii() else apart.format(direction(p), payload(p)) for p in parts)


def paragraphs(pieces: Iterable[Piece]) -> Iterator[tuple[Direction, list[Piece]]]:
    """Runs of lines that read the same way."""
    lines: list[list[Piece]] = [[]]
    for piece in pieces:
        for text in _LINE.findall(piece.text):
            lines[-1].append(piece._replace(text=text))
            if text.endswith("\n"):
                lines.append([])
    for way, run in groupby(filter(None, lines), lambda line: direction(" ".join(p.text for p in line if not p.mark))):
        yield way, [piece for line in run for piece in line]
