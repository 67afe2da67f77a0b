"""Which tokens of a text the encoder reads, and in what pieces."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

WINDOW = 160
# Tokens that are read around a suspect one, and that consecutive windows share.
BEFORE, AFTER = 24, 16


class Window(NamedTuple):
    start: int
    end: int
    # The part whose answers are kept: near an edge, the next window knows better.
    keep_start: int
    keep_end: int


def stretches(suspects: Sequence[int], length: int) -> Iterator[tuple[int, int]]:
    """The suspect tokens with their surroundings. Neighbours are joined."""
    start = end = 0
    for suspect in suspects:
        if suspect - BEFORE > end:
            if end:
                yield start, end
            start = suspect - BEFORE
        end = min(suspect + AFTER + 1, length)
    if end:
        yield start, end


def windows(start: int, end: int) -> Iterator[Window]:
    keep_start = start
    while start + WINDOW < end:
        keep_end = start + WINDOW - AFTER
        yield Window(start, start + WINDOW, keep_start, keep_end)
        start, keep_start = keep_end - BEFORE, keep_end
    yield Window(start, end, keep_start, end)
