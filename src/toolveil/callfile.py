"""Reads a file of calls: JSON Lines, a JSON array, or JSON objects one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from toolveil.errors import Blocked
from toolveil.payload import jsontext

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]|[^\s,\[\]{}"]+')


class Record(NamedTuple):
    """One JSON value with the line that it starts on, or what is wrong there."""

    line: int
    value: Any = None
    problem: str | None = None

    def __repr__(self) -> str:
        return f"Record(line={self.line}, problem={self.problem})"


def read_records(lines: Iterable[str]) -> Iterator[Record]:
    """JSON Lines are read one at a time, so a pipe is answered as it goes and a bad line spoils no other.

    Decode `lines` as "utf-8-sig" with errors="surrogateescape": bad bytes are then reported with their line.
    """
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    for number, line in numbered:
        text = line.strip()
        if text[0] == "[" or (text[0] == "{" and text[-1] in "{[,"):
            yield from _document(chain([(number, line)], numbered))
        else:
            yield _record(number, line)


def _document(lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    """Splits at brackets without parsing, so that one bad item of an array spoils no other."""
    depth, first_line = 0, 0
    parts: list[str] = []
    for number, line in lines:
        if depth and line.startswith('{"') and line.rstrip().endswith("}"):  # the one before was cut short
            yield _record(first_line, "".join(parts))
            depth, parts = 0, []
        start = 0
        for token in _STRING_OR_BRACKET.finditer(line):
            if not depth:
                if token[0] in "[]":
                    continue
                start, first_line = token.start(), number
            depth += (token[0] in "[{") - (token[0] in "]}" and depth > 0)
            if not depth:
                yield _record(first_line, "".join([*parts, line[start : token.end()]]))
                parts = []
        if depth:
            parts.append(line[start:])
    if depth:
        yield _record(first_line, "".join(parts))


def _record(line: int, text: str) -> Record:
    try:
        text.encode()
        return Record(line, jsontext.loads(text))
    except UnicodeEncodeError:
        return Record(line, problem="not UTF-8 text; save the file as UTF-8")
    except json.JSONDecodeError as error:
        if "\0" in text:
            return Record(line, problem="not UTF-8 text (UTF-16, perhaps); save the file as UTF-8")
        return Record(line + text.rstrip().count("\n", 0, error.pos), problem=f"not valid JSON: {error.msg}")
    except Blocked as blocked:
        return Record(line, problem=blocked.reason)
