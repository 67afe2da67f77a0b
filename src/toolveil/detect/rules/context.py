"""What a key, or the words before a value, say that the value is."""

import re
import unicodedata
from collections.abc import Mapping

from toolveil.detect.rules import vocabulary
from toolveil.detect.rules.vocabulary import HARMLESS
from toolveil.support.letters import MARKS, UNSPACED

_CAMEL_HUMP = re.compile(r"[A-Z](?:(?<=[a-z].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ACCENT = re.compile(r"[\u0300-\u036f\u093c]")
_WORD = re.compile(rf"[{UNSPACED}\uac00-\ud7af]|(?:[^\W_{UNSPACED}\uac00-\ud7af]++|[{MARKS}])++")
_LOOSE_LETTERS = str.maketrans("łıø", "lio")
# Context ends at an earlier value, at a number, or with the sentence or line, unless that line asks for it.
_BOUNDARY = re.compile(r"(?s).*(?:\x00|\d{3}|[a-z]{5}[.!?] |[;。]|(?<![:?])(?<![:?]\r)\n)")
_MOST_WORDS_IN_LABEL = 6
_REACH = 48
_NOT_THE_VALUE = frozenset({"has", "is", "use", "show", "hide", "include", "require", "requires", "enable", "max"})
_MOST_KEYS_CACHED = 4096
# By hash, since what stands where a key would can be a name, which must not outlive its call.
_kinds_by_hash: dict[int, str | None] = {}


def words_in(text: str) -> list[str]:
    text = _CAMEL_HUMP.sub(lambda capital: " " + capital[0], text).casefold()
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
_LABEL_ENDINGS = {label[start:] for label in (*_IN_SENTENCES, *_IN_KEYS) for start in range(len(label))}
_NUMBERING = re.compile(r"(?<=[A-Za-z])\d{1,2}$")
_ATTACHED_FILLER = re.compile(r"(?:number|nummer|num|no|nr|(?<!s)s|(?<=ss)es)$")


def _label_ending(words: list[str], end: int, labels: Mapping[str, str]) -> str | None:
    """The kind of the longest label that ends at `words[end - 1]`."""
    kind, joined, start = None, "", end
    while start > 0 and end - start < _MOST_WORDS_IN_LABEL and (joined := words[start - 1] + joined) in _LABEL_ENDINGS:
        kind, start = labels.get(joined, kind), start - 1
    return kind


def kind_of_key(key: str) -> str | None:
    """A key is about its last word: `user_password` holds a password, and `password_length` does not."""
    try:
        return _kinds_by_hash[hash(key)]
    except KeyError:
        if len(_kinds_by_hash) >= _MOST_KEYS_CACHED:
            _kinds_by_hash.clear()
    kind = _kinds_by_hash[hash(key)] = _kind_of_key(key)
    return kind


def _kind_of_key(key: str) -> str | None:
    words = words_in(_NUMBERING.sub("", key))
    if words and words[0] in _NOT_THE_VALUE:
        return None
    while words:
        if kind := _label_ending(words, len(words), _IN_KEYS):
            return kind
        last = words.pop()
        bare = _ATTACHED_FILLER.sub("", last, count=1)
        if bare and (kind := _label_ending([*words, bare], len(words) + 1, _IN_KEYS)):
            # "tokens" are counted far more often than they are listed.
            return None if last == "tokens" else kind
        if last == "id":
            return HARMLESS if _label_ending(words, len(words), _IN_KEYS) == HARMLESS else None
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
        if kind := _label_ending(words, end, _IN_SENTENCES):
            return kind, int(distance)
        word = words[end - 1]
        # A Chinese or Japanese character is about half a word.
        distance += 0 if word in _FILLERS else 0.5 if len(word) == 1 and not word.isascii() else 1
        if distance > most_words:
            break
    return None, 0
