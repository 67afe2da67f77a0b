"""`Gateway.redact` beside Presidio, and the ways to run Presidio beside each other."""

from functools import cache
from operator import eq
from statistics import mean, median

from bench import inputs
from bench.measure import Workload, isolated
from bench.plan import Plan
from bench.presidio import WAYS
from bench.report import duration, ratio, table
from bench.sides import Side, presidio_side, toolveil_side

COMPARED = ("batched", "tuned")


def _dense_prose(plan: Plan) -> inputs.Prose:
    return plan.inputs.dense_prose.cut(plan.sizes.prose, 1)[0]


@cache
def sides(plan: Plan) -> dict[str, Side]:
    workloads = plan.workloads(plan.sizes.repeats) | {"dense": Workload([_dense_prose(plan).call])}
    measured = {
        "all cores": isolated(toolveil_side, workloads),
        "one core": isolated(toolveil_side, workloads, one_core=True),
    }
    return measured | {way: isolated(presidio_side, way, workloads)[0] for way in COMPARED if plan.with_presidio}


def library(plan: Plan) -> str:
    measured, labels = sides(plan), plan.labels
    compared = [way for way in COMPARED if way in measured]
    rows = []
    for label, name, average in (
        (f"{labels['calls']}, median", "calls", median),
        (f"{labels['calls']}, mean", "calls", mean),
        (labels["prose"], "prose", median),
        (f"{_dense_prose(plan).size / 1000:.0f} kB of name-dense prose", "dense", median),
        (labels["rows"], "rows", median),
    ):
        times = {side: average(found.times[name]) for side, found in measured.items()}
        ours = times["all cores"], times["one core"]
        faster = (" / ".join(ratio(times[way], own) for own in ours) for way in compared)
        rows.append([label, *map(duration, times.values()), *faster])
    header = ["Work", "toolveil, all cores", "One core", *(f"Presidio, {way}" for way in compared)]
    note = (
        f"The calls are {len(measured['all cores'].times['calls']):,} from {plan.inputs.calls_source}."
        f" The prose is {plan.inputs.prose}. The name-dense prose is {_dense_prose(plan)}."
    )
    return table([*header, *(f"Faster than {way}, all / one" for way in compared)], rows, note)


def presidio(plan: Plan) -> str:
    """On a fifth of the sizes, since the slowest way is very slow."""
    if not plan.with_presidio:
        return "Left out, with Presidio."
    calls = plan.inputs.calls[: plan.sizes.calls // 5]
    prose, row_count = plan.inputs.prose.cut(plan.sizes.prose // 5, 1)[0], plan.sizes.rows // 5
    workloads = {"calls": Workload(calls), "prose": Workload([prose.call]), "rows": Workload([inputs.rows(row_count)])}
    measured = {way: isolated(presidio_side, way, workloads) for way in WAYS}
    scored, rows = measured["each"][1][: len(calls)], []
    for way, ((times, _), outputs) in measured.items():
        same = "not comparable" if way == "json" else f"{mean(map(eq, outputs, scored)):.1%}"
        averages = median(times["calls"]), mean(times["calls"]), *times["prose"], *times["rows"]
        rows.append([WAYS[way], *map(duration, averages), same])
    sizes = f"{prose.size / 1000:.0f} kB of prose", f"{row_count} rows"
    return table(["Way", "A call, median", "Mean", *sizes, f"Same output as scored, of {len(calls)} calls"], rows)
