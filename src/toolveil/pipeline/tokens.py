"""Where a conversation keeps its tokens."""

import threading
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Protocol

from toolveil.payload import Edit, Field
from toolveil.placeholders import Values, new_token
from toolveil.store.chain import Entry
from toolveil.store.vault import Vault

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

    def adopt(self, token: str, value: str) -> None:
        """One that was issued elsewhere."""
        with self._lock:
            self._values[token] = value
            self._tokens.setdefault(value, token)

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


class PartlyStored:
    """Tokens in a vault, but for those of the `unstored` categories."""

    def __init__(self, vault: Vault, in_memory: MemoryTokens, unstored: Container[str]) -> None:
        self._vault, self._in_memory, self._unstored = vault, in_memory, unstored
        self._unstored_values: set[str] = set()

    def values_of(self, tokens: Collection[str]) -> dict[str, str]:
        return self._vault.values_of(tokens) | self._in_memory.values_of(tokens)

    def issue(self, values: Values, present: Container[str], doubtful: Container[str]) -> dict[str, str]:
        # A value that was a secret once is not stored for being taken for something else later.
        self._unstored_values.update(value for value, category in values.items() if category in self._unstored)
        unstored = {value: category for value, category in values.items() if value in self._unstored_values}
        stored = {value: category for value, category in values.items() if value not in unstored}
        tokens = self._vault.issue(stored, present, doubtful) if stored else {}
        return tokens | self._in_memory.issue(unstored, present, doubtful)

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        unstored = self._in_memory.values_of(tokens)
        stored = [token for token in tokens if token not in unstored]
        with ExitStack() as redeeming:
            # The vault's transaction is the inner one, so that it has ended when the other writes its record.
            values = dict(redeeming.enter_context(self._in_memory.redeem(unstored, consume, spread, entry)))
            if stored:
                values |= redeeming.enter_context(self._vault.redeem(stored, consume, spread, entry))
            yield values
