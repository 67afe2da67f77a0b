"""Forking while other threads make calls.

A child has none of those threads, but it has whatever they held: locks, in Python and inside libraries, and open
transactions. So a fork waits until no other thread is in a call, and each part then starts afresh in the child.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import MethodType
from typing import Any

_SECONDS_TO_WAIT = 10
_NESTED = nullcontext()
_Hooks = weakref.WeakKeyDictionary[Any, Callable[[Any], None]]

_before_fork, _after_fork = _Hooks(), _Hooks()
_busy_threads: set[int] = set()
# Held by a thread that forks, so that no other can begin a block meanwhile.
_forking = threading.RLock()


def register(*, in_child: Callable[[], None], before: Callable[[], None] | None = None) -> None:
    """As `os.register_at_fork`, for methods, and without keeping their object alive."""
    with _forking:
        for hooks, method in ((_before_fork, before), (_after_fork, in_child)):
            if isinstance(method, MethodType):
                hooks[method.__self__] = method.__func__


def postponed() -> AbstractContextManager[None]:
    """Another thread's fork waits for the end of this block. Blocks nest; enter one before taking any lock."""
    thread = threading.get_ident()
    return _NESTED if thread in _busy_threads else _busy(thread)


@contextmanager
def _busy(thread: int) -> Iterator[None]:
    try:
        with _forking:
            _busy_threads.add(thread)
        yield
    finally:
        _busy_threads.discard(thread)


def _run(hooks: _Hooks) -> None:
    for part, function in list(hooks.items()):
        function(part)


def _before() -> None:
    _forking.acquire()
    deadline = time.monotonic() + _SECONDS_TO_WAIT
    while _busy_threads - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)
    _run(_before_fork)


def _in_child() -> None:
    _busy_threads.clear()
    _forking.release()
    _run(_after_fork)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_forking.release, after_in_child=_in_child)
