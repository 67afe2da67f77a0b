"""A server that speaks streamable HTTP, of either era."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx2

from toolveil.errors import ConfigError
from toolveil.mcp import rpc
from toolveil.mcp.headers import routing_headers, user_headers
from toolveil.mcp.link import Deliver, Tasks, from_server
from toolveil.mcp.plumbing import is_version
from toolveil.mcp.rpc import CANCELLED, Message, dig
from toolveil.support.logs import log
from toolveil.support.offload import offload

_SESSION = "mcp-session-id"
_CONNECT_TIMEOUT = 30
_GRACE = 1.0
_LONGEST_PAUSE = 60
_ADVICE = {
    **dict.fromkeys((301, 302, 303, 307, 308), "; redirects are not followed, so give the final address"),
    **dict.fromkeys((401, 403), "; give the credentials with --header"),
}


@dataclass(repr=False)
class _Stream:
    """What comes back for one request; with no request, the session's own stream."""

    request: Message | None = None
    task: asyncio.Task[None] = field(init=False)
    written: asyncio.Event = field(default_factory=asyncio.Event)
    accepted: asyncio.Event = field(default_factory=asyncio.Event)
    is_answered: bool = False
    last_event: str = ""
    pause: float = _GRACE

    async def trace(self, event: str, _: Any) -> None:
        if event.endswith("send_request_body.complete"):
            self.written.set()


class HttpUpstream:
    _deliver: Deliver
    _gone: asyncio.Future[str]

    def __init__(self, url: str, headers: Iterable[str] = ()) -> None:
        try:
            self._url = httpx2.URL(url)
        except httpx2.InvalidURL:
            raise ConfigError("--url is not a valid address") from None
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.userinfo:
            raise ConfigError("--url starts with https:// or http:// and a host; credentials go in --header")
        self._headers = {"user-agent": "toolveil", "accept": "application/json, text/event-stream"}
        self._headers |= (own := user_headers(headers))
        self.identity = ["url", url, *sorted(f"{name}: {value}" for name, value in own.items())]
        # A bare transport, not a client: it knows nothing of proxy variables, redirects, cookies or .netrc.
        self._transport = httpx2.AsyncHTTPTransport(limits=httpx2.Limits(max_connections=None, keepalive_expiry=2))
        self._session: dict[str, str] = {}
        self._streams: dict[int, _Stream] = {}
        self._tasks = Tasks()
        self._is_stateless = self._has_routed = False

    async def open(self) -> None:
        self._gone = asyncio.get_running_loop().create_future()

    async def listen(self, deliver: Deliver) -> str:
        self._deliver = deliver
        return await asyncio.shield(self._gone)

    async def close(self) -> None:
        await self._tasks.cancel()
        if _SESSION in self._session and not self._gone.done():
            with suppress(httpx2.HTTPError, TimeoutError):
                async with asyncio.timeout(_GRACE), self._fetch("DELETE", self._session):
                    pass
        await self._transport.aclose()

    async def send(self, message: Message, schema: Any = None) -> None:
        method = message.get("method")
        if method and "id" in message:
            self._is_stateless = rpc.is_stateless(message)
            headers = await self._routing_headers(message, schema) if self._is_stateless else self._session
            stream = self._streams[message["id"]] = _Stream(message)
            stream.task = self._tasks.spawn(self._call(stream, message, {} if method == "initialize" else headers))
        elif method == CANCELLED:
            await self._cancel(message)
        elif not self._is_stateless:  # that era has nothing but requests
            await self._post(message)
            if method == "notifications/initialized":
                self._tasks.spawn(self._follow_session())

    async def _routing_headers(self, message: Message, schema: Any) -> dict[str, str]:
        run = offload if self._has_routed else asyncio.to_thread  # the first time loads the SDK
        headers = await run(routing_headers, message, schema)
        self._has_routed = True
        return headers

    async def _cancel(self, message: Message) -> None:
        stream = self._streams.get(message["params"]["requestId"])
        if not stream or not stream.request:
            return
        if not rpc.is_stateless(stream.request):  # there, closing the stream is the cancellation
            # This goes on another connection, so it waits for the call to arrive. A server that answers in
            # plain JSON gives no sign of that until it has finished.
            await stream.written.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(stream.accepted.wait(), _GRACE)
            await self._post(message)
        stream.task.cancel()

    async def _post(self, message: Message) -> None:
        try:
            async with self._fetch("POST", self._session, message) as response:
                if not response.is_success:
                    log.error("mcp_server_refused_message", status=response.status_code)
        except httpx2.HTTPError as error:
            await self._check_alive(error)

    async def _call(self, stream: _Stream, message: Message, headers: dict[str, str]) -> None:
        code, problem = rpc.CONNECTION_CLOSED, "closed the stream without an answer"
        try:
            async with self._fetch("POST", headers, message, stream.trace) as response:
                stream.accepted.set()
                if message["method"] == "initialize" and _SESSION in response.headers:
                    self._session[_SESSION] = response.headers[_SESSION]
                await self._read(response, stream)
            if response.status_code != 200:
                code, status = rpc.INTERNAL_ERROR, response.status_code
                problem = f"answered with HTTP status {status}{_ADVICE.get(status, '')}"
            while stream.last_event and not stream.is_answered and await self._resume(stream):
                pass
        except Exception as error:  # its text can quote a header, so only the type is kept
            problem = f"could not be heard out ({type(error).__name__})"
            await self._check_alive(error)
        finally:
            stream.written.set()
            del self._streams[message["id"]]
        if not stream.is_answered and not self._gone.done():
            await self._deliver(rpc.failure(message["id"], code, f"toolveil: the MCP server {problem}"))

    async def _follow_session(self) -> None:
        stream = _Stream(pause=0)
        try:
            while await self._resume(stream):
                stream.pause = max(stream.pause, _GRACE)
        except httpx2.HTTPError as error:
            await self._check_alive(error)

    async def _resume(self, stream: _Stream) -> bool:
        """Read on from the last event. False if the server offers no such stream."""
        await asyncio.sleep(stream.pause)
        position = {"last-event-id": stream.last_event} if stream.last_event else {}
        async with self._fetch("GET", self._session | position) as response:
            if response.status_code != 200 or not _has_events(response):
                return False
            await self._read(response, stream)
            return True

    async def _read(self, response: httpx2.Response, stream: _Stream) -> None:
        if not _has_events(response):
            body = bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > rpc.MAX_MESSAGE:
                    raise httpx2.DecodingError(rpc.TOO_LARGE)
            if response.headers.get("content-type", "").lower().startswith("application/json") and body:
                await self._take(bytes(body), stream)
            return
        try:
            async with asyncio.timeout(None) as patience:
                async for event in httpx2.EventSource(response, max_event_size=rpc.MAX_MESSAGE):
                    stream.last_event = event.id or stream.last_event
                    if event.retry is not None:
                        stream.pause = min(event.retry, 1000 * _LONGEST_PAUSE) / 1000
                    if event.event == "message" and event.data:
                        await self._take(event.data.encode(), stream)
                    if stream.is_answered and not patience.when():  # reading to the end lets the connection be reused
                        patience.reschedule(asyncio.get_running_loop().time() + _GRACE)
        except TimeoutError:
            pass
        except (httpx2.ReadError, httpx2.RemoteProtocolError):
            if stream.request and not stream.last_event:
                raise

    async def _take(self, text: bytes, stream: _Stream) -> None:
        if not (message := await offload(from_server, text)):
            return
        if "method" not in message and stream.request:
            # An error from before the server read the id has none, or a made-up one.
            message["id"], stream.is_answered = stream.request["id"], True
            era = dig(message, "result", "protocolVersion")
            if stream.request["method"] == "initialize" and is_version(era):
                self._session["mcp-protocol-version"] = era
        await self._deliver(message)

    async def _check_alive(self, error: Exception) -> None:
        """One broken connection fails one request. A server that takes no new connection is gone."""
        if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            with suppress(httpx2.HTTPError, TimeoutError):
                async with asyncio.timeout(_CONNECT_TIMEOUT), self._fetch("OPTIONS", {}):
                    return
        # Why a connection failed (no such host, a bad certificate) is said before anything is sent.
        detail = error if isinstance(error, httpx2.ConnectError) else type(error).__name__
        self._end(f"the MCP server at {self._url.netloc.decode()} cannot be reached ({detail})")

    def _end(self, reason: str) -> None:
        if not self._gone.done():
            self._gone.set_result(reason)

    @asynccontextmanager
    async def _fetch(
        self, verb: str, headers: dict[str, str], message: Message | None = None, trace: Any = None
    ) -> AsyncIterator[httpx2.Response]:
        headers = self._headers | headers | ({"content-type": "application/json"} if message else {})
        request = httpx2.Request(
            verb,
            self._url,
            headers=httpx2.Headers(headers, "utf-8"),  # the server chooses the ids of sessions and events
            content=await offload(rpc.encode, message) if message else None,
            extensions={"timeout": {"connect": _CONNECT_TIMEOUT}, "trace": trace},
        )
        response = await self._transport.handle_async_request(request)
        response.request = request
        try:
            if response.status_code == 404 and verb == "POST" and _SESSION in headers:
                self._end("the MCP server has ended the session")
            yield response
        finally:
            await response.aclose()


def _has_events(response: httpx2.Response) -> bool:
    return response.headers.get("content-type", "").lower().startswith("text/event-stream")
