"""`toolveil policy`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import PolicyOption, console, open_lines, printable
from toolveil.errors import ConfigError
from toolveil.formats.callfile import read_records
from toolveil.formats.calls import read_call
from toolveil.support.files import check_can_save, save

if TYPE_CHECKING:
    from rich.table import Table

    from toolveil.evaluation.suggest.survey import Survey, ToolTraffic

app = typer.Typer(help="Policies.", no_args_is_help=True)


@app.command()
def suggest(
    file: Annotated[Path, typer.Argument(help='Calls, as `toolveil redact` reads them. "-" is standard input.')],
    policy: PolicyOption = None,
    output: Annotated[Path | None, typer.Option(help="A new file for the draft. Default: standard output.")] = None,
) -> None:
    """Show what would be redacted or blocked, and draft a policy. Exits with 1 if a line could not be read."""
    from toolveil.evaluation.suggest.draft import draft_policy
    from toolveil.evaluation.suggest.survey import survey_of
    from toolveil.policy.loading import load_policy, policy_file

    if output and output.exists():
        raise ConfigError(f"{output} exists already; name a new file")
    if output:
        check_can_save(output)
    source = policy_file(policy)
    with survey_of(load_policy(source)) as survey:
        all_read = _read(file, survey)
    if not survey.tools:
        raise ConfigError(f"there are no calls in {file}")
    console(stderr=not output).print(_table(survey.tools), soft_wrap=False)
    draft = draft_policy(survey.tools, source.read_text(encoding="utf-8-sig") if source else "")
    if output:
        save(output, draft)
    else:
        sys.stdout.buffer.write(draft.encode())
    raise typer.Exit(0 if all_read else 1)


def _read(file: Path, survey: "Survey") -> bool:

    all_read = True
    with open_lines(file, show_progress=True) as lines:
        for record in read_records(lines):
            try:
                call = read_call(record.checked_value())
            except ValueError as error:
                print(f"toolveil: line {record.line}: {error}", file=sys.stderr)
                all_read = False
            else:
                survey.add(call)
    return all_read


def _table(tools: Mapping[str, "ToolTraffic"]) -> "Table":
    from rich.table import Column, Table

    names = (Column(name, overflow="fold") for name in ("Tool and path", "Category"))
    counts = (Column(name, justify="right") for name in ("Redacted", "Passed", "Blocked"))
    table = Table(*names, *counts, "Needed", box=None, pad_edge=False)
    for name, traffic in sorted(tools.items()):
        table.add_row(printable(f"{name} ({traffic.calls})"), "", "", "", _count(traffic.blocks.total()), style="bold")
        for spot, tally in sorted(traffic.spots.items()):
            numbers = map(_count, (tally.redacted, tally.passed, tally.blocked))
            needed = "probably" if tally.is_probably_needed else ""
            table.add_row("  " + printable(spot.path or "(top level)"), spot.category, *numbers, needed)
    return table


def _count(number: int) -> str:
    return str(number or "")
