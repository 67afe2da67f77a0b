"""The placeholders that a call comes in with: tokens as they were issued, as a model altered them, and other styles."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from toolveil.detect import Scan, Span
from toolveil.payload import Field
from toolveil.pipeline.decide import Judge
from toolveil.pipeline.memory import Memory
from toolveil.placeholders import TOKEN, token_category

_DIGIT, _LETTER = re.compile(r"\d"), re.compile("[a-fA-F]")


class Mention(NamedTuple):
    # Its category is empty if the placeholder shows none.
    span: Span
    # Both are empty unless the conversation has a token with this category and all of these digits.
    token: str = ""
    value: str = ""

    def __repr__(self) -> str:
        return f"Mention({self.token})"

    @property
    def is_exact(self) -> bool:
        return self.span.text == self.token


def find_mentions(scan: Scan, judge: Judge, memory: Memory) -> list[Mention]:
    """Without the text that only looks like a placeholder, because an inside tool returned it so."""
    return [
        found for found in _lookalikes(scan, judge, memory) if found.is_exact or not memory.is_literal(found.span.text)
    ]


def learn_literals(result: Scan, judge: Judge, memory: Memory) -> None:
    """What an inside tool holds must be able to go back to it unchanged, whatever it looks like."""
    memory.literal.update(found.span.text for found in _lookalikes(result, judge, memory) if not found.is_exact)


def spelled(scan: Scan, judge: Judge) -> Iterator[Mention]:
    """For whoever has no access to the conversation: each token that is spelled out, issued or not, and no value."""
    for field, match in _shapes(scan, judge):
        if match["digits"]:
            yield Mention(Span(field, *match.span(), _name(match), "token"), _meanings(match, judge)[0])


def _shapes(scan: Scan, judge: Judge) -> list[tuple[Field, re.Match[str]]]:
    return [(at, match) for at in scan.fields if "_" in at.text for match in judge.token_shape.finditer(at.text)]


def _lookalikes(scan: Scan, judge: Judge, memory: Memory) -> Iterator[Mention]:
    shapes = _shapes(scan, judge)
    meanings = {match[0]: _meanings(match, judge) for _, match in shapes}
    values = memory.tokens.values_of({token for tokens in meanings.values() for token in tokens}) if shapes else {}
    for field, match in shapes:
        name = _name(match)
        if token := next((token for token in meanings[match[0]] if token in values), ""):
            span = Span(field, *match.span(), token_category(token), "token")
            yield Mention(span, token, values[token]) if span.category == name else Mention(span)
        elif name in judge.defined and _is_unmistakable(match, field):
            yield Mention(Span(field, *match.span(), name, "token"))
    for field in scan.fields if scan.placeholders_present else ():
        for match in judge.placeholder_pattern.finditer(field.text):
            if not TOKEN.fullmatch(match[0]):
                yield Mention(Span(field, *match.span(), token_category(match[0]) if match[0][0] == "<" else "", ""))


def _name(shape: re.Match[str]) -> str:
    return shape["name"].replace("\\", "").upper()


def _meanings(shape: re.Match[str], judge: Judge) -> list[str]:
    """The token that is spelled, and for a name that is no category's, the tokens that may have been meant."""
    if not shape["digits"]:
        return []
    names = [name := _name(shape), *(() if name in judge.defined else judge.defined)]
    return [f"[{name}_{shape['digits'].upper()}]" for name in names]


def _is_unmistakable(shape: re.Match[str], field: Field) -> bool:
    """Whether it can only be a token. `phone_20240101.csv`, `address_1` and `settings[EMAIL_BCC]` are ordinary text."""
    rest, is_all = shape["digits"] or shape["cut"], shape[0] == field.text.strip()
    if shape["open"] or shape["escaped"]:
        return is_all or len(rest) > 3 or rest.endswith("…") or (len(rest) == 3 and not rest.isalpha())
    looks_random = _DIGIT.search(rest) and _LETTER.search(rest)
    return len(rest) > 3 and bool(looks_random or (is_all and (shape["digits"] or shape["name"].isupper())))
