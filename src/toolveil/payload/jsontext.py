"""JSON that survives a round trip: numbers keep their spelling, and repeated keys are refused."""

import json
import math
from json.encoder import encode_basestring
from typing import Any

from toolveil.errors import Blocked, Cause


class SpelledNumber(float):
    """A number that Python would write back differently, such as `1.10`."""

    __slots__ = ("spelling",)
    spelling: str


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


def loads(text: str) -> Any:
    """Parse JSON. Raises `ValueError` if it is not JSON, and `Blocked` if it cannot be read safely."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise Blocked("the JSON is nested deeper than the limit", Cause.UNREADABLE) from None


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
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_written, value)) + "]"
    return number_text(value) if type(value) is int or isinstance(value, float) else json.dumps(value)
