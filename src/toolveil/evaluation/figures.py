"""Rates with their 95% intervals, from scored calls."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from toolveil.evaluation.score import Outcome

UNNAMED = "(none)"
_Z = 1.959964


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    total: int
    # These three are None where nothing was counted.
    value: float | None = None
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        return "-" if self.value is None else f"{self.value:.1%}"

    @property
    def interval(self) -> str:
        return "" if self.low is None or self.high is None else f"{self.low * 100:.1f}–{self.high * 100:.1f}"


def rate(per_call: Iterable[tuple[int, int]]) -> Rate:
    """Wilson's interval. Values in one call tend to leak together, so the sample counts for less where they do."""
    calls = [(count, total) for count, total in per_call if total]
    count, total = sum(count for count, _ in calls), sum(total for _, total in calls)
    if not total:
        return Rate(0, 0)
    share = count / total
    variance = sum((part - share * whole) ** 2 for part, whole in calls) / total**2
    size = min(total, share * (1 - share) / variance) if variance else len(calls)
    centre = share + _Z**2 / (2 * size)
    margin = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
    low, high = ((centre + side * margin) / (1 + _Z**2 / size) for side in (-1, 1))
    return Rate(count, total, share, low if count else 0.0, high if count < total else 1.0)


@dataclass(frozen=True, slots=True)
class Figures:
    calls: int
    leak_rate: Rate
    recall: Rate
    damage_rate: Rate
    precision: Rate
    blocked: Rate
    latency_ms: dict[str, float]


def _latency(times: list[float]) -> dict[str, float]:
    if not times:
        return {}
    times.sort()
    percentiles = {f"p{rank}": times[math.ceil(len(times) * rank / 100) - 1] for rank in (50, 95, 99)}
    return {name: round(time, 3) for name, time in (percentiles | {"mean": sum(times) / len(times)}).items()}


def figures(outcomes: Sequence[Outcome], category: str | None = None) -> Figures:
    """For a category: the leaks of its values, the damage done by its placeholders, and the calls that hold it."""

    def count(names: Iterable[str]) -> int:
        return sum(category in (None, name) for name in names)

    leaks = [(count(v.category for v in o.leaked), count(v.category for v in o.case.pii)) for o in outcomes]
    holders = [outcome for outcome, (_, values) in zip(outcomes, leaks, strict=True) if values or not category]
    return Figures(
        calls=len(holders),
        leak_rate=rate(leaks),
        recall=rate((values - leaked, values) for leaked, values in leaks),
        damage_rate=rate((category in o.damaged_by if category else o.damaged, 1) for o in outcomes),
        precision=rate(
            (count(r.category for r in o.replacements if r.has_pii), count(r.category for r in o.replacements))
            for o in outcomes
        ),
        blocked=rate((bool(outcome.blocked), 1) for outcome in holders),
        latency_ms=_latency([outcome.milliseconds for outcome in holders]),
    )


def by_category(outcomes: Sequence[Outcome]) -> dict[str, Figures]:
    names = {item.category for outcome in outcomes for item in outcome.case.pii}
    names.update(name for outcome in outcomes for name in outcome.damaged_by)
    return {name: figures(outcomes, name) for name in sorted(names)}


def grouped(outcomes: Sequence[Outcome], name_of: Callable[[Outcome], str]) -> dict[str, Figures]:
    """Empty if no case names its group."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[name_of(outcome)].append(outcome)
    return {name or UNNAMED: figures(groups[name]) for name in sorted(groups)} if any(groups) else {}
