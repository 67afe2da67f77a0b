"""Which of many patterns a text holds, in one pass."""

from collections.abc import Iterable
from functools import cached_property

import re2


class Signs:
    """The patterns are RE2's, which cannot look around."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = list(patterns)

    @cached_property
    def _set(self) -> re2.Set:
        compiled = re2.Set.SearchSet()
        for pattern in self._patterns:
            compiled.Add(pattern)
        compiled.Compile()
        return compiled

    def found_in(self, text: str) -> list[int]:
        """The places of the patterns that match, in order."""
        return sorted(self._set.Match(text.encode(errors="replace")) or ())
