"""The client's pipes. Each has a thread, since asyncio can watch neither a file nor a pipe on Windows.

The threads are daemons and take no lock of `sys.stdin` or `sys.stdout`, so a silent client cannot hold up the exit.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, BinaryIO

from toolveil.mcp.link import Tasks
from toolveil.mcp.rpc import MAX_MESSAGE


class Writer:
    def __init__(self, output: BinaryIO, on_closed: Callable[[], None]) -> None:
        self._output, self._on_closed, self._loop = output, on_closed, asyncio.get_running_loop()
        self._waiting: SimpleQueue[tuple[bytes, asyncio.Event]] = SimpleQueue()
        threading.Thread(target=self._write_all, daemon=True).start()

    async def write(self, line: bytes) -> None:
        """The line is written whole, even if this is cancelled."""
        written = asyncio.Event()
        self._waiting.put((line, written))
        await written.wait()

    def _write_all(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            while True:
                line, written = self._waiting.get()
                try:
                    self._output.write(line)
                    self._output.flush()
                except OSError:
                    self._loop.call_soon_threadsafe(self._on_closed)
                self._loop.call_soon_threadsafe(written.set)


def pump(
    loop: asyncio.AbstractEventLoop, take: Callable[[bytes], Coroutine[Any, Any, None]], finish: Callable[[], None]
) -> None:
    """Hands the lines of standard input to `take`, each once the last has been taken."""
    taken, tasks = threading.Semaphore(0), Tasks()

    def hand_over(line: bytes) -> None:
        tasks.spawn(take(line)).add_done_callback(lambda _: taken.release())

    with suppress(RuntimeError):  # the loop has closed
        with suppress(OSError), os.fdopen(os.dup(0), "rb") as source:
            for line in lines(source):
                loop.call_soon_threadsafe(hand_over, line)
                taken.acquire()
        loop.call_soon_threadsafe(finish)


def lines(source: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long, only enough is kept for it to be refused."""
    while line := source.readline(MAX_MESSAGE + 1):
        rest = line
        while rest and not rest.endswith(b"\n") and len(line) > MAX_MESSAGE:
            rest = source.readline(1 << 20)
        if not line.isspace():
            yield line
