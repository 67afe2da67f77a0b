"""One process that answers requests, until a signal stops it. SIGHUP reloads its policies."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING

import uvicorn
from starlette.types import ASGIApp

from toolveil.hosting.callers import FollowCaller
from toolveil.hosting.limits import Ledger
from toolveil.support.logs import show_notices

if TYPE_CHECKING:
    from toolveil.hosting.host import Host
    from toolveil.hosting.policies import Policies

# Orchestrators kill a process 30 seconds after they ask it to stop, and the store must be closed by then.
_SECONDS_TO_FINISH = 20
# A few lasting connections can all land on one worker. After this long a reply asks the client to connect anew.
_SECONDS_ON_ONE_WORKER = 1
# Requests mostly wait: for the disk, the database or an LLM.
_THREADS = 64
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
RELOAD_SIGNALS: tuple[signal.Signals, ...] = (signal.SIGHUP,) if hasattr(signal, "SIGHUP") else ()

# Signals wait here, also while the process starts. Unlike a lock or an event, this is safe in a signal's handler.
_reloads: SimpleQueue[bool] = SimpleQueue()

# It is pickled for each worker, so it is a module's function, or a `partial` of one.
MakeApp = Callable[["Host"], ASGIApp]


@dataclass(frozen=True, slots=True)
class Options:
    host: str
    port: int
    workers: int = 1
    policy: Path | None = None
    policies: Path | None = None
    access_log: bool = True


class _Server(uvicorn.Server):
    async def serve(self, sockets: list[socket.socket] | None = None) -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS, "toolveil-request"))
        await super().serve(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if self.force_exit:  # after a second Ctrl-C uvicorn would cancel the app's lifespan, with a traceback
            await self.lifespan.shutdown()


def prepare_process(options: Options) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    logging.getLogger("toolveil").setLevel(logging.INFO if options.access_log else logging.WARNING)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    show_notices()
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    for number in RELOAD_SIGNALS:
        signal.signal(number, lambda *_: _reloads.put(True))


def _stop(*_: object) -> None:
    """Uvicorn finishes the open requests and then repeats the signal. No later one may keep the store from closing."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # with SIG_IGN, Python complains of one that is already on its way
    sys.exit(0)


def run(
    options: Options,
    make_app: MakeApp,
    sockets: list[socket.socket] | None = None,
    ledger: Ledger | None = None,
    in_force: "Policies | None" = None,
    report: "Callable[[Policies], object]" = lambda _: None,
) -> None:
    """`report` hears which policies are in force, at the start and after each reload."""
    from toolveil.hosting.host import Host  # here, so that a process which only supervises stays small

    is_exposed = not is_loopback(options.host)
    with Host(options.policy, options.policies, is_exposed=is_exposed, ledger=ledger, in_force=in_force) as host:
        config = uvicorn.Config(
            FollowCaller(make_app(host)),
            options.host,
            options.port,
            workers=options.workers,
            limit_connection_max_age=_SECONDS_ON_ONE_WORKER if options.workers > 1 else None,
            ws="none",
            log_config=None,
            access_log=False,  # its lines hold the path and the query as sent
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        if not in_force:
            report(host.pipelines.policies)
        gc.freeze()  # a large request sets off many collections, and each would visit every module again
        with _reloading(host, report):
            _Server(config).run(sockets)


@contextmanager
def _reloading(host: "Host", report: "Callable[[Policies], object]") -> Iterator[None]:
    def reload_on_signal() -> None:
        while _reloads.get():
            host.reload()
            report(host.pipelines.policies)

    thread = threading.Thread(target=reload_on_signal, name="toolveil-reload", daemon=True)
    thread.start()
    try:
        yield
    finally:
        _reloads.put(False)
        thread.join(_SECONDS_TO_FINISH / 4)


def is_loopback(host: str) -> bool:
    """Whether every address that the name stands for can be reached only from this machine."""
    try:
        addresses = socket.getaddrinfo(host or None, 0, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    except (OSError, UnicodeError):
        return False
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in addresses)
