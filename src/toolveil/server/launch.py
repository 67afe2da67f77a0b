"""Runs the service until a signal comes: in this process, or in several that share the port."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from ctypes import c_double
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from socket import socket
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from toolveil.errors import ConfigError, ToolveilError
from toolveil.server.limits import CELLS, Ledger
from toolveil.support.logs import log

_SECONDS_TO_FINISH = 25
# A few lasting connections can all land on one worker. After this long a reply asks the client to connect anew.
_SECONDS_ON_ONE_WORKER = 1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# A forked worker would inherit threads and open databases, and not every system can fork.
_PROCESSES = multiprocessing.get_context("spawn")


@dataclass(frozen=True, slots=True)
class Options:
    host: str
    port: int
    workers: int
    policy: Path | None
    policies: Path | None
    rate_limit: int
    max_body: int
    access_log: bool


def serve(options: Options) -> None:
    _prepare_process(options)
    try:
        if options.workers == 1:
            _run(options)
        else:
            _supervise(options)
    except SystemExit as stop:
        if stop.code == STARTUP_FAILURE:  # uvicorn has logged why
            raise ConfigError(f"cannot listen on {options.host}, port {options.port}") from None
        raise


def _prepare_process(options: Options) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    logging.getLogger("toolveil").setLevel(logging.INFO if options.access_log else logging.WARNING)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)


def _stop(*_: object) -> None:
    """Uvicorn finishes the open requests and then repeats the signal. No later one may keep the store from closing."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # with SIG_IGN, Python complains of one that is already on its way
    sys.exit(0)


def _run(options: Options, sockets: list[socket] | None = None, ledger: Ledger | None = None) -> None:
    # Here, so that a process which only supervises stays small.
    from toolveil.server.app import create_app
    from toolveil.server.service import Service

    with Service(options.policy, options.policies, rate_limit=options.rate_limit, ledger=ledger) as service:
        if not service.keys.all():
            print("There are no keys yet; make one with: toolveil keys create --account NAME", file=sys.stderr)
        config = uvicorn.Config(
            create_app(service, max_body=options.max_body),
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
        gc.freeze()  # a large request sets off many collections, and each would visit every module again
        uvicorn.Server(config).run(sockets)


def _supervise(options: Options) -> None:
    """A worker that is killed is replaced. One that cannot run, or is told to stop, ends the service."""
    ledger = _PROCESSES.RawArray(c_double, CELLS)
    complaints, complain = _PROCESSES.Pipe(duplex=False)
    workers: list[BaseProcess] = []
    # The socket takes connections only once a worker, being warm, listens on it.
    listener = uvicorn.Config("", options.host, options.port, log_config=None).bind_socket()
    with listener, TemporaryDirectory(prefix="toolveil-metrics-") as metrics:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
        try:
            while all(worker.exitcode is None or worker.exitcode < 0 for worker in workers):
                for killed in [worker for worker in workers if worker.exitcode is not None]:
                    log.error("worker_replaced", status=killed.exitcode)
                    workers.remove(killed)
                while len(workers) < options.workers:
                    workers.append(_PROCESSES.Process(target=_work, args=(options, listener, ledger, complain)))
                    _start_ignoring_ctrl_c(workers[-1])
                ended = wait([worker.sentinel for worker in workers])
                next(worker for worker in workers if worker.sentinel in ended).join()
        finally:
            listener.close()
            started = [worker for worker in workers if worker.pid]
            for worker in started:
                worker.terminate()
            for worker in started:
                worker.join()
    if complaints.poll():
        raise ConfigError(complaints.recv())
    if any((worker.exitcode or 0) > 0 for worker in workers):
        raise ToolveilError("a worker failed, so the service has stopped")


def _start_ignoring_ctrl_c(worker: BaseProcess) -> None:
    """Ctrl-C reaches the workers too, and one that is still importing would answer with a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    worker.start()
    signal.signal(signal.SIGINT, _stop)


def _work(options: Options, listener: socket, ledger: Ledger, complain: Connection) -> None:
    _prepare_process(options)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        _run(options, [listener], ledger)
    except (ToolveilError, OSError) as error:
        complain.send(str(error))


def _stop_with_supervisor() -> None:
    """It cannot say so itself if it is killed."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)
