"""A value that is known, or was found once, is found everywhere after."""

import re
import threading
from collections.abc import Iterable, Iterator

from toolveil import categories
from toolveil.detect import SURE, Scan, Span
from toolveil.detect.evidence import believed
from toolveil.detect.phrases import Phrases, may_occur, vocabulary_of, words_of
from toolveil.payload import Kind
from toolveil.support import forks

# Alone, these names are as often a word, a month or a place. They need fresh detection each time.
_ALSO_WORDS = frozenset(
    """
    ada alba amber angel april archer art asia august aurora austin autumn baker banks bar barber basil bay bear bell
    berlin berry best bill bird bishop black blue bob bond book booth branch brook brooks brown buck bush butler
    carol carpenter case cash chance chandler charity charlotte chase cherry chester china chip christian chuck church
    clay cliff cook cooper crane cross crystal daisy dakota dale dallas dawn day dean denver destiny diamond dixon
    doe don dot drew duke earl east eve faith farmer fern field fields fisher flint flora florence ford forest foster
    fox frank free frost gale gardner gates gene georgia ginger glen gold golden good grace grant gray green grey guy
    hall hamilton harmony harper hazel heath heather hill holly honey hope house houston hunt hunter india iris israel
    ivy jack jackson jade jan jasmine jay jersey jordan joy judge julia june key king kit knight lake lamb lance lane
    law lee light lily lincoln little london long love low luz madison major mar mark march marina marsh marshall mason
    max may maya melody mercedes mercy miles miller mills min moon moss new nice noble norm north nova ocean olive
    orlando page paris park parks pat patience paz pearl penny pepper peter phoenix pierce piper pool pope poppy
    porter post potter power powers price prince queen rain ram ray read reed regina rice rich river rivers rob robin
    rock rocky rod roman rosa rose ruby rush rusty sage sandy santiago savannah scout sharp short sierra silver sky
    small smart smith snow sol son south spring star sterling stone storm street strong sue summer sun sunny swift
    sydney tanner taylor test trinity turner user van victor victoria violet virginia wade walker wall ward washington
    waters weeks wells west white will willow winter wise wolf wood woods young
    """.split()  # noqa: SIM905
)
_SHORTEST_NUMBER = 7
_ID_START = re.compile(r"(?<![\w/-])[a-z_]*\Z")
_USER_ID = re.compile(r"[a-z]{1,30}_[a-z]{1,30}_\d{2,8}(?![\w-]|\.\w)")

# Two words apart, or as many Chinese characters as a family and a given name have together.
_SEVERAL_WORDS = re.compile(r"\w\W*\s\W*\w")
_FULL_NAME = re.compile(r"[^\W\d_][_.+·・][^\W\d_]|[\u3400-\u9fff]{3}")


def spreads(span: Span) -> bool:
    """Whether a find is looked for in other places and later calls. A doubtful single word may be a mistake."""
    if span.detector == "referee":  # a verdict holds only for the span that it was asked about
        return False
    if span.score >= SURE or _SEVERAL_WORDS.search(span.text):
        return True
    return span.category == categories.PERSON_NAME and bool(_FULL_NAME.search(span.text))


def is_distinctive(value: str, category: str, *, is_declared: bool = False) -> bool:
    """Whether seeing this text again is enough to know that it is the same value."""
    words = words_of(value)
    joined = "".join(words)
    if joined.isdigit():
        return len(joined) >= _SHORTEST_NUMBER
    if category == categories.PERSON_NAME:
        return len(joined) >= (3 if joined.isascii() else 2) and (len(words) > 1 or joined not in _ALSO_WORDS)
    if is_declared:
        return len(joined) >= 3
    # A password such as "welcome" is a word too.
    may_be_a_word = value.isalpha() and len(words) == 1 and len(value) < 12 and (value[1:].islower() or value.isupper())
    return len(joined) >= 5 and not may_be_a_word


class KnownValues:
    """It also finds what `beside` knows, and teaches that nothing."""

    def __init__(self, values: Iterable[tuple[str, str]] = (), beside: "KnownValues | None" = None) -> None:
        self._phrases = Phrases()
        self._beside = beside._phrases if beside is not None else None
        self._learned: set[tuple[str, str]] = set()
        self._learning = threading.Lock()
        if values:
            self.learn(values)

    def __len__(self) -> int:
        return len(self._learned)

    def learn(self, values: Iterable[tuple[str, str]], *, is_declared: bool = False) -> None:
        """Take (category, value) pairs that were found, or that the user declared."""
        with forks.postponed(), self._learning:
            for category, value in dict.fromkeys(values):
                if (category, value) not in self._learned and is_distinctive(value, category, is_declared=is_declared):
                    self._phrases.add(value, category)
                    self._learned.add((category, value))

    def detect(self, scan: Scan) -> Iterator[Span]:
        if not (tries := [phrases for phrases in (self._phrases, self._beside) if phrases]):
            return
        found: dict[str, list[tuple[int, int, str]]] = {}  # large payloads repeat their keys
        for field in scan.fields:
            if (text := scan.remaining(field)) not in found:
                found[text] = [place for phrases in tries for place in phrases.find(text)]
                found[text].sort(key=lambda place: (place[0], -place[1]))
            for start, end, category in found[text]:
                if category == categories.PERSON_NAME and _is_part_of_user_id(text, start):
                    continue
                if field.kind is Kind.STRING or not _is_part_of_identifier(text, start, end):
                    yield Span(field, start, end, category, "known")


def repeats(scan: Scan, found: list[Span]) -> Iterator[Span]:
    """The other places in this call where the values stand."""
    # Most values stand only once, and ruling one out costs far less than learning it.
    vocabulary = vocabulary_of(set(map(scan.remaining, scan.fields)))

    def places_of(spans: Iterable[Span]) -> Iterator[Span]:
        values = dict.fromkeys((span.category, span.text) for span in spans)
        return KnownValues(value for value in values if may_occur(value[1], vocabulary)).detect(scan)

    yield from places_of(span for span in found if span.score >= SURE and spreads(span))
    if doubtful := [span for span in found if span.score < SURE and spreads(span)]:
        yield from believed(places_of(doubtful), scan.fields)  # or two words of a comment could rename a function


def _is_part_of_user_id(text: str, start: int) -> bool:
    """Tools look things up by ids such as `mia_li_3668`, so those stay. A file name has an ending."""
    before = _ID_START.search(text, max(start - 30, 0), start)
    return bool(before and _USER_ID.match(text, before.start()))


def _is_part_of_identifier(text: str, start: int, end: int) -> bool:
    """One word of a longer key, or some digits of a longer number, is a coincidence that would block the call."""
    return text[start:end].isalnum() and end - start < len(text) and " " not in text
