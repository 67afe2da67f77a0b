"""Ctrl-C, a fork, and an event loop with other work to do, each in the middle of a call."""

import asyncio
import inspect
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

import toolveil
from tests.parts import need
from tests.samples import EMAIL, OTHER_EMAIL

PACKAGE = str(Path(toolveil.__file__).parent)


def interrupt_at(step, function, *arguments):
    """Ctrl-C as the n-th function of the package starts. Returns the exception, or None if there were fewer."""
    steps = count()

    def trace(frame, event, _):
        # Python cannot raise out of a generator that is being discarded.
        is_plain = not frame.f_code.co_flags & inspect.CO_GENERATOR
        if is_plain and frame.f_code.co_filename.startswith(PACKAGE) and next(steps) == step:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    except KeyboardInterrupt as interrupt:
        return interrupt
    finally:
        sys.settrace(previous)
    return None


@pytest.mark.parametrize("vault", [None, "kept"])
def test_ctrl_c_anywhere_releases_nothing_and_leaves_the_session_usable(gateway, vault):
    session, received, kept = gateway.session(vault), [], []

    def tool(arguments):
        received.append(arguments["to"])
        return arguments

    for step in count():
        arguments = {"to": f"user{step}@example.org"}
        kept.append(interrupt_at(step, session.call, "t", arguments, tool))  # as a prompt keeps the last traceback
        assert session.call("t", arguments, tool) == arguments
        if not kept[-1]:
            break
    assert step > 100
    assert all(value.startswith("[EMAIL_") for value in received)


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_child_can_use_the_session_that_other_threads_were_using(gateway):
    need(hasattr(os, "fork"), "fork")
    session, stop = gateway.session(), threading.Event()

    def round_trip(tag, size):
        emails = [f"{tag}.{number}@example.org" for number in range(size)]
        session.know({"PERSON_NAME": [f"Mira {tag}{number}" for number in range(size)]})
        return session.restore(session.redact("t", emails).arguments) == emails

    def keep_busy():
        return all(round_trip(f"busy{turn}", 200) for turn, _ in enumerate(iter(stop.is_set, True)))

    def in_child():
        if pid := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(0 if round_trip("child", 2) else 1)
        finally:
            os._exit(2)

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(8):
                assert in_child() == 0
        finally:
            stop.set()
    assert all(future.result() for future in busy)


@pytest.mark.parametrize("vault", [None, "on a loop"])
def test_the_async_methods_read_and_record_off_the_event_loop(gateway, vault):
    on_the_loop = set()

    def note(frame, event, _):
        on_the_loop.add((frame.f_code.co_filename.rpartition(os.sep)[2], frame.f_code.co_name))

    async def each(items):
        for item in items:
            yield item

    async def echo(arguments):
        return arguments

    async def main():
        session = gateway.session(vault, known={"EMAIL": OTHER_EMAIL})
        text = (await session.aredact("t", f"to {EMAIL}")).arguments
        streamed = [chunk async for chunk in session.arestore_stream(each(text))]
        return await session.arestore(text), "".join(streamed), await session.acall("t", f"to {EMAIL}", echo)

    sys.setprofile(note)
    try:
        assert asyncio.run(main()) == (f"to {EMAIL}",) * 3
    finally:
        sys.setprofile(None)
    assert ("session.py", "arestore") in on_the_loop
    assert not {file for file, _ in on_the_loop} & {
        "limits.py",
        "parse.py",
        "record.py",
        "audit.py",
        "database.py",
    }
