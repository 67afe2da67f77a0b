"""What the agent gets: the provider's reply as its API changes it, or an error in the provider's own format."""

import asyncio
from contextlib import suppress

import httpx2
from starlette.types import Send

from toolveil.errors import Blocked, Cause, ToolveilError, as_blocked
from toolveil.hosting.wire import FAULT_STATUS, public_reason
from toolveil.payload import jsontext
from toolveil.proxy import sse
from toolveil.proxy.api import BROKEN_OFF, Api, Json
from toolveil.proxy.upstream import Headers, relayed
from toolveil.support.logs import log

# Agents give up on a stream that stays silent.
_SECONDS_BETWEEN_PINGS = 10


class Refusal(ToolveilError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Answer:
    def __init__(self, send: Send, dialect: type[Api]) -> None:
        self._send, self._dialect = send, dialect
        self._streaming: Api | None = None
        self.status = 0

    async def whole(self, status: int, content: Json) -> None:
        body = jsontext.dumps(content).encode()
        await self._start(status, [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))])
        await self.end(body)

    async def end(self, rest: bytes) -> None:
        await self._send({"type": "http.response.body", "body": rest})

    async def _start(self, status: int, headers: Headers) -> None:
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _more(self, data: bytes) -> None:
        if data:
            await self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def relay(self, response: httpx2.Response, api: Api | None) -> bytes:
        """Everything but the end, which it returns. Without an `api`, and for an error, the reply goes as it is."""
        status, headers = response.status_code, relayed(response.headers.raw)
        if 300 <= status < 400 and status != 304:  # the agent would follow it, with its request as it wrote it
            raise Refusal(502, "the upstream answered with a redirect, which is not followed; give its final address")
        kind = response.headers.get("content-type", "")
        try:
            if not api or status >= 300:
                await self._start(status, headers)
                async for chunk in response.aiter_bytes():
                    await self._more(chunk)
                return b""
            if "event-stream" in kind or (not kind and api.exchange.request.get("stream")):
                await self._start(status, headers)
                await self._stream(response, api)
                return b""
            body = await api.whole(await _read(response))
        except httpx2.HTTPError:
            raise Refusal(502, BROKEN_OFF) from None
        except Blocked as blocked:
            raise Refusal(502, blocked.reason) if blocked.cause is Cause.UNREADABLE else blocked from None
        await self._start(status, [*headers, (b"content-length", b"%d" % len(body))])
        return body

    async def _stream(self, response: httpx2.Response, api: Api) -> None:
        self._streaming = api
        pinging = asyncio.ensure_future(self._ping(api))
        try:
            with suppress(httpx2.HTTPError):  # no matter, if the reply was over
                async for chunk in response.aiter_bytes():
                    for event in api.events_in(chunk):
                        await self._more(await api.relayed(event))
                for event in api.events_in(None):
                    await self._more(await api.relayed(event))
        finally:
            pinging.cancel()
        if not api.is_over:
            raise Refusal(502, BROKEN_OFF)

    async def _ping(self, api: Api) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_PINGS)
            if api.is_holding or api.reply.is_waiting:
                await self._more(api.ping)

    async def fail(self, error: Exception) -> None:
        if isinstance(error, Refusal):
            status, message, code = error.status, str(error), "toolveil_error"
        else:
            if (blocked := as_blocked(error)) is not error:
                log.error("request_failed", cause=blocked.cause, reason=blocked.reason)
            status, message, code = (
                FAULT_STATUS.get(blocked.cause, 400),
                public_reason(blocked),
                f"toolveil_{blocked.cause}",
            )
        message = f"toolveil: {message}"
        if self._streaming:
            await self.end(self._streaming.written(self._streaming.error_events(status, message, code)))
        elif not self.status:  # otherwise the connection is closed, which shows that the body is not whole
            await self.whole(status, self._dialect.error(status, message, code))


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > sse.LARGEST:
            raise Refusal(502, f"the provider's reply is larger than {sse.LARGEST >> 20} MB")
    return bytes(body)
