"""The `toolveil` command.

Every run imports every command, so each imports the gateway, the store and rich only when it runs.
"""

import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from typing import NoReturn

import typer

from toolveil.cli import audit, breakglass, doctor, evaluate, keys, mcp, policy, proxy, redact, review, serve, trail
from toolveil.errors import ToolveilError

_BAD_USAGE = 2
_BY_SIGNAL = 128  # a shell adds the signal's number to this
_CLOSED_PIPE = _BY_SIGNAL + 13

app = typer.Typer(
    help="Strips personal data from an AI agent's tool calls.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can print local variables, which hold payloads
    rich_markup_mode=None,  # boxes would double the time that help takes
    context_settings={"max_content_width": 120},
)
app.command()(redact.redact)
app.command("eval")(evaluate.evaluate)
app.command()(doctor.doctor)
app.command()(serve.serve)
app.command()(proxy.proxy)
app.command(context_settings={"allow_interspersed_args": False})(mcp.mcp)  # options after the command are the server's
app.add_typer(policy.app, name="policy")
app.add_typer(keys.app, name="keys")
app.add_typer(review.app, name="review")
app.add_typer(audit.app, name="audit")
audit.app.add_typer(trail.app)
audit.app.add_typer(breakglass.app)


def main() -> NoReturn:
    # Commands report blocks themselves, so only faults are logged.
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    for stream in _outputs():
        stream.reconfigure(errors="backslashreplace")
    # A background job is told to ignore Ctrl-C.
    stops = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    try:
        for number in stops:
            signal.signal(number, stop)
        code = _run()
    except BaseException:
        if not received:  # a library that is stopped while it loads can raise anything
            raise
    for number in stops:  # all is closed, so from here on a signal may simply end the process
        signal.signal(number, signal.SIG_DFL)
    _flush_or_drop_output()
    gc.freeze()  # spares a last collection
    sys.exit(_BY_SIGNAL + received[0] if received else code)


def _run() -> str | int | None:
    """Runs the command, and gives its exit code."""
    try:
        try:
            app()
        finally:
            for stream in _outputs():
                stream.flush()
    except SystemExit as end:
        # Typer and rich answer a closed pipe with 1, which here means a blocked call or a failed gate.
        return _CLOSED_PIPE if isinstance(end.__context__, BrokenPipeError) else end.code
    except BrokenPipeError:
        return _CLOSED_PIPE
    except (ToolveilError, OSError) as error:
        with suppress(OSError):
            print(f"toolveil: {error}", file=sys.stderr)
        return _BAD_USAGE
    return 0


def _outputs() -> list[TextIOWrapper]:
    """Standard output and standard error, unless the process was started without them."""
    return [stream for stream in (sys.__stdout__, sys.__stderr__) if stream]


def _flush_or_drop_output() -> None:
    """What cannot be written, Python would try once more at exit, and complain."""
    for stream in _outputs():
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
