"""`toolveil proxy`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from toolveil.cli.common import PolicyOption
from toolveil.cli.serve import HostOption, WorkersOption, need_server_extra

if TYPE_CHECKING:
    from toolveil.hosting.host import Host
    from toolveil.proxy.app import Proxy


def proxy(
    upstream: Annotated[
        str, typer.Option(metavar="URL", help="The provider's address, such as https://api.openai.com.")
    ],
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8400,
    workers: WorkersOption = 1,
    policy: PolicyOption = None,
    max_body: Annotated[int, typer.Option(min=1, help="The largest request body, in bytes.")] = 64 << 20,
    access_log: Annotated[bool, typer.Option(help="Log each request's API, status and time.")] = True,
) -> None:
    """Redact what an agent sends to its model, and judge the tool calls that come back."""
    need_server_extra("starlette", "uvicorn")
    from toolveil.hosting import launch
    from toolveil.proxy.upstream import checked_address

    checked_address(upstream)
    options = launch.Options(host, port, workers, policy, access_log=access_log)
    launch.serve(options, partial(_make_app, upstream, max_body))


def _make_app(upstream: str, max_body: int, host: "Host") -> "Proxy":
    from toolveil.proxy.app import Proxy

    return Proxy(upstream, max_body, host)
