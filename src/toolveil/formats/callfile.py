"""Reads a file of calls: JSON Lines, a JSON array, or JSON objects one after another."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolveil.errors import Blocked
from toolveil.payload import jsontext

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|[\[\]{}]|[^\s,\[\]{}"]+')
_ARRAY_OF_OBJECTS = re.compile(r"\[\s*+(?:[{\]]|\Z)")
_CALL_ON_A_LINE = re.compile(r'\{(?=.*"(?:tool_name|arguments|input|method)").*\},?\s*+\Z')


class Record(NamedTuple):
    """One JSON value with the line that it starts on, or what is wrong there."""

    line: int
    value: Any = None
    problem: str | None = None

    def checked_value(self) -> Any:
        """Raises `ValueError` with the problem, if there is one."""
        if self.problem:
            raise ValueError(self.problem)
        return self.value

    def __repr__(self) -> str:
        return f"Record(line={self.line}, problem={self.problem})"


def read_records(lines: Iterable[str]) -> Iterator[Record]:
    """JSON Lines are read one at a time, so a pipe is answered as it goes and a bad line spoils no other.

    Decode `lines` as UTF-8 with errors="surrogateescape": bad bytes are then reported with their line.
    """
    document: _Document | None = None
    for number, written in enumerate(lines, 1):
        line = written.removeprefix("\ufeff")  # files that were joined keep their byte-order marks
        if document and document.is_cut_short_by(line):
            yield from document.finish()
            document = None
        if not (document or _opens_a_document(line.strip())):
            if not line.strip(", \t\r\n"):
                continue
            if not ((record := _record(number, line)).problem and _is_unfinished(line)):
                yield record
                continue
        document = document or _Document()
        yield from document.feed(number, line)
        document = document if document.is_open else None
    if document:
        yield from document.finish()


def _opens_a_document(text: str) -> bool:
    return bool(_ARRAY_OF_OBJECTS.match(text)) or (text.startswith("{") and text[-1] in "{[,:")


def _is_unfinished(line: str) -> bool:
    """An object that is right as far as it goes, and may be closed on a later line."""
    try:
        json.loads(text := line.strip())
    except json.JSONDecodeError as error:
        return text.startswith("{") and error.pos == len(text)
    except (ValueError, RecursionError):
        pass
    return False


class _Document:
    """Splits at brackets without parsing, so that one bad item of an array spoils no other."""

    def __init__(self) -> None:
        self._array_line = self._item_line = self._depth = 0
        self._parts: list[str] = []

    @property
    def is_open(self) -> bool:
        return bool(self._depth or self._array_line)

    def is_cut_short_by(self, line: str) -> bool:
        """A whole call on one line, where the rest of another was due."""
        return bool(self._depth and not self._array_line and _CALL_ON_A_LINE.match(line))

    def feed(self, number: int, line: str) -> Iterator[Record]:
        if self._depth and self._array_line and _CALL_ON_A_LINE.match(line):
            yield self._take()
        start = 0
        for token in _STRING_OR_BRACKET.finditer(line):
            mark = token[0]
            if not self._depth:
                if mark in ("[", "]"):
                    self._array_line = number if mark == "[" else 0
                    continue
                start, self._item_line = token.start(), number
            self._depth += (mark in ("[", "{")) - (mark in ("]", "}") and self._depth > 0)
            if not self._depth:
                self._parts.append(line[start : token.end()])
                yield self._take()
        if self._depth:
            self._parts.append(line[start:])

    def finish(self) -> Iterator[Record]:
        if self._depth:
            yield self._take()
        elif self._array_line:
            yield Record(self._array_line, problem="the array that starts here is never closed; the file is cut short")

    def _take(self) -> Record:
        text, self._parts, self._depth = "".join(self._parts), [], 0
        return _record(self._item_line, text)


def _record(line: int, text: str) -> Record:
    try:
        text.encode()
        return Record(line, jsontext.loads(text))
    except UnicodeEncodeError:
        return Record(line, problem="not UTF-8 text; save the file as UTF-8")
    except json.JSONDecodeError as error:
        if "\0" in text:
            return Record(line, problem="not UTF-8 text (UTF-16, perhaps); save the file as UTF-8")
        problem = f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
        return Record(line + text.rstrip().count("\n", 0, error.pos), problem=problem)
    except Blocked as blocked:
        return Record(line, problem=blocked.reason)
