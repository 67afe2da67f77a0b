"""Requests to the server and what it says about each. Ids are the proxy's own, so the client's never leave."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, Protocol, TypeVar

from toolveil.errors import as_blocked
from toolveil.mcp import rpc
from toolveil.mcp.rpc import CANCELLED, PROGRESS, SUBSCRIPTION, Message, Rejected, dig, is_id
from toolveil.support.logs import log

T = TypeVar("T")
# Takes a message of the server's. It returns late while the client lags behind, which slows the server down.
Deliver = Callable[[Message], Awaitable[None]]

# How many messages may wait to be passed on, before their sender is no longer read.
BACKLOG = 256
_SECONDS_TO_CATCH_UP = 0.01


class Upstream(Protocol):
    """A way to reach the server."""

    # What the user configured to reach it, credentials included. Nothing here comes from the server.
    identity: list[str]

    async def open(self) -> None: ...

    async def send(self, message: Message, schema: Any = None) -> None:
        """`schema` is that of the tool, if the message calls one."""

    async def listen(self, deliver: Deliver) -> str:
        """Begins before anything is sent. Returns when the server is gone, and says why."""

    async def close(self) -> None: ...


def from_server(line: bytes) -> Message | None:
    """A response that cannot be read becomes an error for its request. Anything else unreadable is dropped."""
    try:
        return rpc.decode(line)
    except Rejected as problem:
        id, is_response = rpc.salvage(line)
        if is_response:
            return rpc.failure(
                id, rpc.INTERNAL_ERROR, f"toolveil cannot read the MCP server's answer: {problem.reason}"
            )
        log.error("mcp_server_output_dropped", reason=problem.reason)
        return None


class Tasks:
    """Holds on to running tasks, which asyncio does not."""

    def __init__(self) -> None:
        self.running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T], slots: asyncio.Semaphore | None = None) -> asyncio.Task[T]:
        """When it ends, it gives back the one of `slots` that the caller took for it."""
        task = asyncio.create_task(work)
        self.running.add(task)
        task.add_done_callback(self._ended)
        if slots:
            task.add_done_callback(lambda _: slots.release())
        return task

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self.running.discard(task)
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            log.error("mcp_task_failed", reason=as_blocked(error).reason)  # asyncio would log its text

    async def cancel(self) -> None:
        for task in self.running:
            task.cancel()
        await asyncio.gather(*self.running, return_exceptions=True)


class Exchange(NamedTuple):
    request: Message
    # The request's own notifications, in order, and then its response.
    inbox: asyncio.Queue[Message]


class Link:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        self.tasks = Tasks()
        self._ids = count(1)
        self._exchanges: dict[int, Exchange] = {}
        self._last_words: str | None = None

    @contextmanager
    def exchange(self, method: str, params: Message) -> Iterator[Exchange]:
        """The caller sends the request."""
        id = next(self._ids)
        if dig(params, "_meta", "progressToken") is not None:
            params = rpc.with_meta(params, {"progressToken": id})
        exchange = self._exchanges[id] = Exchange(rpc.request(id, method, params), asyncio.Queue())
        if self._last_words:
            exchange.inbox.put_nowait(rpc.failure(id, rpc.CONNECTION_CLOSED, self._last_words))
        try:
            yield exchange
        finally:
            del self._exchanges[id]

    async def ask(self, method: str, params: Message) -> Message:
        with self.exchange(method, params) as exchange:
            await self.upstream.send(exchange.request)
            while "method" in (message := await exchange.inbox.get()):
                pass
            return message

    async def route(self, message: Message) -> bool:
        """Hand a message to the request that it is about. False if it stands by itself."""
        method, params = message.get("method"), message.get("params")
        if method is None:
            id = message["id"]
        elif "id" in message:
            return False
        elif method == PROGRESS:
            id = dig(params, "progressToken")
        elif method == CANCELLED:
            # In the stateless era this ends a subscription; before it, it names a request of the server's own.
            id = dig(params, "requestId")
            if not (is_id(id) and id in self._exchanges and rpc.is_stateless(self._exchanges[id].request)):
                return False
        elif (id := dig(params, "_meta", SUBSCRIPTION)) is None:
            return False
        if is_id(id) and id in self._exchanges:  # otherwise it was cancelled
            inbox = self._exchanges[id].inbox
            inbox.put_nowait(message)
            while inbox.qsize() >= BACKLOG and id in self._exchanges:
                await asyncio.sleep(_SECONDS_TO_CATCH_UP)
        return True

    def fail(self, text: str) -> None:
        """Answer every request, now and from now on, with an error."""
        self._last_words = text
        for id, exchange in self._exchanges.items():
            exchange.inbox.put_nowait(rpc.failure(id, rpc.CONNECTION_CLOSED, text))
