"""The steps of `toolveil eval`: its files, its run and its tables."""

import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from rich import box
from rich.table import Column, Table

from toolveil.cli.common import console, printable, progress_bar
from toolveil.errors import ConfigError
from toolveil.evaluation import formats
from toolveil.evaluation.cases import Case
from toolveil.evaluation.figures import Rate
from toolveil.evaluation.report import COLUMNS, Report, cells, latency
from toolveil.evaluation.runner import run_cases, stage_policies
from toolveil.evaluation.score import Outcome
from toolveil.policy import Policy
from toolveil.support.files import check_can_save, save

if TYPE_CHECKING:
    from toolveil.evaluation.recording import Recording, Replay

_REPLAY_TIMEOUT = 30
_WIDE_ENOUGH = 140


def check_targets(written: Sequence[Path], read: Sequence[Path | None]) -> None:
    """Before the run, which can be long."""
    taken = {path.resolve() for path in read if path}
    for file in written:
        if file.resolve() in taken:
            raise ConfigError(f"{file} is named twice, and would be overwritten")
        taken.add(file.resolve())
        if str(file) != "-":
            check_can_save(file)


def write(file: Path, text: str, *, private: bool) -> None:
    if str(file) == "-":
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
    else:
        save(file, text, private=private)


def run_stages(cases: list[Case], policy: Policy, record: Path | None, replay: Path | None) -> dict[str, list[Outcome]]:
    transport: Recording | Replay | None = None
    if file := record or replay:
        from toolveil.evaluation import recording

        if not policy.llm or (record and replay):
            raise ConfigError("give either --record or --replay, with a policy that has an [llm] section")
        transport = recording.Recording(file, policy.llm, cases) if record else recording.Replay(file)
        if replay:  # a busy machine must not turn a recorded reply into a timeout
            policy = policy.model_copy(update={"llm": policy.llm.model_copy(update={"timeout": _REPLAY_TIMEOUT})})
    # The report counts the blocked calls, by cause.
    logging.getLogger("toolveil").setLevel(logging.CRITICAL)
    stages = {}
    with progress_bar() as progress:
        for name, stage in stage_policies(policy).items():
            advance: Callable[[], None] = partial(progress.advance, progress.add_task(name, total=len(cases)))
            stages[name] = run_cases(cases, stage, tape=transport if stage is policy else None, on_progress=advance)
    try:
        if transport:
            transport.finish()
    except recording.StaleRecording as error:
        console(stderr=True).print(f"Gate failed: {error}")
        raise typer.Exit(1) from None
    return stages


def show(report: Report, *, stderr: bool) -> None:
    out = console(stderr=stderr)
    if not out.is_terminal:  # a log has no width
        out.width = max(out.width, 200)

    def stacked(rate: Rate) -> str:
        return f"{rate}\n{rate.interval}"

    for name, rows in report.tables.items():
        columns = (Column(title, justify="right", overflow="fold") for title in COLUMNS)
        table = Table(Column(name.title(), overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=0, show_edge=False)
        for key, row in rows.items():
            rates = (row.leak_rate, row.damage_rate, row.precision, row.blocked)
            narrow = [*cells(row)[:2], *map(stacked, rates), latency(row)]
            table.add_row(printable(key), *(cells(row) if out.width >= _WIDE_ENOUGH else narrow))
        if rows:
            out.print(table, "", soft_wrap=False)
    out.print("Ranges are 95% intervals.", *report.notes, sep="\n")
    out.print(report.headline, style="bold")
    if not (verdict := report.verdict):
        return
    for change in verdict.changes[: formats.MAX_CHANGES_SHOWN]:
        line = f"{'worse' if change.is_worse else 'changed':8}{change.id}: {change.before} -> {change.after}"
        out.print(printable(line).replace("\n", " "), style="red" if change.is_worse else "")
    if rest := verdict.changes[formats.MAX_CHANGES_SHOWN :]:
        out.print(f"and {len(rest)} more; --json and --html list them all")
    for check in verdict.failures:
        out.print(printable(f"FAILED  {check.name}: {check.detail}"), style="red")
    out.print(*("Gate failed.",) if verdict.failures else ("Gate passed.",), style="bold")
