"""`toolveil eval`."""

import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.progress import Progress
from rich.table import Column, Table

from toolveil.cli.common import PolicyOption, console, printable
from toolveil.errors import ConfigError
from toolveil.evaluation import formats
from toolveil.evaluation.cases import Case, DatasetError, load_cases, sample
from toolveil.evaluation.figures import Rate
from toolveil.evaluation.gate import Limits, Verdict, judge, read_baseline, write_baseline
from toolveil.evaluation.report import COLUMNS, Report, cells, latency
from toolveil.evaluation.runner import run_cases, stage_policies
from toolveil.evaluation.score import Outcome
from toolveil.policy import Policy, load_policy

if TYPE_CHECKING:
    from toolveil.evaluation.recording import Recording, Replay

app = typer.Typer()

_REPLAY_TIMEOUT = 30
_WIDE_ENOUGH = 140


def _file(name: str, help: str, panel: str) -> Any:
    return typer.Option(name, help=help, metavar="FILE", dir_okay=False, allow_dash=True, rich_help_panel=panel)


def _limit(name: str, help: str) -> Any:
    help += f" Default: the baseline's, else {Limits.model_fields[name].default}."
    return typer.Option(help=help, min=0, max=1, metavar="SHARE", rich_help_panel="Gate")


@app.command("eval")
def evaluate(
    datasets: Annotated[
        list[Path] | None, typer.Argument(help="Files of labelled calls, or folders. Default: the bundled sets.")
    ] = None,
    policy: PolicyOption = None,
    size: Annotated[int | None, typer.Option("--sample", min=1, metavar="N", help="Run only N of the cases.")] = None,
    seed: Annotated[int, typer.Option(help="Picks the sample.")] = 0,
    json: Annotated[Path | None, _file("--json", "Every figure and miss. - is standard output.", "Reports")] = None,
    markdown: Annotated[Path | None, _file("--markdown", "A summary for CI.", "Reports")] = None,
    junit: Annotated[Path | None, _file("--junit", "JUnit XML.", "Reports")] = None,
    html: Annotated[Path | None, _file("--html", "One page, with charts and each miss.", "Reports")] = None,
    show_values: Annotated[
        bool, typer.Option("--show-values", help="Quote your own calls in JSON and HTML.", rich_help_panel="Reports")
    ] = False,
    baseline: Annotated[Path | None, _file("--baseline", "Exit 1 on a regression from this.", "Gate")] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Make this run the baseline.", rich_help_panel="Gate")
    ] = False,
    tolerance: Annotated[float | None, _limit("tolerance", "How far recall may fall, and damage rise.")] = None,
    category_tolerance: Annotated[
        float | None, _limit("category_tolerance", "How far a category's recall may.")
    ] = None,
    min_recall: Annotated[float | None, _limit("min_recall", "Exit 1 below this recall.")] = None,
    max_damage: Annotated[float | None, _limit("max_damage", "Exit 1 above this damage rate.")] = None,
    record: Annotated[Path | None, _file("--record", "Keep the LLM's replies here.", "LLM")] = None,
    replay: Annotated[Path | None, _file("--replay", "Use recorded replies, and no server.", "LLM")] = None,
) -> None:
    """Measure what leaks and what breaks on labelled calls, and gate changes against a baseline."""
    if update_baseline and not baseline:
        raise ConfigError("--update-baseline needs --baseline FILE")
    renderers = (formats.as_json, formats.as_markdown, formats.as_junit, _as_html)
    outputs = [(file, render) for file, render in zip((json, markdown, junit, html), renderers, strict=True) if file]
    written = [file for file in (json, markdown, junit, html, record, update_baseline and baseline) if file]
    _check_targets(written, [*(datasets or ()), policy, replay, None if update_baseline else baseline])

    settings = load_policy(policy)
    cases = load_cases(datasets or (), settings.all_categories)
    cases = sample(cases, size, seed) if size else cases
    old = read_baseline(baseline) if baseline and (baseline.exists() or not update_baseline) else None
    options = zip(Limits.model_fields, (tolerance, category_tolerance, min_recall, max_damage), strict=True)
    given = {name: share for name, share in options if share is not None}
    limits = (old.limits if old else Limits()).model_copy(update=given)
    if not (cases or baseline or given):
        raise DatasetError("the dataset has no cases")

    stages = _run(cases, settings, record, replay)
    outcomes = list(stages.values())[-1]
    verdict = judge(outcomes, limits, old) if baseline or given else None
    if baseline and verdict and update_baseline:  # a regression can be accepted; the floors still hold
        verdict = Verdict(judge(outcomes, limits, None).checks, verdict.changes)
    about = {"toolveil": version("toolveil"), "policy": f"{settings.slug} ({settings.digest()})"}
    about["datasets"] = ", ".join(path.name or str(path) for path in datasets) if datasets else "bundled"
    about |= {"sample": f"{len(cases)} calls, seed {seed}"} if size else {}
    about |= {"LLM": settings.llm.model + " (replayed, so not timed)" * bool(replay)} if settings.llm else {}
    report = Report(stages, about, verdict, show_values)

    _show(report, stderr=any(str(file) == "-" for file, _ in outputs))
    for file, render in outputs:
        _write(file, render(report))
    if verdict and verdict.failures:
        if update_baseline:
            console(stderr=True).print("The baseline was not updated.")
        raise typer.Exit(1)
    if baseline and update_baseline:
        write_baseline(baseline, outcomes, limits)
        console(stderr=True).print(f"Wrote the baseline {baseline}.")


def _check_targets(written: Sequence[Path], read: Sequence[Path | None]) -> None:
    """Before the run, which can be long."""
    taken = {path.resolve() for path in read if path}
    for file in written:
        if file.resolve() in taken:
            raise ConfigError(f"{file} is named twice, and would be overwritten")
        taken.add(file.resolve())
        file.parent.mkdir(parents=True, exist_ok=True)


def _write(file: Path, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    if str(file) == "-":
        sys.stdout.buffer.write(data)
    else:
        file.write_bytes(data)


def _as_html(report: Report) -> str:
    from toolveil.evaluation.page import as_html

    return as_html(report)


def _run(cases: list[Case], policy: Policy, record: Path | None, replay: Path | None) -> dict[str, list[Outcome]]:
    transport: Recording | Replay | None = None
    if file := record or replay:
        from toolveil.evaluation import recording

        if not policy.llm or (record and replay):
            raise ConfigError("give either --record or --replay, with a policy that has an [llm] section")
        transport = recording.Recording(file, policy.llm) if record else recording.Replay(file)
        if replay:  # a busy machine must not turn a recorded reply into a timeout
            policy = policy.model_copy(update={"llm": policy.llm.model_copy(update={"timeout": _REPLAY_TIMEOUT})})
    # The report counts the blocked calls, by cause.
    logging.getLogger("toolveil").setLevel(logging.CRITICAL)
    errors, stages = console(stderr=True), {}
    with Progress(console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False) as progress:
        for name, stage in stage_policies(policy).items():
            advance: Callable[[], None] = partial(progress.advance, progress.add_task(name, total=len(cases)))
            own_transport = transport if stage is policy else None
            stages[name] = run_cases(cases, stage, llm_transport=own_transport, on_progress=advance)
    try:
        if transport:
            transport.finish()
    except recording.StaleRecording as error:
        errors.print(f"Gate failed: {error}")
        raise typer.Exit(1) from None
    return stages


def _show(report: Report, *, stderr: bool) -> None:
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
