"""What the commands share."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from toolveil.errors import ConfigError

PolicyOption = Annotated[
    Path | None, typer.Option("--policy", help="A TOML policy. Default: $TOOLVEIL_POLICY, else the built-in one.")
]

_LONG_INPUT = 50_000
_CONTROL_CHARACTERS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if code != ord("\n")}


def console(*, stderr: bool = False) -> Console:
    """Reads no markup in what it prints, since much of that is users' text."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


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
    errors = console(stderr=True)
    # A pipe has no size.
    size = os.fstat(binary.fileno()).st_size if show_progress and errors.is_terminal else 0
    is_hidden = size < _LONG_INPUT
    with binary, Progress(console=errors, transient=True, disable=is_hidden, redirect_stdout=False) as progress:
        source = binary if is_hidden else progress.wrap_file(binary, size, description="Reading calls")
        yield io.TextIOWrapper(source, encoding="utf-8-sig", errors="surrogateescape")
