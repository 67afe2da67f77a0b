"""What a key, or the words before a value, say that the value is."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from toolveil.detect.rules import vocabulary
from toolveil.detect.rules.vocabulary import EVERYDAY, HARMLESS, THING
from toolveil.support.letters import word_pattern

HARMLESS_KEY = "its key names something harmless, such as an order or an id"
HARMLESS_WORDS = "the words before it name something harmless, such as an order or an id"

# What `cat -n`, `grep -n`, a diff or an agent's file tool puts before a line.
MARGIN = re.compile(r"^(?: *+\d++[\t→|]|(?:[\w./-]++:)?\d++:|\+)")

_CAMEL_HUMP = re.compile(r"[A-Z](?:(?<=[a-z].)|(?<=[A-Z].)(?=[a-z]{2}))")
_ACCENT = re.compile(r"[\u0300-\u036f\u093c]")
_WORD = re.compile(word_pattern(digits_apart=False))
_LOOSE_LETTERS = str.maketrans("łıø", "lio")
# Context ends at an earlier value, at a number, or with the sentence or line, unless that line asks for it.
_BOUNDARY = re.compile(r"(?s).*(?:\x00|\d{3}|[a-z]{5}[.!] |[;。]|(?<![:?])(?<![:?]\r)\n)")
# What may stand between a harmless word and the number that it names. A comma or the end of a sentence may not.
_NAMES_IT = re.compile(r"(?:\w|\b\w{1,3}\.|nr\.)[\s\"'`*\[\]()#№:=/>|-]*\Z")
_NUMBER_WORDS = frozenset({"number", "num", "no", "nr", "n", "nº", "nbr", "id", "code", "numero", "nummer", "号"})
_MOST_WORDS_IN_LABEL = 6
_REACH = 64
_NOT_THE_VALUE = frozenset(vocabulary.NOT_THE_VALUE.split())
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


_LABELS = _index(vocabulary.LABELS)
_IN_SENTENCES = _LABELS | _index(vocabulary.CUES)
_HARMLESS_KINDS = (HARMLESS, THING, EVERYDAY)
_IN_KEYS = {
    label: HARMLESS if kind in _HARMLESS_KINDS else kind for label, kind in (_LABELS | _index(vocabulary.KEYS)).items()
}
_FILLERS = _index({"filler": vocabulary.FILLERS})
_LABEL_ENDINGS = {label[start:] for label in (*_IN_SENTENCES, *_IN_KEYS) for start in range(len(label))}
_AFTER_A_NAME = _NUMBER_WORDS | {"is", "番"}
_NUMBERING = re.compile(r"(?<=[A-Za-z])\d{1,2}$")
# Its category says what stood in the key, not what the key holds.
_ENDS_IN_A_PLACEHOLDER = re.compile(r"[A-Z]_(?:\d+>|[\dA-F]{8}\])\W*$")
_ATTACHED_FILLER = re.compile(r"(?:number|nummer|num|no|nr|(?<!s)s|(?<=ss)es)$")


def _label_ending(words: list[str], end: int, labels: Mapping[str, str]) -> tuple[str | None, int]:
    """The kind of the longest label that ends at `words[end - 1]`, and its first word."""
    kind, first, joined, start = None, end, "", end
    while start > 0 and end - start < _MOST_WORDS_IN_LABEL and (joined := words[start - 1] + joined) in _LABEL_ENDINGS:
        start -= 1
        # The letters of "d.o.b." spell a label, but not those of `p in xs`.
        if joined in labels and not (start == end - 2 and len(words[start]) == 1 and joined.isascii()):
            kind, first = labels[joined], start
    return kind, first


def kinds_in(text: str, but: str = "") -> Iterator[str]:
    """The kind of each label anywhere in a short text."""
    words = [word for word in words_in(text) if word != but]
    for end, word in enumerate(words, 1):
        plural = _IN_KEYS.get(word[:-1]) if word.endswith("s") else None
        if kind := _label_ending(words, end, _IN_KEYS)[0] or plural:
            yield kind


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
    words = words_in(key if key.lower() in _IN_KEYS else _NUMBERING.sub("", key))
    if (words and words[0] in _NOT_THE_VALUE) or _ENDS_IN_A_PLACEHOLDER.search(key):
        return None
    while words:
        if kind := _label_ending(words, len(words), _IN_KEYS)[0]:
            return kind
        last = words.pop()
        bare = _ATTACHED_FILLER.sub("", last, count=1)
        if bare and (kind := _label_ending([*words, bare], len(words) + 1, _IN_KEYS)[0]):
            # "tokens" are counted far more often than they are listed.
            return None if last == "tokens" else kind
        if last == "id":
            return HARMLESS if _label_ending(words, len(words), _IN_KEYS)[0] == HARMLESS else None
        if words and words[-1] + last in _FILLERS:
            words.pop()
        elif not (last in _FILLERS or last.isdigit()):
            return None
    return None


def _sentence_before(text: str, position: int) -> str:
    window = text[max(position - _REACH, 0) : position]
    return window[boundary.end() :] if (boundary := _BOUNDARY.match(window)) else window


def kind_before(text: str, position: int, most_words: int = 4) -> tuple[str | None, int]:
    """The nearest label before `position` in a sentence, and how many words stand between."""
    window = _sentence_before(text, position)
    words = words_in(window)
    distance = 0.0
    for end in range(len(words), 0, -1):
        kind, first = _label_ending(words, end, _IN_SENTENCES)
        if kind in _HARMLESS_KINDS:
            # In "phone on the ticket: ...", the ticket only says whose phone.
            is_aside = kind != HARMLESS and (words[end:] == ["is"] or (end == len(words) and ":" in window[-3:]))
            labels = (_label_ending(words, last, _LABELS)[0] for last in range(first - 1, max(first - 5, 0), -1))
            owner = next((label for label in labels if label), None) if is_aside and "," not in window else None
            return (owner, 1) if owner and owner not in _HARMLESS_KINDS else (HARMLESS, int(distance))
        if kind:
            return kind, int(distance)
        word = words[end - 1]
        # A Chinese or Japanese character is about half a word.
        distance += 0 if word in _FILLERS else 0.5 if len(word) == 1 and not word.isascii() else 1
        if distance > most_words:
            break
    return None, 0


def is_named_harmless(text: str, position: int, category: str, *, is_unmistakable: bool = False) -> bool:
    """Whether the words before a number that has the shape of `category` name it as something else."""
    clause = _sentence_before(text, position).rpartition(", ")[2]
    if not (link := _NAMES_IT.search(clause[-16:])):
        return False
    words = words_in(clause)
    end = len(words)
    while not (label := _label_ending(words, end, _IN_SENTENCES))[0] and end and words[end - 1] in _AFTER_A_NAME:
        end -= 1
    kind, first = label
    # The loose letters of `<a b="A` do not spell ABA.
    if kind not in _HARMLESS_KINDS or (end - first > 2 and words[first].isascii() and len(words[first]) == 1):
        return False
    is_certain = kind == HARMLESS or "#" in link[0] or "№" in link[0] or bool(_NUMBER_WORDS.intersection(words[end:]))
    # A personal label beats a harmless one, and a cue such as "call" beats one that is not certain.
    personal = _LABELS if is_certain else _IN_SENTENCES
    if any(_label_ending(words, last, personal)[0] == category for last in range(1, first + 1)):
        return False
    if is_certain:
        return True
    # "Lot 123-45-6789" and "your order 415-555-0137" are named, but not what follows "in case" or "for my order:".
    return not is_unmistakable and (first == 0 or (kind == THING and ":" not in link[0] and "-" not in link[0]))
