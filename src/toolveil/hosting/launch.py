"""Runs an app until a signal comes: in this process, or in several that share the port."""

import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import c_double
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from socket import socket
from tempfile import TemporaryDirectory

import uvicorn
from uvicorn.config import STARTUP_FAILURE

from toolveil.errors import ConfigError, ToolveilError
from toolveil.hosting.limits import CELLS, Ledger
from toolveil.hosting.worker import RELOAD_SIGNALS, MakeApp, Options, prepare_process, run
from toolveil.support import tracing
from toolveil.support.logs import log

__all__ = ["Options", "serve"]

# A forked worker would inherit threads and open databases, and not every system can fork.
_PROCESSES = multiprocessing.get_context("spawn")


def serve(options: Options, make_app: MakeApp) -> None:
    """Each worker calls `make_app` once, with its `Host`."""
    prepare_process(options)
    try:
        if options.workers == 1:
            run(options, make_app)
        else:
            _Supervisor(options, make_app).run()
    except SystemExit as stop:
        if stop.code == STARTUP_FAILURE:  # uvicorn has logged why
            raise ConfigError(f"cannot listen on {options.host}, port {options.port}") from None
        raise


class _Supervisor:
    """A worker that is killed is replaced. One that cannot run, or is told to stop, ends the service.

    A worker sends the policies that it has in force, as bytes for whoever replaces it, or as text why it cannot run.
    """

    def __init__(self, options: Options, make_app: MakeApp) -> None:
        self._options, self._make_app = options, make_app
        self._ledger = _PROCESSES.RawArray(c_double, CELLS)
        self._workers: dict[BaseProcess, Connection] = {}
        self._in_force = b""
        self._is_reloading = False
        self._complaint = ""

    def run(self) -> None:
        for number in RELOAD_SIGNALS:
            signal.signal(number, self._pass_on)
        tracing.pass_on_set_up()
        # The socket takes connections only once a worker, being warm, listens on it.
        listener = uvicorn.Config("", self._options.host, self._options.port, log_config=None).bind_socket()
        with listener, TemporaryDirectory(prefix="toolveil-metrics-") as metrics:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
            try:
                while self._replace_killed(listener):
                    self._listen()
            finally:
                listener.close()
                for worker in self._workers:
                    worker.terminate()
                while any(not reports.closed for reports in self._workers.values()):
                    self._listen()
        if self._complaint:
            raise ConfigError(self._complaint)
        if any((worker.exitcode or 0) > 0 for worker in self._workers):
            raise ToolveilError("a worker failed, so the service has stopped")

    def _replace_killed(self, listener: socket) -> bool:
        """Whether the service goes on."""
        for ended in [worker for worker, reports in self._workers.items() if reports.closed]:
            if (ended.exitcode or 0) >= 0:
                return False
            log.error("worker_replaced", status=ended.exitcode)
            del self._workers[ended]
        while len(self._workers) < self._options.workers:
            reports, reporter = _PROCESSES.Pipe(duplex=False)
            arguments = self._options, self._make_app, listener, self._ledger, self._in_force, reporter
            worker = _PROCESSES.Process(target=_work, args=arguments)
            with reporter, _shielded():
                worker.start()
                self._workers[worker] = reports
            if self._is_reloading and worker.pid:  # it was given policies that the others are about to leave
                os.kill(worker.pid, RELOAD_SIGNALS[0])
        return True

    def _listen(self) -> None:
        """Until a worker reports or ends."""
        ready = wait([reports for reports in self._workers.values() if not reports.closed])
        for worker, reports in self._workers.items():
            if reports not in ready:
                continue
            try:
                report = reports.recv()
            except (EOFError, OSError):
                worker.join()
                reports.close()
                continue
            if isinstance(report, str):
                self._complaint = report
            else:
                self._in_force, self._is_reloading = report, False

    def _pass_on(self, number: int, _: object) -> None:
        self._is_reloading = True
        for worker in self._workers:
            if worker.pid and worker.exitcode is None:
                os.kill(worker.pid, number)


@contextmanager
def _shielded() -> Iterator[None]:
    """For starting a worker. While it imports, Ctrl-C would give a traceback and SIGHUP would end it."""
    on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_IGN)
    _hold_back_reloads(True)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, on_ctrl_c)
        _hold_back_reloads(False)


def _hold_back_reloads(hold: bool) -> None:
    if RELOAD_SIGNALS:
        signal.pthread_sigmask(signal.SIG_BLOCK if hold else signal.SIG_UNBLOCK, RELOAD_SIGNALS)


def _work(
    options: Options, make_app: MakeApp, listener: socket, ledger: Ledger, in_force: bytes, reporter: Connection
) -> None:
    def report(news: str | bytes) -> None:
        with suppress(OSError):  # the supervisor is gone
            reporter.send(news)

    prepare_process(options)
    _hold_back_reloads(False)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    try:
        policies = pickle.loads(in_force) if in_force else None
        run(options, make_app, [listener], ledger, policies, lambda policies: report(pickle.dumps(policies)))
    except (ToolveilError, OSError) as error:
        report(str(error))


def _stop_with_supervisor() -> None:
    """It cannot say so itself if it is killed."""
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        signal.raise_signal(signal.SIGTERM)
