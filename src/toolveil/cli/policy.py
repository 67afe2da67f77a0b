"""`toolveil policy`."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import AccountOption, PolicyOption, SinceOption, UntilOption, console, open_lines, printable
from toolveil.cli.people import one_line
from toolveil.cli.trail import reading
from toolveil.errors import ConfigError
from toolveil.formats.callfile import read_records
from toolveil.formats.calls import ToolCall, read_call
from toolveil.support.files import check_can_save, save

if TYPE_CHECKING:
    from rich.table import Table

    from toolveil.evaluation.suggest.survey import Survey, ToolTraffic

app = typer.Typer(help="Policies.", no_args_is_help=True)


@app.command()
def suggest(
    file: Annotated[
        Path | None, typer.Argument(help='Calls, as `toolveil redact` reads them. "-" is standard input.')
    ] = None,
    *,
    from_trail: Annotated[bool, typer.Option("--from-trail", help="Use the audit trail instead of a file.")] = False,
    since: SinceOption = None,
    until: UntilOption = None,
    tool: Annotated[str, typer.Option(help="Only this tool's records.")] = "",
    account: AccountOption = None,
    limit: Annotated[int, typer.Option(min=0, help="Observed calls to list as blocked, and as changed.")] = 20,
    policy: PolicyOption = None,
    output: Annotated[Path | None, typer.Option(help="A new file for the draft. Default: standard output.")] = None,
) -> None:
    """Show what would be redacted or blocked, and draft a policy. Exits with 1 if a line could not be read."""
    from toolveil.evaluation.suggest.survey import Survey, survey_of
    from toolveil.oversight.trail import Filter, Trail
    from toolveil.policy.loading import load_policy, policy_file

    if from_trail == bool(file):
        raise ConfigError("name a file of calls or --from-trail, and not both")
    if file and (since or until or tool or account):
        raise ConfigError("--since, --until, --tool and --account go with --from-trail")
    if output and output.exists():
        raise ConfigError(f"{output} exists already; name a new file")
    if output:
        check_can_save(output)
    source = policy_file(policy)
    if file:
        bad_lines: list[int] = []
        _report(survey_of(load_policy(source), _calls(file, bad_lines)), source, output, str(file))
        raise typer.Exit(1 if bad_lines else 0)
    with reading(policy, account, tool) as (store, account):
        survey = Survey(load_policy(source) if source else None, limit)
        for record in Trail(store, account).all(Filter(since, until, "call", tool)):
            survey.add(record)
        _report(survey, source, output, "that part of the trail", lists_calls=True)


def _calls(file: Path, bad_lines: list[int]) -> Iterator[ToolCall]:
    with open_lines(file, show_progress=True) as lines:
        for record in read_records(lines):
            try:
                yield read_call(record.checked_value())
            except ValueError as error:
                print(f"toolveil: line {record.line}: {error}", file=sys.stderr)
                bad_lines.append(record.line)


def _report(survey: "Survey", base: Path | None, output: Path | None, origin: str, lists_calls: bool = False) -> None:
    from toolveil.evaluation.suggest.draft import draft_policy

    if not survey.tools:
        raise ConfigError(f"there are no calls in {origin}")
    terminal = console(stderr=not output)
    terminal.print(_table(survey.tools), soft_wrap=False)
    if lists_calls:
        terminal.print("", *map(one_line, _effects(survey)), sep="\n")
    draft = draft_policy(survey.tools, base.read_text(encoding="utf-8-sig") if base else "")
    if output:
        save(output, draft)
    else:
        sys.stdout.buffer.write(draft.encode())


def _effects(survey: "Survey") -> Iterator[str]:
    from toolveil.store.tables import show_time

    fates = survey.observed
    yield f"Observed calls: {fates.total()}. Enforcing would block {fates['block']} and change {fates['change']}."
    for fate, calls in survey.affected.items():
        yield from (f"{fate:6} {show_time(call.at)} {call.call_id} {call.tool}: {call.what}" for call in calls)
        if older := fates[fate] - len(calls):
            yield f"{fate:6} and {older} older ones; raise --limit to see them"
    if survey.retried:
        yield (
            f"Calls that were recorded under another policy: {survey.retried}. What was found in them was judged "
            "again. New exemptions, detection settings and blocks of a whole argument take new calls to show in full."
        )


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
