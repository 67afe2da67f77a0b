"""What the commands that people use share: signing in, and writing tables and exports."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from toolveil.cli.common import console, printable
from toolveil.errors import ConfigError, Forbidden
from toolveil.roles import Role
from toolveil.support.invisible import spelled_out

if TYPE_CHECKING:
    from toolveil.store import Store
    from toolveil.store.api_keys import ApiKey


def open_store(policy: Path | None, *, must_exist: bool = True) -> "Store":
    from toolveil.policy import load_policy
    from toolveil.store import Store

    return Store(load_policy(policy), must_exist=must_exist)


@contextmanager
def signed_in(policy: Path | None) -> Iterator[tuple["Store", "ApiKey"]]:
    with open_store(policy) as store:
        yield store, _key(store)


def visible_account(store: "Store", asked: str | None, *roles: Role) -> str | None:
    """The operator, who has the database anyway, needs no key for metadata. With a key, its limits apply."""
    from toolveil.oversight.access import require

    if not os.environ.get("TOOLVEIL_KEY"):
        return asked
    key = _key(store)
    require(key, *roles)
    if asked not in (None, key.account):
        raise Forbidden("the key in TOOLVEIL_KEY belongs to another account")
    return key.account


def _key(store: "Store") -> "ApiKey":
    from toolveil.store.api_keys import ApiKeys

    if not (secret := os.environ.get("TOOLVEIL_KEY", "").strip()):
        raise Forbidden("set TOOLVEIL_KEY to your access key; `toolveil keys create --holder --role` makes one")
    if not (key := ApiKeys(store).authenticate(secret)):
        raise Forbidden("the key in TOOLVEIL_KEY is unknown or revoked")
    return key


def one_line(text: object) -> str:
    return spelled_out(printable(str(text)).replace("\n", "\\n"), "\\u{:04x}")


def print_table(columns: Iterable[str], rows: Iterable[Iterable[object]], if_empty: str) -> None:
    """No cell is cut or folded, so that ids can be copied."""
    from rich.table import Table

    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(one_line, row))
    terminal = console()
    terminal.width = 100_000
    terminal.print(table if table.row_count else if_empty)


@contextmanager
def exporting(output: Path | None) -> Iterator[Callable[[Iterable[str]], None]]:
    """Opens the file first, so that a bad path costs no break-glass read. Only its owner can read it."""
    if output is None:
        yield write_out
        return
    try:
        with ExitStack() as on_failure:
            with open(output, "x", encoding="utf-8", newline="", opener=partial(os.open, mode=0o600)) as file:
                on_failure.callback(output.unlink)
                yield file.writelines
            on_failure.pop_all()
    except OSError as error:
        raise ConfigError(f"cannot write {output}: {error.strerror}") from None


def write_out(pieces: Iterable[str]) -> None:
    is_terminal = sys.stdout.isatty()
    for piece in pieces:
        sys.stdout.buffer.write((printable(piece.replace("\r\n", "\n")) if is_terminal else piece).encode())
    sys.stdout.buffer.flush()
