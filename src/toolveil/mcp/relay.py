"""One client connection. Each message has a task of its own, so a slow one holds up no other."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from toolveil.errors import Blocked, as_blocked
from toolveil.gateway import Gateway, pipeline_of
from toolveil.mcp import rpc
from toolveil.mcp.catalog import Catalog, ListingFailed
from toolveil.mcp.handles import Handles
from toolveil.mcp.inbound import Inbound
from toolveil.mcp.link import BACKLOG, Link, Upstream
from toolveil.mcp.memory import ServerMemory
from toolveil.mcp.outbound import Outbound
from toolveil.mcp.rpc import CANCELLED, PROGRESS, SUBSCRIPTION, Id, Message, Rejected, dig, is_id
from toolveil.support.logs import log
from toolveil.support.offload import offload

# Seconds for which requests may still finish once the client has stopped writing, and once the server has gone.
_CLIENT_GRACE = 30
_SERVER_GRACE = 2
# Open requests of each side. The client's next one waits this long for a place, and is then refused.
MOST_OPEN = 1000
_SECONDS_FOR_A_PLACE = 5
_NOT_SHOWN = "toolveil withheld this request"
_WITHHELD = "toolveil withheld the client's reply"


@dataclass(repr=False)
class _Call:
    """A request of the client's that has no answer yet."""

    given: Message
    task: asyncio.Task[None] = field(init=False)
    sent: Message | None = None
    has_run: bool = False


class Relay:
    """The caller opens `upstream`, and closes it."""

    def __init__(self, gateway: Gateway, upstream: Upstream, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._pipeline = pipeline_of(gateway)
        self._upstream = upstream
        self._write = write
        self._link = Link(upstream)
        self._spawn = self._link.tasks.spawn
        self._catalog = Catalog(self._link, Handles(self._pipeline.stages.rules))
        memory = ServerMemory(self._pipeline, upstream.identity)
        self._outbound = Outbound(self._pipeline, memory, self._catalog)
        self._inbound = Inbound(self._pipeline, memory, self._catalog)
        self._calls: dict[Id, _Call] = {}
        # The server's open requests. Each one's lock keeps the client's progress ahead of its reply.
        self._questions: dict[Id, tuple[Message, asyncio.Lock]] = {}
        self._handshake: asyncio.Task[None] | None = None
        self._in_order = asyncio.Lock()
        self._open = asyncio.Semaphore(MOST_OPEN)
        self._is_jammed = False
        self._client_backlog, self._server_backlog = asyncio.Semaphore(BACKLOG), asyncio.Semaphore(BACKLOG)

    async def run(self, read_client: Callable[[], Coroutine[Any, Any, Any]]) -> str | None:
        """`read_client` feeds `from_client` until the client leaves. If the server leaves first, this says why."""
        server = asyncio.create_task(self._upstream.listen(self._from_server))
        client = asyncio.create_task(read_client())
        try:
            await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
            finishing = self._spawn(self._finish(_CLIENT_GRACE))
            await asyncio.wait([finishing, server], return_when=asyncio.FIRST_COMPLETED)
            reason = server.result() if server.done() else None
            text = f"toolveil: {reason or 'the client closed the connection'}"
            self._link.fail(text)
            await self._finish(_SERVER_GRACE)
            for id in [id for id in list(self._calls) if self._cancel(id)]:
                await self._tell(rpc.failure(id, rpc.CONNECTION_CLOSED, text))
            return reason
        finally:
            client.cancel()
            server.cancel()
            await self._link.tasks.cancel()

    async def _finish(self, seconds: float) -> None:
        endless = {call.task for call in self._calls.values() if call.given["method"] == "subscriptions/listen"}
        if waiting := self._link.tasks.running - endless - {asyncio.current_task()}:
            await asyncio.wait(waiting, timeout=seconds)

    async def from_client(self, line: bytes) -> None:
        """Returns once there is room for the message, which slows a client down that writes faster than it reads."""
        try:
            message = await offload(rpc.decode, line)
            if "method" in message and "id" in message:
                await self._admit(message)
                return
        except Rejected as problem:
            await self._client_backlog.acquire()
            self._spawn(self._unreadable(problem, line), self._client_backlog)
            return
        method, params = message.get("method"), message.get("params", {})
        await self._client_backlog.acquire()
        if method is None:
            work = self._reply(message)
        elif method == CANCELLED:
            work = self._follow_with_cancellation(self._cancel(params.get("requestId")), params)
        else:
            work = self._notify(method, params, self._handshake)
        task = self._spawn(work, self._client_backlog)
        if method == "notifications/initialized":
            self._handshake = task

    async def _admit(self, message: Message) -> None:
        if message["id"] in self._calls:
            raise Rejected("the request's id is that of another, which is still open", rpc.INVALID_REQUEST)
        # Not for ever: the open requests may need a reply or a cancellation that stands behind this one.
        try:
            async with asyncio.timeout(0 if self._is_jammed else _SECONDS_FOR_A_PLACE):
                await self._open.acquire()
        except TimeoutError:
            self._is_jammed = True
            raise Rejected(f"{MOST_OPEN} requests are open already", rpc.INTERNAL_ERROR) from None
        self._is_jammed = False
        call = self._calls[message["id"]] = _Call(message)
        call.task = self._spawn(self._serve(call, self._handshake), self._open)
        if message["method"] == "initialize":
            self._handshake = call.task

    async def _serve(self, call: _Call, handshake: asyncio.Task[None] | None) -> None:
        await _after(handshake)
        try:
            response = await self._round_trip(call)
        except Exception as error:
            problem = await self._recorded(error)
            withheld = f"The server handled this request, but toolveil withheld its answer: {problem.reason}"
            response = rpc.refusal(call.given, _code(problem), withheld if call.has_run else problem.for_agent)
        line = await offload(rpc.encode, response | {"id": call.given["id"]})
        del self._calls[call.given["id"]]
        await self._write(line)

    async def _round_trip(self, call: _Call) -> Message:
        method = call.given["method"]
        try:
            params, note = await self._outbound.request(method, call.given.get("params", {}))
        except ListingFailed as failed:
            return {"jsonrpc": "2.0", "error": failed.error}
        await self._inbound.prepare(call.given, rpc.request(None, method, params))
        schemas = self._catalog.schemas
        schema = self._catalog.tools.get(params["name"]) if method == "tools/call" else None
        with self._link.exchange(method, params) as exchange:
            call.sent = exchange.request
            await self._upstream.send(call.sent, schema)
            while "method" in (message := await exchange.inbox.get()):
                is_shown = await self._show(message, call)
                if message["method"] == CANCELLED:
                    if not is_shown:
                        return rpc.failure(None, rpc.INTERNAL_ERROR, "toolveil: the MCP server cancelled the request")
                    del self._calls[call.given["id"]]  # the server ended it, and no response follows
                    raise asyncio.CancelledError
        call.has_run = True
        if "result" in message:
            message["result"] = _as_client_knows(message["result"], call.given)
            if method == "tools/list":
                await self._catalog.learn(message["result"], schemas)
        return rpc.noted(await self._inbound.response(call.sent, message), note)

    def _cancel(self, id: Any) -> _Call | None:
        if call := self._calls.pop(id, None) if is_id(id) else None:
            call.task.cancel()
        return call

    async def _follow_with_cancellation(self, call: _Call | None, params: Message) -> None:
        """A call that has not left yet never does, and the server hears of neither it nor its cancellation."""
        if call and call.sent:
            await self._notify(CANCELLED, params | {"requestId": call.sent["id"]})

    async def _notify(self, method: str, params: Message, handshake: asyncio.Task[None] | None = None) -> None:
        turn = self._progress_turn(params) if method == PROGRESS else asyncio.Lock()
        if turn is None:
            return
        async with turn:
            await _after(handshake)
            try:
                params = await self._outbound.notification(method, params)
            except Exception as error:
                await self._recorded(error)
                if method not in (CANCELLED, "notifications/initialized"):
                    return
                params = {"requestId": params["requestId"]} if method == CANCELLED else {}  # it must still arrive
            await self._upstream.send(rpc.request(None, method, params))

    def _progress_turn(self, params: Message) -> asyncio.Lock | None:
        """None unless the token is one that the server issued."""
        token = params.get("progressToken")
        for question, turn in self._questions.values():
            if is_id(token) and token == dig(question, "params", "_meta", "progressToken"):
                return turn
        return None

    async def _reply(self, response: Message) -> None:
        if response["id"] not in self._questions:
            return
        question, turn = self._questions.pop(response["id"])
        async with turn:
            try:
                if "error" in response:
                    response["error"] = await self._outbound.error(question, response["error"])
                else:
                    response["result"] = await self._outbound.result(question, response["result"])
            except Exception as error:
                log.error("mcp_reply_withheld", reason=(await self._recorded(error)).reason)
                response = rpc.failure(question["id"], rpc.INTERNAL_ERROR, _WITHHELD)
            await self._upstream.send(response)

    async def _unreadable(self, problem: Rejected, line: bytes) -> None:
        id, is_response = await offload(rpc.salvage, line)
        await self._recorded(problem)
        if not is_response:
            await self._tell(rpc.failure(None if id in self._calls else id, problem.code, problem.for_agent))
        elif id is not None and id in self._questions:
            del self._questions[id]
            await self._upstream.send(rpc.failure(id, rpc.INTERNAL_ERROR, _WITHHELD))

    async def _from_server(self, message: Message) -> None:
        if message.get("method") == "notifications/tools/list_changed":
            self._catalog.forget()
        if not await self._link.route(message):
            await self._server_backlog.acquire()
            self._spawn(self._show_in_order(message), self._server_backlog)

    async def _show_in_order(self, message: Message) -> None:
        async with self._in_order:
            await self._show(message)

    async def _show(self, message: Message, call: _Call | None = None) -> bool:
        """Pass on a request or a notification of the server's, and say whether it was."""
        method, params = message["method"], message.get("params", {})
        try:
            if "id" in message:
                if len(self._questions) >= MOST_OPEN:
                    raise Rejected(f"{MOST_OPEN} requests of the server's are open already", rpc.INTERNAL_ERROR)
                shown = await self._inbound.request(message)
                self._questions[message["id"]] = message, asyncio.Lock()
            else:
                params = await self._inbound.notification(method, params, call.sent if call else None)
                shown = rpc.request(None, method, _as_client_knows(params, call.given, method) if call else params)
                if method == CANCELLED and is_id(params.get("requestId")):
                    self._questions.pop(params["requestId"], None)
        except Exception as error:
            problem = as_blocked(error)
            log.error("mcp_server_message_withheld", reason=problem.reason)
            if "id" in message:
                with suppress(TimeoutError):  # a server that reads only once it has written may be waiting for us
                    async with asyncio.timeout(_SERVER_GRACE):
                        await self._upstream.send(rpc.failure(message["id"], _code(problem), _NOT_SHOWN))
            return False
        await self._tell(shown)
        return True

    async def _recorded(self, error: Exception) -> Blocked:
        """The gateway has recorded its own blocks, which have a call id."""
        problem = as_blocked(error)
        if not problem.call_id:
            await asyncio.to_thread(self._pipeline.refuse, problem.reason, cause=problem.cause)
        return problem

    async def _tell(self, message: Message) -> None:
        await self._write(await offload(rpc.encode, message))


async def _after(task: asyncio.Task[None] | None) -> None:
    if task and not task.done():
        await asyncio.wait([task])


def _code(problem: Blocked) -> int:
    return problem.code if isinstance(problem, Rejected) else rpc.INTERNAL_ERROR


def _as_client_knows(params: Message, given: Message, method: str = "") -> Message:
    """With the client's own id or token in place of the proxy's."""
    if method == PROGRESS:
        return params | {"progressToken": dig(given, "params", "_meta", "progressToken")}
    if dig(params, "_meta", SUBSCRIPTION) is not None:
        params = rpc.with_meta(params, {SUBSCRIPTION: given["id"]})
    return params | {"requestId": given["id"]} if method == CANCELLED else params
