"""Where a conversation keeps its tokens."""

import threading
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from toolveil.payload import Edit, Field
from toolveil.placeholders import Values, new_token
from toolveil.store.chain import Entry

# A stretch of a field, with the token that it stands for.
Place = tuple[Field, Edit]


class Tokens(Protocol):
    """`Vault` explains the methods."""

    def values_of(self, tokens: Collection[str]) -> dict[str, str]: ...

    def issue(self, values: Values, present: Container[str], doubtful: Container[str]) -> dict[str, str]: ...

    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> AbstractContextManager[dict[str, str]]: ...


class MemoryTokens:
    """As a `Vault`, for a conversation that stays in one process. There, `Memory` alone knows what spreads."""

    def __init__(self, record: Callable[[Entry], None]) -> None:
        self._record = record
        self._tokens: dict[str, str] = {}
        self._values: dict[str, str] = {}
        # Re-entrant, since an interrupt can leave `redeem` suspended for as long as its traceback is kept.
        self._lock = threading.RLock()

    def values_of(self, tokens: Collection[str]) -> dict[str, str]:
        with self._lock:
            return {token: self._values[token] for token in tokens if token in self._values}

    def issue(self, values: Values, present: Container[str], doubtful: Container[str]) -> dict[str, str]:
        with self._lock:
            for value, category in values.items():
                if value not in self._tokens:
                    token = new_token(category, self._values, present)
                    # In this order, an interrupt cannot leave a token that is handed out and never restored.
                    self._values[token] = value
                    self._tokens[value] = token
            return {value: self._tokens[value] for value in values}

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        with self._lock:
            values = self.values_of(tokens)
            yield values
            if values:
                self._record(entry(values))
            for token in values if consume else ():
                self._tokens.pop(self._values[token], None)
                del self._values[token]
