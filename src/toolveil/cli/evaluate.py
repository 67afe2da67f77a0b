"""`toolveil eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolveil.cli.common import PolicyOption, console
from toolveil.errors import ConfigError
from toolveil.evaluation import DEFAULT_LIMITS


def _file(name: str, help: str) -> Any:
    return typer.Option(name, help=help, metavar="FILE", dir_okay=False, allow_dash=True)


def _limit(name: str, help: str) -> Any:
    help += f" Default: the baseline's, else {DEFAULT_LIMITS[name]}."
    return typer.Option(help=help, min=0, max=1, metavar="SHARE")


def evaluate(
    datasets: Annotated[
        list[Path] | None, typer.Argument(help="Files of labelled calls, or folders. Default: the bundled sets.")
    ] = None,
    policy: PolicyOption = None,
    size: Annotated[int | None, typer.Option("--sample", min=1, metavar="N", help="Run only N of the cases.")] = None,
    seed: Annotated[int, typer.Option(help="Picks the sample.")] = 0,
    json: Annotated[Path | None, _file("--json", "Every figure and miss. - is standard output.")] = None,
    markdown: Annotated[Path | None, _file("--markdown", "A summary for CI.")] = None,
    junit: Annotated[Path | None, _file("--junit", "JUnit XML.")] = None,
    html: Annotated[Path | None, _file("--html", "One page, with charts and each miss.")] = None,
    show_values: Annotated[bool, typer.Option("--show-values", help="Quote your own calls in JSON and HTML.")] = False,
    baseline: Annotated[Path | None, _file("--baseline", "Exit 1 on a regression from this.")] = None,
    update_baseline: Annotated[bool, typer.Option("--update-baseline", help="Make this run the baseline.")] = False,
    tolerance: Annotated[float | None, _limit("tolerance", "How far recall may fall, and damage rise.")] = None,
    category_tolerance: Annotated[
        float | None, _limit("category_tolerance", "How far a category's recall may.")
    ] = None,
    min_recall: Annotated[float | None, _limit("min_recall", "Exit 1 below this recall.")] = None,
    max_damage: Annotated[float | None, _limit("max_damage", "Exit 1 above this damage rate.")] = None,
    record: Annotated[Path | None, _file("--record", "Keep the LLM's replies here.")] = None,
    replay: Annotated[Path | None, _file("--replay", "Use recorded replies, and no server.")] = None,
) -> None:
    """Measure leaks and damage on labelled calls. With a baseline, exits with 1 on a regression."""
    from importlib.metadata import version

    from toolveil.cli import eval_steps
    from toolveil.evaluation import formats, page
    from toolveil.evaluation.cases import DatasetError, load_cases, sample
    from toolveil.evaluation.gate import Limits, Verdict, judge, read_baseline, write_baseline
    from toolveil.evaluation.report import Report
    from toolveil.policy import load_policy

    if update_baseline and not baseline:
        raise ConfigError("--update-baseline needs --baseline FILE")
    renderers = (formats.as_json, formats.as_markdown, formats.as_junit, page.as_html)
    outputs = [(file, render) for file, render in zip((json, markdown, junit, html), renderers, strict=True) if file]
    written = [file for file in (json, markdown, junit, html, record, update_baseline and baseline) if file]
    eval_steps.check_targets(written, [*(datasets or ()), policy, replay, None if update_baseline else baseline])

    settings = load_policy(policy)
    cases = load_cases(datasets or (), settings.all_categories)
    cases = sample(cases, size, seed) if size else cases
    old = read_baseline(baseline) if baseline and (baseline.exists() or not update_baseline) else None
    options = zip(Limits.model_fields, (tolerance, category_tolerance, min_recall, max_damage), strict=True)
    given = {name: share for name, share in options if share is not None}
    limits = (old.limits if old else Limits()).model_copy(update=given)
    if not (cases or baseline or given):
        raise DatasetError("the dataset has no cases")

    stages = eval_steps.run_stages(cases, settings, record, replay)
    outcomes = list(stages.values())[-1]
    verdict = judge(outcomes, limits, old) if baseline or given else None
    if baseline and verdict and update_baseline:  # a regression can be accepted; the floors still hold
        verdict = Verdict(judge(outcomes, limits, None).checks, verdict.changes)
    about = {"toolveil": version("toolveil"), "policy": f"{settings.slug} ({settings.digest()})"}
    about["datasets"] = ", ".join(path.name or str(path) for path in datasets) if datasets else "bundled"
    about |= {"sample": f"{len(cases)} calls, seed {seed}"} if size else {}
    about |= {"LLM": settings.llm.model + " (replayed, so not timed)" * bool(replay)} if settings.llm else {}
    report = Report(stages, about, verdict, show_values)

    eval_steps.show(report, stderr=any(str(file) == "-" for file, _ in outputs))
    for file, render in outputs:
        eval_steps.write(file, render(report), private=show_values)
    if verdict and verdict.failures:
        if update_baseline:
            console(stderr=True).print("The baseline was not updated.")
        raise typer.Exit(1)
    if baseline and update_baseline:
        write_baseline(baseline, outcomes, limits)
        console(stderr=True).print(f"Wrote the baseline {baseline}.")
