"""The client's end: this process's standard input and output."""

import asyncio
import gc
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO

from toolveil.integrations.mcp.link import Tasks, Upstream
from toolveil.integrations.mcp.messages import MAX_MESSAGE
from toolveil.policy import Policy, load_policy

if TYPE_CHECKING:
    from toolveil.gateway import Gateway

# A call that waits for the LLM keeps a thread, and asyncio's own pool has only a few.
_THREADS = 512


def claim_output() -> BinaryIO:
    """Standard output, for the protocol alone: whatever else is printed from now on goes to standard error."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


def run(policy: Path | None, upstream: Upstream) -> str | None:
    """Relay until either side leaves, or a signal comes. If the server left, says why."""
    output = claim_output()
    # The gateway closes after the loop, which waits for the threads that are still writing records.
    with suppress(asyncio.CancelledError), ExitStack() as opened:
        return asyncio.run(_serve(load_policy(policy), upstream, output, opened))
    return None


async def _serve(policy: Policy, upstream: Upstream, output: BinaryIO, opened: ExitStack) -> str | None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    _cancel_on_signal()
    await upstream.open()
    try:
        # Only now, so that the server starts while the gateway loads.
        from toolveil.gateway import Gateway

        gateway = opened.enter_context(Gateway(policy))
        gc.freeze()  # a large message sets off many collections, and each would visit every module again
        return await _relay(gateway, upstream, output)
    finally:
        await upstream.close()


async def _relay(gateway: "Gateway", upstream: Upstream, output: BinaryIO) -> str | None:
    from toolveil.integrations.mcp.relay import Relay

    loop, left = asyncio.get_running_loop(), asyncio.Event()
    writer = _Writer(output, left.set)
    relay = Relay(gateway, upstream, writer.write)

    async def read() -> None:
        threading.Thread(target=_pump, args=(loop, relay.from_client, left.set), daemon=True).start()
        await left.wait()

    reason = await relay.run(read)
    await writer.write(b"")  # returns once all before it is written
    return reason


def _cancel_on_signal() -> None:
    """Only the first signal counts: a second would cut short the stopping of the server."""
    loop, tasks = asyncio.get_running_loop(), [asyncio.current_task()]

    def stop(*_: object) -> None:
        if tasks and (task := tasks.pop()) and not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)


# Both directions have a thread, since asyncio can watch neither a file nor a pipe on Windows. They are daemons, and
# use no lock of `sys.stdin` or `sys.stdout`, so a client that neither writes nor reads cannot hold up the exit.
class _Writer:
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


def _pump(
    loop: asyncio.AbstractEventLoop, take: Callable[[bytes], Coroutine[Any, Any, None]], finish: Callable[[], None]
) -> None:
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


async def serve(gateway: "Gateway", upstream: Upstream, output: BinaryIO) -> str | None:
    """Until the command calls `run`."""
    with suppress(asyncio.CancelledError), ExitStack() as opened:
        return await _serve(gateway.policy, upstream, output, opened)
    return None
