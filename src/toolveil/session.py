"""One conversation: what it knows, the placeholders that it gave out, and turning them back."""

import asyncio
import secrets
from collections import defaultdict
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from toolveil.call import Finding, Request, SanitizedCall
from toolveil.categories import canonical
from toolveil.detect.known import KnownValues
from toolveil.detect.phrases import comparable
from toolveil.errors import Blocked, StoreError
from toolveil.payload import Spellings
from toolveil.payload.objects import from_plain, to_plain
from toolveil.pipeline.tokens import MemoryTokens, StreamRestorer, TokenPlaces, Tokens, Wanted
from toolveil.placeholders import Placeholders, token_category
from toolveil.policy import Style
from toolveil.store.chain import Entry
from toolveil.support import forks
from toolveil.tool_errors import aredacting_errors, redacting_errors

if TYPE_CHECKING:
    from toolveil.gateway import Gateway

Known = Mapping[str, Iterable[object] | object]

# The sessions whose `with` block this task or thread is in, innermost last.
_entered: ContextVar[tuple["Session", ...]] = ContextVar("toolveil_sessions", default=())


def current_session(gateway: "Gateway") -> "Session | None":
    return next((session for session in reversed(_entered.get()) if session.gateway is gateway), None)


class Restored(NamedTuple):
    value: Any
    occurrences: int

    def __repr__(self) -> str:
        return f"Restored(occurrences={self.occurrences})"


class Withheld(Blocked):
    """An inside tool has run, and its result could not be redacted."""

    def __init__(self, problem: Blocked) -> None:
        super().__init__(problem.reason, problem.cause)
        self.tool_name, self.call_id, self.findings = problem.tool_name, problem.call_id, problem.findings

    @property
    def for_agent(self) -> str:
        return f"The tool ran, so do not repeat the call, but toolveil withheld its result: {self.reason}"


class Session:
    """Made by `Gateway.session`. Safe to use from several threads."""

    def __init__(
        self,
        gateway: "Gateway",
        known: Known | None = None,
        vault_id: str | None = None,
        ttl: float = 0,
        *,
        remembers: bool = True,
    ) -> None:
        self.gateway = gateway
        # A lone call runs in a session that does not remember, and has no id.
        self.remembers = remembers
        self.id = vault_id if vault_id is not None else secrets.token_hex(16) if remembers else ""
        store = gateway.store
        self._vault = (
            None if vault_id is None else store.vaults.open(gateway.account, gateway.policy.slug, vault_id, ttl)
        )
        self._tokens: Tokens = self._vault or MemoryTokens(store.audit.append)
        self._recalled_version = 0
        self._sent: defaultdict[str, set[str]] = defaultdict(set)
        self.placeholders = Placeholders(
            Style.TOKEN if remembers else Style.TYPED, self._tokens.issue, store.keys.hashed
        )
        self.spellings: Spellings = {}
        self.seen = KnownValues()
        self.declared: set[tuple[str, str]] = set()
        if known:
            self.know(known)

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        entered = _entered.get()
        _entered.set(entered[:-1] if entered[-1:] == (self,) else tuple(s for s in entered if s is not self))

    def know(self, known: Known) -> None:
        """Name this conversation's own values, by category. Only these count for a policy's `known_only`."""
        defined = self.gateway.policy.all_categories
        by_category = [(canonical(str(name)), values) for name, values in known.items()]
        if any(category not in defined for category, _ in by_category):
            raise ValueError(f"unknown category; the categories are {', '.join(defined)}")
        pairs = [
            (category, str(value))
            for category, values in by_category
            for value in (values if isinstance(values, Iterable) and not isinstance(values, str) else [values])
            if value
        ]
        self.seen.learn(pairs, is_declared=True)
        self.declared.update((category, comparable(value, category)) for category, value in pairs)

    def redact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        """As `Gateway.redact`, with this conversation's values and tokens."""
        return self.gateway.run(Request(tool_name, arguments, schema, trace_id), self)

    async def aredact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        return await self.gateway.arun(Request(tool_name, arguments, schema, trace_id), self)

    def call(
        self, tool_name: str, arguments: Any, dispatch: Callable[[Any], Any], *, schema: Mapping[str, Any] | None = None
    ) -> Any:
        """The whole round trip: `prepare` the arguments, run `dispatch` on them, and `receive` its result."""
        prepared = self.prepare(tool_name, arguments, schema=schema)
        with redacting_errors(self, tool_name):
            result = dispatch(prepared)
        return self.receive(tool_name, result)

    async def acall(
        self,
        tool_name: str,
        arguments: Any,
        dispatch: Callable[[Any], Awaitable[Any]],
        *,
        schema: Mapping[str, Any] | None = None,
    ) -> Any:
        prepared = await self.aprepare(tool_name, arguments, schema=schema)
        async with aredacting_errors(self, tool_name):
            result = await dispatch(prepared)
        return await self.areceive(tool_name, result)

    def prepare(self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None) -> Any:
        """Redacted arguments, which may hold pydantic models, dataclasses, dates and the like, and keep their types."""
        return self.gateway.run(Request(tool_name, arguments, schema, has_objects=True), self).arguments

    async def aprepare(self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None) -> Any:
        return (await self.gateway.arun(Request(tool_name, arguments, schema, has_objects=True), self)).arguments

    def receive(self, tool_name: str, result: Any) -> Any:
        """A tool's result as the agent should see it.

        An outside tool gets only those tokens restored that the gateway wrote into its own calls.
        The result of a tool that the policy marks `inside` is redacted, which can raise `Withheld`.
        """
        if self.gateway.judge(tool_name).tool.inside:
            try:
                return self.gateway.run(Request(tool_name, result, has_objects=True, is_result=True), self).arguments
            except Blocked as problem:
                raise Withheld(problem) from None
        if not (sent := self._sent.get(tool_name)):
            return result
        try:
            plain = to_plain(result)
            return from_plain(result, plain, self.fill(plain, lambda _, token: token[0] in sent, tool_name).value)
        except (Blocked, StoreError):  # the tool has run, and a result with its tokens left in is safe
            return result

    async def areceive(self, tool_name: str, result: Any) -> Any:
        if self._sent.get(tool_name) or self.gateway.judge(tool_name).tool.inside:
            return await asyncio.to_thread(self.receive, tool_name, result)
        return result

    def restore(self, value: Any, *, once: bool = False) -> Any:
        """Text or any JSON value, with this session's tokens turned back. With `once` they are then forgotten."""
        return self.fill(value, once=once).value

    async def arestore(self, value: Any, *, once: bool = False) -> Any:
        return await asyncio.to_thread(self.restore, value, once=once)

    def restore_stream(self, chunks: Iterable[str], *, once: bool = False, in_json: bool = False) -> Iterator[str]:
        """As `restore`, for text in chunks that may split a token anywhere. `in_json` escapes values for JSON."""
        stream = StreamRestorer(partial(self._look_up, once=once), in_json=in_json)
        yield from filter(None, map(stream.feed, chunks))
        yield from filter(None, [stream.finish()])

    async def arestore_stream(
        self, chunks: AsyncIterable[str], *, once: bool = False, in_json: bool = False
    ) -> AsyncIterator[str]:
        stream = StreamRestorer(partial(self._look_up, once=once), in_json=in_json)
        async for chunk in chunks:
            if text := await asyncio.to_thread(stream.feed, chunk) if stream.may_be_slow(chunk) else stream.feed(chunk):
                yield text
        if text := stream.finish():
            yield text

    def fill(
        self,
        value: Any,
        wanted: Wanted = lambda field, token: True,
        tool_name: str = "",
        *,
        once: bool = False,
    ) -> Restored:
        """`restore` for the tokens that `wanted` picks, with a count."""
        with forks.postponed():
            places = TokenPlaces(value, wanted)
            if not places.tokens:
                return Restored(value, 0)
            with self._tokens.redeem(places.tokens, once, partial(self._restore_entry, tool_name, once)) as values:
                return Restored(*places.fill(values, self.spellings))

    def recall(self) -> None:
        """Learn what other processes have put into this session's vault."""
        if self._vault:
            added, version = self._vault.added_since(self._recalled_version)
            self.seen.learn((token_category(token), value) for token, value in added.items())
            self._recalled_version = version  # only now, or another thread could go on without these values

    def is_declared(self, token: str) -> bool:
        """Whether the token stands for one of the values that this session was told about."""
        value, category = self._tokens.value_of(token), token_category(token)
        return (category, comparable(value, category)) in self.declared

    def note_sent(self, tool_name: str, findings: Iterable[Finding]) -> None:
        self._sent[tool_name].update(finding.placeholder for finding in findings if finding.placeholder)

    def _look_up(self, tokens: set[str], once: bool) -> dict[str, str]:
        with forks.postponed(), self._tokens.redeem(tokens, once, partial(self._restore_entry, "", once)) as values:
            return values

    def _restore_entry(self, tool_name: str, once: bool, tokens: Collection[str]) -> Entry:
        return self.gateway.recorder.restore_entry(tool_name, self.id, tokens, consumed=once)
