"""What the fields beside a field say about it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from toolveil import categories as c
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.numbers import EXPIRY, is_card
from toolveil.detect.rules.vocabulary import HARMLESS, PIN
from toolveil.payload import Field
from toolveil.payload.fields import KEY, NAMING_KEYS, STRING, VALUE_KEYS

_REACH = 24  # in fields
_NAMING_KEYS = {key.lower() for key in NAMING_KEYS} - {"title"} | {
    *("ref", "locator", "target", "placeholder", "xpath", "css", "css_selector", "aria_label", "arialabel"),
    *("element_id", "elementid", "resource_id", "resourceid", "autocomplete", "display", "code", "text"),
}
# HL7's codes for the type of an identifier, as FHIR uses them.
_IDENTIFIER_TYPES = {
    **dict.fromkeys(("MR", "MRT", "MB", "SN", "JHN", "HC", "MA", "MC", "NIIP"), c.MEDICAL_ID),
    **dict.fromkeys(("DL", "PPN", "TAX", "NI", "CZ", "PRC", "SB"), c.GOVERNMENT_ID),
    "SS": c.SSN,
    "BA": c.BANK_ACCOUNT,
}
# Keys that say too little without the key above them: `name.family`, `address.line`.
_PARTS = frozenset({"family", "given", "first", "middle", "last", "line", "lines"})
_TYPED_KEYS = {*VALUE_KEYS, "Value", "Text", "valueString", "keys", "input", "content", "string"}
# The objects beside a value that describe it.
_DESCRIPTIONS = ("type", "code", "target", "element", "locator")
# "Password field in the login form"
_WHERE = re.compile(r" (?:in|on|for|at|under|below|with) | [(\[]")
_CARD_CODE_KEYS = frozenset({"code", "cid", "cvn", "cvd", "security", "verification"})
_EXPIRY = re.compile(EXPIRY)
# The keys under which a transcript, or the reading of a page, lists its words.
_WORD_KEYS = ("word", "words", "token", "tokens", "text", "content", "Word", "Text")


def _beside(fields: Sequence[Field], index: int) -> Iterator[Field]:
    """The strings and numbers in the object or list that holds a field, the nearest first on each side."""
    parent = fields[index].path[:-1]
    for step in (-1, 1):
        for place in range(index + step, min(max(index + step * _REACH, -1), len(fields)), step):
            if (field := fields[place]).path[: len(parent)] != parent:
                break
            if field.kind is not KEY:
                yield field


def kinds_from_neighbours(fields: Sequence[Field]) -> dict[int, str]:
    """By their places, the kinds of the values whose own labels say nothing."""
    kinds = {}
    for index, field in enumerate(fields):
        if field.kind is KEY or not (path := field.path):
            continue
        key, text = path[-2] if len(path) > 1 and isinstance(path[-1], int) else path[-1], field.text
        if len(text) in (3, 4) and text.isdigit() and _follows_a_card(fields, index):
            kind: str | None = PIN
        elif key in _PARTS:
            above = next((step[-60:] for step in reversed(path[-4:]) if isinstance(step, str) and step != key), "")
            kind = kind_of_key(f"{above} {key}") or kind_of_key(f"{key} {above}")
        elif key in _TYPED_KEYS and len(text) <= 200:
            kind = _named_beside(fields, index)
        else:
            continue
        if kind and kind_of_key(field.label[-120:]) in (None, HARMLESS):
            kinds[index] = kind
    return kinds


def _named_beside(fields: Sequence[Field], index: int) -> str | None:
    depth = len(fields[index].path)
    for field in _beside(fields, index):
        name, text, is_nested = field.path[-1], field.text, len(field.path) > depth
        if not isinstance(name, str) or name.lower() not in _NAMING_KEYS or len(text) > 120 or field.kind is not STRING:
            continue
        if field.path[depth - 1] not in _DESCRIPTIONS if is_nested else name == "text":
            continue
        kind = _IDENTIFIER_TYPES.get(text) if name == "code" and is_nested else None
        if (kind := kind or kind_of_key(_WHERE.split(text)[0])) and kind != HARMLESS:
            return kind
    return None


def _follows_a_card(fields: Sequence[Field], index: int) -> bool:
    key = fields[index].path[-1]
    if isinstance(key, str):
        return key.lower() in _CARD_CODE_KEYS and any(is_card(field.text[:30]) for field in _beside(fields, index))
    return index > 1 and bool(_EXPIRY.fullmatch(fields[index - 1].text)) and is_card(fields[index - 2].text[:30])


def word_lists(fields: Iterable[Field]) -> Iterator[tuple[list[Field], list[int], str]]:
    """Each list of single words: its fields, where each starts in the text that they make, and that text."""
    words: dict[tuple[str | int, ...], list[Field]] = {}
    for field in fields:
        if field.kind is STRING and len(field.path) > 1 and field.label.endswith(_WORD_KEYS):
            words.setdefault(tuple(step for step in field.path if isinstance(step, str)), []).append(field)
    for alike in words.values():
        for is_word, group in groupby(alike, lambda field: len(field.text) <= 40 and " " not in field.text.strip()):
            if is_word and len(run := list(group)) > 1:
                starts = [0, *accumulate(len(field.text) + 1 for field in run)]
                yield run, starts, " ".join(field.text for field in run)
