"""`toolveil redact`."""

import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolveil.cli.common import PolicyOption, console, open_lines, printable
from toolveil.errors import Blocked
from toolveil.formats.callfile import Record, read_records
from toolveil.formats.calls import read_call
from toolveil.formats.outcomes import outcome_json
from toolveil.payload import jsontext

if TYPE_CHECKING:
    from rich.console import Console

    from toolveil.gateway import Gateway

_COLOURS = {"allowed": "green", "observed": "cyan", "held": "yellow", "blocked": "red"}


def redact(
    file: Annotated[
        Path | None, typer.Argument(help="JSON, a JSON array or JSON Lines. Default: standard input.")
    ] = None,
    policy: PolicyOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON Lines to a terminal too.")] = False,
) -> None:
    """Redact tool calls. Writes one line a call, and exits with 1 if any was blocked or held."""
    terminal = console() if sys.stdout.isatty() and not as_json else None
    statuses: set[str] = set()
    with open_lines(file, show_progress=not sys.stdout.isatty()) as lines, _start(policy) as gateway:
        for record in read_records(lines):
            outcome = _outcome(gateway, record)
            statuses.add(outcome["status"])
            if terminal:
                _show(terminal, outcome)
            else:
                sys.stdout.buffer.write(jsontext.dumps(outcome).encode() + b"\n")
                sys.stdout.buffer.flush()
    if not statuses:
        print("toolveil: the input holds no calls", file=sys.stderr)
    raise typer.Exit(0 if statuses <= {"allowed", "observed"} else 1)


def _start(policy: Path | None) -> "Gateway":
    """Loading makes many objects and no garbage, so the collector need not go through them, then or later."""
    gc.disable()
    try:
        from toolveil.gateway import Gateway

        return Gateway(policy)
    finally:
        gc.freeze()
        gc.enable()


def _outcome(gateway: "Gateway", record: Record) -> dict[str, Any]:
    from toolveil.gateway import pipeline_of

    try:
        return outcome_json(gateway.redact(*read_call(record.checked_value())))
    except Blocked as blocked:
        return outcome_json(blocked)
    except ValueError as error:
        problem = str(error)
    return outcome_json(pipeline_of(gateway).refuse(f"line {record.line}: {problem}"))  # alerts on standard error


def _show(terminal: "Console", outcome: dict[str, Any]) -> None:
    from rich.text import Text

    status = outcome["status"]
    if "arguments" in outcome:
        detail = Text(printable(jsontext.dumps(outcome["arguments"])))
        placeholders = {finding["placeholder"] for finding in outcome["findings"]} - {None, "0"}
        detail.highlight_words(placeholders, "bold magenta")
    else:
        detail = Text(printable(outcome["reason"]))
    terminal.print(
        Text(f"{status:8}", f"bold {_COLOURS[status]}"), Text(printable(outcome["tool_name"]), "bold"), detail
    )
