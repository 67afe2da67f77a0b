"""A request's work runs in a thread, which it gives back for as long as a call waits for a reviewer."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

from fastapi import Request

from toolveil.call import SanitizedCall
from toolveil.errors import Blocked
from toolveil.hosting.callers import until_hang_up
from toolveil.pipeline.wait import Steps, Wait
from toolveil.server.access import still_valid

Result = TypeVar("Result")


async def run_steps(request: Request, steps: Steps[Result]) -> Result:
    """Work that never waits takes a single trip to a thread."""
    resume: Callable[[], Wait] = partial(next, steps)
    while isinstance(reached := await asyncio.to_thread(_advance, resume), Wait):
        try:
            resume = partial(steps.send, await for_caller(request, reached.aresult()))
        except Blocked as blocked:
            resume = partial(steps.throw, blocked)
    result: Result = reached[0]
    return result


def _advance(resume: Callable[[], Wait]) -> Wait | tuple[Any]:
    try:
        return resume()
    except StopIteration as stop:
        return (stop.value,)


async def for_caller(request: Request, wait: Coroutine[Any, Any, SanitizedCall]) -> SanitizedCall:
    """Gives up when the caller hangs up, so that no call is released to nobody."""
    approved = await until_hang_up(wait, request.receive)
    await still_valid(request)  # a wait can outlast its key
    return approved
