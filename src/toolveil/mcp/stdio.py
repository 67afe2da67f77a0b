"""The proxy as a process, with its client on standard input and output."""

import asyncio
import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from toolveil.mcp import pipes
from toolveil.mcp.link import Upstream
from toolveil.policy import Policy, ToolPolicy, load_policy
from toolveil.support.logs import show_notices

if TYPE_CHECKING:
    from toolveil.gateway import Gateway

# A call that waits for the LLM keeps a thread. Without one, more threads would only cost memory and switches.
_THREADS = 16
_THREADS_WITH_LLM = 512


def _claim_output() -> BinaryIO:
    """Standard output, for the protocol alone: whatever else is printed from now on goes to standard error."""
    output = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return output


def run(policy: Path | None, upstream: Upstream, *, is_inside: bool) -> str | None:
    """Relay until either side leaves, or a signal comes. If the server left, says why."""
    output = _claim_output()
    # The gateway closes after the loop, which waits for the threads that are still writing records.
    with suppress(asyncio.CancelledError), ExitStack() as opened:
        loaded = load_policy(policy)
        return asyncio.run(_serve(all_inside(loaded) if is_inside else loaded, upstream, output, opened))
    return None


def all_inside(policy: Policy) -> Policy:
    """As if it had `inside = true` under `[tools."*"]`."""
    general = policy.tools.get("*", ToolPolicy()).model_copy(update={"inside": True})
    return policy.model_copy(update={"tools": policy.tools | {"*": general}})


async def _serve(policy: Policy, upstream: Upstream, output: BinaryIO, opened: ExitStack) -> str | None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS_WITH_LLM if policy.llm else _THREADS))
    _cancel_on_signal()
    await upstream.open()
    try:
        # Only now, so that the server starts while the gateway loads.
        from toolveil.gateway import Gateway

        gateway = opened.enter_context(Gateway(policy))
        show_notices()
        gateway.store.heads.keep_sending()
        gc.freeze()  # a large message sets off many collections, and each would visit every module again
        return await _relay(gateway, upstream, output)
    finally:
        await upstream.close()


async def _relay(gateway: "Gateway", upstream: Upstream, output: BinaryIO) -> str | None:
    from toolveil.mcp.relay import Relay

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
