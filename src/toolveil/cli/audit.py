"""`toolveil audit`: checking the trail, and keeping its key elsewhere."""

import json
from collections.abc import Iterable
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import PolicyOption
from toolveil.cli.people import open_store
from toolveil.errors import ConfigError
from toolveil.support.files import save

if TYPE_CHECKING:
    from toolveil.store.chain import Head

app = typer.Typer(
    help="The audit trail.",
    epilog="Break-glass (request, requests, approve, deny, read and erase) needs TOOLVEIL_KEY.",
    no_args_is_help=True,
)


@app.command()
def verify(
    heads: Annotated[
        list[Path] | None, typer.Option(help="Earlier heads: an export, a log, or what a webhook got. Repeatable.")
    ] = None,
    export_heads: Annotated[Path | None, typer.Option(help="Write today's heads here, if all is well.")] = None,
    policy: PolicyOption = None,
) -> None:
    """Find edited, removed and reordered records. Exits with 1 if there are any."""
    from toolveil.oversight.trail import verify_and_remember

    earlier = [head for file in heads or () for head in _read_heads(file)]
    with open_store(policy) as store:
        result = verify_and_remember(store, earlier)
    for problem in result.problems:
        print(problem.encode("unicode_escape").decode())
    verdict = _counted(len(result.problems), "problem") if result.problems else "intact"
    print(f"{_counted(result.records, 'record')} in {_counted(len(result.heads), 'chain')}: {verdict}")
    if result.problems:
        raise typer.Exit(1)
    if export_heads:
        save(export_heads, json.dumps([head._asdict() for head in result.heads.values()], indent=1))


@app.command()
def move_key(
    folder: Annotated[Path, typer.Argument(help="Where the private key goes, such as a removable drive.")],
    policy: PolicyOption = None,
) -> None:
    """Move the private audit key off this host, or make a new store's there. Gateways never need it."""
    from toolveil.policy import load_policy
    from toolveil.store import Store

    with Store(load_policy(policy), private_folder=folder) as store:
        moved = store.private_keys.move_to(folder)
    if (current := folder / f"{store.keys.audit_key_id}.pem").exists() and not moved:
        moved = [current]
    for file in moved:
        print(f"the private key is now {file}; without it, the originals can never be read")
    if not moved:
        print(f"no private key is left in {store.keys.folder}")


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _read_heads(file: Path) -> list["Head"]:
    from pydantic import TypeAdapter

    from toolveil.store.chain import Head
    from toolveil.store.heads import heads_in

    try:
        with file.open("rb") as data, TextIOWrapper(data, "utf-8-sig", "replace") as text:
            if not data.peek().lstrip().startswith(b"["):  # a log can be large, and may come through a pipe
                lines: Iterable[str] = text
            else:
                lines = text.readlines()
                with suppress(ValueError):
                    return TypeAdapter(list[Head]).validate_json("".join(lines))
            if found := list(heads_in(lines)):
                return found
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    raise ConfigError(f"{file} is not a file that --export-heads wrote, and holds no audit_heads event")
