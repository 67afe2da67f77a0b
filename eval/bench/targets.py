"""The project's speed targets, each met or missed."""

from collections.abc import Iterator
from statistics import mean, median

from bench.library import COMPARED, sides
from bench.memory import readings
from bench.plan import Plan
from bench.report import duration, ratio, size, table, verdict
from bench.start import starts

_AT_ONCE_MS = 300
_MOST_MEGABYTES = 300
_FLAT = 1.1


def _faster(label: str, ours: float, theirs: list[float], target: int) -> list[str]:
    if not theirs:
        return [label, duration(ours), "", f"{target}x faster", "not compared"]
    results = (f"{ratio(time, ours)}, {verdict(time / ours >= target)}" for time in theirs)
    return [label, duration(ours), " / ".join(map(duration, theirs)), f"{target}x faster", " / ".join(results)]


def _rows(plan: Plan) -> Iterator[list[str]]:
    measured, labels, started = sides(plan), plan.labels, starts(plan)
    peers = [measured[way] for way in COMPARED if plan.with_presidio]
    for label, side, name, average, target in (
        (f"{labels['calls']}, median", "all cores", "calls", median, 5),
        (f"{labels['calls']}, mean", "all cores", "calls", mean, 2),
        (labels["prose"], "all cores", "prose", median, 2),
        (f"{labels['prose']}, one core", "one core", "prose", median, 2),
        (labels["rows"], "all cores", "rows", median, 10),
        (f"{labels['rows']}, one core", "one core", "rows", median, 10),
    ):
        yield _faster(label, average(measured[side].times[name]), [average(peer.times[name]) for peer in peers], target)

    theirs = [started["presidio"]] if peers else []
    yield _faster("Process start to first result, first run", started["redact first"], theirs, 6)
    yield _faster("Process start to first result, later runs", started["redact later"], theirs, 6)
    yield ["`--help`", duration(started["help"]), "", f"under {_AT_ONCE_MS} ms", verdict(started["help"] < _AT_ONCE_MS)]

    peak, peaks = measured["all cores"].peak_megabytes, " / ".join(size(peer.peak_megabytes) for peer in peers)
    yield ["Peak memory", size(peak), peaks, f"under {_MOST_MEGABYTES} MB", verdict(peak < _MOST_MEGABYTES)]
    first, *_, last = readings(plan)
    yield [
        f"Peak memory after {first.values:,} and {last.values:,} distinct values",
        f"{size(first.peak)}, {size(last.peak)}",
        "",
        f"grows under {_FLAT - 1:.0%}",
        verdict(last.peak < min(first.peak * _FLAT, _MOST_MEGABYTES)),
    ]


def targets(plan: Plan) -> str:
    return table(["Work", "toolveil", f"Presidio, {' / '.join(COMPARED)}", "Target", "Result"], _rows(plan))
