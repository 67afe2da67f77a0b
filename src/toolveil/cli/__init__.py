"""The `toolveil` command."""

import logging
import sys

import typer

from toolveil.cli import audit, breakglass, doctor, evaluate, keys, mcp, policy, redact, review, serve, trail
from toolveil.errors import ToolveilError

# Typer's own tracebacks can print local variables, which hold payloads.
app = typer.Typer(
    help="Strips personal data from an AI agent's tool calls.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(redact.redact)
for commands in (evaluate, doctor, serve, mcp):
    app.add_typer(commands.app)
app.add_typer(policy.app, name="policy")
app.add_typer(keys.app, name="keys")
app.add_typer(review.app, name="review")
app.add_typer(audit.app, name="audit")
audit.app.add_typer(trail.app)
audit.app.add_typer(breakglass.app)


def main() -> None:
    # Commands report blocks themselves, so only faults are logged.
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    try:
        app()
    except (ToolveilError, OSError) as error:
        print(f"toolveil: {error}", file=sys.stderr)
        sys.exit(2)
