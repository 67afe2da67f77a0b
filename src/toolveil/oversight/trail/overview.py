"""What reached which tool, and when."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from toolveil.errors import Refused
from toolveil.oversight.trail.filters import DAY, GAP_MARK, GAPS, HOUR, REACHED, Filter, has_reached
from toolveil.oversight.trail.rollup import catch_up
from toolveil.pipeline.review_queue import ENDINGS
from toolveil.store import Store
from toolveil.store.tables import trail_counts

_count = trail_counts.c
# A held call counts as held, and once more when it ends. A dismissed one was counted when it was blocked.
_IS_FATE = (_count.kind == "call") | ((_count.kind == "review") & _count.outcome.in_(ENDINGS.keys() - {"dismissed"}))
_IS_GAP = _count.category.startswith(GAP_MARK)


class TimeCount(NamedTuple):
    start: int
    outcome: str
    calls: int


class ToolCount(NamedTuple):
    tool: str
    outcome: str
    calls: int


class CategoryCount(NamedTuple):
    """Among the calls that reached the tool."""

    tool: str
    category: str
    calls: int
    replaced: int
    # Values that the tool got as they were: allowed by the policy, restored for it, or only observed.
    in_clear: int


class GapCount(NamedTuple):
    """Calls that reached their tool with something not looked at."""

    gap: str
    calls: int
    # The categories that were off, if that is the gap.
    categories: str

    @property
    def sentence(self) -> str:
        which = f": {self.categories}" if self.categories else ""
        return f"{self.calls:,} {'call' if self.calls == 1 else 'calls'} {GAPS[self.gap]}{which}"


@dataclass(frozen=True, slots=True)
class Overview:
    # The range that was counted: the one asked for, widened to whole hours.
    since: int | None
    until: int | None
    by_time: list[TimeCount]
    by_tool: list[ToolCount]
    by_category: list[CategoryCount]
    # Whatever category or outcome was asked for: what nobody read may hold anything.
    gaps: list[GapCount]


def overview(
    store: Store, account: str | None, wanted: Filter | None = None, step: Literal["hour", "day"] = "day"
) -> Overview:
    """For one account, or with `None` for all. Days are UTC's."""
    wanted = wanted or Filter()
    if wanted.call_id or wanted.session_id or wanted.trace_id or wanted.sent:
        raise Refused("the overview can be narrowed only by time, tool, outcome and category; list the records instead")
    catch_up(store.database)
    since = None if wanted.since is None else wanted.since - wanted.since % HOUR
    until = None if wanted.until is None else wanted.until + -wanted.until % HOUR
    first, end = since or 0, 2**62 if until is None else until

    def counts(
        periods: list[tuple[int, int, int]], *conditions: sa.ColumnElement[bool], of: Filter = wanted
    ) -> sa.Subquery:
        named = [*of.on_counts(store.keys, account), *([] if of.kind else [_IS_FATE])]
        rows = sa.select(trail_counts).where(*named, *conditions)
        parts = (rows.where(_count.period == period, _count.start >= a, _count.start < b) for period, a, b in periods)
        return sa.union_all(*parts).subquery()

    periods = _periods(first, end)
    calls = counts(periods, wanted.counted_category())
    timed = calls if step == "day" else counts([(HOUR, first, end)], wanted.counted_category())
    start = timed.c.start - timed.c.start % sa.literal_column(str(DAY if step == "day" else HOUR))
    of_category = wanted.counted_category() if wanted.category else (_count.category != "") & ~_IS_GAP
    found = counts(periods, of_category, _count.outcome.in_(REACHED))
    is_unread = _IS_GAP | ((_count.category == "") & (_count.outcome == "bypassed"))
    unread = counts(periods, is_unread, has_reached(trail_counts), of=replace(wanted, outcome=""))
    with store.database.snapshot() as connection:

        def totals(names: list[Any], *numbers: Any) -> list[tuple[Any, ...]]:
            sums = (sa.cast(sa.func.sum(number), sa.BigInteger) for number in numbers)
            return [
                tuple(row) for row in connection.execute(sa.select(*names, *sums).group_by(*names).order_by(*names))
            ]

        by_time = totals([start, timed.c.outcome], timed.c.records)
        by_tool = totals([calls.c.tool, calls.c.outcome], calls.c.records)
        numbers = found.c.records, found.c.found - found.c.in_clear, found.c.in_clear
        by_category = totals([found.c.tool, found.c.category], *numbers)
        gaps = totals([unread.c.category], unread.c.records)
    return Overview(
        since,
        until,
        [TimeCount(*row) for row in by_time],
        [ToolCount(*row) for row in by_tool],
        [CategoryCount(*row) for row in by_category],
        _gap_counts(gaps),
    )


def _gap_counts(rows: list[tuple[Any, ...]]) -> list[GapCount]:
    named = [(*(name.removeprefix(GAP_MARK) or "bypassed").partition(":"), calls) for name, calls in rows]
    counted = []
    for gap in GAPS:
        if alike := [(off, calls) for name, _, off, calls in named if name == gap]:
            categories = dict.fromkeys(category for off, _ in alike for category in off.split(", "))
            counted.append(GapCount(gap, sum(calls for _, calls in alike), ", ".join(categories)))
    return counted


def _periods(first: int, end: int) -> list[tuple[int, int, int]]:
    """Whole days where they fit, and hours at the edges."""
    first_day, end_day = first + -first % DAY, end - end % DAY
    if first_day >= end_day:
        return [(HOUR, first, end)]
    return [(HOUR, first, first_day), (DAY, first_day, end_day), (HOUR, end_day, end)]
