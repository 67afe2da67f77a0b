"""What one request may have restored.

All conversations share a vault, since nothing in a request says reliably whose it is: credentials are shared and
refreshed. So a request gets back only tokens for values that its own history holds.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from contextlib import contextmanager

from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.tokens import MemoryTokens, PartlyStored, Tokens
from toolveil.placeholders import Values, token_category
from toolveil.store.chain import Entry


class _Granted:
    """Issues any token, and gives the values of only those that are `granted`."""

    def __init__(self, tokens: Tokens) -> None:
        self.all = tokens
        self.granted: set[str] = set()
        self.restored: dict[str, str] = {}

    def values_of(self, tokens: Collection[str]) -> dict[str, str]:
        granted = self.granted.intersection(tokens)
        return self.all.values_of(granted) if granted else {}

    def issue(self, values: Values, present: Container[str], doubtful: Container[str]) -> dict[str, str]:
        return self.all.issue(values, present, doubtful)

    @contextmanager
    def redeem(
        self, tokens: Collection[str], consume: bool, spread: bool, entry: Callable[[Collection[str]], Entry]
    ) -> Iterator[dict[str, str]]:
        with self.all.redeem(self.granted.intersection(tokens), consume, spread, entry) as values:
            yield values
        self.restored |= values


class RequestMemory(Memory):
    """`learn_literals_like` is asked before a text is taken for a placeholder that cannot be filled in."""

    def __init__(self, pipeline: Pipeline, learn_literals_like: Callable[[str], None]) -> None:
        store, policy = pipeline.store, pipeline.policy
        vault = store.vaults.open_lasting(pipeline.account, policy.slug, "proxy", policy.store.retention_days)
        self.unstored = policy.store.never_store
        self._in_memory = MemoryTokens(store.audit.append)
        self._tokens = _Granted(PartlyStored(vault, self._in_memory, self.unstored))
        self._learn_literals_like = learn_literals_like
        self._asked: set[str] = set()
        super().__init__(store, "", vault, self._tokens)
        self.resume(pipeline.recollections)

    @property
    def granted(self) -> set[str]:
        return self._tokens.granted

    @property
    def restored(self) -> dict[str, str]:
        """The values that the reply has been given so far, by token."""
        return self._tokens.restored

    def is_literal(self, text: str) -> bool:
        if text not in self._asked:
            self._asked.add(text)
            self._learn_literals_like(text)
        return super().is_literal(text)

    def look_up(self, tokens: Collection[str]) -> dict[str, str]:
        return self._tokens.all.values_of(tokens)

    def learn_again(self, values: Iterable[tuple[str, str, str]]) -> None:
        super().learn_again(values := list(values))
        for _, token, value in values:
            if token and token_category(token) in self.unstored:
                self._in_memory.adopt(token, value)
