"""`toolveil mcp`."""

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import PolicyOption, printable
from toolveil.errors import ConfigError

if TYPE_CHECKING:
    from toolveil.mcp.link import Upstream


def mcp(
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Starts a server that speaks stdio.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="The address of a server that speaks streamable HTTP.")] = None,
    header: Annotated[
        list[str] | None,
        typer.Option(help="'Name: value' to send to --url. ${VARIABLE} is taken from the environment. Repeatable."),
    ] = None,
    inside: Annotated[
        bool, typer.Option("--inside", help="The server is yours: it gets real values, and the model sees tokens.")
    ] = False,
    policy: PolicyOption = None,
) -> None:
    """Redact what a client sends to an MCP server, as a proxy."""
    from toolveil.mcp import stdio

    if reason := stdio.run(policy, _upstream(command, url, header), is_inside=inside):
        print(f"toolveil: {printable(reason)}", file=sys.stderr)
        raise typer.Exit(1)


def _upstream(command: list[str] | None, url: str | None, headers: list[str] | None) -> "Upstream":
    if command and url is None:
        if headers:
            raise ConfigError("--header goes with --url")
        from toolveil.mcp.process import ProcessUpstream

        return ProcessUpstream(command)
    if command or url is None:
        raise ConfigError("name one server: toolveil mcp -- COMMAND..., or toolveil mcp --url URL")
    if not find_spec("mcp"):
        raise ConfigError("--url needs toolveil's mcp extra")
    from toolveil.mcp.http import HttpUpstream

    return HttpUpstream(url, headers or ())
