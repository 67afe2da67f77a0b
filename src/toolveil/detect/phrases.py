"""Finds any of many phrases as whole words, whatever their case and the punctuation between the words."""

import re
from collections.abc import Iterator
from typing import Any

from toolveil.letters import UNSPACED, WORD_CHAR
from toolveil.payload.layers import fold

_WORD = re.compile(rf"[{UNSPACED}]|\d+|(?:(?!\d){WORD_CHAR})+")
_ONE_WORD_CHAR = re.compile(WORD_CHAR)
_LONGEST_GAP = 3
_MOST_WORDS = 64
_END = ""


def words_of(text: str) -> list[str]:
    return _WORD.findall(fold(text).casefold())


def comparable(value: str, category: str) -> str:
    """One form for the spellings of a value: `(415) 555-0137` and `415.555.0137`, or a name in any case."""
    return fold(value).strip().casefold() if category in ("EMAIL", "IP_ADDRESS") else "".join(words_of(value))


class Phrases:
    """A trie of words. Adding is cheap, which suits a session that learns as it goes."""

    def __init__(self) -> None:
        self._root: dict[str, Any] = {}

    def __bool__(self) -> bool:
        return bool(self._root)

    def add(self, phrase: str, category: str) -> None:
        phrase = fold(phrase)
        words = list(_WORD.finditer(phrase))
        if not words:
            return
        spelled = [word[0].casefold() for word in words]
        # A number is the same with or without its separators.
        for form in (spelled, ["".join(spelled)]) if "".join(spelled).isdigit() else (spelled[:_MOST_WORDS],):
            node = self._root
            for word in form:
                node = node.setdefault(word, {})
            node.setdefault(_END, {}).setdefault(phrase, (category, words[0].start(), len(words) > _MOST_WORDS))

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The longest phrase at each place, as start, end and category."""
        words = list(_WORD.finditer(text))
        resume = 0
        for first, word in enumerate(words):
            node = self._root.get(word[0].casefold())
            if node is None or word.start() < resume:
                continue
            found, last = None, first
            while node is not None:
                if _END in node:
                    found = _place(text, word.start(), words[last].end(), node[_END]) or found
                last += 1
                if last == len(words) or words[last].start() - words[last - 1].end() > _LONGEST_GAP:
                    break
                node = node.get(words[last][0].casefold())
            if found:
                yield found
                resume = found[1]


def _place(text: str, start: int, end: int, phrases: dict[str, tuple[str, int, bool]]) -> tuple[int, int, str] | None:
    """Prefer the phrase exactly as it was given, so that a password's last "!" goes with it."""
    loose = None
    for phrase, (category, lead, is_cut) in phrases.items():
        if start >= lead and text.startswith(phrase, start - lead):
            loose = start - lead, start - lead + len(phrase), category
            break
        if not is_cut:
            loose = start, end, category
    if loose is None or any(splits_a_word(text, edge) for edge in loose[:2]):
        return None
    return loose


def splits_a_word(text: str, edge: int) -> bool:
    return edge > 0 and bool(_ONE_WORD_CHAR.match(text, edge - 1) and _ONE_WORD_CHAR.match(text, edge))
