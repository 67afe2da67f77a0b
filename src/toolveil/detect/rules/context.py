"""What a key, or the words before a value, say that the value is."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from toolveil.detect.rules import vocabulary
from toolveil.detect.rules.vocabulary import HARMLESS
from toolveil.letters import MARKS, UNSPACED

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile(r"[\u0300-\u036f\u093c]")
_WORD = re.compile(rf"[{UNSPACED}\uac00-\ud7af]|(?:[^\W_{UNSPACED}\uac00-\ud7af]|[{MARKS}])+")
_LOOSE_LETTERS = str.maketrans("łıø", "lio")
# Context ends at an earlier value, at a number, or with the sentence or line, unless that line asks for it.
_BOUNDARY = re.compile(r"(?s).*(?:\x00|\d{3}|[a-z]{5}[.!?] |[;。]|(?<![:?])(?<![:?]\r)\n)")
_MOST_WORDS_IN_LABEL = 6
_REACH = 48
_NOT_THE_VALUE = frozenset({"has", "is", "use", "show", "hide", "include", "require", "requires", "enable", "max"})


def words_in(text: str) -> list[str]:
    text = _CAMEL_HUMP.sub(" ", text).casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", text)))
        text = text.translate(_LOOSE_LETTERS)
    return _WORD.findall(text)


def _index(*tables: Mapping[str, str]) -> dict[str, str]:
    return {
        "".join(words_in(phrase)): kind
        for table in tables
        for kind, phrases in table.items()
        for phrase in phrases.split(",")
    }


_IN_SENTENCES = _index(vocabulary.LABELS, vocabulary.CUES)
_IN_KEYS = _index(vocabulary.LABELS, vocabulary.KEYS)
_FILLERS = _index({"filler": vocabulary.FILLERS})
_NUMBERING = re.compile(r"(?<=[A-Za-z])\d{1,2}$")
_ATTACHED_FILLER = re.compile(r"(?:number|nummer|num|no|nr|(?<!s)s|(?<=ss)es)$")


def _label_ending(words: list[str], end: int, labels: Mapping[str, str]) -> tuple[str, int] | None:
    """The kind and the length in words of the longest label that ends at `words[end - 1]`."""
    for start in range(max(end - _MOST_WORDS_IN_LABEL, 0), end):
        if kind := labels.get("".join(words[start:end])):
            return kind, end - start
    return None


@lru_cache(maxsize=4096)
def kind_of_key(key: str) -> str | None:
    """A key is about its last word: `user_password` holds a password, and `password_length` does not."""
    words = words_in(_NUMBERING.sub("", key))
    if words and words[0] in _NOT_THE_VALUE:
        return None
    while words:
        if label := _label_ending(words, len(words), _IN_KEYS):
            return label[0]
        last = words.pop()
        bare = _ATTACHED_FILLER.sub("", last, count=1)
        if bare and (label := _label_ending([*words, bare], len(words) + 1, _IN_KEYS)):
            # "tokens" are counted far more often than they are listed.
            return None if last == "tokens" else label[0]
        if last == "id":
            label = _label_ending(words, len(words), _IN_KEYS)
            return HARMLESS if label and label[0] == HARMLESS else None
        if words and words[-1] + last in _FILLERS:
            words.pop()
        elif not (last in _FILLERS or last.isdigit()):
            return None
    return None


def kind_before(text: str, position: int, most_words: int = 4) -> tuple[str | None, int]:
    """The nearest label before `position` in a sentence, and how many words stand between."""
    window = text[max(position - _REACH, 0) : position]
    if boundary := _BOUNDARY.match(window):
        window = window[boundary.end() :]
    words = words_in(window)
    distance = 0.0
    for end in range(len(words), 0, -1):
        if label := _label_ending(words, end, _IN_SENTENCES):
            return label[0], int(distance)
        word = words[end - 1]
        # A Chinese or Japanese character is about half a word.
        distance += 0 if word in _FILLERS else 0.5 if len(word) == 1 and not word.isascii() else 1
        if distance > most_words:
            break
    return None, 0
