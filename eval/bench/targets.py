"""The project's speed targets, each met or missed."""

from collections.abc import Iterator
from statistics import mean, median

from bench.library import COMPARED, averages, sides
from bench.memory import readings
from bench.plan import Plan
from bench.report import duration, ratio, size, table, verdict
from bench.sides import BATCHED, OURS
from bench.start import starts

# How many times as fast as batched Presidio.
_FASTER = {
    **{(work, median): 7 for work in ("api", "commands", "mcp")},
    **{(work, mean): 5 for work in ("api", "commands", "mcp")},
    ("source", mean): 15,
    ("prose", median): 12,
    ("rows", median): 20,
}
_FASTER_START = 8
_AT_ONCE_MS = 300
_MOST_MEGABYTES = 180
_FLAT = 1.1


def _faster(label: str, ours: float, theirs: float | None, target: int) -> list[str]:
    if theirs is None:
        return [label, duration(ours), "", f"{target}x", "not compared"]
    result = f"{ratio(theirs, ours)}, {verdict(theirs / ours >= target)}"
    return [label, duration(ours), duration(theirs), f"{target}x", result]


def _rows(plan: Plan) -> Iterator[list[str]]:
    measured, started = sides(plan, COMPARED), starts(plan)
    ours, theirs = measured[OURS], measured.get(BATCHED)
    for label, work, average in averages(plan):
        if target := _FASTER.get((work, average)):
            yield _faster(label, average(ours.times[work]), theirs and average(theirs.times[work]), target)
    yield _faster("Start to first result", started["library later"], started.get(BATCHED), _FASTER_START)
    yield ["`--help`", duration(started["help"]), "", f"under {_AT_ONCE_MS} ms", verdict(started["help"] < _AT_ONCE_MS)]

    peaks = size(ours.peak_megabytes), size(theirs.peak_megabytes) if theirs else ""
    yield ["Peak memory", *peaks, f"under {_MOST_MEGABYTES} MB", verdict(ours.peak_megabytes < _MOST_MEGABYTES)]
    first, *_, last = readings(plan)
    yield [
        f"Peak memory after {first.values:,} and {last.values:,} distinct values",
        f"{size(first.peak)}, {size(last.peak)}",
        "",
        f"grows under {_FLAT - 1:.0%}",
        verdict(last.peak < first.peak * _FLAT),
    ]


def targets(plan: Plan) -> str:
    return table(["Work", "toolveil", "Presidio, batched", "Target", "Result"], _rows(plan))
