"""JSON that survives a round trip: numbers keep their spelling, and repeated keys are refused."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from toolveil.errors import Blocked, Cause


class SpelledNumber(float):
    """A number that Python would write back differently, such as `1.10`."""

    __slots__ = ("spelling",)
    spelling: str


class Verbatim(NamedTuple):
    """JSON text that is written as it is."""

    text: str


def _spelled(spelling: str) -> SpelledNumber:
    number = SpelledNumber(spelling)
    number.spelling = spelling
    return number


def _integer(spelling: str) -> int | float:
    # int() drops the sign of -0 and refuses thousands of digits.
    return _spelled(spelling) if spelling == "-0" or len(spelling) > 600 else int(spelling)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise Blocked("a JSON object has a duplicate key, so readers would disagree on its value", Cause.UNREADABLE)
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_float=_spelled, parse_int=_integer, strict=False)
_MARK = re.compile(r"[ \t\n\r]*+(.?)[ \t\n\r]*+")


def loads(text: str) -> Any:
    """Parse JSON. Raises `ValueError` if it is not JSON, and `Blocked` if it cannot be read safely."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise Blocked("the JSON is nested deeper than the limit", Cause.UNREADABLE) from None


def loads_with_sources(text: str, listed: str) -> tuple[Any, dict[str, str], list[str]]:
    """As `loads`, with the text of each member of an object, and of each item of the list that is named `listed`."""
    pairs: list[tuple[str, Any]] = []
    sources: dict[str, str] = {}
    items: list[Any] = []
    item_sources: list[str] = []

    def item(start: int) -> int:
        value, end = _DECODER.raw_decode(text, start)
        items.append(value)
        item_sources.append(text[start:end])
        return end

    def member(start: int) -> int:
        key, end = _DECODER.raw_decode(text, start)
        if not isinstance(key, str) or (colon := _mark(text, end))[1] != ":":
            raise ValueError
        if key == listed and text.startswith("[", start := colon.end()):
            value, end = items, _each(text, start, "[]", item)
        else:
            value, end = _DECODER.raw_decode(text, start := colon.end())
            sources[key] = text[start:end]
        pairs.append((key, value))
        return end

    with suppress(ValueError, RecursionError):
        if _each(text, 0, "{}", member) == len(text):
            return _object(pairs), sources, item_sources
    return loads(text), {}, []  # no object, or no JSON


def _mark(text: str, start: int) -> re.Match[str]:
    mark = _MARK.match(text, start)
    assert mark
    return mark


def _each(text: str, start: int, brackets: str, read: Callable[[int], int]) -> int:
    """Reads each part between the brackets, and returns where the next thing starts."""
    if (mark := _mark(text, start))[1] != brackets[0]:
        raise ValueError
    if text.startswith(brackets[1], mark.end()):
        return _mark(text, mark.end()).end()
    while (mark := _mark(text, read(mark.end())))[1] == ",":
        pass
    if mark[1] != brackets[1]:
        raise ValueError
    return mark.end()


def number_text(number: float) -> str:
    if isinstance(number, SpelledNumber):
        return number.spelling
    if isinstance(number, float):
        return float.__repr__(number) if math.isfinite(number) else json.dumps(number)
    try:
        return int.__repr__(number)
    except ValueError:
        raise Blocked("a number has more digits than Python will write", Cause.UNREADABLE) from None


def dumps(value: Any) -> str:
    """Write what `loads` read, on one line that can be encoded as UTF-8, lone surrogates included."""
    text = _written(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _written(value: Any) -> str:
    if isinstance(value, str):
        return encode_basestring(value)
    if isinstance(value, dict):
        return (
            "{" + ", ".join([f"{encode_basestring(str(key))}: {_written(item)}" for key, item in value.items()]) + "}"
        )
    if type(value) is Verbatim:
        return value.text
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_written, value)) + "]"
    return number_text(value) if type(value) is int or isinstance(value, float) else json.dumps(value)
