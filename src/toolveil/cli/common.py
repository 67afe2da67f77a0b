"""What the commands share."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.errors import ConfigError

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


def _time(text: str) -> int:
    from toolveil.oversight.trail import parse_time

    return parse_time(text)


PolicyOption = Annotated[
    Path | None, typer.Option("--policy", help="A TOML policy. Default: $TOOLVEIL_POLICY, else the built-in one.")
]
_TIME = "ISO 8601, in UTC unless it says otherwise, or 90m, 12h, 7d ago."
SinceOption = Annotated[int | None, typer.Option(parser=_time, metavar="TIME", help=_TIME)]
UntilOption = Annotated[int | None, typer.Option(parser=_time, metavar="TIME", help="Up to, not including.")]
AccountOption = Annotated[str | None, typer.Option(help="Default: your key's, or without a key every account.")]
NoteOption = Annotated[str, typer.Option(help="Kept encrypted, for auditors.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Write JSON Lines.")]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="A new file. Default: standard output.")]

_LONG_INPUT = 50_000
_CONTROL_CHARACTERS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if code != ord("\n")}


def console(*, stderr: bool = False) -> "Console":
    """Reads no markup in what it prints, since much of that is users' text."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar() -> "Progress":
    """On standard error, if that is a terminal."""
    from rich.progress import Progress

    errors = console(stderr=True)
    return Progress(console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False)


def printable(text: str) -> str:
    """Text that cannot drive a terminal."""
    return text.translate(_CONTROL_CHARACTERS).encode(errors="backslashreplace").decode()


@contextmanager
def open_lines(file: Path | None, *, show_progress: bool) -> Iterator[io.TextIOWrapper]:
    """A file of calls, or standard input for `None` and "-", decoded as `read_records` wants it."""
    try:
        binary = sys.stdin.buffer if file is None or str(file) == "-" else file.open("rb")
    except OSError as error:
        raise ConfigError(f"cannot read {file}: {error.strerror}") from None
    with ExitStack() as stack:
        source = stack.enter_context(binary)
        size = os.fstat(binary.fileno()).st_size if show_progress and sys.stderr.isatty() else 0  # a pipe has none
        if size >= _LONG_INPUT:
            source = stack.enter_context(progress_bar()).wrap_file(binary, size, description="Reading calls")
        yield io.TextIOWrapper(source, encoding="utf-8", errors="surrogateescape")
