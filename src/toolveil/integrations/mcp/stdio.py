"""The client's end: this process's standard input and output."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from toolveil.gateway import Gateway
from toolveil.integrations.mcp.link import Upstream
from toolveil.integrations.mcp.messages import MAX_MESSAGE
from toolveil.integrations.mcp.relay import Relay

# A call that waits for the LLM keeps a thread, and asyncio's own pool has only a few.
_THREADS = 512


def claim_output() -> BinaryIO:
    """Standard output, for the protocol alone: whatever else is printed from now on goes to standard error."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


async def serve(gateway: Gateway, upstream: Upstream, output: BinaryIO) -> str | None:
    """Relay until either side leaves, or a signal comes. If the server left, says why."""
    loop, main, left = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
    assert main
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(main.cancel))

    def write(line: bytes) -> None:
        try:
            output.write(line)
            output.flush()
        except OSError:
            left.set()

    relay = Relay(gateway, upstream, write)

    async def read() -> None:
        # A thread, since asyncio can watch neither a file nor a pipe on Windows.
        threading.Thread(target=_pump, args=(loop, relay.from_client, left.set), daemon=True).start()
        await left.wait()

    with suppress(asyncio.CancelledError):
        return await relay.run(read)
    return None


def _pump(loop: asyncio.AbstractEventLoop, take: Callable[[bytes], None], finish: Callable[[], None]) -> None:
    with suppress(RuntimeError):  # the loop has closed
        with suppress(OSError), os.fdopen(os.dup(0), "rb") as source:
            for line in lines(source):
                loop.call_soon_threadsafe(take, line)
        loop.call_soon_threadsafe(finish)


def lines(source: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long, only enough is kept for it to be refused."""
    while line := source.readline(MAX_MESSAGE + 1):
        rest = line
        while rest and not rest.endswith(b"\n") and len(line) > MAX_MESSAGE:
            rest = source.readline(1 << 20)
        if not line.isspace():
            yield line
