"""`toolveil serve`."""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import PolicyOption
from toolveil.errors import ConfigError
from toolveil.payload import MAX_BYTES

if TYPE_CHECKING:
    from fastapi import FastAPI

    from toolveil.hosting.host import Host


HostOption = Annotated[str, typer.Option(help="The address to listen on.")]
WorkersOption = Annotated[int, typer.Option(min=1, help="Processes that answer requests; at most one a core.")]


def need_server_extra(*modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise ConfigError(f"this command needs toolveil's server extra ({module} is missing)")


def serve(
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: WorkersOption = 1,
    policy: PolicyOption = None,
    policies: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Accounts' own policies, as DIR/ACCOUNT/SLUG.toml.")
    ] = None,
    rate_limit: Annotated[int, typer.Option(min=0, help="Requests a minute for each key; 0 for no limit.")] = 6000,
    max_body: Annotated[int, typer.Option(min=1, help="The largest request body, in bytes.")] = MAX_BYTES,
    access_log: Annotated[bool, typer.Option(help="Log each request's route, status, time and key id.")] = True,
) -> None:
    """Run the HTTP service and the web console."""
    need_server_extra("fastapi", "prometheus_client", "uvicorn")
    from toolveil.hosting import launch

    options = launch.Options(host, port, workers, policy, policies, access_log)
    launch.serve(options, partial(_make_app, rate_limit, max_body))


def _make_app(rate_limit: int, max_body: int, host: "Host") -> "FastAPI":
    from toolveil.server.app import create_app
    from toolveil.server.service import Service

    service = Service(host, rate_limit)
    if not service.keys.all():
        print("There are no keys yet; make one with: toolveil keys create --account NAME", file=sys.stderr)
    return create_app(service, max_body=max_body)
