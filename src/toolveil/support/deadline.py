"""Ends work that takes too long, or that nobody waits for any more.

A thread cannot be interrupted, so the work asks: it calls `check` between small pieces. Both limits live in context
variables, which follow a request into `asyncio.to_thread`.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic
from typing import Any, Self, TypeVar

from toolveil.errors import Blocked, Cause

Result = TypeVar("Result")

_caller: ContextVar["Caller | None"] = ContextVar("toolveil_caller", default=None)
_deadline: ContextVar["Deadline | None"] = ContextVar("toolveil_deadline", default=None)


class Caller:
    """Whoever waits for the work that begins in this block. It has left when the block ends, or when it says so."""

    def __init__(self, outer: "Caller | None" = None) -> None:
        self._has_left, self._outer = False, outer

    def __enter__(self) -> Self:
        self._token = _caller.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()
        _caller.reset(self._token)

    def leave(self) -> None:
        self._has_left = True

    @property
    def has_left(self) -> bool:
        return self._has_left or (self._outer is not None and self._outer.has_left)


class Deadline:
    """In this block, `check` blocks the call once `seconds` have passed or its caller has left."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.end = seconds, monotonic() + seconds

    def __enter__(self) -> None:
        self._token = _deadline.set(self)

    def __exit__(self, *_: object) -> None:
        _deadline.reset(self._token)


def check() -> None:
    if deadline := _deadline.get():
        refuse_if_abandoned()
        if monotonic() > deadline.end:
            raise Blocked(
                f"the call could not be read within the deadline of {deadline.seconds:g} s; "
                "send less at a time, or raise the policy's deadline",
                Cause.DEADLINE,
            )


def refuse_if_abandoned() -> None:
    if (caller := _caller.get()) and caller.has_left:
        raise Blocked("the caller left, or the process was stopping, before the call was ready", Cause.ABANDONED)


@contextmanager
def paused() -> Iterator[None]:
    """For work that has a time limit of its own."""
    deadline = _deadline.get() or Deadline(inf)
    left, deadline.end = deadline.end - monotonic(), inf
    try:
        yield
    finally:
        deadline.end = monotonic() + left


async def in_thread(work: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """As `asyncio.to_thread`, but cancelling it also stops the work."""
    with Caller(_caller.get()):
        return await asyncio.to_thread(work, *arguments, **options)
