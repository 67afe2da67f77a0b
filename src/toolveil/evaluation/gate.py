"""The regression gate: a baseline of earlier outcomes, and the checks against it."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from toolveil.evaluation import DEFAULT_LIMITS
from toolveil.evaluation.files import read_model, write_entries
from toolveil.evaluation.score import Outcome
from toolveil.policy.tools import Category

_Share = Annotated[float, Field(ge=0, le=1)]
_ROUNDING = 1e-9


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Limits(_Strict):
    """Shares, not percentages. A tolerance of 0.005 is half a percentage point."""

    tolerance: _Share = DEFAULT_LIMITS["tolerance"]
    # For one category's recall, which rests on far fewer values.
    category_tolerance: _Share = DEFAULT_LIMITS["category_tolerance"]
    min_recall: _Share = DEFAULT_LIMITS["min_recall"]
    max_damage: _Share = DEFAULT_LIMITS["max_damage"]


class Tally(_Strict):
    """What a baseline keeps of a case: counts by category, and nothing of the call."""

    values: dict[Category, NonNegativeInt] = Field(default_factory=dict)
    leaked: dict[Category, NonNegativeInt] = Field(default_factory=dict)
    damaged: bool = False
    damaged_by: list[str] = Field(default_factory=list)
    blocked: bool = False

    def __str__(self) -> str:
        leaks = ", ".join(f"{count} {name}" for name, count in sorted(self.leaked.items()))
        damage = "damaged" + (f" by {', '.join(self.damaged_by)}" if self.damaged_by else "")
        parts = {f"leaks {leaks}": leaks, "blocked": self.blocked, damage: self.damaged}
        return "; ".join(text for text, applies in parts.items() if applies) or "correct"


class Baseline(_Strict):
    limits: Limits
    cases: dict[str, Tally]


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


class Change(NamedTuple):
    id: str
    is_worse: bool
    before: str
    after: str


@dataclass(frozen=True)
class Verdict:
    checks: list[Check]
    changes: list[Change]

    @property
    def failures(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]


def tally(outcome: Outcome) -> Tally:
    return Tally(
        values=Counter(sorted(label.category for label in outcome.case.pii)),
        leaked=Counter(sorted(label.category for label in outcome.leaked)),
        damaged=outcome.damaged,
        damaged_by=outcome.damaged_by,
        blocked=bool(outcome.blocked),
    )


def read_baseline(file: Path) -> Baseline:
    return read_model(Baseline, file, "baseline", "make one with --update-baseline")


def write_baseline(file: Path, outcomes: Sequence[Outcome], limits: Limits) -> None:
    cases = {outcome.case.id: tally(outcome).model_dump(exclude_defaults=True) for outcome in outcomes}
    write_entries(file, {"limits": limits.model_dump()}, cases=cases)


def judge(outcomes: Sequence[Outcome], limits: Limits, baseline: Baseline | None) -> Verdict:
    now = {outcome.case.id: tally(outcome) for outcome in outcomes}
    checks = list(_floors(now.values(), limits))
    if baseline is None:
        return Verdict(checks, [])
    # Only the cases of both runs are compared, so that easy new ones cannot dilute a regression.
    before = {id: old for id, old in baseline.cases.items() if id in now}
    checks.append(_still_whole(baseline.cases, now))
    checks += _regressions(before.values(), [now[id] for id in before], limits)
    return Verdict(checks, sorted(_changes(baseline.cases, now), key=lambda change: not change.is_worse))


def _recall(tallies: Collection[Tally], category: str | None = None) -> float | None:
    def total(counts: Iterator[Mapping[str, int]]) -> int:
        return sum(count.get(category, 0) if category else sum(count.values()) for count in counts)

    values = total(item.values for item in tallies)
    return 1 - total(item.leaked for item in tallies) / values if values else None


def _damage(tallies: Collection[Tally], category: str | None = None) -> float:
    return sum(category in item.damaged_by if category else item.damaged for item in tallies) / max(len(tallies), 1)


def _floors(now: Collection[Tally], limits: Limits) -> Iterator[Check]:
    yield Check("the dataset has cases", bool(now), f"{len(now)} calls")
    if not now:
        return
    blocked = sum(item.blocked for item in now)
    yield Check("some calls get through", blocked < len(now), f"{blocked} of {len(now)} blocked")
    if (recall := _recall(now)) is not None:
        passed = recall >= limits.min_recall - _ROUNDING
        yield Check("recall floor", passed, f"{recall:.1%}; at least {limits.min_recall:.1%} is required")
    passed = _damage(now) <= limits.max_damage + _ROUNDING
    yield Check("damage ceiling", passed, f"{_damage(now):.1%}; at most {limits.max_damage:.1%} is allowed")


def _has_shrunk(old: Tally, new: Tally | None) -> bool:
    return new is None or bool(Counter(old.values) - Counter(new.values))


def _still_whole(before: Mapping[str, Tally], now: Mapping[str, Tally]) -> Check:
    shrunk = sum(_has_shrunk(old, now.get(id)) for id, old in before.items())
    detail = f"{shrunk} of the baseline's {len(before)} cases are gone or have lost labels"
    return Check("the dataset has not shrunk", bool(before) and not shrunk, detail)


def _regressions(before: Collection[Tally], now: Collection[Tally], limits: Limits) -> Iterator[Check]:
    def check(name: str, old: float, new: float, loss: float, allowed: float) -> Check:
        detail = f"{old:.1%} to {new:.1%}; the tolerance is {allowed * 100:g} points"
        return Check(name, loss <= allowed + _ROUNDING, detail)

    categories = sorted({name for item in (*before, *now) for name in (*item.values, *item.damaged_by)})
    for category in (None, *categories):
        old, new = _recall(before, category), _recall(now, category)
        if old is not None and new is not None:
            allowed = limits.category_tolerance if category else limits.tolerance
            yield check(f"recall of {category}" if category else "recall", old, new, old - new, allowed)
        old, new = _damage(before, category), _damage(now, category)
        yield check(f"damage by {category}" if category else "damage", old, new, new - old, limits.tolerance)


def _changes(before: Mapping[str, Tally], now: Mapping[str, Tally]) -> Iterator[Change]:
    for id, old in before.items():
        new = now.get(id)
        if new is None or _has_shrunk(old, new):
            yield Change(id, True, str(old), "has lost labels" if new else "not in the dataset")
        elif str(new) != str(old):
            more_damage = new.damaged > old.damaged or set(new.damaged_by) - set(old.damaged_by)
            yield Change(id, bool(Counter(new.leaked) - Counter(old.leaked) or more_damage), str(old), str(new))
    yield from (Change(id, False, "not in the baseline", str(new)) for id, new in now.items() if id not in before)
