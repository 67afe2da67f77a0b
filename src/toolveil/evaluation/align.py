"""Works out which characters of a text are still there in its redacted form, from the two texts alone."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from toolveil.placeholders import placeholder_pattern

# Only the asterisks of a mask are its own. The initial, domain or last digits beside them are the value's.
_MASK = r"\*{3,}#?"
# These need not have stood side by side.
_LAST_DIGITS = re.compile(r"(?<=\*#)[0-9]{4}")
# What a number inside JSON text is reshaped to.
ZERO = re.compile(r"(?<![^\s:,\[])0(?=\s*(?:[,\]}]|\Z))")
# The gateway's own pattern refuses a hash that runs on into the text after it.
_HASH = r"sha256::[0-9a-f]{32}"
_TELLING_RUN = 8
_WORD = re.compile(r"[^\W_]+")


class Alignment(NamedTuple):
    kept: list[bool]
    # The category that a placeholder names, by where the stretch that it replaced starts.
    names: dict[int, str]


class Aligner:
    """Knows the placeholders of the given categories, and no others: `<MIRA_HOLT_1>` hides nothing."""

    def __init__(self, categories: Iterable[str]) -> None:
        forms = f"(?P<written>{placeholder_pattern(categories, None).pattern}|{_HASH})|{_MASK}"
        self._plain = re.compile(forms)
        self._with_zero = re.compile(f"{forms}|{ZERO.pattern}")

    def exact(self, before: str, after: str, costs: Sequence[int], *, zeros: bool) -> Alignment | None:
        """If `after` is `before` with stretches of it replaced by placeholders.

        `costs` has a price for keeping each character. Where several alignments fit, the tool cannot tell them
        apart either, and the cheapest is taken.
        """
        pieces, names = self._split(before, after, self._with_zero if zeros else self._plain)
        if len(pieces) == 1:
            return Alignment([True] * len(before), {}) if before == after else None
        if not (before.startswith(pieces[0]) and before.endswith(pieces[-1])):
            return None
        first, last = len(pieces[0]), len(before) - len(pieces[-1])
        middle = _place(pieces[1:-1], before, costs, first + 1, last - 1, gap=1) if first < last else None
        if middle is None:
            return None
        starts = [0, *middle, last]
        ends = (start + len(piece) for start, piece in zip(starts, pieces, strict=True))
        return Alignment(_mask(len(before), starts, pieces), dict(zip(ends, names, strict=False)))

    def loose(self, before: str, after: str, costs: Sequence[int]) -> Alignment | None:
        """If the words of `after` stand in `before` in their order: text was deleted, or punctuation changed."""
        places = [index for index, character in enumerate(before) if character.isalnum()]
        letters = "".join(before[index] for index in places)
        after = _LAST_DIGITS.sub(lambda match: " ".join(match[0]), after)
        words = _WORD.findall(" ".join(self._split(before, after, self._with_zero)[0]))
        starts = _place(words, letters, [costs[index] for index in places], 0, len(letters), gap=0)
        if starts is None:
            return None
        is_kept = dict(zip(places, _mask(len(letters), starts, words), strict=True))
        # Punctuation goes with the letter before it.
        kept = accumulate(range(len(before)), lambda last, index: is_kept.get(index, last), initial=True)
        return Alignment(list(kept)[1:], {})

    def serials(self, after: str) -> set[str]:
        """The `telltales` of the placeholders' own numbers, where a value could hide: `[PHONE_55550137]`."""
        written = (match["written"] for match in self._plain.finditer(after))
        return {run for text in written if text for run in telltales(_WORD.findall(text)[-1])}

    @staticmethod
    def _split(before: str, after: str, pattern: re.Pattern[str]) -> tuple[list[str], list[str]]:
        """The text around the placeholders, and what each names. One that the input already held is plain text."""
        held = {match["written"] for match in pattern.finditer(before)} - {None}
        pieces: list[str] = []
        names: list[str] = []
        position = 0
        for match in pattern.finditer(after):
            if match[0] in held:
                continue
            if match.start() > position or not names:
                pieces.append(after[position : match.start()])
                names.append(match[0][1:].rpartition("_")[0])
            position = match.end()
        return [*pieces, after[position:]], names


def telltales(text: str) -> set[str]:
    """Runs of letters and digits that two texts do not share by chance."""
    letters = "".join(_WORD.findall(text.lower()))
    starts = range(max(len(letters) - _TELLING_RUN, 0) + 1) if len(letters) > 2 else ()
    return {letters[start : start + _TELLING_RUN] for start in starts}


def _mask(length: int, starts: Sequence[int], pieces: Sequence[str]) -> list[bool]:
    kept = [False] * length
    for start, piece in zip(starts, pieces, strict=True):
        kept[start : start + len(piece)] = [True] * len(piece)
    return kept


def _starts(piece: str, text: str, first: int, last: int) -> Iterator[int]:
    while (first := text.find(piece, first, last + len(piece))) >= 0:
        yield first
        first += 1


class _Step(NamedTuple):
    end: int
    cost: int
    start: int
    previous: "_Step | None"


def _place(pieces: Sequence[str], text: str, costs: Sequence[int], low: int, high: int, gap: int) -> list[int] | None:
    """The cheapest way to find the pieces in `text[low:high]`, in order and at least `gap` apart."""
    latest = []
    for piece in reversed(pieces):
        if (start := text.rfind(piece, low, max(high, 0))) < 0:
            return None
        latest.append(start)
        high = start - gap
    total = [0, *accumulate(costs)]
    # The ways to place the pieces so far. One that ends later is only worth keeping if it is cheaper.
    ways = [_Step(low - gap, 0, 0, None)]
    for piece, last in zip(pieces, reversed(latest), strict=True):
        ends, earlier, ways = [way.end for way in ways], ways, []
        for start in _starts(piece, text, ends[0] + gap, last):
            best = earlier[bisect_right(ends, start - gap) - 1]
            cost = best.cost + total[start + len(piece)] - total[start]
            if not ways or cost < ways[-1].cost:
                ways.append(_Step(start + len(piece), cost, start, best))
    starts, step = [], ways[-1]
    while step.previous is not None:
        starts.append(step.start)
        step = step.previous
    return starts[::-1]
