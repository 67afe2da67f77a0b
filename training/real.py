"""Harvested pieces as calls and as labelled fields, with values planted in some."""

import random
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from toolveil import categories as c
from training import corpus
from training.corpus import EITHER, Example, Part
from training.harvest import GAZETTEERS, Piece

# A tool, and the key under which it takes a file's text.
_WRITERS = (
    *(("write_file", "content"),) * 4,
    *(("Write", "content"), ("Edit", "new_string"), ("Edit", "old_string"), ("edit_file", "newText")),
    *(("str_replace_editor", "file_text"), ("str_replace_editor", "new_str"), ("create_or_update_file", "content")),
    *(("execute_bash", "command"), ("run_code", "code"), ("apply_patch", "input"), ("read_file", "text")),
)
_CREDIT = re.compile(
    r"(?i)copyright|\(c\) ?\d|©|\bauthors?\b['\"]?\s*[:=]|@author|__author|maintainer|thanks to|\w@[\w-]+\.[a-z]{2}"
    r"|(?:written|contributed|created|reported|patch|ported|modified|suggested|translated) by"
)
_IP = re.compile(r"(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.])|\b[23][\da-f]{3}:[\da-f:]{4,}")
_TWO_WORDS = re.compile(r"(?=\b(([A-Z][a-z]+) (?:[A-Z]\.? )?([A-Z][a-z]+))\b)")
_QUOTED_WORD = re.compile(r"(?<=[\"'])[A-Z]?[a-z]+(?=[\"'])")
_COMMENT = re.compile(r"(?m)(?:(?:^|(?<=\s))(?:#|//+|--|/\*+)|^\s*\*) ([^\n]{8,}?)(?= ?\*/|$)")
_STRING = re.compile(r"""(?<=[ (\[=,:])(["'])([^"'\n\\]{2,60})\1""")
_GAP = re.compile(r"(?<=\w) (?=\w)|(?<=[、。はをがと])")


def marked_parts(text: str, spans: Iterable[tuple[int, int, str]]) -> tuple[Part, ...]:
    """Of spans that overlap, the first stands."""
    parts, position = [], 0
    for start, end, category in sorted(spans):
        if end > position:
            parts += (Part(text[position:start]), Part(text[max(start, position) : end], category))
            position = end
    return tuple(part for part in (*parts, Part(text[position:])) if part.text)


class People:
    """Real files do name people. This finds the plain cases, with no model, so that they are not scored."""

    def __init__(self, data: Path) -> None:
        given = corpus.names(data, "us_ssa.first")
        self.given = set(given[:1500])
        self._all_given = {*given[:6000], *corpus.names(data, "popular_by_country.first")}
        self._family = {*corpus.names(data, "us_census1990.last"), *corpus.names(data, "popular_by_country.last")}

    def spans(self, text: str) -> list[tuple[int, int, str]]:
        credits = (line.span() for line in re.finditer(r"[^\n]+", text) if _CREDIT.search(line[0]))
        pairs = (m.span(1) for m in _TWO_WORDS.finditer(text) if m[2] in self._all_given and m[3] in self._family)
        quoted = (match.span() for match in _QUOTED_WORD.finditer(text) if match[0].title() in self.given)
        return [(*span, EITHER) for span in chain(credits, pairs, quoted, (m.span() for m in _IP.finditer(text)))]

    def examples(self, piece: Piece, rng: random.Random) -> list[Example]:
        """A piece's fields as the product reads them. Messages and paragraphs get their tool and key later."""
        if piece.project in GAZETTEERS or corpus.MARK.search(piece.text):
            return []
        if piece.kind == "text" and _CREDIT.search(piece.text):
            return []
        tool, key = ("", "") if piece.kind == "text" else rng.choice(_WRITERS)
        call: dict[str, Any] = {"lang": piece.lang, "tool_name": tool, "arguments": {key: piece.text}}
        fields = list(corpus.examples_of(call))
        return [
            e._replace(parts=marked_parts(e.text, self.spans(e.text))) for e in rng.sample(fields, min(len(fields), 6))
        ]


def planted(text: str, value: Part, sentence: tuple[Part, ...], rng: random.Random) -> tuple[Part, ...] | None:
    """The text with the value as a string or between two words of a comment, or with the sentence as one of those."""
    places = [match.span(1) for match in _COMMENT.finditer(text)] * 2
    strings = [match.span(2) for match in _STRING.finditer(text)]
    if not places + strings:
        places = [line.span() for line in re.finditer(r"(?m)^[^\W\d][^\n=(){};]{25,}$", text)]
    if not places + strings:
        return None
    start, end = place = rng.choice(places + strings)
    gaps = list(_GAP.finditer(text, start, end))
    if rng.random() < 0.45:
        return Part(text[:start]), *sentence, Part(text[end:])
    if place in strings or not gaps or value.category not in ("", c.PERSON_NAME):
        return Part(text[:start]), value, Part(text[end:])
    gap = rng.choice(gaps)
    return Part(text[: gap.end()]), value, Part(text[gap.start() :])
