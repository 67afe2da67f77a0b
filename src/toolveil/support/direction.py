"""Which way a line of text reads. Shown the wrong way, a sentence in two scripts has its clauses swapped."""

import re
from typing import Literal
from unicodedata import bidirectional

Direction = Literal["ltr", "rtl"]

_VOTES = {"L": -1, "R": 1, "AL": 1}
# A placeholder says nothing of the language around it.
_PLACEHOLDER = re.compile(r"[<\[][A-Z][A-Z0-9_]*[>\]]")


def direction(text: str) -> Direction:
    """That of most words, the first and last counting twice. A browser goes by the first letter, often a name's."""
    if text.isascii():
        return "ltr"
    words = _PLACEHOLDER.sub("", text).split()
    votes = [vote for word in words if (vote := next(filter(None, map(_VOTES.get, map(bidirectional, word))), 0))]
    return "rtl" if votes and (sum(votes) + votes[0] + votes[-1] or votes[0]) > 0 else "ltr"
