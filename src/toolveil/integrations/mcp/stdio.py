"""The proxy as a process, with its client on standard input and output."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import BinaryIO

from toolveil.gateway import Gateway
from toolveil.integrations.mcp import pipes
from toolveil.integrations.mcp.link import Upstream
from toolveil.integrations.mcp.relay import Relay

# A call that waits for the LLM keeps a thread. Without one, more threads would only cost memory and switches.
_THREADS = 16
_THREADS_WITH_LLM = 512


def claim_output() -> BinaryIO:
    """Standard output, for the protocol alone: whatever else is printed from now on goes to standard error."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


async def serve(gateway: Gateway, upstream: Upstream, output: BinaryIO) -> str | None:
    """Relay until either side leaves, or a signal comes. If the server left, says why."""
    threads = _THREADS_WITH_LLM if gateway.policy.llm else _THREADS
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(threads))
    gc.freeze()  # a large message sets off many collections, and each would visit every module again
    _cancel_on_signal()
    with suppress(asyncio.CancelledError):
        await upstream.open()
        try:
            return await _relay(gateway, upstream, output)
        finally:
            await upstream.close()
    return None


async def _relay(gateway: Gateway, upstream: Upstream, output: BinaryIO) -> str | None:
    loop, left = asyncio.get_running_loop(), asyncio.Event()
    writer = pipes.Writer(output, left.set)
    relay = Relay(gateway, upstream, writer.write)

    async def read() -> None:
        threading.Thread(target=pipes.pump, args=(loop, relay.from_client, left.set), daemon=True).start()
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
