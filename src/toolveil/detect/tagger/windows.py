"""Which tokens of a text the encoder reads, and in what pieces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

WINDOW = 128
# Tokens that are read around a doubtful one, and that consecutive windows share.
BEFORE, AFTER = 14, 10
# Each window reads the context again, so a shorter gap saves nothing.
_WORTH_SKIPPING = 6


class Window(NamedTuple):
    start: int
    end: int
    # The part whose answers are kept: near an edge, the next window knows better.
    keep_start: int
    keep_end: int


def stretches(doubts: Sequence[int], length: int) -> Iterator[tuple[int, int]]:
    """The doubtful tokens with their surroundings. Neighbours are joined."""
    start = end = 0
    for doubt in doubts:
        if not end:
            start = max(doubt - BEFORE, 0)
        elif doubt - BEFORE > end + _WORTH_SKIPPING:
            yield start, end
            start = doubt - BEFORE
        end = min(doubt + AFTER + 1, length)
    if end:
        yield start, end


def windows(start: int, end: int) -> Iterator[Window]:
    keep_start = start
    while start + WINDOW < end:
        keep_end = start + WINDOW - AFTER
        yield Window(start, start + WINDOW, keep_start, keep_end)
        start, keep_start = keep_end - BEFORE, keep_end
    yield Window(start, end, keep_start, end)
