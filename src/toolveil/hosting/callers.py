"""Ties a request's work to its caller: it joins the caller's trace, and stops when nobody waits for it any more."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolveil.support.deadline import Caller
from toolveil.support.tracing import continue_trace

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
            while (await receive())["type"] != "http.disconnect":
                pass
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
