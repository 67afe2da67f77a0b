"""`toolveil serve`."""

import logging
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from toolveil.cli.common import PolicyOption
from toolveil.errors import ConfigError
from toolveil.payload import MAX_BYTES

app = typer.Typer()

_SECONDS_TO_FINISH = 25


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    policy: PolicyOption = None,
    policies: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Accounts' own policies, as DIR/ACCOUNT/SLUG.toml.")
    ] = None,
    rate_limit: Annotated[int, typer.Option(min=0, help="Requests a minute for each key; 0 for no limit.")] = 6000,
    max_body: Annotated[int, typer.Option(min=1, help="The largest request body, in bytes.")] = MAX_BYTES,
    access_log: Annotated[bool, typer.Option(help="Log each request's route, status, time and key id.")] = True,
) -> None:
    """Run the HTTP service and the web console."""
    try:
        import uvicorn

        from toolveil.server.app import create_app
        from toolveil.server.service import Service
    except ModuleNotFoundError as error:
        raise ConfigError(f"the service needs toolveil's server extra ({error.name} is missing)") from None

    logging.getLogger("toolveil").setLevel(logging.INFO if access_log else logging.WARNING)
    logging.getLogger("uvicorn.error").setLevel(logging.INFO)
    # Uvicorn finishes the open requests and then repeats the signal, which must still let the store close.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    with Service(policy, policies, rate_limit=rate_limit) as service:
        if not service.keys.all():
            print("There are no keys yet; make one with: toolveil keys create --account NAME", file=sys.stderr)
        uvicorn.run(
            create_app(service, max_body=max_body),
            host=host,
            port=port,
            workers=1,
            ws="none",
            log_config=None,
            access_log=False,  # its lines hold the path and the query as sent
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
