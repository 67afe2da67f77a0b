"""`toolveil audit`: reading the trail's metadata."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from toolveil.categories import canonical
from toolveil.cli.common import AccountOption, JsonOption, OutputOption, PolicyOption, SinceOption, UntilOption
from toolveil.cli.people import exporting, one_line, open_store, print_table, visible_account, write_out
from toolveil.errors import StoreError
from toolveil.roles import Role

if TYPE_CHECKING:
    from toolveil.oversight.trail import Filter, Record
    from toolveil.store import Store

app = typer.Typer()

Command = Callable[..., None]
_Id = Annotated[str, typer.Option(metavar="ID")]


def _filter(
    *,
    since: SinceOption = None,
    until: UntilOption = None,
    kind: Annotated[str, typer.Option(help="call, result, restore, review, break_glass, erase, key or policy.")] = "",
    tool: Annotated[str, typer.Option(help="Only this tool.")] = "",
    outcome: Annotated[str, typer.Option(help="Such as allowed, blocked, held, released or rejected.")] = "",
    category: Annotated[str, typer.Option(help="Only records with a value of this category.")] = "",
    call: _Id = "",
    session: _Id = "",
    trace: _Id = "",
    sent: Annotated[str, typer.Option(help="in_clear, or a gap that `audit overview` names.")] = "",
) -> "Filter":
    from toolveil.oversight.trail import Filter

    names = canonical(kind).lower(), tool, outcome.lower(), canonical(category)
    return Filter(since, until, *names, call, session, trace, canonical(sent).lower())


@contextmanager
def reading(policy: Path | None, account: str | None, tool: str = "") -> Iterator[tuple["Store", str | None]]:
    """The store and the account to read. Warns of an unknown tool, and exits with 1 if the chain is broken."""
    from toolveil.oversight.trail import Trail, chain_state

    with open_store(policy) as store:
        trail = Trail(store, account := visible_account(store, account, Role.AUDITOR))
        with suppress(StoreError):  # the list of tools takes write access, and an export does not
            if tool and (meant := trail.instead_of(tool, trail.tools())) is not None:
                offer = f"; it has {', '.join(meant)}" if meant else ""
                typer.echo(one_line(f"toolveil: the trail has no tool of that name{offer}"), err=True)
        yield store, account
        problems = chain_state(store).problems
    for problem in problems:
        typer.echo(one_line(f"toolveil: the chain is broken: {problem}"), err=True)
    if problems:
        raise typer.Exit(1)


def _filtered(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the options of `_filter`, and hands it their `Filter` as its first argument."""
    shared = {name: option for name, option in signature(_filter).parameters.items() if name not in without}

    def decorate(command: Command) -> Command:
        @wraps(command, assigned=("__name__", "__doc__"))
        def run(**options: Any) -> None:
            wanted = _filter(**{name: options.pop(name) for name in shared})
            command(wanted, **options)

        _, *own = signature(command).parameters.values()
        run.__signature__ = Signature([*shared.values(), *own])  # type: ignore[attr-defined]
        return run

    return decorate


@app.command("list")
@_filtered()
def list_records(
    wanted: "Filter",
    *,
    account: AccountOption = None,
    limit: Annotated[int, typer.Option(help="Records on a page.")] = 50,
    cursor: Annotated[str, typer.Option(help="Where the last page ended.")] = "",
    as_json: JsonOption = False,
    policy: PolicyOption = None,
) -> None:
    """List records, the newest first."""
    from toolveil.oversight.trail import Trail
    from toolveil.oversight.trail.export import records_as_json_lines
    from toolveil.store.tables import show_time

    with reading(policy, account, wanted.tool) as (store, account):
        page = Trail(store, account).page(wanted, cursor, limit)
        if as_json:
            write_out(records_as_json_lines(page.records))
        else:
            rows = ((show_time(r.at), r.account, r.kind, r.outcome, r.tool, r.call_id, _gist(r)) for r in page.records)
            print_table(("time", "account", "kind", "outcome", "tool", "call", ""), rows, "no record matches")
        if page.cursor:
            typer.echo(f"older records: --cursor {page.cursor}", err=True)


@app.command()
def show(
    call: Annotated[str, typer.Argument(help="A call's id.")], as_json: JsonOption = False, policy: PolicyOption = None
) -> None:
    """Show all that happened to one call. Notes are shown only with an auditor's key."""
    from toolveil.oversight.trail import Trail
    from toolveil.oversight.trail.export import json_lines
    from toolveil.store.tables import show_time

    with reading(policy, None) as (store, account):
        for record in Trail(store, account).call(call):
            note = {"note": record.note if account else "(takes an auditor's key)"} if record.note else {}
            if as_json:
                write_out(json_lines([record.as_json() | note]))
                continue
            print(one_line(f"{show_time(record.at)} {record.kind} {record.outcome} {record.tool}"))
            facts = {"account": record.account, "session": record.session_id, "trace": record.trace_id}
            facts["problem"] = record.problem
            for name, fact in (facts | record.detail | note).items():
                if fact:
                    print(one_line(f"  {name}: {fact}"))
            for f in record.findings:
                what = f"{f.action} {f.placeholder}".rstrip() + (f", by {f.found_by}" if f.detector else "")
                print(one_line(f"  {f.category} at {f.path or 'the top level'}: {what}"))


@app.command()
@_filtered(without=("kind", "call", "session", "trace", "sent"))
def overview(
    wanted: "Filter",
    *,
    account: AccountOption = None,
    step: Annotated[Literal["hour", "day"], typer.Option(case_sensitive=False)] = "day",
    as_json: JsonOption = False,
    policy: PolicyOption = None,
) -> None:
    """Count calls, and the values that reached each tool. Times widen to whole hours."""
    from toolveil.oversight import trail
    from toolveil.oversight.trail.export import json_lines
    from toolveil.store.tables import show_time

    with reading(policy, account, wanted.tool) as (store, account):
        counted = trail.overview(store, account, wanted, step)
        if as_json:
            parts = asdict(counted).items()
            write_out(json_lines([{k: [row._asdict() for row in v] if isinstance(v, list) else v for k, v in parts}]))
            return
        times = ((show_time(start), outcome, calls) for start, outcome, calls in counted.by_time)
        print_table((step, "outcome", "calls"), times, "no call matches")
        if counted.by_tool:
            print()
            print_table(("tool", "outcome", "calls"), counted.by_tool, "")
            print()
            columns = "reached the tool", "category", "calls", "replaced", "in clear"
            print_table(columns, counted.by_category, "no personal data was found in what was read")
        for gap in counted.gaps:
            print(one_line(f"not looked at: {gap.sentence} (audit list --sent {gap.gap})"))


@app.command()
@_filtered()
def export(
    wanted: "Filter",
    *,
    account: AccountOption = None,
    format: Annotated[Literal["jsonl", "csv"], typer.Option(case_sensitive=False)] = "jsonl",
    output: OutputOption = None,
    policy: PolicyOption = None,
) -> None:
    """Write records for an auditor or a SIEM. The oldest come first, and none has values or notes."""
    from toolveil.oversight.trail import Trail
    from toolveil.oversight.trail.export import records_as_csv, records_as_json_lines

    with reading(policy, account, wanted.tool) as (store, account), exporting(output) as write:
        records = Trail(store, account).all(wanted)
        write(records_as_csv(records) if format == "csv" else records_as_json_lines(records))


@app.command()
def status(
    verify: Annotated[bool, typer.Option("--verify", help="Check every hash first.")] = False,
    policy: PolicyOption = None,
) -> None:
    """Show the chain's state. Exits with 1 if it has a problem."""
    from toolveil.oversight import trail
    from toolveil.store.tables import show_time

    with open_store(policy) as store:
        visible_account(store, None, Role.AUDITOR)
        if verify:
            trail.verify_and_remember(store)
        state = trail.chain_state(store)
    print(f"{state.records} records in {state.chains} chains")
    if state.verified_at:
        print(f"hashes last checked at {show_time(state.verified_at)}, on {state.verified_records} records")
    else:
        print("no check of the hashes is on record; add --verify")
    for problem in state.problems:
        print(one_line(problem))
    raise typer.Exit(1 if state.problems else 0)


def _gist(record: "Record") -> str:
    found = Counter(finding.category for finding in record.findings)
    parts = [f"{count} {category}" for category, count in found.items()]
    parts += [f"{name} {record.detail[name]}" for name in ("request", "by") if name in record.detail]
    return ", ".join([*parts, *filter(None, [record.reason, record.problem])])
