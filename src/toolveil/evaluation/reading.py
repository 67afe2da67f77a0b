"""Text as a tool would understand it, with each character's place in the text as it was sent."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from toolveil.payload import MAX_LAYERS
from toolveil.payload.blobs import Base64Text, find_blobs
from toolveil.payload.views import View

_ESCAPE = re.compile(
    r"%[0-7][0-9a-f]|%[cd][0-9a-f]%[89ab][0-9a-f]|%e[0-9a-f](?:%[89ab][0-9a-f]){2}|%f[0-4](?:%[89ab][0-9a-f]){3}"
    r"|&#[0-9]{1,7};|&#x[0-9a-f]{1,6};|&[a-z][a-z0-9]{1,31};"
    r'|(?-i:\\u)d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2}|(?-i:\\u)[0-9a-f]{4}|(?-i:\\[\\"/nrt])',
    re.IGNORECASE | re.ASCII,
)

_ENCODED_WORD = re.compile(r"=\?[\w-]{1,20}\?[Qq]\?([^?\s]*)\?=")
_QUOTED_BYTES = re.compile(r"(?:=[0-9A-F]{2})+")

_Piece = tuple[int, int, str]


class Reading(NamedTuple):
    text: str
    # For each character, the stretch of the original that it came from.
    sources: list[tuple[int, int]]

    def replaced(self, pieces: Iterable[_Piece]) -> "Reading":
        parts, sources, position = [], [], 0
        for start, end, text in pieces:
            parts += [self.text[position:start], text]
            sources += self.sources[position:start] + [self.source(start, end)] * len(text)
            position = end
        return Reading("".join(parts) + self.text[position:], sources + self.sources[position:])

    def source(self, start: int, end: int) -> tuple[int, int]:
        return self.sources[start][0], self.sources[end - 1][1]


def _escapes(text: str) -> Iterator[_Piece]:
    for match in _ESCAPE.finditer(text):
        escape = match[0]
        plain = json.loads(f'"{escape}"') if escape[0] == "\\" else html.unescape(unquote(escape))
        if plain != escape:
            yield *match.span(), plain


def _encoded_words(text: str) -> Iterator[_Piece]:
    for word in _ENCODED_WORD.finditer(text):
        for match in _QUOTED_BYTES.finditer(text, *word.span(1)):
            yield *match.span(), unquote(match[0].replace("=", "%"))


def _blobs(text: str) -> Iterator[_Piece]:
    return ((blob.start, blob.end, blob.text) for blob in find_blobs(View(text)) if isinstance(blob, Base64Text))


def literal(text: str) -> Reading:
    return Reading(text, [(index, index + 1) for index in range(len(text))])


def unescaped(text: str, *, open_base64: bool = False) -> Reading:
    """With percent-encoding, HTML entities, backslash escapes and a mail header's `=C3=BC` undone, however often."""
    reading = literal(text)
    for _ in range(2 * MAX_LAYERS):
        pieces = list(_escapes(reading.text)) or list(_encoded_words(reading.text))
        pieces = pieces or (list(_blobs(reading.text)) if open_base64 else [])
        if not pieces:
            break
        reading = reading.replaced(pieces)
    return reading


@lru_cache(maxsize=64)  # each label of a case asks again
def opened(text: str) -> Reading:
    """Unescaped, and with the text inside base64 in place of its blob."""
    return unescaped(text, open_base64=True)
