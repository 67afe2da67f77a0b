"""One conversation, as an application sees it."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from toolveil.call import SanitizedCall
from toolveil.categories import canonical
from toolveil.pipeline.echoes import without_echoes
from toolveil.pipeline.memory import Memory
from toolveil.pipeline.request import Request
from toolveil.pipeline.restore import Restored
from toolveil.pipeline.steps import Pipeline
from toolveil.tool_errors import Redactor, aredacting_errors, redacting_errors

Known = Mapping[str, Iterable[object] | object]

# The sessions whose `with` block this task or thread is in, innermost last.
_entered: ContextVar[tuple["Session", ...]] = ContextVar("toolveil_sessions", default=())


class Session:
    """Made by `Gateway.session`. Safe to use from several threads."""

    def __init__(self, pipeline: Pipeline, memory: Memory) -> None:
        self._pipeline, self._memory = pipeline, memory

    @property
    def id(self) -> str:
        """The vault's id or, without a vault, a random one. The audit trail is searched by it."""
        return self._memory.id

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        entered = _entered.get()
        _entered.set(entered[:-1] if entered[-1:] == (self,) else tuple(s for s in entered if s is not self))

    def know(self, known: Known) -> None:
        """Name this conversation's own values, by category. Only these count for a policy's `known_only`."""
        defined = self._pipeline.policy.all_categories
        by_category = [(canonical(str(name)), values) for name, values in known.items()]
        if any(category not in defined for category, _ in by_category):
            raise ValueError(f"unknown category; the categories are {', '.join(defined)}")
        pairs = [
            (category, str(value))
            for category, values in by_category
            for value in (values if isinstance(values, Iterable) and not isinstance(values, str) else [values])
            if value
        ]
        self._memory.declare(pairs)

    def redact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        """As `Gateway.redact`, with this conversation's values and tokens."""
        return self._pipeline.run(Request(tool_name, arguments, schema, trace_id), self._memory)

    async def aredact(
        self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None, trace_id: str = ""
    ) -> SanitizedCall:
        return await self._pipeline.arun(Request(tool_name, arguments, schema, trace_id), self._memory)

    def call(
        self, tool_name: str, arguments: Any, dispatch: Callable[[Any], Any], *, schema: Mapping[str, Any] | None = None
    ) -> Any:
        """The whole round trip: `prepare` the arguments, run `dispatch` on them, and `receive` its result."""
        return round_trip(self, tool_name, arguments, dispatch, schema)[0]

    async def acall(
        self,
        tool_name: str,
        arguments: Any,
        dispatch: Callable[[Any], Awaitable[Any]],
        *,
        schema: Mapping[str, Any] | None = None,
    ) -> Any:
        return (await around_trip(self, tool_name, arguments, dispatch, schema))[0]

    def prepare(self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None) -> Any:
        """Redacted arguments, which may hold pydantic models, dataclasses, dates and the like, and keep their types."""
        return prepare_call(self, tool_name, arguments, schema).arguments

    async def aprepare(self, tool_name: str, arguments: Any, *, schema: Mapping[str, Any] | None = None) -> Any:
        return (await aprepare_call(self, tool_name, arguments, schema)).arguments

    def receive(self, tool_name: str, result: Any) -> Any:
        """A tool's result as the agent should see it.

        An outside tool gets only those tokens restored that the gateway wrote into its own calls.
        The result of a tool that the policy marks `inside` is redacted, which can raise `Withheld`.
        """
        return self._pipeline.receive(_result(tool_name, result), self._memory, is_inside=is_inside(self, tool_name))

    async def areceive(self, tool_name: str, result: Any) -> Any:
        request = _result(tool_name, result)
        return await self._pipeline.areceive(request, self._memory, is_inside=is_inside(self, tool_name))

    def restore(self, value: Any, *, once: bool = False) -> Any:
        """Text or any JSON value, with this session's tokens turned back. With `once` each is restored only once."""
        return self.fill(value, once=once).value

    async def arestore(self, value: Any, *, once: bool = False) -> Any:
        return await asyncio.to_thread(self.restore, value, once=once)

    def restore_stream(self, chunks: Iterable[str], *, once: bool = False, in_json: bool = False) -> Iterator[str]:
        """As `restore`, for text in chunks that may split a token anywhere. `in_json` says that it is JSON."""
        stream = self._pipeline.restore.stream(self._memory, once=once, in_json=in_json)
        yield from filter(None, map(stream.feed, chunks))
        yield from filter(None, [stream.finish()])

    async def arestore_stream(
        self, chunks: AsyncIterable[str], *, once: bool = False, in_json: bool = False
    ) -> AsyncIterator[str]:
        stream = self._pipeline.restore.stream(self._memory, once=once, in_json=in_json)
        async for chunk in chunks:
            if text := await asyncio.to_thread(stream.feed, chunk) if stream.may_be_slow(chunk) else stream.feed(chunk):
                yield text
        if text := stream.finish():
            yield text

    def fill(self, value: Any, *, once: bool = False) -> Restored:
        """`restore`, with the number of places that were filled."""
        return self._pipeline.restore.everywhere(value, self._memory, once=once)


def _to_run(tool_name: str, arguments: Any, schema: Mapping[str, Any] | None) -> Request:
    return Request(tool_name, arguments, schema, has_objects=True, will_run=True)


def _result(tool_name: str, result: Any) -> Request:
    return Request(tool_name, result, purpose="result", has_objects=True)


# For toolveil's own adapters.


def entered_session(pipeline: Pipeline) -> Session | None:
    """The innermost of this pipeline's sessions whose `with` block the caller is in."""
    return next((session for session in reversed(_entered.get()) if session._pipeline is pipeline), None)


def prepare_call(session: Session, tool_name: str, arguments: Any, schema: Mapping[str, Any] | None) -> SanitizedCall:
    """As `Session.prepare`, with the `note` for the tool's message."""
    return session._pipeline.run(_to_run(tool_name, arguments, schema), session._memory)


async def aprepare_call(
    session: Session, tool_name: str, arguments: Any, schema: Mapping[str, Any] | None
) -> SanitizedCall:
    return await session._pipeline.arun(_to_run(tool_name, arguments, schema), session._memory)


def round_trip(
    session: Session, tool_name: str, arguments: Any, dispatch: Callable[[Any], Any], schema: Mapping[str, Any] | None
) -> tuple[Any, str]:
    """As `Session.call`, with the note."""
    call = prepare_call(session, tool_name, arguments, schema)
    with redacting_errors(error_redactor(session, tool_name)):
        result = dispatch(call.arguments)
    return session.receive(tool_name, result), call.note


async def around_trip(
    session: Session,
    tool_name: str,
    arguments: Any,
    dispatch: Callable[[Any], Awaitable[Any]],
    schema: Mapping[str, Any] | None,
) -> tuple[Any, str]:
    call = await aprepare_call(session, tool_name, arguments, schema)
    async with aredacting_errors(error_redactor(session, tool_name)):
        result = await dispatch(call.arguments)
    return await session.areceive(tool_name, result), call.note


def memory_of(session: Session) -> Memory:
    return session._memory


def is_inside(session: Session, tool_name: str) -> bool:
    return session._pipeline.judges.tool(tool_name).inside


def error_redactor(session: Session, tool_name: str) -> Redactor | None:
    if is_inside(session, tool_name):
        return partial(session.receive, tool_name)
    return partial(unrestored, session, tool_name) if tool_name in session._memory.restored_for else None


def unrestored(session: Session, tool_name: str, result: Any) -> Any:
    """As `Session.receive` for an outside tool, but no token becomes its value."""
    return without_echoes(_result(tool_name, result), session._memory)
