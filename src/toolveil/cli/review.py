"""`toolveil review`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil import categories
from toolveil.cli.common import AccountOption, JsonOption, NoteOption, OutputOption, PolicyOption, console
from toolveil.cli.people import exporting, one_line, open_store, print_table, signed_in, visible_account, write_out
from toolveil.roles import Role

if TYPE_CHECKING:
    from toolveil.oversight.review.desk import Desk, Shown

app = typer.Typer(help="Calls that wait for a person. All but `list` need TOOLVEIL_KEY.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(help="The call's id, as `list` shows it.")]
RevisionOption = Annotated[int | None, typer.Option(help="Refuse if the call is no longer as `show` gave this number.")]
_STYLES = {
    "": "",
    "placeholder": "bold magenta",
    "passed": "bold black on yellow",
    "restored": "bold white on red",
    "literal": "bold italic",
}


@app.command("list")
def list_calls(account: AccountOption = None, as_json: JsonOption = False, policy: PolicyOption = None) -> None:
    """Show the held calls, and blocked ones kept for inspection."""
    from toolveil.oversight.trail.export import json_lines
    from toolveil.pipeline.review_queue import Queue
    from toolveil.store.tables import show_time

    with open_store(policy) as store:
        items = Queue(store).items(visible_account(store, account, Role.REVIEWER, Role.AUDITOR))
    if as_json:
        write_out(json_lines(asdict(item) | {"expires_at": item.deadline} for item in items))
        return
    rows = ((i.id, i.state, i.account, i.tool, show_time(i.deadline), i.reason) for i in items)
    print_table(("id", "state", "account", "tool", "expires", "reason"), rows, "no call waits for review")


@app.command()
def show(id: IdArgument, policy: PolicyOption = None) -> None:
    """Show a call as the tool would get it."""
    with _desk(policy) as desk:
        _print(desk.show(id))


@app.command()
def redact(
    id: IdArgument,
    text: Annotated[str, typer.Option(prompt="Text to redact", help="Asked for if left out, which spares history.")],
    category: Annotated[str, typer.Option(help="What kind of value it is.")] = categories.PERSON_NAME,
    field: Annotated[int | None, typer.Option(help="Only in the field that `show` gives this number.")] = None,
    within: Annotated[str, typer.Option(help="Also inside this longer word.")] = "",
    policy: PolicyOption = None,
) -> None:
    """Replace more text in a call, and show the result."""
    with _desk(policy) as desk:
        correction = desk.redact(id, text, categories.canonical(category), field, within)
        _print(desk.show(id))
    print(correction)


@app.command()
def undo(id: IdArgument, policy: PolicyOption = None) -> None:
    """Take back your last redaction in a call, and show the result."""
    with _desk(policy) as desk:
        desk.undo(id)
        _print(desk.show(id))


@app.command()
def approve(
    id: IdArgument, note: NoteOption = "", revision: RevisionOption = None, policy: PolicyOption = None
) -> None:
    """Let the caller have the sanitized call."""
    with _desk(policy) as desk:
        desk.approve(id, note, revision)
    print(f"approved {id}")


@app.command()
def reject(id: IdArgument, note: NoteOption = "", revision: RevisionOption = None, policy: PolicyOption = None) -> None:
    """Block a held call, or dismiss a blocked one."""
    with _desk(policy) as desk:
        item = desk.reject(id, note, revision)
    print(f"{'rejected' if item.state == 'held' else 'dismissed'} {id}")


@app.command()
def export(output: OutputOption = None, policy: PolicyOption = None) -> None:
    """Write reviewers' corrections as cases for `toolveil eval`. Their values are invented."""
    from toolveil.oversight.trail.export import json_lines

    with _desk(policy) as desk, exporting(output) as write:
        write(json_lines(desk.corrections()))


@contextmanager
def _desk(policy: Path | None) -> Iterator["Desk"]:
    from toolveil.oversight.review.desk import Desk

    with signed_in(policy) as (store, key):
        yield Desk(store, key)


def _print(shown: "Shown") -> None:
    from rich.text import Text

    from toolveil.store.tables import show_time

    terminal, item = console(), shown.item
    heading = f"{item.tool}: {item.state} until {show_time(item.deadline)}, revision {item.version}"
    terminal.print(Text(one_line(heading), "bold"))
    terminal.print(one_line(item.reason))
    for number, path, pieces in shown.fields:
        text = (Text(one_line(piece.text), _STYLES[piece.mark]) for piece in pieces)
        terminal.print(Text.assemble((f"{'' if number is None else number:4} {one_line(path)}: ", "cyan"), *text))
    for finding in shown.findings:
        if finding.action == "passed":
            terminal.print(one_line(f"the policy lets the real {finding.category} at {finding.path} through"))
        if finding.action == "restored":
            terminal.print(one_line(f"the tool will get the real value of {finding.placeholder} at {finding.path}"))
    terminal.print(Text("arguments: ", "cyan") + one_line(shown.arguments))
