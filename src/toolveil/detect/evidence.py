"""Whether a model's find is believed. It takes more evidence where a wrong one would break code, a path or a call."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from toolveil import categories as c
from toolveil.detect import SURE, Span
from toolveil.detect.places import Place, Places, word_around
from toolveil.detect.rules.context import HARMLESS_KEY, HARMLESS_WORDS, is_named_harmless, kind_of_key
from toolveil.detect.rules.literals import NOTHING
from toolveil.detect.rules.numbers import is_amount
from toolveil.detect.rules.shapes import labelled_value
from toolveil.detect.rules.vocabulary import HARMLESS
from toolveil.payload import Field


class LeastScore(NamedTuple):
    full_name: float
    single_name: float
    other: float


# The model's own threshold applies everywhere. These were chosen on the validation split.
_LEAST = {
    Place.PROSE: LeastScore(0, 0, 0),
    Place.ARGUMENT: LeastScore(0, 0.6, 0.6),
    Place.PATH: LeastScore(0, 0.6, 0.8),
    Place.QUOTED: LeastScore(0, 0.85, 0.9),
    Place.CODE: LeastScore(0, SURE, SURE),
    Place.STRUCTURE: LeastScore(0.8, 0.8, 0.8),  # a find here blocks the call
}
_WHERE = {
    Place.PROSE: "in prose",
    Place.ARGUMENT: "in a command, a configuration file, a manual or a slug",
    Place.PATH: "in a path or a URL",
    Place.QUOTED: "in a string of source code",
    Place.CODE: "in code",
    Place.STRUCTURE: "in a key or a number",
}
_FULL_NAME = re.compile(r"[^\W\d_]\.?[ ,_.+-]+[^\W\d_]")
_CAPITALISED_WORDS = re.compile(r"[^\W\d_a-z]\S* (?:\S+ )*[^\W\d_a-z]")
# The rules have read these, and left them on purpose: a private address, a login, a decimal.
_SETTLED_BY_RULES = {
    c.IP_ADDRESS: re.compile(r"\d\.\d+\.\d|:[\dA-Fa-f]*:"),
    c.EMAIL: re.compile(r"\w@[\w-]+\.\w"),
}
_DECIMAL = re.compile(r"\W*(?:0|[1-9]\d?)\.\d{6,}\W*")
_ALPHABET_OR_BITS = re.compile(r"\w*0123456789\w*|[01 ]+")
_KEY_BEFORE = re.compile(r"([\w-]+)[\"']? ?[:=] ?[\"']?$")
_CALLED = re.compile(r"\w{0,60}\(")
_DECLARED = re.compile(r"\b(?:class|struct|interface|import) [\w.]*$")
_CHARACTER_NAME = re.compile(r"\\N\{[A-Z -]*$")
_HAS_DIGIT = re.compile(r"\d")


def believed(spans: Iterable[Span], fields: list[Field]) -> Iterator[Span]:
    places = Places(fields)
    return (span for span in spans if not why_doubted(span, places.of(span)))


def why_doubted(span: Span, place: Place) -> str:
    """Empty if the find is believed."""
    if span.score < (least := _least_score(span, place)):
        return f"{_WHERE[place]} it takes a score of {least}"
    if _is_syntax(span, place):
        return "it is the name of a function, a class or a character"
    return _as_something_else(span) if _has_its_shape(span, place) else f"{_WHERE[place]} it must have the usual shape"


def _least_score(span: Span, place: Place) -> float:
    least = _LEAST[place]
    if span.category != c.PERSON_NAME:
        return least.other
    # In code, words that are joined or in lower case are as likely an identifier or a message.
    full_name = _CAPITALISED_WORDS if place in (Place.CODE, Place.QUOTED) else _FULL_NAME
    return least.full_name if full_name.search(span.text) else least.single_name


def _is_syntax(span: Span, place: Place) -> bool:
    """No score is enough here, since the code would no longer parse."""
    text, start = span.field.text, max(span.start - 60, 0)
    if place is Place.CODE and " " not in span.text:
        return bool(_CALLED.match(text, span.end) or _DECLARED.search(text, start, span.start))
    return bool(_CHARACTER_NAME.search(text, start, span.start))


def _has_its_shape(span: Span, place: Place) -> bool:
    """In prose or a path, a value may be dictated, joined or cut into parts, and have any shape."""
    if place in (Place.PROSE, Place.PATH, Place.STRUCTURE) or span.category == c.PERSON_NAME:
        return True
    if place is Place.CODE and span.category == c.SECRET:  # outside quotes, only a number is a literal
        return span.text.isdigit()
    if place is not Place.ARGUMENT and _ALPHABET_OR_BITS.fullmatch(span.text):  # the tagger sees only two digits
        return False
    is_in_words = span.score >= SURE and " " in span.text and not _HAS_DIGIT.search(span.text)
    return is_in_words or bool(labelled_value(span.category, span.field.text, span.start, span.end, ""))


def _as_something_else(span: Span) -> str:
    text, category = span.field.text, span.category
    if span.text.lower() in NOTHING and span.text == text:
        return "it is a word for having no value"
    if category in (c.PERSON_NAME, c.ADDRESS, c.DATE_OF_BIRTH):
        return ""
    word = word_around(span)
    if category in _SETTLED_BY_RULES:
        return "the rules have read it, and left it" if _SETTLED_BY_RULES[category].search(word) else ""
    key = category == c.SECRET and _KEY_BEFORE.search(text, max(span.start - 60, 0), span.start)
    label = key[1] if key else span.field.label[-120:] if word == text else ""
    # A "reference" can be a passport's number, but a "page token" is no secret, however much it looks like one.
    if kind_of_key(label) == HARMLESS and (category == c.SECRET or span.score < SURE):
        return HARMLESS_KEY
    if not _HAS_DIGIT.search(span.text):
        return ""
    if _DECIMAL.fullmatch(word) or is_amount(text, span.start):
        return "it reads as a decimal or an amount"
    return HARMLESS_WORDS if is_named_harmless(text, span.start, category) else ""
