"""`Gateway.redact` beside its peers, and the ways to run Presidio beside each other."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from operator import eq
from statistics import mean, median

from bench import inputs
from bench.measure import Workload
from bench.plan import SMALL, Plan
from bench.presidio import WAYS
from bench.report import duration, ratio, size, table
from bench.sides import BATCHED, ONE_CORE, OURS, RAMPART, TUNED, Side, take_turns

COMPARED = OURS, BATCHED
# Rampart's threads spin after a call, which would slow whoever came next.
_ROUNDS = (COMPARED, (ONE_CORE, TUNED), (RAMPART,))
_TITLES = {BATCHED: "Presidio, batched", TUNED: "Presidio, tuned"}

Average = Callable[[Sequence[float]], float]


@cache
def sides(plan: Plan, names: tuple[str, ...]) -> dict[str, Side]:
    present = [name for name in names if plan.with_peers or name in (OURS, ONE_CORE)]
    return take_turns(present, plan.workloads(plan.sizes.repeats))


def averages(plan: Plan) -> Iterator[tuple[str, str, Average]]:
    """Each figure's label and workload."""
    for work, label in plan.labels.items():
        if work in SMALL:
            yield from ((f"{label}, {average.__name__}", work, average) for average in (median, mean))
        else:
            yield label, work, median


def library(plan: Plan) -> str:
    measured = {name: side for names in _ROUNDS for name, side in sides(plan, names).items()}
    figures = [
        (label, duration, {name: average(side.times[work]) for name, side in measured.items()})
        for label, work, average in averages(plan)
    ]
    figures.append(("Peak memory", size, {name: side.peak_megabytes for name, side in measured.items()}))
    rows = (
        [label, *map(show, values.values()), ratio(values[BATCHED], values[OURS]) if plan.with_peers else ""]
        for label, show, values in figures
    )
    counts = (f"{plan.labels[work]}: {len(measured[OURS].times[work]):,}." for work in SMALL)
    header = ["Work", *(_TITLES.get(name, name) for name in measured), "Batched over toolveil"]
    return table(header, rows, f"{' '.join(counts)} The prose is {plan.inputs.prose}.")


def presidio(plan: Plan) -> str:
    """On a fifth of the sizes, since the slowest way is very slow."""
    if not plan.with_peers:
        return "Left out, with the peers."
    calls = plan.inputs.calls["api"][: plan.sizes.calls // 5]
    prose, row_count = plan.inputs.prose.cut(plan.sizes.prose // 5, 1)[0], plan.sizes.rows // 5
    workloads = {"calls": Workload(calls), "prose": Workload([prose.call]), "rows": Workload([inputs.rows(row_count)])}
    measured = take_turns(list(WAYS), workloads)
    scored, rows = measured["each"].outputs[: len(calls)], []
    for way, (times, _, outputs) in measured.items():
        same = "not comparable" if way == "json" else f"{mean(map(eq, outputs, scored)):.1%}"
        taken = median(times["calls"]), mean(times["calls"]), *times["prose"], *times["rows"]
        rows.append([WAYS[way], *map(duration, taken), same])
    sizes = f"{prose.size / 1000:.0f} kB of prose", f"{row_count} rows"
    return table(["Way", "A call, median", "Mean", *sizes, f"Same output as scored, of {len(calls)} calls"], rows)
