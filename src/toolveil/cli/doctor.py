"""`toolveil doctor`."""

import logging
from typing import Annotated

import typer

from toolveil.cli.common import PolicyOption, console, printable

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


def doctor(
    policy: PolicyOption = None,
    send_test_alert: Annotated[
        bool, typer.Option("--send-test-alert", help="Post an alert to each webhook. This can page someone.")
    ] = False,
) -> None:
    """Check the policy, detectors, store, audit key, alerts and LLM. Exits with 1 if a check fails."""
    from rich.text import Text

    from toolveil.evaluation.doctor import examine

    logging.getLogger("toolveil").setLevel(logging.CRITICAL)  # a probe's block is reported as a check
    terminal, has_failed = console(), False
    for status, subject, detail in examine(policy, send_test_alert=send_test_alert):
        has_failed |= status == "fail"
        terminal.print(
            Text(f"{status:4}", f"bold {_COLOURS[status]}"), Text(f"{subject:11}", "bold"), printable(detail)
        )
    raise typer.Exit(1 if has_failed else 0)
