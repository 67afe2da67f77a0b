"""What one conversation knows: its values, and the placeholders that stand for them.

A value spreads when it is looked for in every later call. One that was declared, surely found, corrected by a reviewer
or restored for the agent does. A doubtful find does not, until one of those happens to it.
"""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping
from typing import Self

from toolveil.detect.known import KnownValues, spreads
from toolveil.detect.phrases import comparable
from toolveil.payload import Spellings
from toolveil.payload.layers import JsonNumber
from toolveil.pipeline.decide import Decision
from toolveil.pipeline.recollections import Recollection, Recollections
from toolveil.pipeline.tokens import MemoryTokens, Place, Tokens
from toolveil.placeholders import Issuer, Values, token_category
from toolveil.policy import Style
from toolveil.store import Store
from toolveil.store.vault import Vault


class Memory:
    """Safe to use from several threads. Without an `id` or a `vault` it serves a single call, and learns nothing."""

    # The categories whose tokens are kept out of the vault.
    unstored: Container[str] = ()

    def __init__(self, store: Store, id: str = "", vault: Vault | None = None, tokens: Tokens | None = None) -> None:
        self.id, self.vault = id, vault
        self.is_lasting = bool(id or vault)
        self.tokens: Tokens = tokens or vault or MemoryTokens(store.audit.append)
        self.issuer = Issuer(Style.TOKEN if self.is_lasting else Style.TYPED, self.tokens.issue, store.keys.hashed)
        self.spellings: Spellings = {}
        # The values that were restored for each outside tool, with their tokens.
        self.restored_for: defaultdict[str, dict[str, str]] = defaultdict(dict)
        # The (category, comparable value) pairs that the application named as the conversation's own.
        self.declared: set[tuple[str, str]] = set()
        # Text that looks like a placeholder and is none: an inside tool returned it so.
        self.literal: set[str] = set()
        # The (label, token) pairs that stand for a number in JSON text.
        self.numbers: set[tuple[str, str | None]] = set()
        self._sent: defaultdict[str, set[str]] = defaultdict(set)
        self._recollection = Recollection()
        self._known = self._recollection.known
        # The vault's, if this memory was resumed and the vault is there.
        self.stamp: tuple[int, int] | None = None

    def resume(self, recollections: Recollections) -> Self:
        """For a memory that serves one request. It starts from what the process has of the vault already."""
        if self.vault and (stamp := self.vault.stamp()):
            self.stamp, self._recollection = stamp, recollections.of(self.vault.scope, stamp[0])
            self._known = KnownValues(beside=self._recollection.known)
        return self

    def is_literal(self, text: str) -> bool:
        return text in self.literal

    def look_up(self, tokens: Collection[str]) -> dict[str, str]:
        """Values to search for. None of them may leave the gateway."""
        return self.tokens.values_of(tokens)

    def learn_again(self, values: Iterable[tuple[str, str, str]]) -> None:
        """The category, token and value of what an old message holds, and the vault may not."""
        self._known.learn((category, value) for category, _, value in values)

    def declare(self, values: list[tuple[str, str]]) -> None:
        self._known.learn(values, is_declared=True)
        self.declared.update((category, comparable(value, category)) for category, value in values)

    def learn_finds(self, decisions: Iterable[Decision], style: Style | None) -> None:
        if not self.is_lasting:
            return
        sure = [decision for decision in decisions if spreads(decision.span)]
        self._known.learn((span.category, span.text) for span, _, _ in sure)
        if self.vault:
            # A value that is about to get its token spreads by that, which spares most calls a query.
            gets_tokens = style in (None, Style.TOKEN)
            others = (span for span, action, _ in sure if not (gets_tokens and action == "redacted"))
            self.vault.spread({span.original for span in others})

    def learn_numbers(self, decisions: Iterable[Decision]) -> None:
        in_text = (decision for decision in decisions if isinstance(decision.span.field.layer, JsonNumber))
        self.numbers.update((span.field.label, placeholder) for span, _, placeholder in in_text)

    def learn_corrections(self, values: Values) -> None:
        if self.is_lasting:
            self._known.learn((category, value) for value, category in values.items())
        if self.vault:
            self.vault.spread(values)

    def learn_restored(self, values: Mapping[str, str]) -> None:
        """By token."""
        self._known.learn((token_category(token), value) for token, value in values.items())

    def note_sent(self, tool_name: str, tokens: Collection[str]) -> None:
        """The tokens that were written into a call in the place of values that the agent gave."""
        self._sent[tool_name].update(tokens)

    def may_get_back(self, tool_name: str) -> bool:
        """False if nothing in the tool's results can be `returnable`. It never reads the store."""
        return tool_name in self._sent

    def returnable(self, tool_name: str, places: list[Place]) -> list[Place]:
        """In an outside tool's result, only the tokens that were sent to it: it must not be able to ask for others."""
        return [(field, token) for field, token in places if token.text in self._sent.get(tool_name, ())]

    def recall(self) -> KnownValues:
        """The values to look for, with those that other processes have put into the vault."""
        if self.vault:
            self._recollection.catch_up(self.vault)
        return self._known
