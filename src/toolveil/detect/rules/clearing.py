"""Where a rule says why it leaves something that it nearly took. On an ordinary call nobody listens."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Start, end, category and the name of the rule.
Match = tuple[int, int, str, str]

_HEARD: ContextVar[list[tuple[Match, str]] | None] = ContextVar("cleared", default=None)


def cleared(match: Match, why: str) -> bool:
    """Whether there is a reason to leave the match. `why` is empty if there is none, and quotes nothing of the text."""
    if why and (heard := _HEARD.get()) is not None:
        heard.append((match, why))
    return bool(why)


@contextmanager
def listening() -> Iterator[list[tuple[Match, str]]]:
    heard: list[tuple[Match, str]] = []
    before = _HEARD.set(heard)
    try:
        yield heard
    finally:
        _HEARD.reset(before)
