"""A server's tokens, which outlive the connection.

Which vault a server has depends only on how the user configured it. A server that could talk its way into another
vault, by its name or by the names of its tools, would be handed the values in it.
"""

import secrets
from collections.abc import Collection

from toolveil.categories import SECRET
from toolveil.mcp.links import outside_links
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.steps import Pipeline
from toolveil.pipeline.tokens import MemoryTokens, PartlyStored, Place


class ServerMemory(Memory):
    """A server is inside if the policy says so of every tool name. Those share a vault, and any other has its own."""

    def __init__(self, pipeline: Pipeline, identity: list[str]) -> None:
        store, policy = pipeline.store, pipeline.policy
        is_inside = "*" in policy.tools and policy.tools["*"].inside
        self._server = store.keys.digest("mcp server", *identity).hex()[:32]
        name = "inside" if is_inside else self._server
        self._lasting = store.vaults.open_lasting(pipeline.account, policy.slug, name, policy.store.retention_days)
        unstored = {*policy.store.never_store, *(() if is_inside else [SECRET])}
        tokens = PartlyStored(self._lasting, MemoryTokens(store.audit.append), unstored)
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
