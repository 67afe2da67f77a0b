"""Whether the finder is believed. It needs the evidence that the tagger does, and some that the tagger has built in."""

import re
from collections.abc import Iterable, Iterator

from toolveil import categories as c
from toolveil.detect import Span
from toolveil.detect.evidence import believed
from toolveil.detect.places import word_around
from toolveil.detect.rules.context import kinds_in
from toolveil.detect.rules.shapes import SHAPED_KINDS, labelled_value
from toolveil.detect.rules.vocabulary import CODE, PIN, TOKEN
from toolveil.payload import Field

# The finder gives no score, so each find is checked as a doubtful one of the tagger's.
_SCORE = 0.7
_UUID = re.compile(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_TAG = re.compile(r"</?[A-Za-z][\w:-]*(?:\s[^<>]*)?/?>")
_TAG_NAME = re.compile(r"[a-z][a-z\d-]*")
_CONTRACTION = re.compile(
    r"(?i)(?:it|that|he|she|there|here|what|who|let)(?:['’]s)?|\w+(?:n['’]t|['’](?:ll|re|ve|m|d))"
)
_NO_NAME = re.compile(r"[=(){}\[\]<>/\\@#$|*]|^[A-Z]{0,3}[\W\d]*\d[\W\d]*$")  # markup, or a number such as A12345
_PLACE_KEY = re.compile(r"(?i)(?:city|country|location|origin|destination|region|state|town)(?:_?name)?$")
# A street has a number, or more words than a town.
_STREET = re.compile(r"\d|[^\W\d_](?:[ -][^\W\d_]+){2}|[\u3040-\u9fff]{6}")
_SPELLED_OUT = re.compile(r"[^\W\d_]+(?:(?:,? |-)(?:[^\W_A-Z]+|[A-Z]\b)){3,}|[〇零一二三四五六七八九]{6,}")
_LIKE_A_PASSWORD = re.compile(r"(?=\S*\d)(?=\S*[^\W\d])\S{8,}")
# How far from a secret a word such as "password" may stand.
_REACH = 80


def could_be(category: str, value: str) -> bool:
    """Going by the value alone."""
    if category not in c.BUILT_IN:
        return True
    if _TAG.search(value):
        return False
    if category == c.PERSON_NAME:
        return not (_NO_NAME.search(value) or _CONTRACTION.fullmatch(value))
    if category == c.ADDRESS:
        return bool(_STREET.search(value))
    has_shape = category in SHAPED_KINDS and labelled_value(category, value, 0, len(value), "")
    return bool(has_shape or _SPELLED_OUT.fullmatch(value) or "@" in value)


def plausible(spans: Iterable[Span], fields: list[Field]) -> Iterator[Span]:
    """Going by where they stand."""
    scored = {span._replace(score=_SCORE): span for span in spans if not _is_something_else(span)}
    return (scored[span] for span in believed(scored, fields))


def _is_something_else(span: Span) -> bool:
    field, start, end = span[:3]
    is_tag = field.text.endswith(("<", "</"), 0, start) and _TAG_NAME.fullmatch(field.text, start, end)
    is_place = span.category == c.PERSON_NAME and span.text == field.text and _PLACE_KEY.search(field.label[-120:])
    is_price = field.text.endswith(("$", "€", "£", "¥", "₹"), 0, start) and span.text[0].isdigit()
    is_no_secret = span.category == c.SECRET and not (_LIKE_A_PASSWORD.fullmatch(span.text) or _is_called_secret(span))
    return bool(is_tag or is_place or is_price or is_no_secret or _UUID.search(word_around(span)))


def _is_called_secret(span: Span) -> bool:
    """Any word at all can be a password, so it takes a key or a sentence that speaks of one."""
    nearby = span.field.text[max(span.start - _REACH, 0) : span.end + _REACH]
    return not {c.SECRET, TOKEN, PIN, CODE}.isdisjoint(kinds_in(f"{span.field.label[-120:]} {nearby}"))
