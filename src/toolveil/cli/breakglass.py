"""`toolveil audit`: reading and erasing originals, retention, and rotating their key."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from toolveil import categories
from toolveil.cli.common import NoteOption, OutputOption, PolicyOption, SinceOption, UntilOption
from toolveil.cli.people import exporting, one_line, open_store, print_table, signed_in

if TYPE_CHECKING:
    from toolveil.oversight.breakglass.erasure import Erased
    from toolveil.oversight.breakglass.grants import BreakGlass, Grant

app = typer.Typer()

IdArgument = Annotated[str, typer.Argument(help="The request's id.")]
Values = Annotated[list[str] | None, typer.Option(help="The person's. Repeat for several.")]


@app.command()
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
    """Ask to read or erase originals. Name a call, a time range or a person. Prints the request's id."""
    from toolveil.oversight.breakglass.originals import Scope

    given = {categories.EMAIL: email, categories.PHONE: phone, categories.PERSON_NAME: name}
    person = {value: category for category, values in given.items() for value in values or ()}
    with _break_glass(policy) as glass:
        scope = Scope(call, since, until, person, whole_calls)
        print(glass.request(scope, reason, "erase" if erase else "read", hours).id)


@app.command()
def requests(policy: PolicyOption = None) -> None:
    """Show the requests that wait and the grants that hold."""
    from toolveil.store.tables import show_time

    with _break_glass(policy) as glass:
        rows = [
            (g.id, g.action, g.requester, g.approver or "(waits)", show_time(g.expires_at), _scope(g), g.reason)
            for g in glass.all()
        ]
    print_table(("id", "to", "asked by", "approved by", "expires", "scope", "reason"), rows, "no request is open")


@app.command()
def approve(id: IdArgument, note: NoteOption = "", policy: PolicyOption = None) -> None:
    """Approve someone else's request."""
    from toolveil.store.tables import show_time

    with _break_glass(policy) as glass:
        grant = glass.approve(id, note)
    print(one_line(f"{grant.requester} may {grant.action} until {show_time(grant.expires_at)}: {_scope(grant)}"))


@app.command()
def deny(id: IdArgument, note: NoteOption = "", policy: PolicyOption = None) -> None:
    """Refuse a request, end a grant early, or withdraw your own."""
    with _break_glass(policy) as glass:
        glass.deny(id, note)
    print(f"closed {id}")


@app.command()
def read(
    id: IdArgument,
    private_key: Annotated[list[Path], typer.Option(help="A private audit key, or a folder of them. Repeatable.")],
    format: Annotated[Literal["json", "csv"], typer.Option(case_sensitive=False)] = "json",
    output: OutputOption = None,
    policy: PolicyOption = None,
) -> None:
    """Write the originals that your grant covers. Exits with 1 if some could not be opened."""
    from toolveil.oversight.breakglass.originals import Opened
    from toolveil.oversight.trail.export import csv_lines, json_array
    from toolveil.store.keys import load_private_keys

    private_keys, problems = load_private_keys(private_key), Counter[str]()

    def rows(originals: Iterator[Opened]) -> Iterator[dict[str, Any]]:
        for original in originals:
            problems.update(filter(None, [original.problem]))
            yield original._asdict()

    with _break_glass(policy) as glass, exporting(output) as write:
        opened = rows(glass.read(id, private_keys))
        write(csv_lines(Opened._fields, opened) if format == "csv" else json_array(opened))
    for problem, count in problems.items():
        typer.echo(one_line(f"toolveil: {count} not opened: {problem}"), err=True)
    raise typer.Exit(1 if problems else 0)


@app.command()
def erase(id: IdArgument, policy: PolicyOption = None) -> None:
    """Carry out your approved request to erase. This cannot be undone."""
    with _break_glass(policy) as glass:
        _report(glass.erase(id))


@app.command()
def retention(policy: PolicyOption = None) -> None:
    """Erase originals older than store.retention_days. Also deletes expired held calls and grants."""
    from toolveil.oversight.breakglass.upkeep import apply_retention
    from toolveil.policy import load_policy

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
    from toolveil.oversight.breakglass.upkeep import rotate_audit_key

    with open_store(policy) as store:
        path = rotate_audit_key(store, folder)
    print(f"the new private key is {path}; keep the old ones beside it")
    print(f"give every gateway {store.keys.folder / 'audit-public.pem'} and restart it: until then it uses the old key")


@contextmanager
def _break_glass(policy: Path | None) -> Iterator["BreakGlass"]:
    from toolveil.oversight.breakglass.grants import BreakGlass

    with signed_in(policy) as (store, key):
        yield BreakGlass(store, key)


def _scope(grant: "Grant") -> str:
    from toolveil.store.tables import show_time

    scope = grant.scope
    parts = [f"{category} {value}" for value, category in scope.person.items()]
    parts += ["with all else in those calls"] if scope.whole_calls and scope.person else []
    parts += [f"call {scope.call_id}"] if scope.call_id else []
    parts += [f"{word} {show_time(at)}" for word, at in (("from", scope.since), ("to", scope.until)) if at is not None]
    return ", ".join([*parts, f"for {grant.hours:g} h"])


def _report(erased: "Erased") -> None:
    print("erased: " + ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in asdict(erased).items()))
