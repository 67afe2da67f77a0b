"""The proxy's one route: every request is understood and redacted, has no body, or is refused."""

import asyncio
import re
import time
import zlib
from contextlib import aclosing, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from toolveil.errors import Cause
from toolveil.hosting.callers import until_hang_up
from toolveil.hosting.host import Host
from toolveil.hosting.pipelines import DEFAULT
from toolveil.pipeline.steps import Pipeline
from toolveil.policy.model import MESSAGES
from toolveil.proxy.answer import Answer, Refusal
from toolveil.proxy.anthropic import Anthropic
from toolveil.proxy.api import Api
from toolveil.proxy.chat import Chat
from toolveil.proxy.exchange import Exchange
from toolveil.proxy.responses import Responses
from toolveil.proxy.upstream import Headers, Upstream, credential_in, impersonal, problem_in_address, relayed
from toolveil.support.deadline import in_thread
from toolveil.support.logs import log

_CLIENT_LEFT = 499
_LOCAL_ORIGINS = ("localhost", "127.0.0.1", "::1")


class _Route(NamedTuple):
    """By the end of the path, since gateways put their own prefixes before it."""

    ending: re.Pattern[str]
    api: type[Api]
    changes_reply: bool = True


_ROUTES = (
    _Route(re.compile(r"/chat/completions/?\Z"), Chat),
    _Route(re.compile(r"/responses(?:/compact)?/?\Z"), Responses),
    _Route(re.compile(r"/responses/input_tokens/?\Z"), Responses, changes_reply=False),
    _Route(re.compile(r"/messages/?\Z"), Anthropic),
    _Route(re.compile(r"/messages/count_tokens/?\Z"), Anthropic, changes_reply=False),
)
# A response that the provider keeps holds calls as the model wrote them.
_STORED_RESPONSE = re.compile(r"/responses/([^/]+)(?:/cancel)?/?\Z")


class Proxy:
    def __init__(self, address: str, max_body: int, host: Host) -> None:
        self._host, self._upstream, self._max_body = host, Upstream(address), max_body
        memory = Exchange(self._pipeline, "").memory
        memory.recall()  # or the first request would read the vault

    @property
    def _pipeline(self) -> Pipeline:
        pipeline = self._host.pipelines.find(DEFAULT)
        assert pipeline
        return pipeline

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._live(receive, send)
        request, started = Request(scope, receive), time.perf_counter()
        route = next((route for route in _ROUTES if route.ending.search(scope["path"])), None)
        dialect = route.api if route else Anthropic if "anthropic-version" in request.headers else Chat
        answer = Answer(send, dialect)
        try:
            body = await self._body(request)
            # Cancelling it closes the connection to the provider, which then stops generating.
            await until_hang_up(self._relay(request, route, body, answer), receive)
        except ClientDisconnect:
            answer.status = _CLIENT_LEFT
        except asyncio.CancelledError:  # only a server that is stopping cancels a request
            await answer.fail(Refusal(503, "the proxy is stopping"))
        except Exception as error:
            await answer.fail(error)
        milliseconds = round((time.perf_counter() - started) * 1000, 1)
        log.info("request", route=route.api.name if route else "other", status=answer.status, ms=milliseconds)
        return None

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self._upstream.close()
        await send({"type": "lifespan.shutdown.complete"})

    async def _body(self, request: Request) -> bytes:
        too_large = Refusal(413, f"the body is larger than the limit of {self._max_body} bytes (--max-body)")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_body:
                raise too_large
        encoding = ",".join(request.headers.getlist("content-encoding")).strip().lower()
        if encoding in ("", "identity") or not body:
            return bytes(body)
        if encoding not in ("gzip", "deflate"):
            raise Refusal(415, "a body may be compressed with gzip or deflate; turn other compression off in the agent")
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        with suppress(zlib.error):
            if len(plain := await asyncio.to_thread(inflater.decompress, body, self._max_body + 1)) > self._max_body:
                raise too_large
            if inflater.eof and not inflater.unused_data:
                return plain
        raise Refusal(400, "the body cannot be decompressed")

    async def _relay(self, request: Request, route: _Route | None, body: bytes, answer: Answer) -> None:
        origin = urlsplit(request.headers.get("origin", ""))
        if origin.scheme in ("http", "https") and origin.hostname not in _LOCAL_ORIGINS:
            raise Refusal(403, "a web page from another host may not use the proxy")
        if request.headers.get("upgrade", "").lower() == "websocket":
            raise Refusal(426, "the proxy speaks no WebSocket; use HTTP")
        path, query = request.scope["path"], request.scope["query_string"]
        if path in ("/healthz", "/readyz") and not body:
            state = "ok" if path == "/healthz" else await self._host.readiness()
            return await answer.whole(503 if state == "unavailable" else 200, {"status": state})
        api, headers, body = await in_thread(self._prepare, request, route, body)
        try:
            response = await self._upstream.send(request.method, path, query, headers, body)
        except httpx2.HTTPError as error:
            raise Refusal(502, f"the upstream could not be reached ({type(error).__name__})") from None
        async with aclosing(response):
            rest = await answer.relay(response, api)
        return await answer.end(rest)

    def _prepare(self, request: Request, route: _Route | None, body: bytes) -> tuple[Api | None, Headers, bytes]:
        """What may be sent, and what is to change the reply."""
        pipeline, path, query = self._pipeline, request.scope["path"], request.scope["query_string"]
        problem = problem_in_address(path, query, pipeline.stages.rules)
        if body and not (route and request.method == "POST"):
            problem = "only Chat Completions, Responses and Messages can be redacted, so no other body is sent on"
        if problem:
            raise pipeline.refuse(problem, MESSAGES, Cause.POLICY)
        headers = impersonal(relayed(request.headers.raw), pipeline)
        if route and body:
            api = route.api(Exchange(pipeline, credential_in(headers, query)))
            return api if route.changes_reply else None, headers, api.request(body)
        if request.method != "DELETE" and (stored := _STORED_RESPONSE.search(path)):
            (exchange := Exchange(pipeline, credential_in(headers, query))).follow(stored[1])
            return Responses(exchange), headers, b""
        return None, headers, b""
