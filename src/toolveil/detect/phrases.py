"""Finds any of many phrases as whole words, whatever their case and the punctuation between the words."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolveil.payload.layers import fold
from toolveil.support.letters import HANGUL, WORD_CHAR, word_pattern

_WORD = re.compile(word_pattern(digits_apart=True))
_NEXT_WORD = re.compile(rf".{{0,3}}?({_WORD.pattern})", re.DOTALL)
# What Korean writes straight after a noun: a title, particles, and "to be" with any of its endings.
_KOREAN_ENDING = (
    "(?:씨|군|양|고객|선생|사장|대표|이사|부장|차장|과장|팀장|대리|사원|교수|박사|회원|환자|학생|팀|측)?님?들?"
    "(?:(?:이|가|은|는|을|를|의|와|과|도|만|에|서|게|께|한테|으로|로|써|부터|까지|처럼|보다|마다|밖에|조차|마저|대로|랑|하고|나|든지?"
    f"|라도|라고|라는|란|야|아|요|뿐|네|용){{0,4}}(?![{HANGUL}])|입니|이[다에었고며라니면지신세죠]|였|예요|인[데가지]|(?:인|임|다)\\b)"
)
_INSIDE_A_WORD = re.compile(rf"(?<={WORD_CHAR}){WORD_CHAR}|(?<=[{HANGUL}])(?=[{HANGUL}])(?!{_KOREAN_ENDING})")
# These two bound the work at each place in a text.
_MOST_WORDS = 64
_MOST_SPELLINGS = 32
_END = ""


def words_of(text: str) -> list[str]:
    return _WORD.findall(fold(text).casefold())


def comparable(value: str, category: str) -> str:
    """One form for the spellings of a value: `(415) 555-0137` and `415.555.0137`, or a name in any case."""
    # Not casefold: straße.example and strasse.example are two domains.
    return fold(value).strip().lower() if category in ("EMAIL", "IP_ADDRESS") else "".join(words_of(value))


def vocabulary_of(texts: Iterable[str]) -> set[str]:
    return {word.casefold() for word in {match[0] for match in _WORD.finditer("\n".join(texts))}}


def may_occur(phrase: str, vocabulary: set[str]) -> bool:
    """False if `Phrases` could not find it in any text that is made of these words."""
    forms = _forms(fold(phrase))
    return vocabulary.issuperset(forms[0][:_MOST_WORDS]) or vocabulary.issuperset(forms[-1])


def _forms(phrase: str) -> tuple[list[str], ...]:
    """The runs of words that stand for a phrase."""
    words = list(map(str.casefold, _WORD.findall(phrase)))
    joined = "".join(words)
    # A number is the same with or without its separators.
    return (words, [joined]) if joined.isdigit() else (words,)


class _Spelling(NamedTuple):
    phrase: str
    category: str
    # How many characters stand before the first word.
    lead: int
    # The trie holds only its first words, so it is found only as it was given.
    is_cut: bool


class Phrases:
    """A trie of words. Adding is cheap, which suits a session that learns as it goes, and safe beside `find`."""

    def __init__(self) -> None:
        self._root: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._root)

    def add(self, phrase: str, category: str) -> None:
        phrase = fold(phrase)
        if not (first := _WORD.search(phrase)):
            return
        for form in _forms(phrase):
            node = self._root
            for word in form[:_MOST_WORDS]:
                node = node.setdefault(word, {})
            spellings = node.get(_END, ())
            if not spellings or all(spelling.phrase != phrase for spelling in spellings):
                new = _Spelling(phrase, category, first.start(), len(form) > _MOST_WORDS)
                node[_END] = (*spellings[1 - _MOST_SPELLINGS :], new)

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The longest phrase at each place, as start, end and category."""
        resume = 0
        for word in _WORD.finditer(text):
            node = self._root.get(word[0].casefold())
            if node is None or word.start() < resume:
                continue
            found, end = None, word.end()
            while node is not None:
                if _END in node:
                    found = _place(text, word.start(), end, node[_END]) or found
                if not (following := _NEXT_WORD.match(text, end)):
                    break
                node, end = node.get(following[1].casefold()), following.end()
            if found:
                yield found
                resume = found[1]


def _place(text: str, start: int, end: int, spellings: tuple[_Spelling, ...]) -> tuple[int, int, str] | None:
    """Prefer the phrase exactly as it was given, so that a password's last "!" goes with it."""
    loose = None
    for phrase, category, lead, is_cut in spellings:
        if start >= lead and text.startswith(phrase, start - lead):
            loose = start - lead, start - lead + len(phrase), category
            break
        if not is_cut:
            loose = start, end, category
    if loose is None or splits_a_word(text, loose[0]) or splits_a_word(text, loose[1]):
        return None
    return loose


def splits_a_word(text: str, edge: int) -> bool:
    return bool(_INSIDE_A_WORD.match(text, edge))
