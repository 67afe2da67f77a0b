"""From a probability for each token to spans of whole words."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from toolveil import categories as c
from toolveil.support.letters import word_pattern

# Class 0 is "not personal".
LABELS = ("", *c.BUILT_IN)

Probabilities = NDArray[np.float32]

_UNIT = re.compile(word_pattern(digits_apart=True))
_ALPHANUMERIC = re.compile(r"[A-Za-z0-9]")
_SECRET_SYMBOLS = "!#$%&*+-=?@^_~"
# Half a value is as bad as all of it, so the word next to a find needs less evidence than the find did.
_NEIGHBOUR_SHARE = 0.75
_JOINERS = {
    c.PERSON_NAME: re.compile(r"[ .'’·・_+-]{0,2}"),
    c.SECRET: re.compile(r"[^\s\"',;\x00]{0,4}| "),
}
_ANY_JOINER = re.compile(r"[^\n\x00\"|;]{0,3}")


def decode(
    text: str, tokens: NDArray[np.intp], probabilities: Probabilities, threshold: float
) -> Iterator[tuple[int, int, str, float]]:
    """Each span's start, end, category and the probability of its surest word.

    `probabilities` has a row for each token and a column for each label; `tokens` has their starts and ends.
    """
    units = [match.span() for match in _UNIT.finditer(text)]
    if not units:
        return
    # A word's probabilities are the mean of its tokens'.
    bounds = np.array(units)
    first = np.searchsorted(tokens[:, 1], bounds[:, 0], side="right")
    last = np.searchsorted(tokens[:, 0], bounds[:, 1], side="left")
    totals = np.concatenate([np.zeros((1, len(LABELS))), probabilities.cumsum(axis=0, dtype=np.float64)])
    by_unit = (totals[last] - totals[first])[:, 1:] / np.maximum(last - first, 1)[:, None]
    sums = by_unit.sum(axis=1)
    personal, likeliest = sums.tolist(), by_unit.argmax(axis=1).tolist()

    def joins(previous: int, index: int) -> bool:
        gap = text[units[previous][1] : units[index][0]]
        is_one_number = gap in ("-", ".") and text[units[previous][0]].isdigit() and text[units[index][0]].isdigit()
        same_kind = likeliest[previous] == likeliest[index] or not gap or is_one_number
        joiner = _JOINERS.get(LABELS[likeliest[index] + 1], _ANY_JOINER)
        return previous == index - 1 and same_kind and bool(joiner.fullmatch(gap))

    runs: list[list[int]] = []
    for index in np.flatnonzero(sums >= threshold * _NEIGHBOUR_SHARE).tolist():
        if runs and joins(runs[-1][-1], index):
            runs[-1].append(index)
        else:
            runs.append([index])
    likelihoods = [max(personal[run[0] : run[-1] + 1]) for run in runs]
    for place, run in enumerate(runs):
        # A run that is weak by itself still counts when it touches one that is not.
        if likelihoods[place] >= threshold or any(
            likelihoods[near] >= threshold and _touch(runs[near], run, units)
            for near in (place - 1, place + 1)
            if 0 <= near < len(runs)
        ):
            labels = {likeliest[index] for index in run}
            category = LABELS[1 + (labels.pop() if len(labels) == 1 else int(by_unit[run].sum(axis=0).argmax()))]
            start, end = units[run[0]][0], units[run[-1]][1]
            yield *_whole(text, start, end, category), category, likelihoods[place]


def _touch(one: list[int], other: list[int], units: list[tuple[int, int]]) -> bool:
    left, right = sorted((one, other))
    return units[right[0]][0] - units[left[-1]][1] <= 1


def _whole(text: str, start: int, end: int, category: str) -> tuple[int, int]:
    """Codes mix letters and digits, and passwords end in symbols. A name may stand next to a year."""
    if category != c.PERSON_NAME:
        symbols = _SECRET_SYMBOLS if category == c.SECRET else ""
        while start and _ALPHANUMERIC.match(text, start - 1) and _ALPHANUMERIC.match(text, start):
            start -= 1
        while end < len(text) and _ALPHANUMERIC.match(text, end) and _ALPHANUMERIC.match(text, end - 1):
            end += 1
        tail = text[end : end + 4]
        rest = tail.lstrip(symbols)
        if not rest[:1].isalnum():
            end += len(tail) - len(rest)
    if category == c.PHONE:
        start -= text.endswith("(", 0, start) and ")" in text[start:end]
        start -= text.endswith("+", 0, start)
    return start, end
