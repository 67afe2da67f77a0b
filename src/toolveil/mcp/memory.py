"""A server's tokens, which outlive the connection.

Which vault a server has depends only on how the user configured it. A server that could talk its way into another
vault, by its name or by the names of its tools, would be handed the values in it.
"""

import secrets
from collections.abc import Callable, Collection, Container, Iterator
from contextlib import ExitStack, contextmanager

from toolveil.categories import SECRET
from toolveil.mcp.links import outside_links
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.tokens import MemoryTokens, Place
from toolveil.placeholders import Values
from toolveil.store.chain import Entry
from toolveil.store.vault import Vault


class ServerMemory(Memory):
    """A server is inside if the policy says so of every tool name. Those share a vault, and any other has its own."""

    def __init__(self, pipeline: Pipeline, identity: list[str]) -> None:
        store, policy = pipeline.store, pipeline.policy
        is_inside = "*" in policy.tools and policy.tools["*"].inside
        self._server = store.keys.digest("mcp server", *identity).hex()[:32]
        name = "inside" if is_inside else self._server
        self._lasting = store.vaults.open_lasting(pipeline.account, policy.slug, name, policy.store.retention_days)
        unstored = {*policy.store.never_store, *(() if is_inside else [SECRET])}
        tokens = _PartlyStored(self._lasting, MemoryTokens(store.audit.append), unstored)
        super().__init__(store, secrets.token_hex(16), self._lasting, tokens)
        self._sent_here: set[str] = set()

    def note_sent(self, tool_name: str, tokens: Collection[str]) -> None:
        if new := set(tokens) - self._sent_here:
            self._lasting.mark_sent(new, self._server)
            self._sent_here.update(new)

    def may_get_back(self, tool_name: str) -> bool:
        return True

    def returnable(self, tool_name: str, places: list[Place]) -> list[Place]:
        """What was sent to any of the server's tools, on any connection."""
        places = outside_links(places)
        others = {token.text for _, token in places} - self._sent_here
        unsent = others - self._lasting.sent_among(others, self._server) if others else others
        return [(field, token) for field, token in places if token.text not in unsent]


class _PartlyStored:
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
