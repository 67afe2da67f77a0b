"""`toolveil redact`."""

import gc
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolveil.cli.common import PolicyOption, console, open_lines, printable
from toolveil.cli.people import one_line
from toolveil.errors import ConfigError
from toolveil.formats.callfile import Record, read_records
from toolveil.formats.calls import read_call
from toolveil.formats.outcomes import outcome_json
from toolveil.payload import jsontext

if TYPE_CHECKING:
    from rich.console import Console

    from toolveil.gateway import Gateway
    from toolveil.oversight.explain import Watched

_COLOURS = {"allowed": "green", "observed": "cyan", "held": "yellow", "blocked": "red"}


def redact(
    file: Annotated[
        Path | None, typer.Argument(help="JSON, a JSON array or JSON Lines. Default: standard input.")
    ] = None,
    policy: PolicyOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON Lines to a terminal too.")] = False,
    *,
    explain: Annotated[bool, typer.Option("--explain", help="Say why, and what would change it.")] = False,
    show_values: Annotated[bool, typer.Option("--show-values", help="Let --explain quote what was found.")] = False,
    save_case: Annotated[Path | None, typer.Option(help="Add the call, with its real values, to this dataset.")] = None,
    missed: Annotated[
        list[str] | None, typer.Option(metavar="CATEGORY=TEXT", help="A value that was not found.")
    ] = None,
    harmless: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="For the case: a wrong find.")] = None,
) -> None:
    """Redact tool calls. Writes one line a call, and exits with 1 if any was blocked or held."""
    if (harmless and not save_case) or (show_values and not explain) or (missed and not (explain or save_case)):
        raise ConfigError("--harmless goes with --save-case, --show-values with --explain, and --missed with either")
    missed = missed or []
    terminal = console() if sys.stdout.isatty() and not as_json else None
    statuses: set[str] = set()
    with open_lines(file, show_progress=not sys.stdout.isatty()) as lines, _start(policy) as gateway:
        from toolveil.cli.explain import add_case, in_words
        from toolveil.oversight import explain as explaining
        from toolveil.oversight.explain.case import corrected_case

        records: Iterable[Record] = read_records(lines)
        if (save_case or missed) and len(records := list(islice(records, 2))) != 1:
            raise ConfigError("--save-case and --missed take one call")
        for record in records:
            watched = _watched(gateway, record)
            outcome = outcome_json(watched.outcome)
            explanation = (
                explaining.explain(gateway.policy, watched, missed, show_values=show_values) if explain else None
            )
            statuses.add(outcome["status"])
            if terminal:
                _show(terminal, outcome)
                for line in in_words(explanation) if explanation else ():
                    terminal.print(one_line(line))
            else:
                outcome |= {"explanation": explanation.as_json()} if explanation else {}
                sys.stdout.buffer.write(jsontext.dumps(outcome).encode() + b"\n")
                sys.stdout.buffer.flush()
            if save_case:
                add_case(save_case, corrected_case(watched, missed, harmless or ()))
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


def _watched(gateway: "Gateway", record: Record) -> "Watched":
    from toolveil.gateway import pipeline_of
    from toolveil.oversight.explain import Watched, watch

    try:
        return watch(pipeline_of(gateway), read_call(record.checked_value()))
    except ValueError as error:
        problem = str(error)
    return Watched(pipeline_of(gateway).refuse(f"line {record.line}: {problem}"), None)  # alerts on standard error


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
