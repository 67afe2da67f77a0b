"""`toolveil audit`: reading and erasing originals, retention, and rotating their key."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from toolveil import categories
from toolveil.breakglass.erasure import Erased
from toolveil.breakglass.grants import BreakGlass, Grant
from toolveil.breakglass.originals import Opened, Scope
from toolveil.breakglass.upkeep import apply_retention, rotate_audit_key
from toolveil.cli.common import PolicyOption
from toolveil.cli.people import (
    NoteOption,
    OutputOption,
    SinceOption,
    UntilOption,
    exporting,
    one_line,
    open_store,
    print_table,
    signed_in,
)
from toolveil.policy import load_policy
from toolveil.store.keys import load_private_keys
from toolveil.store.tables import show_time
from toolveil.trail.export import csv_lines, json_array

app = typer.Typer()

_PANEL = "Break-glass (needs TOOLVEIL_KEY)"
IdArgument = Annotated[str, typer.Argument(help="The request's id.")]
Values = Annotated[list[str] | None, typer.Option(help="The person's. Repeat for several.")]


@app.command(rich_help_panel=_PANEL)
def request(
    reason: Annotated[str, typer.Option(help="Why. The approver reads it; it is kept encrypted.")],
    call: Annotated[str, typer.Option(metavar="ID", help="One call.")] = "",
    since: SinceOption = None,
    until: UntilOption = None,
    email: Values = None,
    phone: Values = None,
    name: Values = None,
    whole_calls: Annotated[bool, typer.Option("--whole-calls", help="Also the other values in their calls.")] = False,
    erase: Annotated[bool, typer.Option("--erase", help="Ask to erase the originals, not to read them.")] = False,
    hours: Annotated[float, typer.Option(help="How long the grant lasts once approved.")] = 1,
    policy: PolicyOption = None,
) -> None:
    """Ask to read or erase the originals of a call, a time range or a person. Prints the request's id."""
    given = {categories.EMAIL: email, categories.PHONE: phone, categories.PERSON_NAME: name}
    person = {value: category for category, values in given.items() for value in values or ()}
    with signed_in(policy) as (store, key):
        scope = Scope(call, since, until, person, whole_calls)
        print(BreakGlass(store, key).request(scope, reason, "erase" if erase else "read", hours).id)


@app.command(rich_help_panel=_PANEL)
def requests(policy: PolicyOption = None) -> None:
    """Show the requests that wait and the grants that hold."""
    with signed_in(policy) as (store, key):
        rows = [
            (g.id, g.action, g.requester, g.approver or "(waits)", show_time(g.expires_at), _scope(g), g.reason)
            for g in BreakGlass(store, key).all()
        ]
    print_table(("id", "to", "asked by", "approved by", "expires", "scope", "reason"), rows, "no request is open")


@app.command(rich_help_panel=_PANEL)
def approve(id: IdArgument, note: NoteOption = "", policy: PolicyOption = None) -> None:
    """Approve someone else's request."""
    with signed_in(policy) as (store, key):
        grant = BreakGlass(store, key).approve(id, note)
    print(one_line(f"{grant.requester} may {grant.action} until {show_time(grant.expires_at)}: {_scope(grant)}"))


@app.command(rich_help_panel=_PANEL)
def deny(id: IdArgument, note: NoteOption = "", policy: PolicyOption = None) -> None:
    """Refuse a request, end a grant early, or withdraw your own."""
    with signed_in(policy) as (store, key):
        BreakGlass(store, key).deny(id, note)
    print(f"closed {id}")


@app.command(rich_help_panel=_PANEL)
def read(
    id: IdArgument,
    private_key: Annotated[list[Path], typer.Option(help="A private audit key, or a folder of them. Repeatable.")],
    format: Literal["json", "csv"] = "json",
    output: OutputOption = None,
    policy: PolicyOption = None,
) -> None:
    """Write the originals that your grant covers. Exits with 1 if some could not be opened."""
    private_keys, problems = load_private_keys(private_key), Counter[str]()

    def rows(originals: Iterator[Opened]) -> Iterator[dict[str, Any]]:
        for original in originals:
            problems.update(filter(None, [original.problem]))
            yield original._asdict()

    with signed_in(policy) as (store, key), exporting(output) as write:
        opened = rows(BreakGlass(store, key).read(id, private_keys))
        write(csv_lines(Opened._fields, opened) if format == "csv" else json_array(opened))
    for problem, count in problems.items():
        typer.echo(one_line(f"toolveil: {count} not opened: {problem}"), err=True)
    raise typer.Exit(1 if problems else 0)


@app.command(rich_help_panel=_PANEL)
def erase(id: IdArgument, policy: PolicyOption = None) -> None:
    """Carry out your approved request to erase. This cannot be undone."""
    with signed_in(policy) as (store, key):
        _report(BreakGlass(store, key).erase(id))


@app.command()
def retention(policy: PolicyOption = None) -> None:
    """Erase originals older than the policy's store.retention_days, and delete expired held calls and grants."""
    days = load_policy(policy).store.retention_days
    with open_store(policy) as store:
        _report(apply_retention(store, days))
    if days is None:
        print("store.retention_days is not set, so originals are kept")


@app.command()
def rotate_key(
    folder: Annotated[Path, typer.Argument(help="Where the new private key goes, such as a removable drive.")],
    policy: PolicyOption = None,
) -> None:
    """Seal originals to a new key from now on. Older ones still open with the old private key."""
    with open_store(policy) as store:
        path = rotate_audit_key(store, folder)
    print(f"the new private key is {path}; keep the old ones beside it")
    print(f"give every gateway {store.keys.folder / 'audit-public.pem'} and restart it: until then it uses the old key")


def _scope(grant: Grant) -> str:
    scope = grant.scope
    parts = [f"{category} {value}" for value, category in scope.person.items()]
    parts += ["with all else in those calls"] if scope.whole_calls and scope.person else []
    parts += [f"call {scope.call_id}"] if scope.call_id else []
    parts += [f"{word} {show_time(at)}" for word, at in (("from", scope.since), ("to", scope.until)) if at is not None]
    return ", ".join([*parts, f"for {grant.hours:g} h"])


def _report(erased: Erased) -> None:
    print("erased: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in asdict(erased).items()))
