"""What the fields beside a field say about it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby

from toolveil import categories as c
from toolveil.detect.rules.context import kind_of_key
from toolveil.detect.rules.numbers import EXPIRY, is_card
from toolveil.detect.rules.vocabulary import HARMLESS, PIN
from toolveil.payload import Field, Kind
from toolveil.payload.fields import NAMING_KEYS, VALUE_KEYS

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
_TYPED_KEYS = VALUE_KEYS | {"keys", "input", "content", "string"}
# "Password field in the login form"
_WHERE = re.compile(r" (?:in|on|for|at|under|below|with) | [(\[]")
_CARD_CODE_KEYS = frozenset({"code", "cid", "cvn", "cvd", "security", "verification"})
_CARD_CODE = re.compile(r"\d{3,4}")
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
            if field.kind is not Kind.KEY:
                yield field


def kind_from_neighbours(fields: Sequence[Field], index: int) -> str | None:
    """For a value whose own label says nothing."""
    path, text = fields[index].path, fields[index].text
    if len(text) <= 4 and _CARD_CODE.fullmatch(text) and path and _follows_a_card(fields, index):
        return PIN
    key = path[-1] if path and isinstance(path[-1], str) else path[-2] if len(path) > 1 else None
    if not isinstance(key, str):
        return None
    if key in _PARTS:
        above = [step for step in path[-4:] if isinstance(step, str)][-2][-60:] if _has_two_keys(path) else ""
        return kind_of_key(f"{above} {key}") or kind_of_key(f"{key} {above}")
    for field in _beside(fields, index) if key.lower() in _TYPED_KEYS and len(text) <= 200 else ():
        name = field.path[-1]
        is_nested = len(field.path) > len(path)
        if not isinstance(name, str) or name.lower() not in _NAMING_KEYS or len(field.text) > 120:
            continue
        if is_nested and field.path[len(path) - 1] not in ("type", "code", "target", "element", "locator"):
            continue
        kind = _IDENTIFIER_TYPES.get(field.text) if name == "code" and is_nested else None
        if (
            (kind := kind or kind_of_key(_WHERE.split(field.text)[0]))
            and kind != HARMLESS
            and (is_nested or name != "text")
        ):
            return kind
    return None


def _has_two_keys(path: Sequence[str | int]) -> bool:
    return sum(isinstance(step, str) for step in path[-4:]) > 1


def _follows_a_card(fields: Sequence[Field], index: int) -> bool:
    key = fields[index].path[-1]
    if isinstance(key, str):
        return key.lower() in _CARD_CODE_KEYS and any(is_card(field.text[:30]) for field in _beside(fields, index))
    return index > 1 and bool(_EXPIRY.fullmatch(fields[index - 1].text)) and is_card(fields[index - 2].text[:30])


def word_lists(fields: Iterable[Field]) -> Iterator[tuple[list[Field], list[int], str]]:
    """Each list of single words: its fields, where each starts in the text that they make, and that text."""
    words: dict[tuple[str | int, ...], list[Field]] = {}
    for field in fields:
        if field.label.endswith(_WORD_KEYS) and field.kind is Kind.STRING and len(field.path) > 1:
            words.setdefault(tuple(step for step in field.path if isinstance(step, str)), []).append(field)
    for alike in words.values():
        for is_word, group in groupby(alike, lambda field: len(field.text) <= 40 and " " not in field.text.strip()):
            if is_word and len(run := list(group)) > 1:
                starts = [0, *accumulate(len(field.text) + 1 for field in run)]
                yield run, starts, " ".join(field.text for field in run)
