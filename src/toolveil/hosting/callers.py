"""Ties a request's work to its caller: it joins the caller's trace, and stops when nobody waits for it any more."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolveil.support.deadline import Caller
from toolveil.support.tracing import continue_trace

Result = TypeVar("Result")

# Most requests are answered by then, and need no task to watch over them.
_SECONDS_UNWATCHED = 0.1


class FollowCaller:
    """Whatever the app hands to `asyncio.to_thread` knows of the caller, with no code of the app's own."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Always set, as the caller is: a task can inherit the variables of its connection's last request.
        continue_trace(dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1"))
        loop = asyncio.get_running_loop()
        watching: list[asyncio.TimerHandle | asyncio.Task[None]] = []

        async def watch() -> None:
            await _hang_up(receive)
            caller.leave()

        async def receive_then_watch() -> Message:
            message = await receive()
            if not (message.get("more_body") or watching):  # any earlier, the watch would take the body away
                watching.append(loop.call_later(_SECONDS_UNWATCHED, lambda: watching.append(loop.create_task(watch()))))
            return message

        try:
            with Caller() as caller:
                return await self._app(scope, receive_then_watch, send)
        finally:
            for watcher in watching:
                watcher.cancel()


async def until_hang_up(work: Coroutine[Any, Any, Result], receive: Receive) -> Result:
    """Cancels the work and raises `ClientDisconnect` if the client hangs up first. The body must have been read."""
    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(_hang_up(receive))
    try:
        await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.gather(working, watching, return_exceptions=True)
    if working.cancelled():
        raise ClientDisconnect
    return working.result()


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
